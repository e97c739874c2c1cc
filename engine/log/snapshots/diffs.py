"""The preview of what a restore would do to one file."""

import difflib
import io
from itertools import islice
from pathlib import Path

from engine.log.snapshots import disk
from engine.log.snapshots.undo import Undo

MOST_FILES = 200
_LARGEST_FILE = 200_000
_MOST_LINES = 400
_LINE_LENGTH = 500


def preview(path: Path, label: str, undo: Undo, target: bytes, *, forwards: bool) -> str:
    """A unified diff from the file to `target` (`forwards`: the reverse), or why there is none."""
    if undo.latest and undo.target and undo.latest.oid == undo.target.oid:
        return f"Only the mode of {label} differs\n"
    if max(len(target), path.lstat().st_size if undo.latest else 0) > _LARGEST_FILE:
        return f"{label} is too large to compare\n"
    now = disk.content_of(path, undo.latest.mode) if undo.latest else b""
    if b"\0" in now or b"\0" in target:
        return f"Binary file {label} differs\n"
    sides = [(undo.latest, _lines(now)), (undo.target, _lines(target))]
    (was, old), (will_be, new) = reversed(sides) if forwards else sides
    lines = difflib.unified_diff(
        old, new, f"a/{label}" if was else "/dev/null", f"b/{label}" if will_be else "/dev/null"
    )
    shown = [line[:_LINE_LENGTH].removesuffix("\n") + "\n" for line in islice(lines, _MOST_LINES)]
    return "".join(shown) + ("\\ The rest is not shown\n" if next(lines, None) else "")


def _lines(content: bytes) -> list[str]:
    return [line.decode(errors="replace") for line in io.BytesIO(content)]
