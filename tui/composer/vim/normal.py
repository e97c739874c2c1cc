"""What a command of normal mode does to a buffer."""

import re
from typing import NamedTuple

from tui.composer.buffer import Buffer
from tui.composer.readline import left_of, right_of
from tui.composer.vim import motions
from tui.composer.vim.motions import Target, first_word, line_end, line_start

MOST_TIMES = 999

_COUNT = r"(?:[1-9][0-9]*)?"
_COMMAND = re.compile(
    rf"(?P<count>{_COUNT})(?:(?P<operator>[cdy])(?P<more>{_COUNT}))?"
    r"(?P<keys>[fFtTrg].|(?(operator)[ia].|(?!))|.)"
)
_UNFINISHED = re.compile(rf"{_COUNT}(?:[cdy]{_COUNT}[fFtTgia]?|[fFtTgr])?")
_SHORT = {"x": "dl", "X": "dh", "s": "cl", "S": "c_", "D": "d$", "C": "c$", "Y": "y_"}
_MOTION = re.compile(r"[hl 0^$_jkGwWbBeE%;,]|g[geE]|[fFtT].")


class Command(NamedTuple):
    times: int | None
    operator: str
    keys: str

    @property
    def inserts(self) -> bool:
        return self.operator == "c" or (not self.operator and self.keys in set("iaIAoO"))

    @property
    def changes(self) -> bool:
        if self.operator:
            return self.operator != "y"
        return self.keys[0] in "iaIAoOpPJ~r"


def parse(typed: str) -> Command | None:
    """None while more keys are needed."""
    if _UNFINISHED.fullmatch(typed) or not (match := _COMMAND.fullmatch(typed)):
        return None
    operator, keys = match["operator"] or "", match["keys"]
    if not operator and keys in _SHORT:
        operator, keys = _SHORT[keys][0], _SHORT[keys][1]
    first, second = (int((digits or "1")[:4]) for digits in (match["count"], match["more"]))
    count = min(first * second, MOST_TIMES) if match["count"] or match["more"] else None
    return Command(count, operator, "_" if keys == operator else keys)


class Normal:
    def __init__(self) -> None:
        self._find = ""  # the last of f, F, t and T, with its character
        self._cut_lines: str | None = None  # the buffer's last cut, if that was of whole lines

    def run(self, buffer: Buffer, command: Command) -> bool:
        """False if it means nothing here."""
        count, operator, keys = command
        if operator:
            return self._operate(buffer, command)
        if _MOTION.fullmatch(keys):
            if found := self._target(buffer, keys, count):
                buffer.move(found.at)
            return bool(found)
        return self._act(buffer, keys, count or 1)

    def _target(self, buffer: Buffer, keys: str, count: int | None) -> Target | None:
        text, at = buffer.text, buffer.caret
        if keys in ";,":
            if not self._find:
                return None
            keys = self._find if keys == ";" else self._find[0].swapcase() + self._find[1]
            found = motions.target(text, at, keys, count)
            stuck = found and found.at == at  # `t` is next to its character already
            return motions.target(text, at, keys, 2) if stuck else found
        if keys[0] in "fFtT":
            self._find = keys
        return motions.target(text, at, keys, count)

    def _operate(self, buffer: Buffer, command: Command) -> bool:
        (count, operator, keys), text, at = command, buffer.text, buffer.caret
        if keys[0] in "ia":
            span = motions.text_object(text, at, keys[0] == "a", keys[1])
        elif operator == "c" and keys in "wW" and text[at : at + 1].strip():
            span = at, motions.word_ends(text, at, keys, count or 1)
        elif _MOTION.fullmatch(keys) and (found := self._target(buffer, keys, count)):
            start, end = sorted((at, found.at))
            if found.takes == "lines":
                self._on_lines(buffer, operator, start, end)
                return True
            if found.takes == "through":
                end = right_of(text, end)
            elif keys in "wW" and "\n" in text[len(text[:end].rstrip()) : end]:
                end = line_end(text, max(start, len(text[:end].rstrip())))
            elif start < end == line_start(text, end):  # as `db` at the start of a line
                end -= 1
            span = start, end
        else:
            return False
        if span:
            if span[0] < span[1]:
                self._cut_lines = None
            (buffer.copy if operator == "y" else buffer.kill)(*span)
            buffer.move(span[0])
        return bool(span)

    def _on_lines(self, buffer: Buffer, operator: str, first: int, last: int) -> None:
        start, end = line_start(buffer.text, first), line_end(buffer.text, last)
        buffer.killed = ""
        buffer.copy(start, end)
        self._cut_lines = buffer.killed
        if operator == "c":
            buffer.replace(start, end, "")
        elif operator == "d":
            is_last = end == len(buffer.text)
            buffer.replace(max(start - is_last, 0), end + 1, "")
            buffer.move(first_word(buffer.text, buffer.caret))
        elif start < buffer.line_start:
            buffer.move(first)

    def _act(self, buffer: Buffer, keys: str, times: int) -> bool:
        text, at, end = buffer.text, buffer.caret, buffer.line_end
        ahead = (motions.target(text, at, "l", times) or Target(at)).at
        match keys[0]:
            case "i" | "a" | "I" | "A":
                places = at, min(right_of(text, at), end), first_word(text, at), end
                buffer.move(places["iaIA".index(keys)])
            case "o" | "O":
                _open_line(buffer, below=keys == "o")
            case "p" | "P":
                self._put(buffer, times, after=keys == "p")
            case "r" if at + times <= end:
                buffer.replace(at, ahead, keys[1] * times)
                buffer.move(buffer.caret - 1)
            case "~":
                buffer.replace(at, ahead, text[at:ahead].swapcase())
            case "J":
                for _ in range(max(times - 1, 1)):
                    _join(buffer)
            case "u":
                for _ in range(times):
                    buffer.undo()
            case _:
                return False
        return True

    def _put(self, buffer: Buffer, times: int, *, after: bool) -> None:
        if buffer.killed == self._cut_lines:
            for _ in range(times):
                _open_line(buffer, below=after)
                buffer.yank()
            buffer.move(first_word(buffer.text, buffer.caret))
        elif buffer.killed:
            if after:
                buffer.move(min(right_of(buffer.text, buffer.caret), buffer.line_end))
            for _ in range(times):
                buffer.yank()
            buffer.move(left_of(buffer.text, buffer.caret))


def _open_line(buffer: Buffer, *, below: bool) -> None:
    at = buffer.line_end if below else buffer.line_start
    buffer.replace(at, at, "\n")
    buffer.move(at + below)


def _join(buffer: Buffer) -> None:
    text, end = buffer.text, buffer.line_end
    if end < len(text):
        word = first_word(text, end + 1)
        spaced = text[end - 1 : end].strip() and text[word : word + 1].strip(")\n")
        buffer.replace(end, word, " " if spaced else "")
        buffer.move(end)
