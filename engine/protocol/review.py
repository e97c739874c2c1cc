"""Changes to files as they are reviewed, and what the reviewer has said of them."""

from typing import Literal, NamedTuple

from engine.protocol.base import Data, Sparse

# Any other scope is a git revision or range. The empty one is `tree` or, failing that, `session`.
SCOPES = ("turn", "session", "tree", "branch")
CONTEXT = 3  # lines shown around a hunk


class ChangedFile(Sparse):
    path: str  # from the session's folder
    status: Literal["modified", "added", "deleted", "renamed"] = "modified"
    old_path: str | None = None
    added: int | None = None  # lines; null until they are counted
    removed: int | None = None
    stamp: str = ""  # differs once the file has been written again
    seen: bool = False


class Changes(Data):
    scope: str
    title: str
    files: tuple[ChangedFile, ...] = ()
    counted: bool = True  # if not, some of the files may turn out to be unchanged
    live: bool = True  # they lead up to the files on disk, so they can be reverted
    notes: tuple[str, ...] = ()


class Hunk(NamedTuple):
    """A run of changed lines. Lines count from 0, and the ends are left out."""

    old: int
    old_end: int
    new: int
    new_end: int


class Comparison(Data):
    path: str
    version: str  # names both sides, for `revert` and `mark_seen`
    old: str = ""
    new: str = ""
    hunks: tuple[Hunk, ...] = ()
    remarks: tuple[str, ...] = ()  # what the lines do not show

    @property
    def counts(self) -> tuple[int, int]:
        """The lines added and removed."""
        added = sum(hunk.new_end - hunk.new for hunk in self.hunks)
        return added, sum(hunk.old_end - hunk.old for hunk in self.hunks)


class Comment(Sparse):
    """On lines `first` to `last`, counted from 1, or with 0 on the whole file."""

    id: str
    path: str
    text: str
    first: int = 0
    last: int = 0
    removed: bool = False  # all of those lines are gone, and are numbered as in the old file
    quote: tuple[str, ...] = ()  # each line after its sign: +, - or a space
    revision: str | None = None  # the scope, if it is not about the file on disk

    @property
    def place(self) -> str:
        lines = f":{self.first}" + f"-{self.last}" * (self.last > self.first)
        return self.path + lines * bool(self.first)


class ReviewNotes(Data):
    comments: tuple[Comment, ...] = ()  # not sent yet
    undoable: str | None = None  # what `undo_revert` would bring back
