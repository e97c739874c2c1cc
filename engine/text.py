"""Outside text and lengths of time, made fit to be shown."""

import re
from collections.abc import Callable
from typing import Any

ESCAPE_SEQUENCE = re.compile(
    r"""
      (?:\x1b\[|\x9b) [0-?]* [ -/]* [@-~]                               # CSI: colours, cursor moves
    | (?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f]) [^\x07\x1b\x90-\x9f\n]* (?:\x07|\x1b\\|\x9c)  # OSC, DCS
    | \x1b [ -/]* [0-~]
    """,
    re.VERBOSE,
)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def without_escapes(text: str) -> str:
    """Drop escape sequences, and controls other than line ends and tabs."""
    return _CONTROL.sub("", ESCAPE_SEQUENCE.sub("", text))


def printable(text: str) -> str:
    """For a terminal: also drop what could overwrite or reorder text, and lone surrogates."""
    return text if text.isprintable() else UNSAFE.sub("", ESCAPE_SEQUENCE.sub("", text))


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def exact_duration(seconds: int) -> str:
    """As people write one: 5m, or 1h30m."""
    parts = zip((seconds // 3600, seconds // 60 % 60, seconds % 60), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count)


def status_in_words(text: str) -> str:
    """With a job's state `exited(3)` as people say it."""
    return re.sub(r"\bexited\((-?\d+)\)", r"exit status \1", text, count=1)


def one_line(text: str, limit: int = 200) -> str:
    """Printable text on a single line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def map_strings(data: Any, change: Callable[[str], str], key: Callable[[str], str] = str) -> Any:
    """A JSON value with its texts changed, and the names of its fields by `key`."""
    if isinstance(data, dict):
        return {key(name): map_strings(value, change, key) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [map_strings(value, change, key) for value in data]
    return change(data) if isinstance(data, str) else data
