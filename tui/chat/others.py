"""The user's other sessions, in a few words."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from engine.protocol.views import Status
from tui.plaintext import one_line

State = Literal["needs you", "working", "failed", "done", "parked", "idle"]
_MARKS = {"needs you": "?", "working": "●", "failed": "✗", "done": "✓", "parked": "◌", "idle": "○"}

ENDED = ("failed", "done")
_NEWS = {"needs you": "needs you", "failed": "has failed", "done": "is done"}


def state_of(status: Status) -> State:
    if status.pending_prompts:
        return "needs you"
    if status.working or status.activity != "idle":
        return "working"
    if status.unread:
        return "failed" if status.failure else "done"
    return "parked" if status.lifecycle in ("parked", "parking") else "idle"


def marked(status: Status) -> str:
    return f"{_MARKS[state_of(status)]} {state_of(status)}"


def title_of(status: Status, length: int = 50) -> str:
    return one_line(status.title, length) or "New session"


def headline(status: Status, length: int = 50) -> str:
    """For one that needs the user, or has ended."""
    return f"“{title_of(status, length)}” {_NEWS[state_of(status)]}"


def counted(others: Sequence[Status]) -> dict[State, str]:
    """Such as "2 working", for each state that is worth a glance."""
    counts = Counter(map(state_of, others))
    shown: dict[State, str] = {
        "needs you": "need you" if counts["needs you"] > 1 else "needs you",
        "working": "working",
        "failed": "failed",
        "done": "done",
    }
    return {state: f"{counts[state]} {words}" for state, words in shown.items() if counts[state]}


class News:
    """Which sessions have come to want the user, and have no terminal of their own to say so."""

    def __init__(self) -> None:
        self._told: dict[str, State] = {}

    def take(self, others: Sequence[Status]) -> list[str]:
        news = []
        for each in others:
            state, told = state_of(each), self._told.get(each.session)
            if state not in _NEWS:
                self._told.pop(each.session, None)
            elif state != told and not each.attached:
                self._told[each.session] = state
                news.append(f"{headline(each, 40)}.")
        return news
