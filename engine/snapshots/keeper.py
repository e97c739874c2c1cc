"""The thread that works on one folder, for all of this process's sessions there."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ClassVar, TypeVar

from engine.snapshots.folder import Folder
from engine.snapshots.learning import Learner, is_small, learn

T = TypeVar("T")
_Started = tuple[Folder, Learner | None]


class Keeper:
    """Work runs in the order in which it was handed in, so a plan sees every call before it."""

    _by_root: ClassVar[dict[bytes, "Keeper"]] = {}

    def __init__(self, root: bytes) -> None:
        self.root = root
        self._thread = ThreadPoolExecutor(1, "snapshots")
        self._sessions = Counter[str]()
        self._folder: Folder | None = None
        self._learner: Learner | None = None
        self._learnt: Future[None] | None = None

    @classmethod
    def join(cls, root: bytes, sessions: Sequence[str]) -> "Keeper":
        if not (keeper := cls._by_root.get(root)):
            keeper = cls._by_root[root] = cls(root)
        keeper._sessions += Counter(sessions)
        keeper._thread.submit(keeper._hold)
        return keeper

    def leave(self, sessions: Sequence[str]) -> Future[None]:
        """Done once all that was handed in has been."""
        self._sessions = self._sessions - Counter(sessions)
        if self._sessions:
            return self._thread.submit(self._hold)
        del self._by_root[self.root]
        closed = self._thread.submit(self._close)
        self._thread.shutdown(wait=False)
        return closed

    @property
    def too_wide(self) -> bool:
        """Nobody wants all of these copied."""
        return self.root in (b"/", os.path.realpath(os.path.expanduser(b"~")))

    def run(self, work: Callable[[Folder], T]) -> Future[T]:
        return self._thread.submit(lambda: work(self._opened()))

    def learnt(self) -> Future[None]:
        """Starts the learning, unless that is under way or has succeeded."""
        if not self._learnt or (self._learnt.done() and self._learnt.exception()):
            self._learnt = learnt = Future[None]()
            learnt.set_running_or_notify_cancel()  # so that no waiter can cancel it
            started = self.run(self._start_learner)
            threading.Thread(
                target=self._await_learner, args=(started, learnt), daemon=True
            ).start()
        return self._learnt

    def is_learnt(self) -> bool:
        return bool(self._learnt and self._learnt.done() and not self._learnt.exception())

    def _opened(self) -> Folder:
        if self._folder and self._folder.store.deleted:
            self._close()
            self._learnt = None
        if not self._folder:
            self._folder = Folder(self.root)
            self._hold()
        return self._folder

    def _hold(self) -> None:
        if self._folder:
            self._folder.holder.hold_for(list(self._sessions))
            for gone in self._folder.onlookers.keys() - self._sessions.keys():
                del self._folder.onlookers[gone]

    def _start_learner(self, folder: Folder) -> _Started:
        if is_small(self.root):
            learn(folder.store, self.root, folder.watcher)
            folder.adopt(True, {}, set())
            return folder, None
        self._learner = Learner(folder.store.folder, self.root, folder.watcher)
        return folder, self._learner

    def _await_learner(self, started: Future[_Started], learnt: Future[None]) -> None:
        learner = None
        try:
            folder, learner = started.result()
            if learner:
                self._thread.submit(folder.adopt, *learner.result()).result()
            learnt.set_result(None)
        except Exception as error:
            learnt.set_exception(error)
        finally:
            if learner:
                learner.wait()

    def _close(self) -> None:
        if self._learner:
            self._learner.stop()
        if self._folder:
            self._folder.close()
        self._folder = self._learner = None
