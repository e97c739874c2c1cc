"""The note of the files that changed behind the model's back."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.decoding import codec_for
from engine.line_diff import hunks
from engine.masking import Masker
from engine.protocol.items import UserItem
from engine.session.parts.briefing import FILE
from engine.session.session import Session

if TYPE_CHECKING:
    from engine.snapshots.onlooking import Edit

_NAMED = 30
_DIFF_LINES = 40
_LINE_CHARS = 200
_ALL_DIFFS_CHARS = 6000
_ADVICE = (
    "The user did that, or a program in the background. Keep those changes unless asked otherwise."
)


def edits_note(
    session: Session, edits: Sequence["Edit"], objection: Callable[[Path], object]
) -> UserItem | None:
    """Blocking."""
    cwd, masker = session.project.cwd, session.project.tools.masker
    if not (edits := [edit for edit in edits if not objection(cwd / edit.name)]):
        return None
    named, room = edits[:_NAMED], _ALL_DIFFS_CHARS
    masker.look([cwd / edit.name for edit in named if edit.texts])
    listing = ", ".join(edit.name + f" ({edit.how})" * (edit.how != "changed") for edit in named)
    more = f" and {len(edits) - _NAMED:,} more" if len(edits) > _NAMED else ""
    parts = [f"Files changed since your last turn: {listing}{more}.\n{_ADVICE}"]
    for edit in named:
        if edit.how == "changed" and edit.digest:
            # The user's yes to reading a file elsewhere was for that one time.
            inside = not Path(edit.name).is_absolute()
            diff = short_diff(masker, *edit.texts) if edit.texts and inside else ""
            if diff and (room := room - len(diff)) >= 0:
                parts.append(f"--- {edit.name}, as you saw it\n+++ {edit.name}, now\n{diff}")
            else:
                parts.append(f"Read {edit.name} again before you rely on it.")
    told = {FILE + edit.name: edit.digest for edit in edits if edit.digest is not None}
    return UserItem("\n\n".join(parts), "environment", told=told or {"files": ""})


def short_diff(masker: Masker, *versions: bytes) -> str:
    """Masked whole, since a secret that a diff has cut up would no longer be recognised."""
    texts = [data.decode(codec_for(data, ""), "replace").replace("\r\n", "\n") for data in versions]
    if any("\0" in text for text in texts):
        return ""
    lines = hunks(*(masker.mask(text.removeprefix("\ufeff")) for text in texts)).splitlines()
    shown = [line[:_LINE_CHARS] + "…" * (len(line) > _LINE_CHARS) for line in lines[:_DIFF_LINES]]
    if rest := len(lines) - len(shown):
        shown.append(f"[{rest:,} more lines differ or surround them. Read the file for those.]")
    return "\n".join(shown)
