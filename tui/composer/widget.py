"""The composer: one widget that paints the queue, the popup and the editor row by row.

Textual's TextArea would cost start-up time, and a layout pass for many keys.
"""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget
from textual.worker import Worker

from engine.errors import TillerError
from engine.prompt.marks import plain
from engine.prompt.returning import after_editor
from engine.protocol.commands import Command, SetDraft
from engine.protocol.items import QueuedMessage
from engine.protocol.views import Catalog
from themes.schema import Theme
from tui.completion import Completion
from tui.composer.inks import Inks, Row
from tui.composer.prompt import Prompt
from tui.composer.view import View
from tui.internals.paint import paint_now
from tui.keymap import Keymap
from tui.plaintext import printable
from tui.terminal.decoder import UnmarkedPaste

DRAFT_DELAY = 0.25
MAX_PASTE = 5_000_000


class Composer(Widget, can_focus=True):
    ALLOW_SELECT = False
    DEFAULT_CSS = "Composer { width: 1fr; height: auto; }"

    def __init__(
        self,
        keymap: Keymap,
        theme: Theme,
        complete_command: Callable[[str], Sequence[Completion]],
        *,
        submit: Callable[[str, bool], None],
        request: Callable[[Command], None],
        notice: Callable[[str], None],
        vim: bool = False,
    ) -> None:
        """Callbacks, since a posted message could be overtaken by the Esc that follows it."""
        super().__init__()
        self._keymap = keymap
        self._on_submit, self._request, self._notice = submit, request, notice
        self._prompt = Prompt(
            complete_command, submit=self._submit, request=request, on_change=self._changed, vim=vim
        )
        self._view = View(self._prompt, keymap, Inks(theme))
        self._picture = self._view.draw(80, 24, focused=True)
        self._painted: dict[int, Row] = {}  # what Textual has cached, by row
        self._laid_out_height = 0
        self._redraw_due = False
        self._outside: Worker[None] | None = None
        self._saved_draft: str | None = ""  # None if the session's copy is not known
        self._draft_timer: asyncio.TimerHandle | None = None

    @property
    def text(self) -> str:
        """What is being typed: the draft, unless a search or a queued message has text."""
        return plain(self._prompt.editor.buffer.expanded or self._prompt.draft.buffer.expanded)

    @property
    def has_modes(self) -> bool:
        return self._prompt.vim is not None

    @property
    def blank(self) -> bool:
        return self._prompt.editor is self._prompt.draft and not self._prompt.draft.buffer.text

    def give_back(self, text: str) -> None:
        """Put text ahead of the draft."""
        self._prompt.give_back(text)
        self._changed()

    def restore(self, stored: str) -> None:
        """Take up a session's draft. From now on that session keeps what is typed here."""
        self._prompt.restore(stored)
        self._saved_draft = stored
        self._changed()

    def finish(self) -> None:
        """Before leaving. The queue is about to join the draft, with an open edit in its place."""
        if self._prompt.queue.unsaved:
            self._prompt.queue.save()
        self.save_draft()

    def clear(self) -> None:
        """Leave a search or an edit, or else empty the prompt. Up brings the text back."""
        if self._prompt.editor is self._prompt.draft:
            self._prompt.clear()
        else:
            self._prompt.dismiss()
        self._changed()

    def dismiss(self) -> bool:
        """Leave insert mode, a popup, a search or the queue. False if there is none."""
        dismissed = self._prompt.leave_insert_mode() or self._prompt.dismiss()
        self._changed()
        return dismissed

    def focus_editor(self) -> None:
        self.screen.set_focus(self, scroll_visible=False)

    def set_folder(self, cwd: Path) -> None:
        self._prompt.suggestions.set_folder(cwd)

    def set_session(self, session_id: str) -> None:
        self._prompt.history.session_id = session_id

    def set_catalog(self, catalog: Catalog) -> None:
        self._prompt.catalog = catalog
        self._prompt.suggestions.resources = catalog.resources
        self._prompt.suggestions.refresh()
        self._redraw_soon()

    def set_busy(self, busy: bool, *, looping: bool = False) -> None:
        if (busy, looping) != (self._prompt.busy, self._prompt.looping):
            self._prompt.busy, self._prompt.looping = busy, looping
            self._redraw_soon()

    def set_why_read_only(self, text: str) -> None:
        """Why nothing can be sent from here, shown in the empty prompt."""
        self._view.why_read_only = text
        self._redraw_soon()

    def set_queue(self, messages: Sequence[QueuedMessage]) -> None:
        if list(messages) == self._prompt.queue.messages:
            return
        if orphan := self._prompt.queue.update(messages):
            self.give_back(orphan)
            self._notice("That message has left the queue. Your edit is in the prompt.")
        self._redraw_soon()

    def set_theme(self, theme: Theme) -> None:
        self._view.inks = Inks(theme)
        self._redraw_soon()

    def save_draft(self, *, force: bool = False) -> None:
        """Send the draft now, if it has changed."""
        if self._draft_timer:
            self._draft_timer.cancel()
            self._draft_timer = None
        if (draft := self._prompt.unsent) != self._saved_draft or force:
            self._saved_draft = draft
            self._request(SetDraft(draft))

    def handle_key(self, event: events.Key) -> bool:  # type: ignore[override]
        """Apply a key at once. False if it is not the composer's."""
        action = self._keymap.action(event.key)
        if action == "external_editor":
            if not self._outside or self._outside.is_finished:
                self._outside = self.run_worker(self._edit_outside())
        elif action == "paste_image":
            self.run_worker(self._attach_clipboard_image())
        elif not self._prompt.handle(event.key, action, _typed(event)):
            return False
        self._changed()
        return True

    def handle_paste(self, event: events.Paste) -> None:
        if len(event.text) > MAX_PASTE:
            self._notice(
                f"That paste is over {MAX_PASTE:,} characters. Save it to a file and name that."
            )
            return
        self._prompt.paste(event.text, event.begun if isinstance(event, UnmarkedPaste) else "")
        self._changed()

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            column, row = offset - self._picture.origin
            self._prompt.editor.click(row, column)
            self._prompt.suggestions.close()
            self._redraw_soon()

    def on_resize(self) -> None:
        self._redraw_soon()

    def watch_has_focus(self, _has_focus: bool) -> None:
        self._redraw_soon()  # in place of Textual's restyling, which nothing here depends on

    def on_unmount(self) -> None:
        if self._draft_timer:
            self._draft_timer.cancel()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._picture = self._view.draw(width, viewport.height, focused=self.has_focus)
        self._laid_out_height = len(self._picture.rows)
        return self._laid_out_height

    def render_line(self, y: int) -> Strip:
        rows = self._picture.rows
        row = self._painted[y] = rows[y] if y < len(rows) else []
        return Strip(row).adjust_cell_length(self.size.width, self._view.inks.text)

    def _submit(self, written: str, follow_up: bool) -> None:
        self._on_submit(written, follow_up)
        self._saved_draft = None  # The session drops its draft only if a message grew out of it.

    def _changed(self) -> None:
        if not self._draft_timer:
            self._draft_timer = asyncio.get_running_loop().call_later(DRAFT_DELAY, self.save_draft)
        self._redraw_soon()

    def _redraw_soon(self) -> None:
        """Keys that arrive together are drawn together."""
        if self.is_mounted and not self._redraw_due:
            self._redraw_due = True
            asyncio.get_running_loop().call_soon(self._redraw)

    def _redraw(self) -> None:
        self._redraw_due = False
        if not self.is_attached or not self.is_running or not (width := self.size.width):
            return
        self._picture = self._view.draw(width, self.app.size.height, focused=self.has_focus)
        rows = self._picture.rows
        if self.has_focus:  # input methods open their window at the terminal's cursor
            self.app.cursor_position = self.content_region.offset + self._picture.caret
        if len(rows) != self._laid_out_height:
            self.refresh(layout=True)
        elif changed := [y for y, row in enumerate(rows) if row != self._painted.get(y)]:
            self.refresh(*(Region(0, y, width, 1) for y in changed))
            paint_now(self)

    async def _edit_outside(self) -> None:
        from tui.composer.outside import suspended
        from tui.editor import edit_text

        editor = self._prompt.editor
        before = editor.buffer.expanded
        try:
            text = after_editor(before, await edit_text(plain(before), suspended(self.app)))
        except TillerError as error:
            self._notice(str(error))
            return
        if editor is self._prompt.editor and editor.buffer.expanded == before:
            editor.buffer.set(text)
            self._prompt.suggestions.close()
        else:  # the session gave text back meanwhile
            self._prompt.give_back(text)
        self._changed()

    async def _attach_clipboard_image(self) -> None:
        from tui.composer.outside import save_clipboard_image

        try:
            self._prompt.attach([str(await save_clipboard_image())])
        except TillerError as error:
            self._notice(str(error))
        self._changed()


def _typed(event: events.Key) -> str | None:
    """Not `Key.is_printable`, which leaves out joiners and the ideographic space."""
    character = event.character
    return printable(character).strip("\t\n") if character else None
