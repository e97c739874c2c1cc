"""What a check reports."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str
    fix: str = ""


def ok(text: str) -> Finding:
    return Finding("ok", text)


def warning(text: str, fix: str = "") -> Finding:
    """Tiller runs, but something works less well than it could."""
    return Finding("warning", text, fix)


def problem(text: str, fix: str = "") -> Finding:
    """Tiller will not start, or will fail at its work."""
    return Finding("problem", text, fix)
