"""The review's screen: it lays out the parts, and gives each key its meaning, in order."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from inspect import isawaitable

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from engine.errors import TillerError
from engine.protocol.review import SCOPES
from tui.app.dialogs.base import Dialog, DialogContext
from tui.commands.frontend import Frontend
from tui.composer.buffer import Buffer
from tui.plaintext import one_line
from tui.review.acting import Actions, Outcome
from tui.review.following import Follower
from tui.review.footer import Question
from tui.review.header import clickable, header
from tui.review.keys import ACTIONS, BINDINGS
from tui.review.moving import Mover
from tui.review.pane import ChangesPane
from tui.review.sidebar import FileList
from tui.review.state import Review

_SIDEBAR_FROM = 120  # columns
_STRIP_FROM, _STRIP_ROWS = 22, 3  # rows; on a narrow screen the list is a strip above the changes
_SAVE_AFTER = 1.0  # seconds of typing a comment
_FOR_THE_APP = ("interrupt", "suspend", "redraw")
_NEED_NO_FILE = {*SCOPES, "range", "back", "close", "help", "undo", "send"}

_Result = Outcome | Awaitable[Outcome]
_Input = events.Key | events.Paste | str  # the last is an action that was clicked


class ReviewScreen(Dialog):
    DEFAULT_CSS = """
    ReviewScreen, ReviewScreen.-fills { border: none; }
    ReviewScreen > Container { height: 1fr; background: $background; }
    ReviewScreen ChangesPane { width: 1fr; height: 1fr; }
    ReviewScreen FileList { width: 100%; border-bottom: solid $border; }
    ReviewScreen > Container.-beside { layout: horizontal; }
    ReviewScreen .-beside FileList { border-bottom: none; border-right: solid $border; }
    """
    takes = "screen"

    def __init__(self, around: DialogContext, ui: Frontend, review: Review) -> None:
        super().__init__(around)
        self._review = review
        self._pane = pane = ChangesPane(review.blocks, around.theme())
        self._files = FileList(review, around.theme(), self._choose_file)
        self._middle = Container(self._files, pane)
        self._mover = Mover(review, pane)
        self._follower = Follower(review, pane, around.spawn, self.draw)
        self._handlers = self._bind(
            Actions(ui, review, pane, self._mover, lambda: self.close(None))
        )
        self._question: Question | None = None
        self._message = Content()
        self._choosing = self._files_hidden = False
        self._help_from: int | None = None  # the first of the keys that are listed
        self._waiting: deque[_Input] | None = None  # keys behind one that has yet to finish
        self._saving: asyncio.Task[object] | None = None
        self._header: object = None
        self._footer: list[Content] = []
        review.changing = pane.keeping_place
        pane.drawn, pane.activate = self._after_frame, partial(self._accept, "activate")

    def compose(self) -> ComposeResult:
        yield from (self._above, self._middle, self._below)

    def on_mount(self) -> None:
        self._tell(" ".join(self._review.changes.notes))
        self._follower.start()

    def on_unmount(self) -> None:
        self._follower.stop()
        if (question := self._question) and question.typed and question.buffer and self._saving:
            self._saving.cancel()
            self.around.spawn(question.typed(question.buffer.text))

    def on_click(self, event: events.Click) -> None:
        if action := event.style.meta.get("action"):
            self._accept(action)

    def take(self, event: events.Key | events.Paste) -> bool:
        if isinstance(event, events.Key) and self.around.keymap.action(event.key) in _FOR_THE_APP:
            return False
        self._accept(event)
        return True

    def draw(self) -> None:
        if not (self.display and self.columns):
            return
        review, width = self._review, self.columns + 1
        self._arrange(width)
        if (shown := (review.revision, width)) != self._header:
            self._header = shown
            self._above.update(header(review, width), layout=False)
        footer = self._footer_rows(width)
        if len(footer) != len(self._footer) or not all(map(Content.is_same, footer, self._footer)):
            self._below.update(Content("\n").join(footer), layout=len(footer) != len(self._footer))
            self._footer = footer

    def edited(self) -> None:
        if (question := self._question) and question.typed and not self._saving:
            self._saving = self.around.spawn(self._keep_typed(question))

    async def _keep_typed(self, question: Question) -> None:
        await asyncio.sleep(_SAVE_AFTER)
        self._saving = None
        if question is self._question and question.typed and question.buffer:
            with suppress(TillerError):  # Enter meets that fault too, and reports it.
                await question.typed(question.buffer.text)

    def _bind(self, act: Actions) -> dict[str, Callable[[], _Result]]:
        pane, move = self._pane, self._mover
        return {
            "up": partial(self._step, -1),
            "down": partial(self._step, 1),
            "page_up": partial(self._page, -1),
            "page_down": partial(self._page, 1),
            "top": partial(move.to_file, 0),
            "end": move.to_end,
            "earlier": lambda: move.to_match(-1) if pane.needle else move.to_hunk(-1),
            "later": lambda: move.to_match(1) if pane.needle else move.to_hunk(1),
            "earlier_hunk": partial(move.to_hunk, -1),
            "later_hunk": partial(move.to_hunk, 1),
            "earlier_file": lambda: move.to_file(pane.cursor.file - (not pane.cursor.row)),
            "later_file": lambda: move.to_file(pane.cursor.file + 1),
            "files": self._toggle_choosing,
            "hide_files": self._toggle_files,
            "search": partial(
                _line, "Search the changes and the files' names", "searches", move.search
            ),
            "activate": lambda: self._toggle_choosing() if self._choosing else act.activate(),
            "whole": self._toggle_whole,
            "split": pane.toggle_split,
            "select": self._toggle_selection,
            "select_up": partial(pane.step, -1, selecting=True),
            "select_down": partial(pane.step, 1, selecting=True),
            "comment": act.comment,
            "next_comment": move.to_comment,
            "delete": act.delete_comment,
            "send": act.send,
            "revert": partial(act.revert, whole=False),
            "revert_file": partial(act.revert, whole=True),
            "undo": act.undo,
            "seen": act.mark_seen,
            "edit": act.edit,
            "copy": act.copy,
            **{scope: partial(self._show_scope, scope) for scope in SCOPES},
            "range": partial(
                _line,
                "A git revision or range, such as HEAD~2 or main..topic",
                "shows it",
                self._show_scope,
            ),
            "back": self._back,
            "close": lambda: self.close(None),
            "help": self._turn_help,
        }

    def _accept(self, input: _Input) -> None:
        if self._waiting is not None:
            return self._waiting.append(input)
        if isawaitable(result := self._begin(input)):
            self._waiting = deque()
            self.around.spawn(self._finish(result))
        else:
            self._settle(result)

    def _begin(self, input: _Input) -> _Result:
        self._message = Content()
        try:
            if self._question:
                return self._answer(self._question, input)
            if isinstance(input, events.Key):
                typed = (input.character or "").strip() if input.is_printable else ""
                input = ACTIONS.get(typed or input.key, "")
            if self._help_from is not None:
                input = "help"
            if not (
                isinstance(input, str) and input and (self._review.blocks or input in _NEED_NO_FILE)
            ):
                return None
            return self._handlers[input]()
        except TillerError as error:
            self._tell(str(error), failed=True)
            return None

    async def _finish(self, work: Awaitable[Outcome]) -> None:
        outcome = None
        try:
            outcome = await work
        except TillerError as error:
            self._tell(str(error), failed=True)
        finally:
            waiting, self._waiting = self._waiting or deque(), None
            self._settle(outcome)
            while waiting and self.display:
                self._accept(waiting.popleft())

    def _settle(self, outcome: Outcome) -> None:
        if isinstance(outcome, Question):
            self._ask(outcome)
        elif outcome:
            self._tell(outcome)
        self.draw()

    def _ask(self, question: Question | None) -> None:
        self._question, self.buffer = question, question.buffer if question else None

    def _tell(self, text: str, *, failed: bool = False) -> None:
        self._message = Content.styled(one_line(text, 1000), "$error" if failed else "$text")

    def _answer(self, question: Question, input: _Input) -> _Result:
        if isinstance(input, str):
            return None
        key = input.key if isinstance(input, events.Key) else ""
        if key == ("enter" if question.buffer else "y"):
            return self._answered(question)
        if key == "escape" or not question.buffer:
            self._ask(None)
            return question.dismissed() if question.dismissed else None
        self.edit(input, several_lines=bool(question.typed))
        return None

    async def _answered(self, question: Question) -> Outcome:
        """What was typed stays, if it is refused."""
        self._ask(None)
        try:
            return await question.answered(question.buffer.text if question.buffer else "")
        except TillerError:
            self._ask(question if question.buffer else None)
            raise

    async def _show_scope(self, scope: str) -> str:
        await self._review.refresh(scope)
        self._pane.needle = ""
        if self._review.blocks:
            self._mover.to_file(0)
        return " ".join(self._review.changes.notes)

    def _step(self, by: int) -> None:
        if self._choosing:
            self._mover.to_file(self._pane.cursor.file + by)
        else:
            self._pane.step(by)

    def _page(self, by: int) -> None:
        if self._choosing:
            self._mover.to_file(self._pane.cursor.file + by * max(self.room - 4, 1))
        else:
            self._pane.page(by)

    def _choose_file(self, index: int) -> None:
        if not self._question:
            self._choosing = False
            self._mover.to_file(index)
            self.draw()

    def _toggle_choosing(self) -> None:
        self._choosing = not self._choosing

    def _toggle_files(self) -> None:
        self._files_hidden, self._choosing = not self._files_hidden, False

    def _turn_help(self) -> None:
        start = 0 if self._help_from is None else self._help_from + self._help_rows
        self._help_from = start if start < len(BINDINGS) else None

    @property
    def _help_rows(self) -> int:
        return max(self.room - 2, 1)

    def _toggle_whole(self) -> None:
        with self._pane.keeping_place():
            self._pane.block.toggle_whole()

    def _toggle_selection(self) -> None:
        pane = self._pane
        pane.origin = pane.cursor.row if pane.origin is None else None
        pane.go(pane.cursor)

    def _back(self) -> None:
        pane = self._pane
        if self._choosing:
            self._choosing = False
        elif self._review.blocks and (pane.origin is not None or pane.needle):
            pane.origin, pane.needle = None, "" if pane.origin is None else pane.needle
            pane.go(pane.cursor)
        else:
            self.close(None)

    def _after_frame(self) -> None:
        self._follower.after_frame()
        self.call_next(self.draw)

    def _arrange(self, width: int) -> None:
        count, beside = len(self._review.blocks), width >= _SIDEBAR_FROM
        self._choosing &= bool(count)
        wanted = count > 1 and not self._files_hidden and (beside or self.room >= _STRIP_FROM)
        styles = self._files.styles
        self._middle.display = self._help_from is None or self.room >= len(BINDINGS) * 2
        self._middle.set_class(beside, "-beside")
        self._files.display = self._choosing or wanted
        self._pane.display = beside or not self._choosing
        styles.width = min(width // 4, 40) if beside else "100%"
        styles.height = "1fr" if beside or self._choosing else min(count, _STRIP_ROWS) + 1
        self._files.show(
            self._pane.cursor.file, grouped=beside or self._choosing, lit=self._choosing
        )

    def _footer_rows(self, width: int) -> list[Content]:
        if (start := self._help_from) is not None:
            listed = BINDINGS[start : start + self._help_rows]
            rows = [
                Content.assemble((f"{each.label:<20}", "$accent"), each.does) for each in listed
            ]
            does = "goes back" if listed[-1] is BINDINGS[-1] else "shows more"
            return [*rows, clickable(f"Any key {does}", "help")]
        said = self._message.wrap(width)[:3] if self._message else []
        if question := self._question:
            hints = Content.styled(" · ".join(question.hints), "$muted")
            return [*question.rows(width, self.room), *(said or [hints])]
        return said or [self._hints(width)]

    def _hints(self, width: int) -> Content:
        review, pane = self._review, self._pane
        if not review.blocks:
            hints = {
                "range": "No changes here. 1 2 3 4 5 show others",
                "undo": "u undo" * bool(review.undoable),
            }
        elif self._choosing:
            hints = {
                "down": "↑↓ choose",
                "activate": "Enter opens",
                "seen": "s seen",
                "revert_file": "R revert",
            }
        else:
            row, selecting = pane.row, pane.origin is not None
            hints = {
                "send": f"S send {len(review.comments)}" * bool(review.comments),
                "activate": "Enter unfolds" * (row.kind == "fold" and not selecting),
                "comment": "c edit" if row.comment and not selecting else "c comment",
                "delete": "d delete" * bool(row.comment),
                "revert": "r revert"
                * (review.changes.live and (selecting or row.hunk is not None)),
                "later": "n next",
                "seen": "s seen",
                "files": "Tab files",
                "select": "v select",
                "search": "/ search",
                "edit": "e editor",
            }
        parts = [clickable(text, action) for action, text in hints.items() if text]
        if review.session.prompts:
            parts.insert(0, clickable("The model waits for your answer", "close", "bold $warning"))
        last = [clickable("? keys", "help"), clickable("Esc back", "back")]
        gap = Content.styled(" · ", "$muted")
        while len(parts) > 1 and gap.join([*parts, *last]).cell_length > width:
            parts.pop()
        return gap.join([*parts, *last])


def _line(title: str, does: str, then: Callable[[str], Awaitable[str]]) -> Question:
    async def answered(text: str) -> str:
        return await then(text) if text.strip() else ""

    return Question(title, answered, [f"Enter {does}", "Esc goes back"], Buffer())
