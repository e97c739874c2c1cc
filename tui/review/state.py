"""What a review knows: the files of its scope, those of them that it has read, and the comments."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby

from msgspec.structs import replace

from engine.client.client import Client
from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol.queries import ChangesQuery, ComparisonQuery, ReviewNotesQuery
from engine.protocol.review import ChangedFile, Changes, Comment, Comparison, ReviewNotes
from tui.review.file import FileBlock
from tui.review.layout import Layout

_HELD = 100  # files whose text stays in memory
_UNCHANGED = "No changes here, only comments."


class Review:
    def __init__(self, session: Client, changes: Changes, notes: ReviewNotes) -> None:
        self.session, self.changes = session, changes
        self.blocks: list[FileBlock] = []
        self.comments = {comment.id: comment for comment in notes.comments}
        self.undoable = notes.undoable
        self.revision = 0  # rises whenever the list, or a row of it, changes
        # Entered around each change of rows, so that the screen can keep the reader's place.
        self.changing: Callable[[], AbstractContextManager[object]] = nullcontext
        self._read: deque[FileBlock] = deque()
        self._list(changes)

    async def refresh(self, scope: str | None = None) -> None:
        changes = await self.session.query(ChangesQuery(scope or self.changes.scope), Changes)
        self.undoable = (await self.session.query(ReviewNotesQuery(), ReviewNotes)).undoable
        with self.changing():
            self._list(changes)

    async def catch_up(self) -> None:
        """In the background, so whatever has been listed meanwhile stands."""
        before = self.changes
        changes = await self.session.query(ChangesQuery(before.scope, counted=True), Changes)
        if self.changes is before:
            with self.changing():
                self._list(changes)

    async def read(self, block: FileBlock) -> Layout:
        while block.stale or not block.layout:
            file, scope = block.file, self.changes.scope
            try:
                if file.stamp:
                    found = await self.session.query(ComparisonQuery(scope, file.path), Comparison)
                else:
                    found = Comparison(file.path, "", remarks=(_UNCHANGED,))
            except TillerError as error:
                found = Comparison(file.path, "", remarks=(str(error),))
            if block.file.stamp == file.stamp:
                self._take(block, found)
        return block.layout

    async def save(self, comment: Comment) -> None:
        """One with no text is dropped. It is shown once it is on disk."""
        await self.session.do(c.SetComment(comment))
        self.comments[comment.id] = comment
        if not comment.text.strip():
            del self.comments[comment.id]
        with self.changing():
            self._share_out(block for block in self.blocks if block.file.path == comment.path)

    async def mark(self, block: FileBlock, *, seen: bool) -> None:
        version = (await self.read(block)).comparison.version
        await self.session.do(c.MarkSeen(block.file.path, version, seen))
        with self.changing():
            block.file, block.collapsed = replace(block.file, seen=seen), seen
            block.changed()
            self.revision += 1

    def _take(self, block: FileBlock, comparison: Comparison) -> None:
        with self.changing():
            block.take(comparison)
            if comparison.version and comparison.counts != (block.file.added, block.file.removed):
                added, removed = comparison.counts
                block.file = replace(block.file, added=added, removed=removed)
                self.revision += 1
            if block in self._read:
                self._read.remove(block)
            self._read.append(block)
            if len(self._read) > _HELD:
                self._read.popleft().forget()

    def _list(self, changes: Changes) -> None:
        same_scope = changes.scope == self.changes.scope
        known = {block.file.path: block for block in self.blocks if same_scope}
        elsewhere = {each.path for each in self.comments.values()}
        elsewhere -= {file.path for file in changes.files}
        files = [*changes.files, *map(ChangedFile, sorted(elsewhere))]
        self.blocks[:] = [_kept(known.get(file.path), file) for file in files]
        for index, block in enumerate(self.blocks):
            block.index = index
        self.changes = changes
        self._share_out(self.blocks)

    def _share_out(self, blocks: Iterable[FileBlock]) -> None:
        ordered = sorted(self.comments.values(), key=lambda each: each.path)
        by_path = {path: tuple(its) for path, its in groupby(ordered, lambda each: each.path)}
        for block in blocks:
            if (its := by_path.get(block.file.path, ())) != block.comments:
                block.comments = its
                block.changed()
        self.revision += 1


def _kept(block: FileBlock | None, file: ChangedFile) -> FileBlock:
    """With what the reader has unfolded, and its old text until the new has been read."""
    if not block:
        return FileBlock(file)
    before = block.file
    if before.stamp == file.stamp and (block.layout or file.added is None):
        file = replace(file, added=before.added, removed=before.removed)
    if file != before:
        block.file, block.stale = file, block.stale or before.stamp != file.stamp
        block.collapsed = file.seen if file.seen != before.seen else block.collapsed
        block.changed()
    return block
