"""A session's sandbox."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from engine.config.sandbox import SandboxConfig
from engine.errors import TillerError
from engine.masking.values import PROVIDER_KEYS
from engine.tools.jobs.parcel import Parcel
from engine.tools.processes import Confinement
from engine.tools.running import RunningCommand
from engine.tools.sandbox import home, mechanisms, variables
from engine.tools.sandbox.layout import Grant, plan, protected_places, temporary_folders
from engine.tools.sandbox.looks import Looks
from engine.tools.sandbox.telling import what_it_allows
from engine.tools.workspace import Workspace, real, within

if TYPE_CHECKING:
    from engine.tools.permissions.rules import Rule
    from engine.tools.sandbox.ports import AskAboutPort
    from engine.tools.sandbox.read_only import Enclosure
    from engine.tools.sandbox.standing import Standing


class Sandbox:
    def __init__(
        self, workspace: Workspace, config: SandboxConfig, secret_names: Sequence[str]
    ) -> None:
        self.tell_user: Callable[[str], None] = lambda _: None
        self.ask_about_port: AskAboutPort | None = None  # if somebody is there
        self.complete: bool | None = None  # once `is_complete` has found out
        self._workspace = workspace
        self._withheld = dict.fromkeys((*PROVIDER_KEYS, *secret_names))
        self._temporary = temporary_folders(workspace)
        self._available: bool | None = None
        self._mechanisms: dict[bool, mechanisms.Mechanism | None] = {}  # by whether it is offline
        self._protected: tuple[Looks, list[Path]] | None = None
        self._scratch: Path | None = None
        self.configure(config)

    def configure(self, config: SandboxConfig) -> None:
        self.config = config
        added = (real(self._workspace.locate(name)) for name in config.writable)
        self.folders = (*self._temporary, *added)  # that may be written, besides the workspace

    @property
    def confined(self) -> bool | None:
        """None until `probe` has run."""
        return self.config.enabled and self._available

    def probe(self) -> bool:
        """Whether commands are confined. Blocking, the first time."""
        if self.config.enabled and not self.complete:
            self._available = mechanisms.best(self.config.network) is not None
        return bool(self.confined)

    @property
    def may_be_complete(self) -> bool:
        """It costs nothing, and is only a guess until `is_complete` has run."""
        return self.config.enabled and self.complete is not False and mechanisms.may_be_complete()

    def is_complete(self) -> bool:
        """Whether `sandbox` mode can keep its promises. Blocking, the first time."""
        self.complete = mechanisms.complete() if self.config.enabled else None
        self._available = self.complete or self._available
        return bool(self.complete)

    def is_scratch(self, path: Path) -> bool:
        """Whether this lies in a temporary folder, and commands are confined. Blocking."""
        target, user = real(path), self._workspace.home
        folders = [folder for folder in self._temporary if within(target, [folder])]
        at_home = within(target, [user]) and not any(user in each.parents for each in folders)
        return bool(folders) and not at_home and self.probe()

    def may_write(self, path: Path) -> bool:
        """Whether a confined command may, protected paths apart. Blocking."""
        added = self.folders[len(self._temporary) :]
        return self._workspace.holds(path) or within(real(path), added) or self.is_scratch(path)

    def protects(self, path: Path) -> bool:
        """Whether `sandbox` mode keeps commands from changing this path. Blocking."""
        if not self._protected or self._protected[0].stale():
            self._protected = (looks := Looks()), protected_places(self._workspace, looks)
        return within(path, self._protected[1])

    def describe(self, strict: bool) -> str:
        """For the model. Empty until `probe` has run."""
        if self.confined is None:
            return ""
        return what_it_allows(self.config, strict=strict, confined=self.confined)

    def credentials_at(self, path: Path) -> Path | None:
        """The store that holds this path, if `sandbox` mode hides one there."""
        stores = (each for each in home.credential_stores(self._workspace) if within(path, [each]))
        return None if home.is_public(path) else next(stores, None)

    @cached_property
    def _standing(self) -> "Standing":
        from engine.tools.sandbox.standing import Standing

        return Standing(self._workspace, lambda text: self.tell_user(text), self.ask_about_port)

    async def confine(
        self, grant: Grant, *, attended: bool = False, only_git: bool = False
    ) -> Confinement | None:
        """For one command. An `attended` one must be settled, or left."""
        mechanism = await self._mechanism(grant) if self.config.enabled else None
        if mechanism != "bubblewrap":
            if grant.strict:
                raise TillerError("Nothing ran: the sandbox was switched off meanwhile. Try again.")
            return mechanism and await asyncio.to_thread(self._by_landlock, grant)
        return await self._standing.confine(grant, self.folders, self._withheld, attended, only_git)

    def enclosure(self, rules: Sequence["Rule"]) -> "Enclosure":
        """For a program that only looks. It is confined only if `is_complete`. Blocking."""
        from engine.tools.sandbox.read_only import Enclosure, enclose

        if not self.config.enabled:
            return Enclosure(self._withheld)
        return enclose(self._workspace, rules, self._withheld)

    def gives_network(self, strict: bool) -> bool:
        """Whether a command has it without asking."""
        return self.config.network and not strict

    async def stand_by(self, strict: bool) -> None:
        """Start the sandbox that an ordinary command will need."""
        grant = Grant(strict, network=self.gives_network(strict))
        if self.config.enabled and await self._mechanism(grant) == "bubblewrap":
            await self._standing.stand_by(grant, self.folders)

    async def _mechanism(self, grant: Grant) -> mechanisms.Mechanism | None:
        if (offline := grant.strict or not grant.network) not in self._mechanisms:
            mechanism = await asyncio.to_thread(mechanisms.best, not offline)
            self._mechanisms[offline], self._available = mechanism, mechanism is not None
        return self._mechanisms[offline]

    async def settle(self, child: RunningCommand, search: bool) -> list[str]:
        """What was taken back of a command that has exited. `search` finds new repositories."""
        return await self._standing.aftermath.settle(child, search) if self._stands else []

    def leave(self, child: RunningCommand) -> None:
        if self._stands:
            self._standing.aftermath.leave(child)

    def take_untold(self) -> list[str]:
        """What was taken back since the last result, of jobs or after the fact."""
        return self._standing.aftermath.take_untold() if self._stands else []

    def port_outside(self, port: int) -> int:
        """Where this machine reaches a server that has that port in the private network."""
        return self._standing.port_outside(port) if self._stands else port

    def pack(self, parcel: Parcel) -> None:
        """What its jobs need to go on in another session."""
        parcel.sandbox = self._standing.pack(parcel) if self._stands else None
        parcel.scratch, self._scratch = str(self._scratch) if self._scratch else None, None

    def unpack(self, parcel: Parcel, jobs: Mapping[RunningCommand, Grant]) -> Awaitable[None]:
        self._scratch = Path(parcel.scratch) if parcel.scratch else None
        if not parcel.sandbox:
            return asyncio.sleep(0)
        return self._standing.unpack(parcel, parcel.sandbox, jobs, self.folders)

    @asynccontextmanager
    async def unconfined(self, approved: bool) -> AsyncIterator[None]:
        """Around what the user approved: its changes to git's settings are theirs."""
        if not (approved and self._stands):
            yield
            return
        async with self._standing.looking_away():
            yield

    async def aclose(self, keep_scratch: bool) -> None:
        """Once the commands have been stopped."""
        if self._stands:
            await self._standing.aclose()
        if self._scratch and not keep_scratch:
            await asyncio.to_thread(shutil.rmtree, self._scratch, ignore_errors=True)
            self._scratch = None

    @property
    def _stands(self) -> bool:
        return "_standing" in vars(self)

    def _by_landlock(self, grant: Grant) -> Confinement:
        layout = plan(self._workspace, self.folders, grant, frozenset()).layout
        changed = variables.changes(self._workspace.environ, grant, home.own_cache(), None)
        # Landlock allows no new files in a folder that holds one of Tiller's own.
        if any(within(path, self._temporary[:1]) for path in layout.hidden):
            import tempfile

            usual = self._temporary[0]
            self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="tiller-", dir=usual))
            changed["TMPDIR"] = str(self._scratch)
        return Confinement(changed | self._withheld, mechanisms.landlock_wrapper(layout))
