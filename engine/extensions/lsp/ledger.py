"""Which of a server's errors are new, whose change brought them, and whether they are told."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from engine.extensions.lsp.dialogue import Error


class Blame(NamedTuple):
    session: str
    calls: Mapping[Path, str]  # the call that changed each file, the latest last
    created: frozenset[Path]

    def call_for(self, path: Path) -> str:
        return self.calls.get(path) or list(self.calls.values())[-1]


class Entry(NamedTuple):
    path: Path
    line: int  # from 0
    message: str
    source: str  # the text of that line
    owed: tuple[str, str] | None = None  # the session that has yet to hear of it, and its call


def lines_of(text: str) -> list[str]:
    """As the protocol counts them."""
    return re.split(r"\r\n|\r|\n", text)


class Ledger:
    def __init__(self) -> None:
        self._entries: dict[Path, list[Entry]] = {}
        self._current: set[Path] = set()  # the files whose entries are of their present text

    def update(
        self, texts: Mapping[Path, str], errors: Mapping[Path, Sequence[Error]], blame: Blame | None
    ) -> None:
        """With no `blame`, what has appeared is taken as given."""
        self._entries = {path: each for path, each in self._entries.items() if path in texts}
        self._current = texts.keys() & errors.keys()
        for path in self._current:
            lines = lines_of(texts[path]) if errors[path] else []
            now = [
                Entry(path, line, message, "".join(lines[line : line + 1]).strip())
                for line, message in errors[path]
            ]
            comparable = blame and (path in self._entries or path in blame.created)
            owed = (blame.session, blame.call_for(path)) if blame and comparable else None
            self._entries[path] = _carried_over(self._entries.get(path, ()), now, owed)

    def take(self, session: str) -> list[Entry]:
        taken = []
        for path in sorted(self._current):
            for at, entry in enumerate(entries := self._entries[path]):
                if entry.owed and entry.owed[0] == session:
                    taken.append(entry)
                    entries[at] = entry._replace(owed=None)
        return sorted(taken, key=lambda entry: entry[:2])


def _carried_over(
    before: Sequence[Entry], now: Sequence[Entry], owed: tuple[str, str] | None
) -> list[Entry]:
    """Lines move, so an error is known by its message and its line's text, or else by its message.

    A message may name a line too, so at last by the line's text and the message's other words.
    """
    old, new, entries = dict(enumerate(before)), dict(enumerate(now)), []
    for key_of in (
        lambda entry: (entry.message, entry.source),
        lambda entry: entry.message,
        lambda entry: (re.sub(r"\d+", "", entry.message), entry.source),
    ):
        waiting = defaultdict(list)
        for at, entry in reversed(old.items()):
            waiting[key_of(entry)].append(at)
        for at, entry in list(new.items()):
            if same := waiting[key_of(entry)]:
                entries.append(new.pop(at)._replace(owed=old.pop(same.pop()).owed))
    return entries + [entry._replace(owed=owed) for entry in new.values()]
