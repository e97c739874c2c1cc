"""Turns a terminal's bytes into events. It does no I/O, and judges by when bytes arrived."""

import codecs
import math
import re

from textual import events
from textual.message import Message

from tui.terminal.sequences import Sequences

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_TEXT = re.compile(r"[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+")  # with tabs and line breaks
_SEQUENCE = re.compile(r"\x1b(?:\[M...|\[\[[A-E]|\[[0-?]*[ -/]*[@-~]|O[ -~]|[^\[O\x1b])", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|O)?\Z")

BURST_GAP = 0.025  # no one types a key, Enter and another key with gaps this short
_SEQUENCE_WAIT = 0.25  # for the rest of what is clearly not the Esc key
_PASTE_WAIT = 2.0  # for an end marker, which a dropped connection can lose
_LONGEST_TYPED_RUN = 200


class Decoder:
    def __init__(self, escape_wait: float) -> None:
        self._escape_wait = escape_wait
        self._decode = codecs.getincrementaldecoder("utf-8")("ignore").decode
        self._sequences = Sequences()
        self._out: list[Message] = []
        self._unfinished = ""  # the start of an escape sequence
        self._paste: list[str] | None = None  # inside bracketed-paste markers
        self._burst: list[str] = []  # held until it is known whether it was typed or pasted
        self._input_at = self._text_at = -math.inf

    @property
    def deadline(self) -> float | None:
        """When to call `feed` with no data, if nothing arrives. None at rest."""
        if self._paste is not None:
            return self._input_at + _PASTE_WAIT
        if self._unfinished:
            lone = self._unfinished == "\x1b"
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
        if match := _SEQUENCE.match(text, start):
            if match[0] == _PASTE_START:
                self._paste = []
            else:
                self._out += self._sequences.escape(match[0])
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
            rest = text.lstrip("\r\n")  # after a pause or a bracketed paste, Enter is Enter
            self._type(text[: len(text) - len(rest)])
            if not (text := rest):
                return
        self._text_at = self._input_at
        if self._burst or "\r" in text or "\n" in text or len(text) > _LONGEST_TYPED_RUN:
            self._burst.append(text)
        else:
            self._type(text)

    def _end_burst(self) -> None:
        text, self._burst = "".join(self._burst), []
        body = text.rstrip("\r\n")
        if "\r" in body:  # lines end as Enter does, so the last line break is pasted too
            self._out.append(events.Paste(text))
            return
        if "\n" in body or len(body) > _LONGEST_TYPED_RUN:
            self._out.append(events.Paste(body))
        else:
            self._type(body)
        self._type(text[len(body) :])

    def _end_paste(self) -> None:
        self._out.append(events.Paste("".join(self._paste or ())))
        self._paste = None

    def _give_up_waiting(self) -> None:
        self._end_burst()
        if self._paste is not None:
            self._end_paste()
        elif self._unfinished == "\x1b":
            self._type("\x1b")
        elif len(self._unfinished) == 2:
            self._out += self._sequences.escape(self._unfinished)
        self._unfinished = ""

    def _type(self, text: str) -> None:
        for character in text.replace("\r\n", "\r"):
            self._out += self._sequences.character(character)
