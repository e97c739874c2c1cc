"""What one session's calls did to files, and undoing that. This is all that the engine uses."""

import asyncio
import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from engine.errors import TillerError
from engine.protocol.loop import FileDiff
from engine.protocol.views import FileLeft, RestorePlan
from engine.snapshots import describing, planning, pruning, restoring, trail, upgrading
from engine.snapshots.coverage import LARGEST_UNTRACKED, is_ignored
from engine.snapshots.folder import Folder, with_missing_folders
from engine.snapshots.keeper import Keeper
from engine.snapshots.onlooking import Edit, Onlooker
from engine.snapshots.planning import Plan
from engine.snapshots.store import Claim, Span, store_of
from engine.snapshots.undo import Undo
from engine.snapshots.versions import Version

T = TypeVar("T")
# A span's id. For a change that 0.1.0 stored, the ids of its snapshots before and after.
Recorded = tuple[str, str | None]
# A name, its path, and what was there before and after.
NetChange = tuple[str, bytes, Version | None, Version | None]

_HEARTBEAT = 0.5  # seconds
_DIFF_LINES = 2000
_MOST_HELD = 20_000  # changed paths
_TOO_WIDE = (
    "What shell commands change cannot be rewound in your home folder or the root, "
    "unless they name the files. Start Tiller in a project's folder."
)


class Restored(NamedTuple):
    files: list[str]
    left: list[FileLeft]


