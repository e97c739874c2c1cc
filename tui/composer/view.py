"""Draws the prompt: the queue, the popup, and the editor between two rules."""

import os
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Offset

from tui.composer import queue
from tui.composer.inks import Inks, Row, hints
from tui.composer.prompt import Prompt
from tui.keymap import Keymap

_INDENT = 3


class Picture(NamedTuple):
    rows: list[Row]
    origin: Offset  # of the editor that has the caret
    caret: Offset


class View:
    def __init__(self, prompt: Prompt, keymap: Keymap, inks: Inks) -> None:
        self.inks = inks
        self.why_read_only = ""
        self._prompt, self._keymap = prompt, keymap

    def draw(self, width: int, screen_height: int, *, focused: bool) -> Picture:
        prompt, inks = self._prompt, self.inks
        text_rows = max(2, min(16, screen_height // 3))
        list_rows = max(2, min(8, screen_height // 4))

        edited: list[Row] = []
        if editor := prompt.queue.editor:
            editor.width = max(1, width - queue.INDENT - 1)
            edited, edit_caret = editor.draw(text_rows, inks, caret=focused)
        rows, edited_at = prompt.queue.draw(width, min(5, list_rows), inks, edited)
        if prompt.popup.choices:
            rows = [] if screen_height < 20 else rows
            rows += prompt.popup.draw(width, list_rows, inks)

        main = prompt.search or prompt.draft
        main.width = max(1, width - _INDENT - 1)
        has_caret = focused and prompt.queue.selected is None
        lines, caret = main.draw(2 if editor else text_rows, inks, caret=has_caret)
        if not main.buffer.text and prompt.queue.selected is None:
            lines[0] = self._placeholder(main.width, caret=has_caret)
        above, below = main.out_of_view
        shell = main.buffer.text.startswith("!") and not prompt.search
        rule = inks.warning if shell else inks.border
        rows.append(
            self._rule(width, rule, self._heading(width - 4), f"↑ {above} more" * bool(above))
        )
        origin = Offset(_INDENT, len(rows))
        sign = Segment(" ❯ ", inks.warning if shell else inks.accent if has_caret else inks.muted)
        margin = Segment(" " * _INDENT, inks.text)
        rows += [[margin if n or above else sign, *line] for n, line in enumerate(lines)]
        corner = hints(width, f"↓ {below} more" * bool(below), self._vim_mode())
        room = width - 4 - (cell_len(corner) + 4 if prompt.vim else 0)
        rows.append(self._rule(width, rule, self._footing(room), corner))

        if editor:
            origin, caret = Offset(queue.INDENT, edited_at), edit_caret
        return Picture(rows, origin, origin + Offset(caret[1], caret[0]))

    def _vim_mode(self) -> str:
        if not (vim := self._prompt.vim) or self._prompt.search:
            return ""
        return "INSERT" if vim.inserting else f"{vim.pending[-8:]} NORMAL".lstrip()

    def _key(self, action: str, does: str) -> str:
        label = self._keymap.label(action)
        return f"{label} {does}" if label else ""

    def _later(self) -> str:
        does = "guides the next iteration" if self._prompt.looping else "queues for later"
        return self._key("follow_up", does)

    def _placeholder(self, width: int, *, caret: bool) -> Row:
        if self._prompt.search:
            text = hints(width, "Type to search")
        elif self.why_read_only:
            text = (
                self.why_read_only if len(self.why_read_only) <= width else "/takeover to type here"
            )
        elif self._prompt.busy:
            text = hints(
                width,
                f"Type, then {self._key('send', 'to steer')}",
                self._later(),
                self._key("cancel", "stops"),
            )
        else:
            newline = self._key("newline", "new line")
            if os.environ.get("TERM_PROGRAM") == "vscode" and newline.startswith("Ctrl+J"):
                newline = "\\ Enter new line"  # VS Code keeps Ctrl+J for itself
            text = hints(width, "Ask anything", "/ commands", "@ files", "! shell", newline)
        first = self.inks.caret if caret else self.inks.muted
        return [Segment(text[0], first), Segment(text[1:], self.inks.muted)]

    def _heading(self, width: int) -> str:
        """The keys for whatever is shown above the editor."""
        prompt, leave = self._prompt, self._key("cancel", "back")
        if prompt.search:
            title = "History" if prompt.popup.choices else "History: no match"
            return hints(width, title, self._key("send", "use"), "↑↓ choose", leave)
        if prompt.queue.editor:
            return hints(
                width, "Editing", self._key("send", "save"), self._key("cancel", "discard")
            )
        if prompt.queue.selected is not None:
            steer = prompt.queue.messages[prompt.queue.selected].kind == "steer"
            switch = "Tab make follow-up" if steer else "Tab make steer"
            return hints(
                width, self._key("send", "edit"), "Del drop", switch, "Shift+↑↓ move", leave
            )
        if count := len(prompt.popup.choices):
            return hints(width, f"{prompt.popup.index + 1}/{count}", "Tab complete", "↑↓ choose")
        waiting = any(each.kind == "steer" and not each.urgent for each in prompt.queue.messages)
        hurry = waiting and prompt.busy and not (prompt.draft.buffer.text or self.why_read_only)
        does = "again steers now" + ", skipping calls not begun" * (width >= 72)
        now = self._key("send", does) if hurry else ""
        return hints(width, now, "↑ to edit the queue") if prompt.queue.messages else ""

    def _footing(self, width: int) -> str:
        """What sending the text would do."""
        prompt = self._prompt
        text = prompt.editor.buffer.text
        folded = prompt.editor.buffer.has_folds
        unfold = "Ctrl+X expands the paste" if folded else ""
        if prompt.search or (prompt.queue.selected is not None and not prompt.queue.editor):
            return hints(width, unfold)
        if self.why_read_only and text and not text.startswith("/"):
            return hints(width, "/takeover to send from here")
        preview = prompt.preview
        # An open popup says which command Enter runs, and a loop takes text only.
        unsaid = prompt.popup.choices if preview.runs else prompt.looping
        phrases = () if unsaid else preview.phrases
        offer = () if folded or unsaid else (preview.offer,)
        if prompt.busy and text and not (preview.runs or prompt.queue.editor):
            keys = (self._key("send", "steers"), self._later())
            return hints(width, *phrases, *offer, *keys, unfold)
        return hints(width, *phrases, *offer, unfold)

    def _rule(self, width: int, style: Style, left: str, right: str) -> Row:
        left, right = left and f" {left} ", right and f" {right} "
        if cell_len(left + right) + 4 > width:
            right = ""
        fill = "─" * max(0, width - 4 - cell_len(left + right))
        return [
            Segment("──", style),
            Segment(left, self.inks.muted),
            Segment(fill, style),
            Segment(right, self.inks.muted),
            Segment("──", style),
        ]
