"""What has streamed since the last item, and its journal.

The journal is written as text arrives and never synced: the kernel keeps it when Tiller is killed,
and the log stays the size of the conversation.
"""

import contextlib
import os
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby

import msgspec

from engine.log import files
from engine.log.store import SessionLog
from engine.protocol.items import Block, TextBlock, ThinkingBlock
from engine.protocol.stream import (
    Delta,
    Notice,
    Retrying,
    Text,
    Thinking,
    ToolResultDelta,
    ToolUse,
    ToolUseDelta,
)
from engine.session.step import Step
from engine.surrogates import encode_json

KEPT_OUTPUT = 20_000  # characters of each running command
MAX_JOURNALED_OUTPUT = 1_000_000

Piece = Delta | ToolResultDelta


class Live:
    def __init__(self) -> None:
        self.outputs: dict[str, str] = {}
        self._deltas: list[Delta] = []

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if isinstance(piece, ToolResultDelta):
                output = self.outputs.get(piece.id, "") + piece.text
                self.outputs[piece.id] = output[-KEPT_OUTPUT:]
            elif isinstance(piece, Retrying):
                self._deltas.clear()
            elif not isinstance(piece, Notice):
                self._deltas.append(piece)

    def deltas(self) -> list[Delta]:
        """The reply so far, in as few pieces as it takes."""
        merged: list[Delta] = []
        for _, group in groupby(self._deltas, lambda d: (type(d), getattr(d, "id", None))):
            first, *rest = group
            if isinstance(first, Text | Thinking | ToolUseDelta):
                text = first.text + "".join(getattr(each, "text", "") for each in rest)
                first = msgspec.structs.replace(first, text=text)
            merged.append(first)
        return merged

    def under_way(self, call: ToolUse) -> tuple[ToolUse, ToolResultDelta]:
        """What a new client is told of a call that runs."""
        return call, ToolResultDelta(call.id, self.outputs.get(call.id, ""))

    def blocks(self) -> tuple[Block, ...]:
        """The part of an unfinished reply that is worth keeping: its words, not half a call."""
        return tuple(
            TextBlock(delta.text) if isinstance(delta, Text) else ThinkingBlock(delta.text)
            for delta in self.deltas()
            if isinstance(delta, Text | Thinking) and delta.text.strip()
        )


class Streamed:
    """What a session's turn has streamed since its last item.

    The journal's first line names that item, so a stale one is recognised. Failures to write it
    are ignored: the log's next write meets the same fault and reports it.
    """

    def __init__(self, log: SessionLog, step: Step) -> None:
        self._log, self._step = log, step
        self._path = files.journal_path(log.id)
        self._fd: int | None = None
        self._output = 0  # characters, since the journal was last begun
        self.live = Live()

    @property
    def after(self) -> str:
        origins = self._log.state.history.origins
        return origins[-1].id if origins else ""

    def add(self, pieces: Sequence[Piece]) -> None:
        self.live.add(pieces)
        self._output += sum(len(p.text) for p in pieces if isinstance(p, ToolResultDelta))
        if self._fd is not None and self._output <= MAX_JOURNALED_OUTPUT:
            with contextlib.suppress(OSError):
                os.write(self._fd, encode_json(pieces) + b"\n")
        for piece in pieces:
            self._step.stream(piece)

    def recover(self) -> bool:
        """Take up what a killed process had streamed. False if it was not in a turn."""
        try:
            anchor, *lines = self._path.read_bytes().split(b"\n")
        except OSError:
            return False
        if anchor == msgspec.json.encode(self.after):
            decoder = msgspec.json.Decoder(list[Piece])
            with contextlib.suppress(ValueError):  # the last line may be torn
                for line in lines:
                    self.live.add(decoder.decode(line))
        return True

    def restart(self) -> None:
        """It is in the log now. The journal keeps it until that is durable."""
        self.live = Live()
        self._step.once_durable(partial(self._begin_journal, self.after))

    def clear(self) -> None:
        """Nothing is streaming, and nothing will."""
        self.live = Live()
        self._step.once_durable(self._remove_journal)

    def discard_if_empty(self) -> None:
        if not self.live.blocks():
            self.clear()

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _begin_journal(self, after: str) -> None:
        self._output = 0
        with contextlib.suppress(OSError):
            if self._fd is None:
                self._fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.ftruncate(self._fd, 0)
            os.write(self._fd, msgspec.json.encode(after) + b"\n")

    def _remove_journal(self) -> None:
        self.close()
        with contextlib.suppress(OSError):
            self._path.unlink()
