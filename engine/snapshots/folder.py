"""A working folder as one process sees it: its store, its watcher, and the spans it has open.

Everything here blocks, and runs on the folder's one thread.
"""

import os
import time
from collections.abc import Collection, Iterable
from weakref import WeakSet

from engine.paths import locked
from engine.snapshots.coverage import Budget
from engine.snapshots.holders import Holder, entry_lock, holders
from engine.snapshots.looking import Listener, Look
from engine.snapshots.repository import git_state
from engine.snapshots.store import Claim, Span, Store, store_of
from engine.snapshots.trail import Trail
from engine.snapshots.versions import lineage, packed, parent, spelling, status_of
from engine.snapshots.watching import Watcher


class Folder:
    def __init__(self, root: bytes) -> None:
        self.root = root
        self.holder = Holder(place := store_of(root))
        try:
            with locked(entry_lock(place)):  # SQLite does not wait for a database to be set up.
                self.store = Store(place)
        except BaseException:
            self.holder.close()
            raise
        if len(holders(place)) == 1:
            self.store.contents.remove_scratch_files()
        self.watcher = Watcher.open(root)
        self._budget = Budget(self.store)
        self._git = git_state(root)
        self._root_inode = self._inode()
        self._behind = False  # a look failed, and took its events with it
        self._open: dict[str, tuple[Span, object]] = {}  # each with git's state at its start
        self.onlookers: dict[str, Listener] = {}  # by session
        self.trails = WeakSet[Trail]()

    def close(self) -> None:
        self.watcher.close()
        self.store.close()
        self.holder.close()

    def adopt(self, watching: bool, folders: dict[int, bytes], skipped: set[bytes]) -> None:
        """What the learner found."""
        self.watcher.folders = folders | self.watcher.folders
        self.watcher.skipped |= skipped
        self._budget = Budget(self.store)
        if not watching:
            self.watcher.close()

    def names_for(self, paths: Iterable[bytes], *, by_command: bool) -> frozenset[bytes]:
        """Each path, where its links lead, and the folders that would be made for it."""
        named, own = set(), os.path.realpath(bytes(self.store.folder.parent))
        for given in paths:
            folder, name = os.path.split(os.path.abspath(os.path.join(self.root, given)))
            path = os.path.join(os.path.realpath(folder), name)
            for each in {path, spelling(path), os.path.realpath(path)} - {self.root, b"/"}:
                # A rewind leaves the repository alone, whatever a command did there.
                if own not in lineage(each) and not (by_command and b"/.git/" in each + b"/"):
                    named.add(each)
        return with_missing_folders(named)

    def begin(self, span: Span) -> list[bytes]:
        """Saves what has changed, and opens the span. Returns named files that are not kept."""
        self.look(span.named, whole=span.whole)
        span = span._replace(holder=self.holder.name, began=time.time_ns())
        self.store.add_span(span)
        self.store.flush()  # The copies may soon be all that is left of those files.
        self._open[span.id] = (span, self._git)
        known = ((path, self.store.known(path)) for path in span.named)
        return [path for path, row in known if row and not (row.oid or row.version.is_folder)]

    def end(self, id: str, session: str, ended: int, *, ran: bool) -> None:
        """A span that never began is recorded too, so that it is not taken for a pruned one."""
        if id not in self._open:
            self.store.add_span(Span(id, session, began=ended, ended=ended, partial=ran))
            return
        (span, git_before), seen = self._open[id], False
        try:
            seen = self.look(span.named, whole=span.whole, deep=True)
        finally:
            del self._open[id]
            git_changed = span.whole and git_before != self._git
            self.store.end_span(id, ended, partial=not seen, git=git_changed)
            self.store.flush()

    def look(self, named: Collection[bytes], *, whole: bool, deep: bool = False) -> bool:
        """At the named paths and, with `whole`, at all else that may have changed. Returns whether
        it could see all that it could before."""
        abandoned = self._abandoned(whole)
        named = {*named, *(path for span in abandoned for path in span.named)}
        onlookers = [*self.onlookers.values(), *(trail.hear for trail in self.trails)]
        look = Look(self.store, self.root, self.watcher, self._budget, named, onlookers=onlookers)
        if whole:
            self._catch_up(look)
        look.at(named, deep=not whole and (deep or bool(abandoned)))
        for span in abandoned:
            with self.store.transaction():
                self.store.set_claim(span.id, Claim.CUT_SHORT)
                self.store.end_span(span.id, time.time_ns(), git=bool(span.whole and self._git))
        return not look.shut_out

    def _catch_up(self, look: Look) -> None:
        touched, inode = self.watcher.drain(), self._inode()
        if touched is None or self._behind or inode != self._root_inode:
            touched = {self.root}
        self._behind, self._root_inode = True, inode
        look.at(touched, deep=True)
        for trail in self.trails:
            trail.add_unexplained(touched - {self.root})
        linked = self.store.linked()
        stale = (path for path, status in linked.items() if _differs(path, status))
        look.at({*stale, *self._twins_of(touched.intersection(linked))}, deep=False)
        git_before, self._git = self._git, git_state(self.root)
        if look.rules_changed or git_before != self._git:
            look.at_what_was_left_out()
        self._behind = False

    def _twins_of(self, paths: set[bytes]) -> list[bytes]:
        """A new hard link raises no event for the name that the file already had."""
        inodes = {known.version.inode for path in paths if (known := self.store.known(path))}
        return [*self.store.known_with(lambda each: each.inode in inodes)] if inodes else []

    def _abandoned(self, whole: bool) -> list[Span]:
        """The open spans of processes that were killed, and that this look is enough to close."""
        spans = [each for each in self.store.open_spans() if each.id not in self._open]
        living = holders(self.store.folder).keys() - {self.holder.name} if spans else ()
        return [each for each in spans if each.holder not in living and (whole or not each.whole)]

    def _inode(self) -> int | None:
        return status.st_ino if (status := status_of(self.root)) else None


def _differs(path: bytes, status: bytes) -> bool:
    try:
        return packed(os.lstat(path)) != status
    except OSError:
        return True


def with_missing_folders(paths: Collection[bytes]) -> frozenset[bytes]:
    above = {up for path in paths for up in lineage(parent(path))}
    return frozenset({*paths, *(up for up in above if not os.path.lexists(up))})
