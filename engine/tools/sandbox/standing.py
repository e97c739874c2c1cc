"""All that a session keeps going for its commands under bubblewrap."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from engine.errors import TillerError
from engine.tools.jobs.parcel import PackedSandbox, Parcel
from engine.tools.processes import Confinement
from engine.tools.running import RunningCommand
from engine.tools.sandbox import home, variables
from engine.tools.sandbox.aftermath import Aftermath, Followed
from engine.tools.sandbox.layout import Grant
from engine.tools.sandbox.leftovers import Leftovers
from engine.tools.sandbox.ports import AskAboutPort, Ports
from engine.tools.sandbox.protected_files import ProtectedFiles
from engine.tools.sandbox.signing import Signing
from engine.tools.sandbox.spawner import Spawner
from engine.tools.sandbox.spawners import Spawners
from engine.tools.workspace import Workspace

IDLE_SECONDS = 60.0
_starting_ahead = threading.Lock()


class Standing:
    def __init__(
        self, workspace: Workspace, tell_user: Callable[[str], None], ask: AskAboutPort | None
    ) -> None:
        self._workspace, self._tell_user = workspace, tell_user
        self._cache = home.own_cache()
        self._spawners = Spawners(workspace)
        self._leftovers = Leftovers(workspace)
        self._signing = Signing(workspace)
        self.aftermath = Aftermath(self._leftovers, tell_user)
        self._ports = Ports(self._spawners, self.aftermath.live, tell_user, ask)
        self.aftermath.on_tick = self._ports.refresh
        self._dismissal: asyncio.TimerHandle | None = None

    async def confine(
        self,
        grant: Grant,
        folders: Sequence[Path],
        withheld: Mapping[str, None],
        attended: bool,
        only_git: bool,
    ) -> Confinement:
        def prepare() -> tuple[Spawner, ProtectedFiles | None, list[str]]:
            plan, spawner = self._spawners.ready(grant, folders)
            # While a job runs for hours, a new protected file is more likely the user's.
            checked = attended and not only_git
            files = ProtectedFiles(self._workspace, plan, grant.for_git) if checked else None
            return spawner, files, self._leftovers.begin(plan)

        def started(child: RunningCommand | None) -> None:
            if child:
                self.aftermath.follow(child, Followed(grant, files, attended))
            else:
                self._leftovers.end()

        self._dismiss_later()
        signers = await self._signing.folder() if grant.strict else None
        preparing = asyncio.get_running_loop().run_in_executor(None, prepare)
        try:
            spawner, files, notes = await asyncio.shield(preparing)
        except asyncio.CancelledError:
            preparing.add_done_callback(lambda done: None if done.exception() else started(None))
            raise
        self.aftermath.report(notes)
        self._ports.refresh(about_to_start=grant)
        changed = variables.changes(self._workspace.environ, grant, self._cache, signers)
        return Confinement({**changed, **withheld}, spawner=spawner, started=started)

    async def stand_by(self, grant: Grant, folders: Sequence[Path]) -> None:
        """Not while another session does: many at once would hold up the host's replies."""
        if _starting_ahead.acquire(blocking=False):
            try:
                self._dismiss_later()
                await asyncio.to_thread(self._spawners.ready, grant, folders)
            finally:
                _starting_ahead.release()

    def port_outside(self, port: int) -> int:
        return self._ports.outside(port)

    def pack(self, parcel: Parcel) -> PackedSandbox:
        network = [*map(parcel.put, self._spawners.copy_of_network())]
        shielded = [*map(str, self._leftovers.shielded)]
        return PackedSandbox(network, *self._ports.pack(parcel), shielded)

    def unpack(
        self,
        parcel: Parcel,
        packed: PackedSandbox,
        jobs: Mapping[RunningCommand, Grant],
        folders: Sequence[Path],
    ) -> Awaitable[None]:
        """From now on commands share the jobs' network. The result takes up their ports."""
        self._spawners.join_network([*map(parcel.take, packed.network)])

        def prepare() -> None:
            for plan in [self._spawners.ready(grant, folders)[0] for grant in jobs.values()]:
                self._leftovers.begin(plan, {*map(Path, packed.shielded)})

        async def follow() -> None:
            self._dismiss_later()
            try:
                await asyncio.to_thread(prepare)
            except (TillerError, OSError) as error:
                self._tell_user(f"The jobs in the sandbox cannot be watched, so they stop. {error}")
                await asyncio.gather(*(child.stop() for child in jobs))
                return
            for child, grant in jobs.items():
                self.aftermath.follow(child, Followed(grant, None, attended=False))
            self._ports.unpack(parcel, packed.doors, packed.answers)
            self._ports.refresh()

        return follow()

    @asynccontextmanager
    async def looking_away(self) -> AsyncIterator[None]:
        self.aftermath.report(await asyncio.to_thread(self._leftovers.search))
        self.aftermath.users_commands += 1
        try:
            yield
        finally:
            self.aftermath.users_commands -= 1
            if self.aftermath.live:
                self._leftovers.accept()

    async def aclose(self) -> None:
        if self._dismissal:
            self._dismissal.cancel()
        self._ports.close()
        self._signing.close()
        try:
            await self.aftermath.aclose()
        finally:
            await asyncio.to_thread(self._spawners.close)

    def _dismiss_later(self) -> None:
        def dismiss() -> None:
            if self.aftermath.live:
                self._dismiss_later()
            else:
                loop.run_in_executor(None, self._spawners.dismiss)

        if self._dismissal:
            self._dismissal.cancel()
        loop = asyncio.get_running_loop()
        self._dismissal = loop.call_later(IDLE_SECONDS, dismiss)