class FileHistory:
    """`lineage` is the session's id, then those that it was forked from."""

    def __init__(self, cwd: Path, lineage: Sequence[str]) -> None:
        self._root, self._lineage = os.path.realpath(bytes(cwd)), lineage
        self._keeper: Keeper | None = None
        self._closed = False
        self._onlooker = Onlooker(lineage)
        self._trail = trail.Trail()
        # A turn's end and its review ask for the same changes, as does each look at the review.
        self._last_net: tuple[object, tuple[list[NetChange], int]] | None = None

    def learn(self) -> None:
        """In the background. Otherwise the first command waits for it."""
        if not self._closed and not self._joined().too_wide:
            self._joined().learnt()

    async def aclose(self) -> None:
        self._closed, keeper, self._keeper = True, self._keeper, None
        if keeper:
            await asyncio.shield(asyncio.wrap_future(keeper.leave(self._lineage)))

    @contextlib.asynccontextmanager
    async def recording(
        self, id: str, named: Sequence[Path], *, whole: bool, warn: Callable[[str], None]
    ) -> AsyncIterator[None]:
        """Around a call that changes the `named` files or, with `whole`, any. A failure is only
        a warning. Nothing waits for the end to be recorded."""
        keeper, session, ran = self._joined(), self._lineage[0], False
        if partial := whole and keeper.too_wide:
            warn(_TOO_WIDE)

        def begin(folder: Folder) -> list[bytes]:
            names = folder.names_for(map(bytes, named), by_command=whole)
            return folder.begin(
                Span(id, session, whole=whole and not partial, named=names, partial=partial)
            )

        awake = _Awake()
        try:
            try:
                unkept = await self._run(begin, "Changes to files cannot be rewound", learnt=whole)
            except TillerError as error:
                warn(str(error))
            else:
                for path in () if whole else unkept:
                    warn(
                        f"This change cannot be rewound: {describing.label(self._root, path)} is "
                        f"unreadable, over {LARGEST_UNTRACKED // 10**6} MB, "
                        "or too much for the disk."
                    )
            ran, awake = True, _Awake()
            with awake.watched():
                yield
        finally:
            if not self._closed:
                ended = awake.until()
                keeper.run(lambda folder: folder.end(id, session, ended, ran=ran))
                keeper.run(lambda _: _prune_aside())

    @property
    def slow_to_survey(self) -> bool:
        return self._onlooker.slow

    async def survey(self, seen: Mapping[str, str] | None) -> tuple[int | None, list[Edit]]:
        """A mark that stays the same while the folder does, or None until that is learnt. With
        `seen`, the digests of files by name, also what others have changed since the last time."""
        keeper, onlooker = self._joined(), self._onlooker

        def survey(folder: Folder) -> tuple[int | None, list[Edit]]:
            mark = onlooker.catch_up(folder) if keeper.is_learnt() else None
            return mark, [] if seen is None else onlooker.take_edits(folder, self._by_path(seen))

        with contextlib.suppress(TillerError):  # The next change meets that fault, and reports it.
            if seen or keeper.is_learnt():
                return await self._run(survey, "Cannot compare the files")
        return None, []

    def keep_seen(self, seen: Mapping[str, str]) -> None:
        """In the background, so that `survey` can show how they have changed."""
        if not self._closed:
            self._joined().run(lambda folder: self._onlooker.keep_seen(folder, self._by_path(seen)))

    async def stirred(self) -> dict[Path, bool] | None:
        """What anybody has changed since the last time, each with whether it is new. None if that
        is too much to list."""
        keeper = self._joined()

        def stirred(folder: Folder) -> dict[Path, bool] | None:
            folder.trails.add(self._trail)
            if keeper.is_learnt() and not self.slow_to_survey:  # Turns and commands look anyway.
                folder.look((), whole=True)
            return self._trail.take()

        return await self._run(stirred, "Cannot compare the files")

    async def before(
        self, ids: Sequence[str], wanted: Callable[[Path], bool], most: int, largest: int
    ) -> dict[Path, trail.Before]:
        """The files that these calls changed, as they were."""
        return await self._run(
            lambda folder: trail.before(folder.store, ids, wanted, most, largest),
            "Cannot compare the files",
        )

    def _by_path(self, seen: Mapping[str, str]) -> dict[bytes, str]:
        return {os.path.join(self._root, os.fsencode(name)): seen[name] for name in seen}

    async def plan(self, changes: Sequence[Recorded]) -> RestorePlan:
        """What undoing these changes would do."""
        return await self._with_plan(changes, describing.describe)

    async def net_changes(self, changes: Sequence[Recorded]) -> tuple[list[NetChange], int]:
        """What these changes did, whatever came after, and how many of them are not known.

        Ignored files that a command has made without naming them are taken for a build's."""

        def net(folder: Folder) -> tuple[list[NetChange], int]:
            ids = self._ids(folder, changes)
            asked = (ids, folder.store.db, folder.store.db.total_changes)
            if self._last_net and self._last_net[0] == asked:
                return self._last_net[1]
            made = folder.store.changes(ids)
            named = {change.path for change in made if change.claim == Claim.NAMED}
            found = [
                (describing.label(self._root, path), path, old, new)
                for path, (old, new) in planning.net_effect(made).items()
                if old
                or path in named
                or not ((now := folder.store.known(path)) and is_ignored(now))
            ]
            # The latest may be a call that has yet to begin.
            answer = found, sum(not folder.store.span(id) for id in ids[:-1] or ids)
            self._last_net = (asked, answer) if len(found) <= _MOST_HELD else None
            return answer

        return await self._run(net, "Cannot compare the files")

    async def copies(self, oids: Sequence[bytes]) -> dict[bytes, bytes]:
        """The saved contents, less those that are missing or damaged."""

        def read(folder: Folder) -> dict[bytes, bytes]:
            found = {}
            for oid in oids:
                with contextlib.suppress(OSError), folder.store.contents.open(oid) as file:
                    found[oid] = file.read()
            return found

        return await self._run(read, "Cannot compare the files")

    async def prepare(
        self, id: str, changes: Sequence[Recorded], *, overwrite: bool
    ) -> RestorePlan:
        """Stores under `id` what `restore` is to do. No file is touched."""

        def prepare(folder: Folder, plan: Plan) -> RestorePlan:
            steps = restoring.steps_of(plan, overwrite=overwrite)
            restoring.check_copies(folder.store.contents, steps)
            now = time.time_ns()
            span = Span(id, self._lineage[0], began=now, ended=now)
            folder.store.add_span(span, restoring.encode(steps))
            folder.store.flush()
            return describing.describe(folder, plan, diffs=False)

        return await self._with_plan(changes, prepare, "Nothing was restored")

    async def restore(self, id: str, stopped: Callable[[], bool] = lambda: False) -> Restored:
        """Does what was prepared or, after a kill, what is left of that."""

        def restore(folder: Folder) -> Restored:
            store = folder.store
            if (intent := store.intent(id)) is None:
                raise TillerError("The rewind cannot be finished: its snapshots are gone.")
            steps = restoring.decode(intent)
            restoring.remove_scratch_files(steps)
            earlier = span.named if (span := store.span(id)) else frozenset()
            named = earlier | with_missing_folders([step.path for step in steps])
            folder.begin(Span(id, self._lineage[0], named=named))
            left = {step.path: "" for step in steps}
            try:
                left = restoring.Restore(store.contents, steps, stopped).run()
            finally:
                folder.end(id, self._lineage[0], time.time_ns(), ran=True)
                with store.transaction():
                    store.set_claim(id, Claim.NAMED, but=left)
            undos = {s.path: Undo(s.target, s.now, source=s.source, moved=s.moved) for s in steps}
            shown = ((path, undo) for path, undo in describing.listed(undos) if path not in left)
            return Restored(
                [describing.label(self._root, p, undo.target or undo.now) for p, undo in shown],
                [FileLeft(describing.label(self._root, path), why) for path, why in left.items()],
            )

        return await self._run(restore, "Cannot restore the files", learnt=True)

    async def changed_paths(self, changes: Sequence[Recorded]) -> list[str] | None:
        """What these changes did, whatever came after. None if not all of that is known."""

        def changed(folder: Folder) -> list[str] | None:
            ids = self._ids(folder, changes)
            if not all((span := folder.store.span(id)) and not span.partial for id in ids):
                return None
            return list(self._net_effect(folder, ids))

        return await self._run(changed, "Cannot compare the files")

    async def diffs(self, changes: Sequence[Recorded]) -> list[FileDiff]:
        def diffs(folder: Folder) -> list[FileDiff]:
            net = self._net_effect(folder, self._ids(folder, changes))
            return [
                FileDiff(name, describing.compare(folder.store.contents, name, *pair, _DIFF_LINES))
                for name, pair in islice(net.items(), describing.MOST_FILES)
            ]

        return await self._run(diffs, "Cannot compare the files", learnt=True)

    def _net_effect(
        self, folder: Folder, ids: list[str]
    ) -> dict[str, tuple[Version | None, Version | None]]:
        """Of files alone."""
        net = planning.net_effect(folder.store.changes(ids)).items()
        return {
            describing.label(self._root, path): pair
            for path, pair in net
            if any(side and not side.is_folder for side in pair)
        }

    async def _with_plan(
        self,
        changes: Sequence[Recorded],
        then: Callable[[Folder, Plan], T],
        consequence: str = "Cannot compare the files",
    ) -> T:
        def work(folder: Folder) -> T:
            folder.look((), whole=not self._joined().too_wide)
            return then(folder, planning.work_out(folder, self._ids(folder, changes)))

        return await self._run(work, consequence, learnt=True)

    def _ids(self, folder: Folder, changes: Sequence[Recorded]) -> list[str]:
        for before, after in changes:
            if upgrading.is_old(before) and not folder.store.span(before):
                upgrading.upgrade(folder, self._lineage[0], before, after)
        return [id for id, _ in changes]

    def _joined(self) -> Keeper:
        if self._closed:
            raise TillerError("The session is closed.")
        self._keeper = self._keeper or Keeper.join(self._root, self._lineage)
        return self._keeper

    async def _run(
        self, work: Callable[[Folder], T], consequence: str, *, learnt: bool = False
    ) -> T:
        keeper = self._joined()
        learnt &= not keeper.too_wide

        def if_ready(folder: Folder) -> tuple[T] | None:
            """It is not, if the store has been deleted meanwhile."""
            return None if learnt and not keeper.is_learnt() else (work(folder),)

        try:
            while True:
                if learnt and not keeper.is_learnt():
                    await asyncio.wrap_future(keeper.learnt())
                if done := await asyncio.wrap_future(self._joined().run(if_ready)):
                    return done[0]
        except sqlite3.Error as error:
            raise TillerError(
                f"{consequence}: {error}. If that lasts, delete {store_of(self._root)}, "
                "which holds this folder's snapshots."
            ) from None
        except OSError as error:
            where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            raise TillerError(f"{consequence}: {where}{error.strerror or error}.") from None


class _Awake:
    """A command runs on while Tiller is suspended, so what changes then may be anyone's doing."""

    def __init__(self) -> None:
        self._last, self._slept = time.time_ns(), False
        self._timer: asyncio.TimerHandle | None = None

    def until(self) -> int:
        now = time.time_ns()
        self._slept |= now - self._last > 3e9 * _HEARTBEAT
        if not self._slept:
            self._last = now
        return self._last

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        self._beat()
        try:
            yield
        finally:
            assert self._timer
            self._timer.cancel()

    def _beat(self) -> None:
        self.until()
        self._timer = asyncio.get_running_loop().call_later(_HEARTBEAT, self._beat)


def _prune_aside() -> None:
    def prune() -> None:
        with contextlib.suppress(OSError):
            pruning.prune()

    if pruning.is_due():
        threading.Thread(target=prune, daemon=True).start()
