"""Turns a terminal's bytes into events. It does no I/O, and judges by when bytes arrived."""

import codecs
import math
import re

from textual import events
from textual.message import Message

from tui.terminal import sequences
from tui.terminal.bursts import BURST_GAP, LONGEST_TYPED_RUN, split_burst

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_TEXT = re.compile(r"[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+")  # with tabs and line breaks
_COLOUR = r"\]11;[\w:/#]{0,40}"  # the answer about the background, without its end
_PART_OF_COLOUR = rf"(?:\]1?1?|{_COLOUR}\x1b?)\Z"
_SEQUENCE = re.compile(
    rf"\x1b(?:\[M...|\[\[[A-E]|\[[0-?]*[ -/]*[@-~]|O[ -~]|{_COLOUR}(?:\x07|\x1b\\)"
    rf"|(?!{_PART_OF_COLOUR})[^\[O\x1b])",
    re.DOTALL,
)
# Alt as an Esc ahead of the key's own sequence, as iTerm2, rxvt and PuTTY send it
_WITH_ALT = re.compile(r"\x1b(\x1b(?:\[[A-DFH]|O[A-DFH]|\[[1-8]~|\[[1-8];\d{1,2}[A-DFH~]))")
_UNFINISHED = re.compile(rf"\x1b\x1b?(?:\[[0-?]*[ -/]*|O|{_PART_OF_COLOUR})?\Z")

_SEQUENCE_WAIT = 0.25  # for the rest of what is clearly not the Esc key
_PASTE_WAIT = 2.0  # for an end marker, which a dropped connection can lose


class UnmarkedPaste(events.Paste):
    def __init__(self, text: str, begun: str) -> None:
        super().__init__(text)
        self.begun = begun  # its start, which was passed on as keys before it could be told


class Decoder:
    def __init__(self, escape_wait: float) -> None:
        self._escape_wait = escape_wait
        self._decode = codecs.getincrementaldecoder("utf-8")("ignore").decode
        self._out: list[Message] = []
        self._unfinished = ""  # the start of an escape sequence
        self._paste: list[str] | None = None  # inside bracketed-paste markers
        self._burst: list[str] = []  # held until it is known whether it was typed or pasted
        self._begun = ""  # what was typed since the last pause
        self._input_at = self._text_at = -math.inf

    @property
    def deadline(self) -> float | None:
        """When to call `feed` with no data, if nothing arrives. None at rest."""
        if self._paste is not None:
            return self._input_at + _PASTE_WAIT
        if self._unfinished:
            lone = not self._unfinished.strip("\x1b")
            return self._input_at + (self._escape_wait if lone else _SEQUENCE_WAIT)
        return self._input_at + BURST_GAP if self._burst else None

    def feed(self, data: bytes, now: float) -> list[Message]:
        deadline = self.deadline
        # Data that is already waiting may have been on time, so it still completes a sequence.
        if deadline is not None and now >= deadline and (self._burst or not data):
            self._give_up_waiting()
        if data:
            self._input_at = now
            text, self._unfinished = self._unfinished + self._decode(data), ""
            position = 0
            while position < len(text):
                take = self._take_token if self._paste is None else self._take_pasted
                position = take(text, position)
        out, self._out = self._out, []
        return out

    def _take_token(self, text: str, start: int) -> int:
        if match := _TEXT.match(text, start):
            self._take_text(match[0])
            return match.end()
        self._end_burst()
        self._text_at = -math.inf
        if match := _WITH_ALT.match(text, start):
            self._out += sequences.escape_with_alt(match[1])
            return match.end()
        if match := _SEQUENCE.match(text, start):
            if match[0] == _PASTE_START:
                self._paste = []
            else:
                self._out += sequences.escape(match[0])
            return match.end()
        if _UNFINISHED.match(text, start):
            self._unfinished = text[start:]
            return len(text)
        self._type(text[start])
        return start + 1

    def _take_pasted(self, text: str, start: int) -> int:
        assert self._paste is not None
        if (end := text.find(_PASTE_END, start)) >= 0:
            self._paste.append(text[start:end])
            self._end_paste()
            return end + len(_PASTE_END)
        cut = text.rfind("\x1b", start)
        if cut < 0 or not _PASTE_END.startswith(text[cut:]):
            cut = len(text)
        self._paste.append(text[start:cut])
        self._unfinished = text[cut:]
        return len(text)

    def _take_text(self, text: str) -> None:
        if not self._burst and self._input_at - self._text_at > BURST_GAP:
            self._begun = ""
            rest = text.lstrip("\r\n")  # after a pause or a bracketed paste, Enter is Enter
            self._type(text[: len(text) - len(rest)])
            if not (text := rest):
                return
        self._text_at = self._input_at
        if self._burst or "\r" in text or "\n" in text or len(text) > LONGEST_TYPED_RUN:
            self._burst.append(text)
        else:
            self._begun += text
            self._type(text)

    def _end_burst(self) -> None:
        pasted, typed = split_burst("".join(self._burst))
        if pasted:
            self._out.append(UnmarkedPaste(pasted, self._begun))
        self._type(typed)
        self._burst, self._begun = [], ""

    def _end_paste(self) -> None:
        self._out.append(events.Paste("".join(self._paste or ())))
        self._paste = None

    def _give_up_waiting(self) -> None:
        self._end_burst()
        if self._unfinished.startswith("\x1b\x1b"):
            self._type("\x1b")
            self._unfinished = self._unfinished[1:]
        if self._paste is not None:
            self._end_paste()
        elif self._unfinished == "\x1b":
            self._type("\x1b")
        elif len(self._unfinished) == 2:
            self._out += sequences.escape(self._unfinished)
        self._unfinished = ""

    def _type(self, text: str) -> None:
        for character in text.replace("\r\n", "\r"):
            self._out += sequences.typed(character)
