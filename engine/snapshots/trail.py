"""Changed files, for a program that keeps its own picture of the folder. It runs on the keeper."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engine.snapshots.store import Change, Known, Span, Store
from engine.snapshots.versions import same

MOST_PATHS = 5000


class Before(NamedTuple):
    """A file as it was until some calls changed it."""

    span: str  # of the last of them
    known: bool = False  # whether `data` is
    data: bytes | None = None  # None if there was no file


class Trail:
    """Every path that anybody has changed."""

    def __init__(self) -> None:
        self._paths: dict[bytes, bool] = {}  # whether each is new

    def hear(self, path: bytes, old: Known | None, new: Known | None, spans: list[Span]) -> None:
        if len(self._paths) <= MOST_PATHS:
            self._paths[path] = self._paths.get(path, False) or not old

    def add_unexplained(self, touched: Iterable[bytes]) -> None:
        """If another process has recorded a change first, a look finds no difference."""
        for path in touched:
            if len(self._paths) <= MOST_PATHS:
                self._paths.setdefault(path, True)

    def take(self) -> dict[Path, bool] | None:
        """None if there are too many to list."""
        paths, self._paths = self._paths, {}
        if len(paths) > MOST_PATHS:
            return None
        return {Path(os.fsdecode(path)): new for path, new in paths.items()}


def before(
    store: Store, spans: Sequence[str], wanted: Callable[[Path], bool], most: int, largest: int
) -> dict[Path, Before]:
    """Contents are given for the `wanted` files of each span that has changed `most` at most."""
    first: dict[Path, Change] = {}
    found: dict[Path, Before] = {}
    for span in spans:
        changes = {
            Path(os.fsdecode(each.path)): each
            for each in store.changes([span])[:MOST_PATHS]
            if not same(each.old, each.new)
        }
        few = sum(map(wanted, changes)) <= most
        for path, change in changes.items():
            old, found[path] = first.setdefault(path, change).old, Before(span)
            if few and wanted(path) and not old:
                found[path] = Before(span, True)
            elif few and wanted(path) and old and old.oid and old.size <= largest:
                with suppress(OSError), store.contents.open(old.oid) as file:
                    found[path] = Before(span, True, file.read())
    return found
