"""The text being edited: caret, undo and folded pastes."""

import re
from collections import deque
from collections.abc import Callable

from engine.prompt import mentions
from engine.prompt.marks import as_text, plain

FOLD_LINES, FOLD_CHARACTERS = 10, 1000  # a paste past either is folded
_FOLD_RECALLED = 10_000
_EDGE = 200

# A folded paste is one lone surrogate. No real text has one, and it moves and deletes as a unit.
_TOKEN = re.compile("[\ud800-\udfff]")
_FIRST_TOKEN, _TOKENS = 0xD800, 0x800


class Buffer:
    def __init__(self, text: str = "") -> None:
        self.text = ""
        self.caret = 0
        self.killed = ""
        self.labels: dict[str, str] = {}  # by token
        self._pastes: dict[str, str] = {}
        self._undo: deque[tuple[str, int]] = deque(maxlen=200)
        self._redo: list[tuple[str, int]] = []
        self._typed_to: int | None = None
        self._grouping = self._group_saved = False
        self.reset(text)

    @property
    def expanded(self) -> str:
        return self._expand(self.text)

    @property
    def outline(self) -> str:
        """Enough of `expanded` to tell what it runs and attaches, however large its pastes are."""

        def edges(token: re.Match[str]) -> str:
            text = self._pastes[token[0]]
            return f"{text[:_EDGE]}\n{text[-_EDGE:]}" if len(text) > 2 * _EDGE else text

        return _TOKEN.sub(edges, self.text)

    @property
    def hides_command(self) -> bool:
        """Whether a shell line, or the name of a command, is folded in part."""
        return bool(re.match(rf"(?s)(?:!.*?|/\S*?){_TOKEN.pattern}", self.text))

    @property
    def has_folds(self) -> bool:
        return bool(self._pastes and _TOKEN.search(self.text))

    @property
    def line_start(self) -> int:
        return self.text.rfind("\n", 0, self.caret) + 1

    @property
    def line_end(self) -> int:
        end = self.text.find("\n", self.caret)
        return len(self.text) if end < 0 else end

    def reset(self, text: str = "") -> None:
        """Start over, with nothing to undo."""
        self._pastes.clear()
        self.labels.clear()
        self.set(text)
        self._undo.clear()
        self.group_changes(False)

    def group_changes(self, on: bool) -> None:
        """While it is on, changes are one undo step."""
        self._grouping, self._group_saved = on, False

    def set(self, text: str) -> None:
        self.replace(0, len(self.text), self._admit(text))

    def prepend(self, text: str) -> None:
        if not self.text:
            self.set(text)
            return
        caret, ahead = self.caret, self._admit(text) + "\n"
        self.replace(0, 0, ahead)
        self.caret = caret + len(ahead)

    def replace(self, start: int, end: int, text: str) -> None:
        """One undo step, which leaves the caret after the new text."""
        if self.text[start:end] != text:
            if not self._group_saved:
                self._undo.append((self.text, self.caret))
            self._group_saved = self._grouping
            self._redo.clear()
            self.text = self.text[:start] + text + self.text[end:]
        self.move(start + len(text))

    def move(self, caret: int) -> None:
        self.caret, self._typed_to = caret, None

    def type(self, character: str) -> None:
        """Typing is undone a word at a time."""
        same_word = self._typed_to == self.caret and not character.isspace()
        self.replace(self.caret, self.caret, character)
        if same_word and not self._grouping:
            self._undo.pop()
        self._typed_to = self.caret

    def just_typed(self, character: str) -> bool:
        return self._typed_to == self.caret and self.text.endswith(character, 0, self.caret)

    def insert(self, text: str) -> None:
        self.replace(self.caret, self.caret, self._admit(text))

    def paste(self, text: str) -> None:
        self._insert_folding(as_text(_clean(text)), self._fold)

    def yank(self) -> None:
        self._insert_folding(self.killed, self._fold_inert)

    def _insert_folding(self, text: str, fold: Callable[[str], str]) -> None:
        long = len(text) > FOLD_CHARACTERS or _count_lines(text) > FOLD_LINES
        in_shell_line = (self.text[: self.caret] + text[:1]).startswith("!")
        folded = fold(text) if long and not in_shell_line else text
        self.replace(self.caret, self.caret, folded)

    def copy(self, start: int, end: int) -> None:
        if start < end:
            self.killed = self._expand(self.text[start:end])

    def kill(self, start: int, end: int) -> None:
        if start < end:
            self.copy(start, end)
            self.replace(start, end, "")

    def unfold_all(self) -> None:
        self.replace(0, len(self.text), self.expanded)

    def unfold(self) -> None:
        """Open the paste nearest the caret. With none left, take pasted text as typed."""
        tokens = [match.start() for match in _TOKEN.finditer(self.text)]
        if tokens:
            at = min(tokens, key=lambda at: abs(at + 0.5 - self.caret))
            self.replace(at, at + 1, self._pastes[self.text[at]])
        else:
            caret = self.caret
            self.replace(0, len(self.text), plain(self.text))
            self.move(caret)

    def undo(self) -> None:
        self._group_saved = False
        if self._undo:
            self._redo.append((self.text, self.caret))
            self.text, caret = self._undo.pop()
            self.move(caret)

    def redo(self) -> None:
        if self._redo:
            self._undo.append((self.text, self.caret))
            self.text, caret = self._redo.pop()
            self.move(caret)

    def _admit(self, text: str) -> str:
        text = _clean(text)
        long = len(text) > _FOLD_RECALLED and not text.startswith("!")
        return self._fold_inert(text) if long else text

    def _fold_inert(self, text: str) -> str:
        """Fold all but a command's name and the mentions, which stay in sight."""
        shown = [(each.start, each.end + 1) for each in mentions.find(text)]
        if name := re.match(r"/\S*\s", text):
            shown.insert(0, name.span())
        if not shown:
            return self._fold(text)
        parts, at = [], 0
        for start, end in (*shown, (len(text), len(text))):
            between = text[at:start]
            parts.append(self._fold(between) if len(between) > FOLD_CHARACTERS else between)
            parts.append(text[max(at, start) : end])
            at = end
        return "".join(parts)

    def _fold(self, text: str) -> str:
        if len(self._pastes) == _TOKENS:
            return text
        token, lines = chr(_FIRST_TOKEN + len(self._pastes)), _count_lines(text)
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        self._pastes[token] = text
        self.labels[token] = f"[Pasted {size}]"
        return token

    def _expand(self, text: str) -> str:
        return _TOKEN.sub(lambda token: self._pastes[token[0]], text) if self._pastes else text


def _clean(text: str) -> str:
    return _TOKEN.sub("\ufffd", text).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")


def _count_lines(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))
