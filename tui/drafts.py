"""The unsent text as the session keeps it, and how it comes back into a prompt."""

from typing import NamedTuple

_SEPARATOR = "\x1e"  # ASCII's record separator, which no prompt takes


class Draft(NamedTuple):
    text: str
    queued_id: str = ""  # of the waiting message that is being edited
    edit: str = ""

    @classmethod
    def read(cls, stored: str) -> "Draft":
        return cls(*stored.split(_SEPARATOR, 2))

    @property
    def stored(self) -> str:
        return _SEPARATOR.join(self) if self.queued_id else self.text

    @property
    def flat(self) -> str:
        return "\n".join(filter(None, (self.edit, self.text)))


def merged(stored: str, typed: str) -> str:
    """Both texts, but only the longer if one grew out of the other."""
    if stored.startswith(typed):
        return stored
    if typed.startswith(stored) or typed.endswith(f"\n{stored}"):
        return typed
    return f"{stored}\n{typed}"
