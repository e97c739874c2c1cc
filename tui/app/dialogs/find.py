"""Finds text across the whole session."""

from textual import events
from textual.content import Content

from tui.app.dialogs import rows
from tui.app.dialogs.base import Dialog, DialogContext
from tui.app.scrollback import Scrollback
from tui.composer.buffer import Buffer
from tui.transcript.widget import Transcript


class FindBar(Dialog):
    def __init__(
        self, around: DialogContext, transcript: Transcript, scrollback: Scrollback
    ) -> None:
        super().__init__(around)
        self.buffer = self._query = Buffer()
        self._transcript, self._scrollback = transcript, scrollback
        self._tally = ""

    @property
    def gap(self) -> rows.Rows:
        return []

    def on_mount(self) -> None:
        self.around.spawn(self._load_history())

    def above(self) -> rows.Rows:
        width = self.columns - len(self._tally) - 1
        field = rows.entry(self._query, "Find in this session", width)
        return [field.truncate(width + 1, pad=True) + Content.styled(self._tally, "$muted")]

    def hints(self) -> list[str]:
        return ["↑ or Enter earlier", "↓ later", "Esc closes"]

    def press(self, event: events.Key) -> bool:
        if event.key in ("enter", "up", "down") or self.around.keymap.action(event.key) == "find":
            self._find(backwards=event.key != "down")
            return True
        return self.edit(event)

    def edited(self) -> None:
        self._find()

    async def _load_history(self) -> None:
        if self._transcript.earlier:
            await self._scrollback.load_all()
            if self.display:
                self._transcript.clear_find()
                self._find()
                self.draw()

    def _find(self, *, backwards: bool = True) -> None:
        index, count = self._transcript.find(self._query.text, backwards=backwards)
        self._tally = f"{index} of {count}" if count else self._query.text and "no match"
