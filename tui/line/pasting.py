"""Pastes in line mode, whether or not the terminal marks them."""

import select
import time
from itertools import groupby
from typing import TextIO

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from engine.prompt import mentions
from engine.prompt.marks import as_text
from tui.terminal.bursts import BURST_GAP, LONGEST_TYPED_RUN, split_burst


class UnmarkedPaste(KeyPress):
    def __init__(self, text: str, begun: str) -> None:
        super().__init__(Keys.BracketedPaste, text)
        self.begun = begun  # its start, which was passed on as keys before it could be told


class BurstInput(Vt100Input):
    """Lines that arrive without a pause become one paste."""

    def __init__(self, stdin: TextIO) -> None:
        super().__init__(stdin)
        self._begun, self._read_at = "", 0.0  # the line that was typed since the last pause

    def read_keys(self) -> list[KeyPress]:
        if time.monotonic() - self._read_at > BURST_GAP:
            self._begun = ""
        keys = super().read_keys()
        while self._may_be_pasted(keys) and self._more_comes():
            keys += super().read_keys()
        self._read_at = time.monotonic()
        found: list[KeyPress] = []
        for is_text, group in groupby(keys, _is_text):
            run = list(group)
            found += self._judge(run) if is_text else run
            self._begun = self._begun if is_text else ""
        return found

    def _may_be_pasted(self, keys: list[KeyPress]) -> bool:
        """Ordinary typing and held keys are never waited on."""
        if not keys or not _is_text(keys[-1]):
            return False
        text = self._begun[-1:] + "".join(key.data for key in keys)
        breaks = "\r" in text or "\n" in text
        return len(text) > LONGEST_TYPED_RUN or (breaks and bool(text.strip()))

    def _more_comes(self) -> bool:
        return not self.closed and bool(select.select([self.fileno()], [], [], BURST_GAP)[0])

    def _judge(self, run: list[KeyPress]) -> list[KeyPress]:
        text = "".join(key.data for key in run)
        # After a pause or another key, Enter is Enter.
        enters = 0 if self._begun else len(text) - len(text.lstrip("\r\n"))
        pasted, typed = split_burst(text[enters:])
        paste = [UnmarkedPaste(pasted, self._begun)] if pasted else []
        self._begun = self._begun + typed if not pasted and typed.isprintable() else ""
        return [*run[:enters], *paste, *run[enters + len(pasted) :]]


def _is_text(key: KeyPress) -> bool:
    return key.key in (Keys.Tab, Keys.ControlJ, Keys.ControlM) or not isinstance(key.key, Keys)


def paste(buffer: Buffer, key: KeyPress) -> None:
    text = key.data
    if isinstance(key, UnmarkedPaste) and buffer.document.text_before_cursor.endswith(key.begun):
        text = buffer.delete_before_cursor(len(key.begun)) + text
    if files := mentions.dropped_files(text):
        buffer.insert_text(mentions.inserted(files, buffer.document.text_before_cursor))
    else:
        buffer.insert_text(as_text(text.replace("\r\n", "\n").replace("\r", "\n")))
