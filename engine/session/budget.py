"""What a session and its children have asked of models, counted as one."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from engine.protocol.entries import UsageCounted
from engine.protocol.items import Usage

if TYPE_CHECKING:
    from engine.session.session import Session, Turn

_MARGIN = 2  # a request may cost this many times the dearest so far
_USUAL_REPLY_TOKENS = 4000


class Budget:
    def __init__(self, requests: int) -> None:
        self.requests = requests  # since the session's latest turn began
        self.unlogged = 0.0  # what children have spent and their parent has yet to log
        self._dearest = 0.0
        self._child_has_paid = False
        self._asking: list[tuple[Session, Turn]] = []

    def begin_turn(self) -> None:
        self.requests = 0

    def count_request(self, session: "Session", turn: "Turn") -> None:
        self._asking = [*self._in_flight(session), (session, turn)]
        self.requests += 1

    def count_usage(self, session: "Session", counted: UsageCounted) -> None:
        """Log it in the session and its parent. The limits see it at once."""
        session.record(counted)
        self._dearest = max(self._dearest, counted.cost or 0)
        if parent := session.parent:
            self._child_has_paid = True
            self.unlogged += counted.cost or 0
            parent.jobs.report(partial(self._log, parent), replace(counted, aside=True))

    def ahead_of(self, session: "Session", tokens: int, left: float) -> "Session | None":
        """One whose reply must be paid for first, since `left` dollars may not cover both."""
        if not (others := self._in_flight(session)):
            return None
        guess = session.model.cost(Usage(tokens, _USUAL_REPLY_TOKENS)) if session.model else None
        each = max(_MARGIN * self._dearest, guess or 0)
        covered = self._child_has_paid and (len(others) + 1) * each <= left
        return None if covered else others[0][0]

    def _in_flight(self, but: "Session") -> "list[tuple[Session, Turn]]":
        return [
            (s, turn)
            for s, turn in self._asking
            if s is not but and s.turn is turn and turn.waiting
        ]

    def _log(self, parent: "Session", counted: UsageCounted) -> None:
        parent.record(counted)
        self.unlogged -= counted.cost or 0
