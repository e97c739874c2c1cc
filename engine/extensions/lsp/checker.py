"""Shows a server one state of the files after another, at its own pace, and keeps the ledger."""

import asyncio
import math
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from engine.extensions.lsp.dialogue import Dialogue
from engine.extensions.lsp.ledger import Blame, Entry, Ledger

CREATED, CHANGED, DELETED = 1, 2, 3
_MOST_WAITING = 8


class State(NamedTuple):
    texts: Mapping[Path, str]  # of every file that is followed
    events: Mapping[Path, int]  # what has happened on disk since the last state
    blame: Blame | None = None  # None unless a reply's changes led to it
    undoes: bool = False  # it opens a file with an older text than is on disk

    def only_opens(self, before: "State") -> bool:
        """Whether every error stays as it was."""
        kept = self.texts.keys() & before.texts.keys()
        same = all(self.texts[path] == before.texts[path] for path in kept)
        return same and not (self.events or self.undoes)


class Checker:
    def __init__(self, dialogue: Dialogue) -> None:
        self.caught_up = asyncio.Event()
        self.seconds = 0.0  # that the last check of a change took
        self.latest = self._shown = self._checked = State({}, {})
        self._dialogue = dialogue
        self._waiting = deque[State]()
        self._deferred: dict[Path, int] = {}
        self._work = asyncio.Event()
        self._ledger = Ledger()

    def add(self, state: State) -> None:
        if state.texts == self.latest.texts and not state.events:
            return
        if len(self._waiting) >= _MOST_WAITING:
            _, events, blame, _ = self._waiting.pop()
            state = state._replace(events={**events, **state.events}, blame=state.blame or blame)
        self._waiting.append(state)
        self.latest = state
        self.caught_up.clear()
        self._work.set()

    def add_change(self, before: State, after: State) -> None:
        self.add(before._replace(events={**self._deferred, **before.events}))
        self._deferred = {}
        self.add(after)

    def defer(self, events: Mapping[Path, int]) -> None:
        """Until the next change, so that every log that a test writes does not cost a check."""
        self._deferred |= events

    def note_late(self) -> None:
        self.seconds = math.inf

    def take(self, session: str) -> list[Entry]:
        """The new errors that it has not had yet. None are given for a state that has passed."""
        ahead = [*self._waiting, *[self._shown] * (self._shown is not self._checked)]
        if not all(state.only_opens(self._checked) for state in ahead):
            return []
        self._book()
        return self._ledger.take(session)

    async def run(self) -> None:
        """Until the server breaks."""
        clock = asyncio.get_running_loop().time
        while True:
            while self._waiting:
                self._book()
                state, began = self._waiting.popleft(), clock()
                timed = bool(state.blame)
                if not state.blame and state.only_opens(self._shown):
                    state = state._replace(blame=self._shown.blame)  # for a push that is late
                self._shown = state
                await self._dialogue.show(state.texts, state.events, state.undoes)
                self._checked = state
                if timed:
                    self.seconds = clock() - began
            self._work.clear()
            self.caught_up.set()
            await self._work.wait()

    def _book(self) -> None:
        """As late as can be, since a push may come at any time."""
        self._ledger.update(self._shown.texts, self._dialogue.errors, self._shown.blame)
