"""What a reviewer does at the cursor: comments, sends, reverts, marks, edits and copies."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol.review import Comment
from engine.text import plural
from tui.commands.frontend import Frontend
from tui.composer.buffer import Buffer
from tui.plaintext import one_line
from tui.review.footer import Question
from tui.review.layout import Row
from tui.review.moving import Mover
from tui.review.pane import ChangesPane
from tui.review.state import Review

Outcome = str | Question | None  # something to tell the reader, or to ask


class Actions:
    def __init__(
        self,
        ui: Frontend,
        review: Review,
        pane: ChangesPane,
        mover: Mover,
        close: Callable[[], None],
    ) -> None:
        self._ui, self._review, self._pane = ui, review, pane
        self._mover, self._close = mover, close

    async def activate(self) -> Outcome:
        pane = self._pane
        block, row = pane.block, pane.row
        if pane.origin is not None or row.kind not in ("head", "fold"):
            return await self.comment()
        with pane.keeping_place():
            if row.kind == "fold":
                block.unfold(row)
            else:
                block.collapsed = not block.collapsed
                block.changed()
        return None

    async def comment(self) -> Question:
        self._require_input()
        review, pane = self._review, self._pane
        layout = await review.read(pane.block)
        before = pane.row.comment if pane.origin is None else None
        revision = None if review.changes.live else review.changes.scope
        comment = before or layout.comment_on(self._rows(), os.urandom(6).hex(), revision)
        saved = comment.text

        async def keep(text: str) -> None:
            """Only on disk, since a row that comes and grows would move the text being read."""
            nonlocal saved
            saved = text
            await review.session.do(c.SetComment(replace(comment, text=text)))

        async def restore() -> None:
            if saved != comment.text:
                await keep(comment.text)

        async def save(text: str) -> None:
            await review.save(replace(comment, text=text.strip()))
            pane.origin = None
            pane.go(pane.cursor)

        title = f"Comment on {'the old ' * comment.removed}{one_line(comment.place)}"
        hints = ["Enter saves", f"{self._ui.keymap.label('newline')} new line", "Esc discards"]
        return Question(
            title, save, hints, Buffer(comment.text), "What should change?", (), keep, restore
        )

    async def delete_comment(self) -> Outcome:
        if not (comment := self._pane.row.comment):
            return "Move to a comment to delete it. m goes to the next one."

        async def delete(_: str) -> str:
            await self._review.save(replace(comment, text=""))
            return "Deleted that comment."

        return _confirmation("Delete this comment?", "deletes it", delete)

    def send(self) -> Outcome:
        self._require_input()
        session, comments = self._review.session, self._review.comments.values()
        if not comments:
            return "There are no comments to send. c writes one."

        async def send(overall: str) -> None:
            await session.do(c.SendComments(overall))
            self._close()

        how = " They steer the turn that is running." * session.busy
        title = f"Send {plural(len(comments), 'comment')} to the model?{how}"
        listed = [_summary(each) for each in sorted(comments, key=lambda c: (c.path, c.first))]
        hints = ["Enter sends", "Esc goes back"]
        return Question(
            title, send, hints, Buffer(), "Add a word on the whole, if you like", listed
        )

    async def revert(self, *, whole: bool) -> Outcome:
        self._require_input()
        review, block = self._review, self._pane.block
        if not review.changes.live:
            return "These changes are commits. Revert in the branch or the work tree."
        comparison = (await review.read(block)).comparison
        hunks = tuple(sorted({row.hunk for row in self._rows() if row.hunk is not None}))
        if not (whole or hunks):
            return "Move to a changed line to revert its hunk, or press R for the whole file."
        name, status = one_line(block.file.path), block.file.status
        if status in ("added", "deleted"):
            title = f"Delete {name}, which is new?" if status == "added" else f"Bring back {name}?"
        elif whole:
            title = f"Revert all changes to {name}?"
        else:
            added, removed = replace(
                comparison, hunks=tuple(comparison.hunks[n] for n in hunks)
            ).counts
            effects = [f"removes {plural(added, 'line')}"] * bool(added)
            effects += [f"brings back {plural(removed, 'line')}"] * bool(removed)
            which = "this hunk" if len(hunks) == 1 else f"these {len(hunks)} hunks"
            title = f"Revert {which}? That {' and '.join(effects)}."
        command = c.Revert(
            review.changes.scope, block.file.path, comparison.version, None if whole else hunks
        )

        async def revert(_: str) -> str:
            await self._change(command)
            return f"Reverted {review.undoable}. u undoes that."

        return _confirmation(title, "reverts", revert)

    async def undo(self) -> str:
        what = self._review.undoable
        await self._change(c.UndoRevert())
        return f"Brought back {what}."

    async def mark_seen(self) -> str:
        block = self._pane.block
        await self._review.mark(block, seen=not block.file.seen)
        return self._mover.to_unseen() if block.file.seen else ""

    async def edit(self) -> None:
        block = self._pane.block
        layout = await self._review.read(block)
        if not (path := Path(self._review.session.conversation.cwd, block.file.path)).is_file():
            raise TillerError(f"There is no file {block.file.path} to open.")
        try:
            await self._ui.edit_file(path, layout.line_near(self._pane.row))
        finally:
            await self._review.refresh()

    async def copy(self) -> str:
        """The new side of the lines, or the old if they are all removed, or else the path."""
        layout = await self._review.read(self._pane.block)
        about = layout.comment_on(self._rows(), "", None)
        lines = [line[1:] for line in about.quote if about.removed or line[0] != "-"]
        self._pane.origin = None
        self._pane.go(self._pane.cursor)
        return await self._ui.copy("\n".join(lines) if lines else about.path)

    def _rows(self) -> list[Row]:
        selected = self._pane.selected
        rows = self._pane.block.rows[selected.start : selected.stop]
        return [] if len(rows) == 1 and rows[0].kind == "fold" else rows

    def _require_input(self) -> None:
        if why := self._review.session.why_read_only:
            raise TillerError(why)

    async def _change(self, command: c.Command) -> None:
        try:
            await self._review.session.do(command)
        finally:
            await self._review.refresh()
            if self._review.blocks:
                await self._review.read(self._pane.block)


def _confirmation(title: str, does: str, then: Callable[[str], Awaitable[str | None]]) -> Question:
    return Question(title, then, [f"y {does}", "Any other key goes back"])


def _summary(comment: Comment) -> str:
    return one_line(f"{comment.place}  {comment.text}")
