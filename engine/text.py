"""Outside text, made fit for Tiller's own reports."""

import re

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _ESCAPES.sub("", text)


def literal(value: object) -> str:
    """On one line, and escaped so that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(printable(str(value)).split()))
