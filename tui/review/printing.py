"""A review as numbered lines of text, for line mode."""

from collections.abc import Callable, Iterator, Sequence

from engine.client.client import Client
from engine.protocol.queries import ComparisonQuery
from engine.protocol.review import ChangedFile, Changes, Comment, Comparison, ReviewNotes
from engine.text import plural
from tui.plaintext import visible
from tui.review import wording
from tui.review.layout import Layout

MAX_PRINTED_LINES = 2000
HOW_TO_ACT = (
    "/diff comment FILE:LINE TEXT comments, and /diff send sends the comments. "
    "/diff also takes show, revert, seen or edit with FILE or FILE:LINE, and undo."
)


async def print_review(
    session: Client, changes: Changes, notes: ReviewNotes, write: Callable[[str], None]
) -> None:
    files, room = changes.files, MAX_PRINTED_LINES
    totals = wording.counts(*wording.totals(files))
    write(f"{changes.title}: {plural(len(files), 'file')} changed {totals}".rstrip())
    write("\n".join([*(f"  {_heading(file)}" for file in files), *changes.notes]))
    unprinted = {comment.id: comment for comment in notes.comments}
    for file in (each for each in files if not each.seen):
        if room <= 0:
            write(f"\nThe files from {file.path} on are not printed. /diff show FILE prints one.")
            break
        comparison = await session.query(ComparisonQuery(changes.scope, file.path), Comparison)
        its = [unprinted.pop(each.id) for each in notes.comments if each.path == file.path]
        lines = list(as_text(comparison, its))
        write("\n".join(["", _heading(file), *lines[:MAX_PRINTED_LINES]]))
        if (over := len(lines) - MAX_PRINTED_LINES) > 0:
            write(f"and {plural(over, 'more line')}. /diff show {file.path} prints them all.")
        room -= len(lines)
    for comment in unprinted.values():
        write(f"Comment on {comment.place}: {comment.text}")


def as_text(comparison: Comparison, comments: Sequence[Comment]) -> Iterator[str]:
    layout = Layout(comparison)
    for row in layout.rows(comments):
        if row.comment:
            yield from [f"Comment on {row.comment.place}: {row.comment.text}"] * (not row.size)
        elif row.kind == "fold":
            yield f"({plural(row.size, 'unchanged line')})"
        elif row.new is not None:
            sign = " " if row.hunk is None else "+"
            yield f"{row.new + 1:>5} {sign}{visible(layout.new[row.new])}"
        elif row.old is not None:
            yield f"{'':>5} -{visible(layout.old[row.old])}"
        else:
            yield row.text


def _heading(file: ChangedFile) -> str:
    parts = (
        file.path,
        wording.counts(file.added, file.removed),
        wording.status(file),
        "seen" * file.seen,
    )
    return ", ".join(filter(None, parts))
