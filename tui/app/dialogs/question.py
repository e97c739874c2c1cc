"""The model's question: one answer, several, or the user's own words."""

from functools import partial

from textual import events
from textual.content import Content

from engine.protocol.items import Question
from engine.protocol.views import PromptRequest
from tui.app.dialogs import rows
from tui.app.dialogs.base import DialogContext
from tui.app.dialogs.options import Option, OptionDialog
from tui.commands.menus import Preview
from tui.composer.buffer import Buffer
from tui.plaintext import one_line


class QuestionDialog(OptionDialog):
    asks_for = "Your answer"

    def __init__(self, around: DialogContext, request: PromptRequest) -> None:
        self._question = request.question or Question(request.title, request.prompt)
        super().__init__(around, Preview(self._question.prompt))
        self._ticked: set[int] = set()
        if not self._question.options:
            self._write_answer()

    def above(self) -> rows.Rows:
        return [rows.title(self._question.header)]

    def options(self) -> list[Option]:
        options = []
        for index, option in enumerate(self._question.options):
            box = "[x] " if index in self._ticked else "[ ] "
            label = Content.assemble(
                box if self._question.multi else "",
                one_line(option.label),
                (f"  {one_line(option.description or '', 400)}", "$muted"),
            )
            options.append(Option(str(index + 1), label, partial(self._select, index)))
        other = Content.styled("Type another answer", "italic")
        return [*options, Option(str(len(options) + 1), other, self._write_answer)]

    def hints(self) -> list[str]:
        stop = f"{self.around.keymap.label('cancel')} stops the turn"
        if self.buffer:
            return ["Enter answers", "Esc goes back" if self._question.options else stop]
        if self._question.multi:
            return ["Space ticks", "Enter answers", stop]
        return ["Enter or a number answers", "Tab to type", stop]

    def press(self, event: events.Key) -> bool:
        on_option = self.cursor.index < len(self._question.options)
        if self.buffer:
            only_field = not self._question.options and event.key in ("escape", "tab")
            return not only_field and super().press(event)
        if self._question.multi and event.key == "space":
            self.choose(self.cursor.index)
        elif self._question.multi and event.key == "enter" and on_option and self.lit:
            self._ticked = self._ticked or {self.cursor.index}
            self.submit_text("")
        else:
            return super().press(event)
        return True

    def submit_text(self, text: str) -> None:
        labels = [self._question.options[index].label for index in sorted(self._ticked)]
        if answer := ", ".join(filter(None, (*labels, text))):
            self.close(answer)

    def _select(self, index: int) -> None:
        self._ticked ^= {index}
        if not self._question.multi:
            self.submit_text("")

    def _write_answer(self) -> None:
        self.buffer = Buffer()
