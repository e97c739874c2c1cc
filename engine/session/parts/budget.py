"""What a session may still ask of models. A child's requests count for its parent too."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from engine.errors import TillerError
from engine.protocol.events import CostCapReached
from engine.session.launch import Limits
from engine.text import plural

_MARGIN = 2  # a request may cost this many times the dearest so far
_UNPRICED = (
    "Stopped: this model's price is unknown, so --max-cost cannot hold. "
    "Give its prices under [models] in config.toml."
)


class LimitReached(TillerError):
    def __init__(self, cause: str, message: str, event: CostCapReached | None = None) -> None:
        super().__init__(message)
        self.cause, self.event = cause, event


class Budget:
    def __init__(self, limits: Limits, parent: "Budget | None") -> None:
        self.limits = limits
        self.auto_turns = limits.auto_turns  # those in a row that came from outside
        self.unpriced = False  # a reply's cost was unknown
        self._parent, self._root = parent, parent or self
        self._spent, self._requests = limits.spent, limits.requests
        self._asking = 0  # requests in flight
        self._dearest = 0.0
        self._child_has_paid = False
        self._paid = asyncio.Event()

    def carried_on(self) -> Limits:
        """For the session that goes on from this one, here or in another process."""
        spent = 0 if self.limits.max_cost is None else self._spent
        return replace(
            self.limits, spent=spent, requests=self._requests, auto_turns=self.auto_turns
        )

    def renew_requests(self) -> None:
        self._requests = 0

    def count_turn(self, *, automatic: bool) -> None:
        self.auto_turns = self.auto_turns + 1 if automatic else 0

    def count_request(self) -> None:
        self._root._requests += 1

    def spend(self, cost: float | None) -> None:
        self._spent, self.unpriced = self._spent + (cost or 0), cost is None
        self._dearest = max(self._dearest, cost or 0)
        if self._parent:
            self._parent.spend(cost)
            self._parent._child_has_paid = True

    def restrain(self, minutes: float, dollars: float) -> float:
        """Until someone attaches. Returns the dollars that it may spend."""
        held_back = None
        if self.limits.max_cost is not None:
            left = max(self.limits.max_cost - self._spent, 0)
            dollars, held_back = min(dollars, left), max(left - dollars, 0)
        self._spent = 0
        self.limits = replace(
            self.limits,
            scope="a session whose terminal hung up",
            max_cost=dollars,
            deadline=time.time() + minutes * 60,
            lifted_by_attaching=True,
            held_back=held_back,
        )
        return dollars

    def lift(self) -> None:
        if (limits := self.limits).lifted_by_attaching:
            own = None if limits.held_back is None else (limits.max_cost or 0) + limits.held_back
            self.limits = Limits(max_requests=limits.max_requests, max_cost=own)

    def out_of_requests(self, own_requests: int) -> LimitReached | None:
        """A loop's iteration has a count of its own."""
        if self._parent and self.limits.nested and (reached := self._root.out_of_requests(0)):
            return reached
        most, made = self.limits.max_requests, own_requests
        if not self._parent or most is None:
            most, made = self._root.limits.max_requests, self._root._requests
        if most is not None and made >= most:
            limit = plural(most, "model request")
            return LimitReached("turn cap", f"Stopped at the limit of {limit}.")
        return None

    def exhausted(self) -> LimitReached | None:
        limits = self.limits
        if limits.deadline is not None and time.time() >= limits.deadline:
            return LimitReached("time limit", f"Stopped at the time limit for {limits.scope}.")
        asked_for = limits.lasting and not limits.lifted_by_attaching
        if limits.max_cost is not None and self._spent >= limits.max_cost:
            message = f"Stopped at the cost limit of ${limits.max_cost:g} for {limits.scope}."
            message += " To go on, continue the session with a new --max-cost." * asked_for
            event = CostCapReached(limits.scope, self._spent, limits.max_cost)
            return LimitReached("cost cap", message, event)
        if limits.max_cost is not None and asked_for and self.unpriced and self._requests:
            return LimitReached("cost cap", _UNPRICED)
        return self._parent.exhausted() if self._parent else None

    @asynccontextmanager
    async def asking(self, guess: Callable[[], float]) -> AsyncIterator[None]:
        """Near a cost limit, requests go one at a time, so that only the last can overshoot."""
        root, waited = self._root, False
        while root._asking and not root._covers(guess):
            waited = True
            root._paid.clear()
            await root._paid.wait()
        # Another's reply may also have used up the money since this step was decided.
        if (reached := self.exhausted()) and (waited or reached.event):
            raise reached
        root._asking += 1
        try:
            yield
        finally:
            root._asking -= 1
            root._paid.set()

    def _covers(self, guess: Callable[[], float]) -> bool:
        if self.limits.max_cost is None:
            return True
        each = max(_MARGIN * self._dearest, guess())
        left = self.limits.max_cost - self._spent
        return self._child_has_paid and (self._asking + 1) * each <= left
