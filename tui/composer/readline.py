"""The editing keys, as readline has them."""

import re
from collections.abc import Callable
from unicodedata import category

from rich.cells import split_graphemes

from tui.composer.buffer import Buffer

_LONGEST_CLUSTER = 32
_SELECTOR = re.compile(r"[\ufe00-\ufe0f\U000e0100-\U000e01ef]")  # of a character's variant
_IN_WORD = ("Mn", "Mc", "Cs")  # marks, and folded pastes


def left_of(text: str, at: int) -> int:
    """Where the character before `at` begins, with its marks."""
    start = max(0, at - _LONGEST_CLUSTER)
    start += text[start:at].rfind("\n") + 1
    spans = split_graphemes(_measurable(text[start:at]))[0]
    return start + spans[-1][0] if spans else max(0, at - 1)


def right_of(text: str, at: int) -> int:
    spans = split_graphemes(_measurable(text[at : at + _LONGEST_CLUSTER].partition("\n")[0]))[0]
    return at + spans[0][1] if spans else min(len(text), at + 1)


def _left(buffer: Buffer) -> int:
    return left_of(buffer.text, buffer.caret)


def _right(buffer: Buffer) -> int:
    return right_of(buffer.text, buffer.caret)


def _backspace(buffer: Buffer) -> None:
    """A mark that was typed on its own goes on its own. An emoji goes whole."""
    last = buffer.text[: buffer.caret][-1:]
    alone = last and category(last) in ("Mn", "Mc") and not _SELECTOR.match(last)
    buffer.replace(buffer.caret - 1 if alone else _left(buffer), buffer.caret, "")


def _measurable(text: str) -> str:
    """Tabs and folded pastes have no width of their own, and would join their neighbours."""
    return "".join(c if c.isprintable() or c == "\u200d" else " " for c in text)


def in_word(character: str) -> bool:
    return category(character) in _IN_WORD or character.isalnum()


def _word_left(buffer: Buffer, inside: Callable[[str], bool] = in_word) -> int:
    at = buffer.caret
    for wanted in (False, True):
        while at and inside(buffer.text[at - 1]) == wanted:
            at -= 1
    return at


def _word_right(buffer: Buffer) -> int:
    at = buffer.caret
    for wanted in (False, True):
        while at < len(buffer.text) and in_word(buffer.text[at]) == wanted:
            at += 1
    return at


def _kill_to_start(buffer: Buffer) -> None:
    buffer.kill(min(buffer.line_start, _left(buffer)), buffer.caret)


def _kill_to_end(buffer: Buffer) -> None:
    buffer.kill(buffer.caret, max(buffer.line_end, _right(buffer)))


_EDITS: dict[str, Callable[[Buffer], None]] = {
    "left ctrl+b shift+left": lambda b: b.move(_left(b)),
    "right ctrl+f shift+right": lambda b: b.move(_right(b)),
    "alt+b alt+left ctrl+left": lambda b: b.move(_word_left(b)),
    "alt+f alt+right ctrl+right": lambda b: b.move(_word_right(b)),
    "home ctrl+a super+left": lambda b: b.move(b.line_start),
    "end ctrl+e super+right": lambda b: b.move(b.line_end),
    "backspace shift+backspace ctrl+h": _backspace,
    "delete ctrl+d": lambda b: b.replace(b.caret, _right(b), ""),
    "ctrl+w": lambda b: b.kill(_word_left(b, lambda c: not c.isspace()), b.caret),
    "alt+backspace ctrl+backspace": lambda b: b.kill(_word_left(b), b.caret),
    "alt+d alt+delete ctrl+delete": lambda b: b.kill(b.caret, _word_right(b)),
    "ctrl+u super+backspace": _kill_to_start,
    "ctrl+k": _kill_to_end,
    "ctrl+y": Buffer.yank,
    "ctrl+x": Buffer.unfold,
    "ctrl+underscore ctrl+minus ctrl+slash ctrl+shift+minus super+z": Buffer.undo,
    "alt+z ctrl+shift+z shift+super+z": Buffer.redo,
}
EDITS = {key: edit for keys, edit in _EDITS.items() for key in keys.split()}


def edit(buffer: Buffer, key: str, action: str | None, character: str | None) -> bool:
    """False if the key edits nothing."""
    if action == "newline":
        buffer.type("\n")
    elif key in EDITS and (action in (None, "background") or (action == "quit" and buffer.text)):
        EDITS[key](buffer)
    elif character and action is None:
        buffer.type(character)
    else:
        return False
    return True
