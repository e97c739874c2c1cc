"""Which mode the prompt is in, and the keys that each takes."""

from textual.keys import key_to_character

from tui.composer.buffer import Buffer
from tui.composer.readline import edit, left_of
from tui.composer.vim.normal import Command, Normal, parse

Key = tuple[str, str | None, str | None]  # its name, its action and its character

_AS_LETTERS = {"backspace": "h", "delete": "x"}
_ARROWS = {"j": "down", "k": "up"}


class Vim:
    def __init__(self) -> None:
        self.inserting = True
        self.pending = ""  # the keys of a command that is not complete
        self._normal = Normal()
        self._change: Command | None = None  # the last, for `.`
        self._typed: list[Key] = []  # in the insertion that it began

    def begin(self) -> None:
        """For a new text."""
        self.inserting, self.pending, self._change, self._typed = True, "", None, []

    def escape(self, buffer: Buffer) -> bool:
        """False if there was nothing to leave."""
        left, self.pending = self.inserting or bool(self.pending), ""
        if self.inserting:
            self.inserting = False
            if (change := self._change) and not change.operator and change.inserts:
                for _ in range((change.times or 1) - 1):
                    if change.keys in "oO":
                        buffer.type("\n")
                    self._retype(buffer)
            buffer.group_changes(False)
            buffer.move(max(left_of(buffer.text, buffer.caret), buffer.line_start))
        return left

    def press(self, buffer: Buffer, key: Key) -> list[Key]:
        """Returns the keys that the prompt is to take in its usual way."""
        name, action, character = key
        if not action and (letter := _after_escape(name)):
            self.escape(buffer)
            character = letter
        if self.inserting:
            if self._change and action in (None, "newline"):
                self._typed.append(key)
            return [key]
        if name == "ctrl+r" and buffer.text:
            buffer.redo()
            return []
        if not (character := _AS_LETTERS.get(name, character)) or action:
            self.pending = ""
            return [key]
        if not (buffer.text or self.pending) and character in "/!@":
            self.begin()
            return [(character, None, character)]
        self.pending += character
        if not (command := parse(self.pending)):
            return []
        self.pending = ""
        if not command.operator and command.keys in _ARROWS:
            return [(_ARROWS[command.keys], None, None)] * (command.times or 1)
        if command == (command.times, "", ".") and self._change:
            self._change = self._change._replace(times=command.times or self._change.times)
            if self._run(buffer, self._change) and self.inserting:
                self._retype(buffer)
                self.escape(buffer)
        elif self._run(buffer, command) and command.changes:
            self._change, self._typed = command, []
        return []

    def settle(self, buffer: Buffer) -> None:
        """In normal mode the caret is on a character, and never after the last."""
        if not self.inserting and buffer.line_start < buffer.caret == buffer.line_end:
            buffer.move(left_of(buffer.text, buffer.caret))

    def _run(self, buffer: Buffer, command: Command) -> bool:
        buffer.group_changes(True)
        done = self._normal.run(buffer, command)
        self.inserting = done and command.inserts
        if not self.inserting:
            buffer.group_changes(False)
        return done

    def _retype(self, buffer: Buffer) -> None:
        for key in self._typed:
            edit(buffer, *key)


def _after_escape(key: str) -> str | None:
    """Esc and a key that follows at once reach the terminal as that key with Alt."""
    name = key.removeprefix("alt+").removeprefix("shift+")
    character = key_to_character(name) if key.startswith("alt+") and "+" not in name else None
    if not (character and character.isprintable()):
        return None
    return character.upper() if "shift+" in key else character
