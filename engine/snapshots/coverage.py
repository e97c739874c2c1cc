"""Which folders are followed, and which files are kept."""

import os
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from engine import paths
from engine.ignores import NO_RULES, Rules, ignored, rules_in
from engine.snapshots.repository import Repository
from engine.snapshots.store import BORROWED, Known, Store
from engine.snapshots.versions import lineage, parent

LARGEST_TRACKED = 1_000_000_000
LARGEST_UNTRACKED = 100_000_000
MOST_UNTRACKED_BYTES = 2_000_000_000
LARGEST_IGNORED = 1_000_000
MOST_IGNORED_BYTES = 50_000_000
MOST_IGNORED_OF_A_KIND = 100  # by their ending, so that object files cannot crowd out `.env`

_TRACKED, _UNTRACKED, _IGNORED = "tracked", "untracked", "ignored "
_OTHER_STORES = (b".git", b".hg", b".jj", b".svn")


def is_ignored(known: Known) -> bool:
    return bool(known.pool and known.pool.startswith(_IGNORED))


class _Place(NamedTuple):
    repository: Repository | None
    rules: Rules


class Budget:
    """What the copies take. It does not see other processes spend, which is near enough."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _spent(self) -> dict[str, list[int]]:
        return self._store.spent()

    @cached_property
    def _ignored_bytes(self) -> int:
        return sum(size for pool, (_, size) in self._spent.items() if pool.startswith(_IGNORED))

    def admits(self, pool: str, size: int) -> bool:
        if pool in (_TRACKED, BORROWED):
            return size <= LARGEST_TRACKED
        files, total = self._spent.get(pool, (0, 0))
        if pool == _UNTRACKED:
            # Source files are small, and must not be shut out by a folder of videos.
            most = MOST_UNTRACKED_BYTES * (2 if size <= LARGEST_IGNORED else 1)
            return size <= LARGEST_UNTRACKED and total + size <= most
        within = files < MOST_IGNORED_OF_A_KIND and self._ignored_bytes + size <= MOST_IGNORED_BYTES
        return size <= LARGEST_IGNORED and within

    def count(self, known: Known | None, sign: int) -> None:
        if known and known.pool and known.pool not in (_TRACKED, BORROWED):
            if known.pool.startswith(_IGNORED):
                self._ignored_bytes += sign * known.size
            spent = self._spent.setdefault(known.pool, [0, 0])
            spent[:] = spent[0] + sign, spent[1] + sign * known.size


class Coverage:
    """For one look. Git is asked only when the answer depends on it, unless `learning`."""

    def __init__(self, root: bytes, budget: Budget, *, learning: bool) -> None:
        self._root, self._budget, self._learning = root, budget, learning
        self._places: dict[bytes, _Place] = {}

    def follows(self, folder: bytes) -> bool:
        if folder == self._root:
            return True
        if os.path.basename(folder) in _OTHER_STORES or folder in self._own_folders:
            return False
        if not os.access(folder, os.R_OK | os.X_OK):
            return False
        rules = self.place(parent(folder)).rules
        return not ignored(os.fsdecode(folder) + "/", rules) or self.is_tracked(folder)

    def is_tracked(self, path: bytes) -> bool:
        """Or holds something that is."""
        repository = self.place(parent(path)).repository
        return bool(repository and repository.tracks_inside(path))

    def pool(self, path: bytes, size: int, known: Known | None) -> str | None:
        """The budget that a copy of this file would count against, or None if none has room."""
        if known and known.pool and self._budget.admits(known.pool, size):
            return _TRACKED if known.pool == BORROWED else known.pool
        repository, rules = self.place(parent(path))

        def tracked() -> bool:
            return bool(size <= LARGEST_TRACKED and repository and repository.tracks(path))

        if self._learning and tracked():
            return _TRACKED
        name = os.fsdecode(path)
        ending = ascii(os.path.splitext(name)[1] or os.path.basename(name)[:1] == ".")
        pool = _IGNORED + ending if ignored(name, rules) else _UNTRACKED
        if self._budget.admits(pool, size):
            return pool
        return _TRACKED if tracked() else None

    def pool_when_named(self, size: int, known: Known | None) -> str | None:
        """A file that a call is known to change is kept, whatever is left of the budgets."""
        if known and known.pool in (_TRACKED, BORROWED):
            return _TRACKED if size <= LARGEST_TRACKED else None
        return _UNTRACKED if size <= LARGEST_UNTRACKED else None

    def place(self, folder: bytes) -> _Place:
        if folder not in self._places:
            unknown = takewhile(lambda up: up not in self._places, (*lineage(folder), b""))
            for each in reversed([*unknown]):
                self._places[each] = self._find(each)
        return self._places[folder]

    def _find(self, folder: bytes) -> _Place:
        above = self._places[parent(folder)] if folder else _Place(None, NO_RULES)
        repository = above.repository
        if os.path.lexists(folder + b"/.git"):
            repository = Repository(folder, max(folder, self._root, key=len))
        elif len(folder) < len(self._root) and not repository:
            return above
        elif folder == self._root and any(
            ignored(os.fsdecode(up) + "/", self.place(parent(up)).rules) for up in lineage(folder)
        ):
            above = _Place(repository, NO_RULES)  # Whoever works here means these files.
        return _Place(repository, rules_in(os.fsdecode(folder) + "/", above.rules))

    @cached_property
    def _own_folders(self) -> set[bytes]:
        data = paths.data_dir()
        own = (data, paths.cache_dir(), paths.sessions_dir(), data / "file-history")
        return {os.path.realpath(bytes(each)) for each in own}
