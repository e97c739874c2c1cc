"""What the model has seen of the user's files.

It is worked out from the history that the model is sent. So it outlasts a restart and goes with a
fork, a rewind or a summary takes it away, and a subagent has only its own.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from engine.protocol.items import FileSeen, Item, ToolResult, ToolResultsItem, UserItem
from engine.tools.workspace import Workspace, real

Lines = tuple[tuple[int, int], ...]

END = 2**31 - 1  # a range that ends here runs to the end of the file
WHOLE: Lines = ((1, END),)


def digest(data: bytes) -> str:
    from hashlib import sha256

    return sha256(data).hexdigest()


def name_of(path: Path, workspace: Workspace) -> str:
    """The same through any link and wherever the project is, and fit to be stored."""
    return os.fsencode(workspace.show(real(path))).decode(errors="backslashreplace")


def as_ranges(numbers: Iterable[int]) -> Lines:
    ranges: list[tuple[int, int]] = []
    for number in numbers:
        first = ranges.pop()[0] if ranges and ranges[-1][1] == number - 1 else number
        ranges.append((first, number))
    return tuple(ranges)


class Seen:
    def __init__(self, history: Iterable[Item] = (), this_reply: Iterable[ToolResult] = ()) -> None:
        """`this_reply` holds the results so far of the reply whose call is being reviewed."""
        self._history, self._this_reply = tuple(history), tuple(this_reply)

    def objection(self, name: str, version: str) -> str | None:
        """Why the model may not replace this version of a file, if it may not."""
        records = [record for record in self.records() if record.path == name]
        unseen = _first_unseen(records, version)
        if unseen is None:
            return None
        shown = {record.digest for record in records if not record.edit_of}
        if shown & _before_own_edits(records, version):
            if name.lower().endswith(".ipynb"):
                return f"You have not seen all the JSON of {name}. Read it with raw, or use edit."
            return (
                f"You have seen only part of {name}, and not all of line {unseen}. "
                f"Read on with offset={unseen} (and limit=1, if the line was cut), or use edit."
            )
        if shown:
            return (
                f"{name} has changed since you saw it, and writing would undo that. "
                "Read it again and keep those changes, or use edit."
            )
        return (
            f"{name} exists, and you have not seen it as it now is, so writing could destroy "
            "the user's work. Read it, and write in a later reply; or use edit."
        )

    def records(self) -> Iterator[FileSeen]:
        for item in self._history:
            if isinstance(item, UserItem):
                yield from (each.seen for each in item.attachments if each.seen)
            elif isinstance(item, ToolResultsItem):
                yield from (seen for each in item.results for seen in each.files_seen)
        # The model knows what its own changes do, but has yet to be sent what this reply read.
        yield from (seen for each in self._this_reply if each.diff for seen in each.files_seen)


def _first_unseen(records: list[FileSeen], version: str) -> int | None:
    shown: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for record in records:
        if not record.edit_of or _first_gap(shown[record.edit_of]) > END:
            shown[record.digest] += WHOLE if record.lines is None else record.lines
    gap = _first_gap(shown[version])
    return None if gap > END else gap


def _before_own_edits(records: list[FileSeen], version: str) -> set[str]:
    versions = {version}
    for record in reversed(records):
        if record.edit_of and record.digest in versions:
            versions.add(record.edit_of)
    return versions


def _first_gap(ranges: list[tuple[int, int]]) -> int:
    gap = 1
    for first, last in sorted(ranges):
        if first <= gap:
            gap = max(gap, last + 1)
    return gap
