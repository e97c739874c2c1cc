"""`/diff`: it opens the review, or does in words what the review's keys do."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol.queries import ChangesQuery, ComparisonQuery, ReviewNotesQuery
from engine.protocol.review import SCOPES, Changes, Comparison, ReviewNotes
from tui.commands.frontend import Frontend

_ON_A_FILE = {
    "comment": "FILE[:LINE] TEXT",
    "revert": "FILE[:LINE]",
    "seen": "FILE",
    "edit": "FILE[:LINE]",
    "show": "FILE",
}
_PLACE = re.compile(r'(?:"([^"]+)"|(\S+?))(?::(\d{1,9})(?:-(\d{1,9}))?)?(?:\s+(.*))?', re.DOTALL)
WORDS = (*SCOPES, *_ON_A_FILE, "send", "undo")


async def diff(ui: Frontend, argument: str) -> None:
    verb, rest, *_ = *argument.split(maxsplit=1), "", ""
    if verb.lower() == "send":
        await ui.session.do(c.SendComments(rest))
    elif verb.lower() == "undo" and not rest:
        what = (await _notes(ui)).undoable
        await ui.session.do(c.UndoRevert())
        ui.say(f"Brought back {what}.")
    elif verb.lower() in _ON_A_FILE:
        try:
            await _on_a_file(ui, verb.lower(), rest)
        except TillerError:
            if verb.lower() == "comment":
                ui.give_back(f"/diff {argument}")
            raise
    else:
        await _open(ui, argument.strip())


async def _notes(ui: Frontend) -> ReviewNotes:
    return await ui.session.query(ReviewNotesQuery(), ReviewNotes)


async def _open(ui: Frontend, scope: str) -> None:
    changes, notes = await ui.session.query(ChangesQuery(scope), Changes), await _notes(ui)
    if not (scope or changes.files) and changes.scope == "tree":  # The model may have committed.
        own = await ui.session.query(ChangesQuery("session"), Changes)
        changes = own if own.files else changes
    if changes.files or notes.comments:
        ui.reviewed = changes.scope
        return await ui.review(ui.session, changes, notes)
    others = ", ".join(each for each in SCOPES if each != changes.scope)
    how = f"/diff also takes {others} or a git range."
    ui.say(" ".join([f"{changes.title}: no changes.", *changes.notes, how]))


async def _on_a_file(ui: Frontend, verb: str, argument: str) -> None:
    from tui.review.layout import Layout
    from tui.review.printing import as_text

    found = _PLACE.fullmatch(argument.strip())
    if not found or bool(found[5]) != (verb == "comment"):
        raise TillerError(f"Write it as /diff {verb} {_ON_A_FILE[verb]}. Quote a name with spaces.")
    path, first = os.path.normpath(found[1] or found[2]), int(found[3] or 0)
    lines = range(first - 1, int(found[4] or first)) if found[3] else None
    if verb == "edit":
        return await ui.edit_file(Path(ui.session.conversation.cwd, path), first or None)
    changes = await ui.session.query(ChangesQuery(ui.reviewed), Changes)
    comparison = await ui.session.query(ComparisonQuery(changes.scope, path), Comparison)
    layout = Layout(comparison)
    end = len(layout.new) + (verb == "revert")  # Removed lines may follow the last one.
    if lines is not None and not 0 <= lines.start < lines.stop <= end:
        raise TillerError(f"{path} has no such lines. It has {len(layout.new):,}.")
    if verb == "show":
        comments = [each for each in (await _notes(ui)).comments if each.path == path]
        ui.say("\n".join([path, *as_text(comparison, comments)]))
    elif verb == "seen":
        await ui.session.do(c.MarkSeen(path, comparison.version))
        ui.say(f"{path} counts as seen until it changes.")
    elif verb == "revert":
        await ui.session.do(
            c.Revert(changes.scope, path, comparison.version, _hunks(comparison, lines))
        )
        ui.say(f"Reverted {(await _notes(ui)).undoable}. /diff undo undoes that.")
    else:
        rows = layout.rows(opened=[lines]) if lines else []
        at = [n for n, row in enumerate(rows) if lines and row.kind == "code" and row.new in lines]
        revision = None if changes.live else changes.scope
        comment = layout.comment_on(
            rows[at[0] : at[-1] + 1] if at else [], os.urandom(6).hex(), revision
        )
        await ui.session.do(c.SetComment(replace(comment, text=found[5])))
        ui.say(f"Noted on {comment.place}. /diff send sends your comments.")


def _hunks(comparison: Comparison, lines: range | None) -> tuple[int, ...] | None:
    """A hunk that only removes goes by the line that follows it."""
    if lines is None:
        return None
    found = tuple(
        number
        for number, hunk in enumerate(comparison.hunks)
        if hunk.new < lines.stop and lines.start < max(hunk.new_end, hunk.new + 1)
    )
    if not found:
        raise TillerError("No hunk is there. Name an added line, or the line after removed ones.")
    return found
