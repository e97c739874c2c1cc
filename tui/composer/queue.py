"""The messages that wait to be delivered, and the keys that change them."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace
from rich.cells import set_cell_size
from rich.segment import Segment

from engine.prompt.marks import plain
from engine.prompt.returning import as_written
from engine.protocol.commands import DropQueued, EditQueued
from engine.protocol.items import Attachment, QueuedMessage, QueueKind
from tui.composer.editor import Editor
from tui.composer.inks import Inks, Row, clip, window
from tui.plaintext import one_line

INDENT = 14  # the cells before a message's text
_KINDS = {"steer": "Steer", "follow_up": "Follow-up"}
_MOVES = {"shift+up": -1, "alt+up": -1, "shift+down": 1, "alt+down": 1}


class QueuePanel:
    """Changes show at once, so that a second key acts on what the first one did."""

    def __init__(
        self,
        request: Callable[[EditQueued | DropQueued], object],
        files_in: Callable[[str], tuple[Attachment, ...]],
    ) -> None:
        self.messages: list[QueuedMessage] = []
        self.selected: int | None = None
        self.editor: Editor | None = None  # open on the selected message
        self._request, self._files_in = request, files_in

    @property
    def unsaved(self) -> tuple[str, str] | None:
        """The open message's id and its text, if that has changed."""
        if not self.editor or self.selected is None:
            return None
        message, text = self.messages[self.selected], self.editor.buffer.expanded
        return None if text == _written(message) else (message.id, text)

    def reopen(self, message_id: str, text: str) -> bool:
        for index, message in enumerate(self.messages):
            if message.id == message_id:
                if not self.editor:
                    self._open(index, text)
                return self.selected == index
        return False

    def update(self, messages: Sequence[QueuedMessage]) -> str | None:
        """Returns the text of an open edit whose message has left the queue."""
        chosen = None if self.selected is None else self.messages[self.selected].id
        self.messages = list(messages)
        self.selected = next((n for n, m in enumerate(messages) if m.id == chosen), None)
        if self.editor and self.selected is None:
            orphan, self.editor = self.editor.buffer.expanded, None
            return orphan
        return None

    def step(self, step: int) -> None:
        """Move the selection. Past either end, nothing is selected."""
        index = (len(self.messages) if self.selected is None else self.selected) + step
        self.selected = index if 0 <= index < len(self.messages) else None

    def handle(self, key: str, action: str | None) -> bool:
        assert self.selected is not None
        index, message = self.selected, self.messages[self.selected]
        if action == "send":
            self._open(index, _written(message))
        elif key == "tab":
            kind: QueueKind = "follow_up" if message.kind == "steer" else "steer"
            self.messages[index] = replace(message, kind=kind, urgent=False)
            self._request(EditQueued(message.id, kind=kind))
        elif key in ("delete", "backspace"):
            self._drop(index)
        elif key in _MOVES:
            if 0 <= (place := index + _MOVES[key]) < len(self.messages):
                self.messages.insert(place, self.messages.pop(index))
                self.selected = place
                self._request(EditQueued(message.id, position=place))
        else:
            return False
        return True

    def save(self) -> str:
        """Close the editor, and return the new text. An emptied message is dropped."""
        assert self.editor and self.selected is not None
        text, message = self.editor.buffer.expanded, self.messages[self.selected]
        if not text.strip():
            self._drop(self.selected)
        elif text != _written(message):
            files = self._files_in(text)
            self.messages[self.selected] = replace(message, text=plain(text), attachments=files)
            self._request(EditQueued(message.id, text=plain(text), attachments=files))
        else:
            return self.discard()
        self.editor = self.selected = None
        return text

    def discard(self) -> str:
        """Close the editor, and return what it held. The message may go as it was."""
        assert self.editor and self.selected is not None
        text = self.editor.buffer.expanded
        self._request(EditQueued(self.messages[self.selected].id))
        self.editor = self.selected = None
        return text

    def draw(self, width: int, limit: int, inks: Inks, edited: list[Row]) -> tuple[list[Row], int]:
        """The rows, with `edited` in place of the open message, and the row at which it starts."""
        count = len(self.messages)
        shown = window(count, count if self.selected is None else self.selected, limit)
        rows: list[Row] = []
        if hidden := count - len(shown):
            rows.append([Segment(f"   {hidden} more queued", inks.muted)])
        edited_at = 0
        for index in shown:
            message = self.messages[index]
            kind = "Steer now" if message.urgent else _KINDS[message.kind]
            head = f" {'▸' if index == self.selected else '↳'} {kind}".ljust(INDENT)
            label = Segment(head, inks.accent if message.kind == "steer" else inks.link)
            if index != self.selected:
                rows.append([label, Segment(_summary(message, width), inks.text)])
            elif self.editor:
                edited_at, margin = len(rows), Segment(" " * INDENT, inks.text)
                rows += [[margin if n else label, *row] for n, row in enumerate(edited)]
            else:
                line = set_cell_size(head + _summary(message, width), width)
                rows.append([Segment(line, inks.selected)])
        return rows, edited_at

    def _open(self, index: int, text: str) -> None:
        self.selected, self.editor = index, Editor(text)
        self._request(EditQueued(self.messages[index].id, held=True))

    def _drop(self, index: int) -> None:
        self._request(DropQueued(self.messages.pop(index).id))
        self.selected = None  # or a held Backspace would empty the queue


def _written(message: QueuedMessage) -> str:
    return as_written(message.text, message.attachments)


def _summary(message: QueuedMessage, width: int) -> str:
    count = len(message.attachments)
    files = f" (+{count} file{'s' * (count > 1)})" if count else ""
    return (
        clip(one_line(message.text[:1000], 1000), max(1, width - INDENT - 1 - len(files))) + files
    )
