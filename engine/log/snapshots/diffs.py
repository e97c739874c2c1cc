"""The preview of what a restore would do to one file."""

from pathlib import Path

from engine.line_diff import hunks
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
    sides = [(undo.latest, now), (undo.target, target)]
    (was, old), (will_be, new) = reversed(sides) if forwards else sides
    if not (body := hunks(old.decode(errors="replace"), new.decode(errors="replace"))):
        return ""
    before, after = f"a/{label}" if was else "/dev/null", f"b/{label}" if will_be else "/dev/null"
    *lines, rest = f"--- {before}\n+++ {after}\n{body}".split("\n", _MOST_LINES)
    shown = "".join(f"{line[:_LINE_LENGTH]}\n" for line in lines)
    return shown + ("\\ The rest is not shown\n" if rest else "")
