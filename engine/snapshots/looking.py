"""Comparing the disk with what is known of it, and recording the differences."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import IO, NamedTuple

from engine.snapshots import git
from engine.snapshots.coverage import Budget, Coverage
from engine.snapshots.repository import borrowed_dir
from engine.snapshots.store import BORROWED, Change, Claim, Known, Span, Store
from engine.snapshots.versions import (
    FOLLOWED,
    Version,
    lineage,
    packed,
    parent,
    same,
    status_of,
)
from engine.snapshots.watching import Watcher

_BATCH_FILES, _BATCH_BYTES = 4000, 16_000_000  # other sessions wait for a batch to be written
_TICK = 20_000_000  # nanoseconds within which two writes can get the same time
_COARSE_TICK = 2_000_000_000  # likewise, where times are whole seconds
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


# A path, what is there, what is known to be, and whether a difference would be news.
_Entry = tuple[bytes, os.stat_result | None, Known | None, bool]
# It hears of a path, what was there, what is, and the spans that were open.
Listener = Callable[[bytes, Known | None, Known | None, list[Span]], None]


class _Difference(NamedTuple):
    path: bytes
    old: Known | None
    new: Known | None
    status: os.stat_result | None
    news: bool  # False if it has only come into view, or gone out of it


class Look:
    """One pass. Files are read outside any transaction, and recorded in batches."""

    def __init__(
        self,
        store: Store,
        root: bytes,
        watcher: Watcher,
        budget: Budget,
        named: Collection[bytes] = (),
        *,
        learning: bool = False,
        onlookers: Collection[Listener] = (),
    ) -> None:
        self._store, self._root, self._watcher, self._budget = store, root, watcher, budget
        self._named, self._learning, self._onlookers = named, learning, onlookers
        self._coverage = Coverage(root, budget, learning=learning)
        self._reconsidering = learning  # what was left out before
        self._may_drop = learning and not store.open_spans()  # folders that are ignored now
        self._revision = store.revision
        self._found: dict[bytes, _Difference] = {}
        self._listed: set[bytes] = set()
        self.rules_changed = False
        self.shut_out = False  # of a folder that could be read before

    def at(self, paths: Iterable[bytes], *, deep: bool) -> None:
        """With `deep`, all that is inside the folders among them too."""
        for path in sorted(paths):
            if self._listed.isdisjoint(lineage(parent(path))) or not self._in_view(path):
                self._visit_path(path, deep)
        self._commit()
        self._listed.clear()

    def at_what_was_left_out(self) -> None:
        """The index or an ignore file has changed, so more may be covered now."""
        self._reconsidering = True
        left_out = {*self._watcher.skipped, *self._store.unkept_paths()}
        self.at(
            left_out if self.rules_changed else filter(self._coverage.is_tracked, left_out),
            deep=True,
        )

    def _in_view(self, path: bytes) -> bool:
        if path == self._root:
            return True
        waiting = self._found.get(folder := parent(path))
        known = waiting.new if waiting else self._store.known(folder)
        return bool(known and known.oid == FOLLOWED)

    def _visit_path(self, path: bytes, deep: bool) -> None:
        in_view = self._in_view(path)
        if in_view or path in self._named:
            try:
                status = status_of(path)
            except OSError:  # What cannot be seen counts as unchanged.
                return
            self._visit((path, status, self._store.known(path), in_view), in_view, deep)

    def _visit(self, first: _Entry, in_view: bool, deep: bool) -> None:
        """Entries wait on a list, since folders can be nested deeper than Python's calls."""
        pending, folders = [first], []
        while pending:
            path, status, known, news = pending.pop()
            if status and stat.S_ISDIR(status.st_mode):
                folders.append(found := self._folder(path, status, known, in_view, news))
                pending += self._entries(found, deep)
                continue
            if known and known.version.is_folder:
                pending += self._forgotten(path, news and known.oid == FOLLOWED)
                if not status:
                    folders.append(_Difference(path, known, None, None, news))
                    continue
            self._file(path, status, known, in_view, news)
        # A folder is recorded after its entries, so that one which is followed is known whole.
        for found in reversed(folders):
            if not (found.old and found.new and _same_folder(found.old, found.new)):
                self._note(found)

    def _folder(
        self, path: bytes, status: os.stat_result, known: Known | None, in_view: bool, news: bool
    ) -> _Difference:
        settled = bool(known and known.version[:4] == Version.of(status, None)[:4])
        if known and known.oid == FOLLOWED and not self._may_drop:
            follow = True
            self.shut_out |= not (settled or os.access(path, os.R_OK | os.X_OK))
        elif settled and not self._reconsidering:
            follow = False
        else:
            follow = in_view and self._coverage.follows(path)
        if follow:
            self._watcher.skipped.discard(path)
        elif in_view:
            self._watcher.skipped.add(path)
        new = Known(packed(status), FOLLOWED if follow else None, None, 0, False)
        return _Difference(path, known, new, status, news)

    def _entries(self, folder: _Difference, deep: bool) -> list[_Entry]:
        """Those that may differ."""
        path, old, new, status, news = folder
        assert new and status
        was_followed = bool(old and old.oid == FOLLOWED)
        stayed = bool(old and old.version.is_folder and old.version.inode == status.st_ino)
        if new.oid != FOLLOWED:
            return self._forgotten(path, news=False) if was_followed else []
        if was_followed and stayed and not deep:
            return []
        news = news and (was_followed or not stayed)
        self._watcher.add(path)
        self._listed.add(path)
        known, prefix = self._store.known_in(path), path + b"/"
        entries: list[_Entry] = []
        try:
            names = os.listdir(path)
        except (FileNotFoundError, NotADirectoryError):
            names = []
        except OSError:
            return []
        for name in names:
            row = known.pop(name, None)
            try:
                found = os.lstat(prefix + name)
            except FileNotFoundError:
                found = None
            except OSError:
                continue
            unchanged = found and row and row.oid and row.status == packed(found)
            if not unchanged or prefix + name in self._named:
                entries.append((prefix + name, found, row, news))
        return entries + [(prefix + name, None, row, news) for name, row in known.items()]

    def _forgotten(self, folder: bytes, news: bool) -> list[_Entry]:
        self._watcher.skipped.discard(folder)
        self._listed.add(folder)
        rows = self._store.known_in(folder).items()
        return [(folder + b"/" + name, None, row, news) for name, row in rows]

    def _file(
        self,
        path: bytes,
        status: os.stat_result | None,
        known: Known | None,
        in_view: bool,
        news: bool,
    ) -> None:
        if not status or not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            if known:
                self._note(_Difference(path, known, None, None, news))
            return
        named, size = path in self._named, status.st_size
        unchanged = bool(known and known.status == packed(status))
        if known and unchanged:
            lacks_copy = known.pool in (None, BORROWED) if named else known.oid is None
            if not (lacks_copy and (named or self._reconsidering)):
                return
        self._budget.count(known, -1)
        pool = self._coverage.pool(path, size, known) if in_view else None
        if named and not pool:
            pool = self._coverage.pool_when_named(size, known)
        new = self._save(path, status, pool)
        self._budget.count(new, +1)
        if new != known:
            self._note(_Difference(path, known, new, status, news))

    def _save(self, path: bytes, status: os.stat_result, pool: str | None) -> Known:
        contents, size, oid = self._store.contents, status.st_size, None
        linked = status.st_nlink > 1
        repository = self._coverage.place(parent(path)).repository if self._learning else None
        if pool and repository and (oid := repository.lend(path, status, self._store.folder)):
            return Known(packed(status), oid, BORROWED, size, linked)
        if not (pool and contents.has_room(size)):
            return Known(packed(status), None, None, size, linked)
        tick = _TICK if status.st_ctime_ns % 1_000_000_000 else _COARSE_TICK
        fresh = status.st_ctime_ns > time.time_ns() - tick
        with suppress(OSError):  # It is unreadable, or has changed again and will be seen again.
            if stat.S_ISLNK(status.st_mode):
                oid = contents.add(os.readlink(path))
            else:
                with open(os.open(path, _READ), "rb", buffering=0) as file:
                    oid = contents.add_from(file, size)
        # With a time that never matches, the next look at it reads it again.
        seen = Version.of(status, oid)._replace(ctime=0).pack() if fresh else packed(status)
        return Known(seen, oid, pool if oid else None, size, linked)

    def _note(self, difference: _Difference) -> None:
        if difference.old and not difference.new:
            self._budget.count(difference.old, -1)
        self.rules_changed |= difference.path.endswith((b"/.gitignore", b"/.git"))
        self._found[difference.path] = difference
        if len(self._found) >= _BATCH_FILES or self._store.contents.waiting_bytes > _BATCH_BYTES:
            self._commit()

    def _commit(self) -> None:
        store, found, self._found = self._store, list(self._found.values()), {}
        if not found:
            return
        with store.transaction():
            overtaken = []
            if store.revision != self._revision:  # Another process is looking too.
                overtaken = [each for each in found if store.known(each.path) != each.old]
                found = list(set(found).difference(overtaken)) if overtaken else found
            store.contents.commit()
            store.set_known([(each.path, each.new) for each in found])
            if spans := store.open_spans():
                self._record(found, spans)
            replaced = [each.old for each in found] + [each.new for each in overtaken]
            store.discard(known.oid for known in replaced if known and known.oid)
        for hear in self._onlookers:
            for each in (each for each in (*found, *overtaken) if each.news):
                hear(each.path, each.old, each.new, spans)
        for each in overtaken:
            self._visit_path(each.path, deep=False)
        if overtaken:
            self._commit()

    def _record(self, found: list[_Difference], spans: list[Span]) -> None:
        changes, borrowed, contents = list[Change](), set[bytes](), self._store.contents
        for path, was, now, status, news in found:
            old = was.version if was else None
            new = Version.of(status, now.oid) if now and status else None
            if same(old, new) and not (old and new and old.inode != new.inode):
                continue
            claims = _claims(spans, path, news)
            moment = new.ctime if new else _removed_by(path) if claims else 0
            changes += (Change(span.id, path, old, new, claim, moment) for span, claim in claims)
            for side in (was, now) if claims else ():
                if side and side.oid and side.pool == BORROWED and not contents.has(side.oid):
                    borrowed.add(side.oid)
        if borrowed:
            borrowed -= set(git.fetch(borrowed_dir(self._store.folder), borrowed, self._take))
        self._store.add_changes(
            each._replace(old=each.old._replace(oid=None))
            if each.old and each.old.oid in borrowed
            else each
            for each in changes
        )

    def _take(self, source: IO[bytes], size: int) -> bytes | None:
        oid = self._store.contents.add_from(source, size)
        self._store.contents.commit()
        return oid


def _claims(spans: list[Span], path: bytes, news: bool) -> list[tuple[Span, Claim]]:
    """A call that names a file is a better guess than a command that merely ran meanwhile."""
    naming = [
        span
        for span in spans
        if not span.named.isdisjoint(lineage(path) if news and not span.whole else [path])
    ]
    editing = [span for span in naming if not span.whole]
    likely = editing or naming or [span for span in spans if span.whole and news]
    latest = {span.session: span for span in likely}.values()
    claim = Claim.SHARED if len(latest) > 1 else Claim.NAMED if naming else Claim.MEANWHILE
    return [(span, claim) for span in latest]


def _removed_by(path: bytes) -> int:
    """A removal sets the time of the folder around it."""
    for folder in lineage(parent(path)):
        with suppress(OSError):
            return os.lstat(folder).st_ctime_ns
    return 0


def _same_folder(old: Known, new: Known) -> bool:
    return old.oid == new.oid and old.version[:4] == new.version[:4]
