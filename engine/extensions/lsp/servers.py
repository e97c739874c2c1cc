"""A project's language servers. Each starts at the first use of one of its files."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from engine import paths
from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.extensions.lsp.checker import CHANGED, CREATED, DELETED, State
from engine.extensions.lsp.finding import Found
from engine.extensions.lsp.ledger import Blame, Entry
from engine.extensions.lsp.server import Server, Topic
from engine.extensions.lsp.texts import LARGEST_BYTES, as_text, read_text
from engine.faults import explain
from engine.process.tasks import track
from engine.tools.sandbox.read_only import Enclosure
from engine.tools.toolbox import Toolbox
from engine.tools.workspace import real

if TYPE_CHECKING:
    from engine.snapshots.history import FileHistory
    from engine.snapshots.trail import Before

MOST_FOLLOWED = 30  # files, for each server
MOST_RUNS = 3
IDLE_SECONDS = 900.0
_FINDING_SECONDS = 3.0  # for the list of changed files
_PACKAGES = (".venv/lib/*/site-packages", "venv/lib/*/site-packages", "node_modules")


class Use(NamedTuple):
    """What a reply's calls did."""

    session: str
    read: Sequence[Path] = ()
    changes: Mapping[str, str] = {}  # the call behind each record of changed files


class _Disk(NamedTuple):
    texts: dict[Path, str]
    events: dict[Path, int]
    terms: object  # what a running server would not notice a change of


class LanguageServers:
    def __init__(
        self,
        tools: Toolbox,
        files: Callable[[], "FileHistory"],
        trusted: Callable[[], bool],
        warn: Callable[[str], None],
    ) -> None:
        self.found: Sequence[Found] = ()
        self._tools, self._files, self._trusted, self._warn = tools, files, trusted, warn
        self._workspace = tools.workspace
        self._running: dict[str, Server] = {}
        self._terms: object = None
        self._failures = Counter[str]()
        self._warned: set[tuple[str, str]] = set()
        self._in_order = asyncio.Lock()  # subagents share the servers
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping: set[asyncio.Task[None]] = set()
        self._dismissal: asyncio.TimerHandle | None = None

    def configure(self, found: Sequence[Found]) -> None:
        self._stop([name for name, each in self._running.items() if each.found not in found])
        for each in self.found:
            if each not in found:
                del self._failures[each.name]
                self._warned = {said for said in self._warned if said[0] != each.name}
        self.found = found

    @property
    def offered(self) -> list[str]:
        """The extensions of those that will be let start, as far as that can be told for free."""
        free = self._tools.sandbox.may_be_complete or self._trusted()
        return [e for each in self.found if free or each.vouched for e in each.extensions]

    @property
    def at_work(self) -> bool:
        return any(not each.failure for each in self._running.values())

    def server_for(self, path: Path) -> Found | None:
        ending = path.suffix.lower()
        return next((each for each in self.found if ending in each.extensions), None)

    async def check(self, use: Use) -> None:
        """Waits a short while for the errors of its changes. The rest goes on in the background."""
        clock = asyncio.get_running_loop().time
        began, edited = clock(), list[Server]()

        async def show() -> None:
            try:
                await self._show(use, edited)
            except Exception as error:
                self._tell("", f"Language servers cannot check changes. {explain(error)}", "fault")

        showing = track(self._tasks, show())
        if use.changes and self._files().slow_to_survey and not use.read:
            return  # Only a scan of the whole folder can tell what a command has changed.
        await asyncio.wait([showing], timeout=_FINDING_SECONDS)
        for server in edited:
            await self._await_errors(server, began + server.found.config.wait)

    def take(self, session: str) -> list[tuple[str, Entry]]:
        """Each new error, after its server's name. `check` must have just seen the files."""
        return [
            (name, entry)
            for name, server in self._running.items()
            if not (server.failure or self._tasks)
            for entry in server.checker.take(session)
        ]

    async def ready_for(self, path: Path) -> Server:
        """The file's server, once it knows the files as they are. Raises TillerError."""
        if not (found := self.server_for(path)):
            kinds = " ".join(self.offered)
            raise TillerError(f"No language server reads such a file, only {kinds}. Use grep.")
        await asyncio.shield(track(self._tasks, self._show(Use("", [path]), [])))
        if server := self._running.get(found.name):
            await server.settled()
            if server.failure:
                raise TillerError(f"{server.failure} Use grep.")
        if not server or path not in server.checker.latest.texts:
            raise TillerError(
                f"Language servers get only the project's files of up to {LARGEST_BYTES:,} bytes "
                "that no rule guards. Use grep."
            )
        return server

    async def aclose(self) -> None:
        self.configure(())
        if self._dismissal:
            self._dismissal.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, *self._stopping, return_exceptions=True)

    async def _await_errors(self, server: Server, deadline: float) -> None:
        """One that was too slow the last time is not waited for."""
        name, wait = server.found.name, server.found.config.wait
        if wait and server.checker.seconds <= wait:
            try:
                async with asyncio.timeout_at(deadline):
                    await server.settled()
            except TimeoutError:
                server.checker.note_late()
                self._tell(
                    name,
                    f"The language server {name} took over {wait:g} s. The model gets its errors "
                    f"later, if it answers. To wait longer, set `wait` under [lsp.{name}].",
                    "slow",
                )

    async def _show(self, use: Use, edited: list[Server]) -> None:
        """Each server gets two states: the files without the reply's changes, and with them.

        So errors that others have caused meanwhile are not taken for the model's.
        """
        async with self._in_order:
            changed: dict[Path, Before] = {}
            if use.changes:
                changed = await self._files().before(
                    list(use.changes), self._is_served, MOST_FOLLOWED, LARGEST_BYTES
                )
            used = [*use.read, *(path for path in changed if changed[path].known)]
            used = [path for path in used if self.server_for(path)]
            if not (used or self.at_work):
                return
            stirred = await self._files().stirred()
            followed = [p for each in self._running.values() for p in each.checker.latest.texts]
            created = {path: each.data is None and each.known for path, each in changed.items()}
            disk = await asyncio.to_thread(
                self._look, [*followed, *used], (stirred or {}) | created
            )
            if stirred is None or disk.terms != self._terms:
                self._stop([name for name, each in self._running.items() if not each.failure])
                self._terms = disk.terms
            for found in self.found:
                own = [path for path in used if self.server_for(path) == found]
                touched = any(path in disk.texts for path in own)
                if server := self._server(found, start=touched):
                    latest = dict.fromkeys(reversed([*followed, *own]))
                    kept = [path for path in latest if self.server_for(path) == found]
                    if self._add_states(server, kept[:MOST_FOLLOWED][::-1], disk, changed, use):
                        edited.append(server)
            if used:
                self._dismiss_later()

    def _add_states(
        self,
        server: Server,
        files: Sequence[Path],
        disk: _Disk,
        changed: Mapping[Path, "Before"],
        use: Use,
    ) -> bool:
        """Whether the reply has changed a file of this server's kind."""
        after = {path: disk.texts[path] for path in files if path in disk.texts}
        own = {p: each for p, each in changed.items() if self.server_for(p) == server.found}
        if not own:
            code = {
                p: kind for p, kind in disk.events.items() if self.server_for(p) == server.found
            }
            server.checker.defer({p: kind for p, kind in disk.events.items() if p not in code})
            server.checker.add(State(after, code))
            return False
        before, shown = dict(after), server.checker.latest.texts
        for path in own.keys() & files:
            before.pop(path, None)
            if (data := own[path].data) is not None and not self._tools.withholds(path):
                before[path] = as_text(data)
            elif not own[path].known and path in shown:
                before[path] = shown[path]
        by_others = {path: kind for path, kind in disk.events.items() if path not in changed}
        # Of a file that was not open, the server may have read the new text from disk by now.
        undoes = not own.keys().isdisjoint(before.keys() - shown.keys())
        blame = Blame(
            use.session,
            {path: use.changes[each.span] for path, each in own.items()},
            frozenset(path for path, each in own.items() if each.known and each.data is None),
        )
        by_reply = {path: kind for path, kind in disk.events.items() if path in changed}
        server.checker.add_change(
            State(before, by_others, None, undoes), State(after, by_reply, blame)
        )
        return True

    def _is_served(self, path: Path) -> bool:
        return self.server_for(path) is not None

    def _look(self, files: Collection[Path], stirred: Mapping[Path, bool]) -> _Disk:
        """`stirred` says of each path whether it is new. Blocking."""
        tools, workspace = self._tools, self._workspace
        shown = (p for p in set(files) if real(p) == p and workspace.holds(p))
        texts = ((path, read_text(path)) for path in shown if not tools.withholds(path))
        events = {
            path: DELETED if not os.path.lexists(path) else CREATED if new else CHANGED
            for path, new in stirred.items()
            if workspace.holds(path.parent) and not os.path.isdir(path)
            if not new or self._is_served(path) or os.path.lexists(path)  # no passing scratch file
        }
        packages = [each for pattern in _PACKAGES for each in workspace.cwd.glob(pattern)]
        if active := workspace.environ.get("VIRTUAL_ENV"):
            packages += Path(active).glob("lib/*/site-packages")
        rules = [rule.text for rule in tools.read_guards]
        terms = [*map(paths.stamp, packages)], rules, tools.sandbox.config.enabled
        return _Disk({path: text for path, text in texts if text is not None}, events, terms)

    def _server(self, found: Found, *, start: bool) -> Server | None:
        name, server = found.name, self._running.get(found.name)
        if server and not server.failure:
            return server
        spent = server and not (server.worth_restarting and self._failures[name] + 1 < MOST_RUNS)
        if spent or not start:
            return None
        self._failures[name] += bool(server)
        self._stop([name] * bool(server))
        self._running[name] = server = Server(
            found,
            self._workspace.roots,
            self._workspace.environ,
            partial(self._enclose, found),
            LogFile(f"lsp/{name.replace('/', '-')}", self._tools.masker),
            partial(self._tell, name),
        )
        return server

    def _enclose(self, found: Found) -> Enclosure:
        sandbox = self._tools.sandbox
        if not (sandbox.is_complete() or found.vouched or self._trusted()):
            raise TillerError(
                "It can run the project's code, and cannot be confined here. To use it, add the "
                f"line [lsp.{found.name}] to config.toml, or start Tiller with --trust."
            )
        return sandbox.enclosure(self._tools.read_guards)

    def _tell(self, name: str, text: str, topic: Topic) -> None:
        if self._warned.isdisjoint([(name, topic), (name, "fault")]):
            self._warned.add((name, topic))
            self._warn(self._tools.masker.mask(text))

    def _stop(self, names: Sequence[str]) -> None:
        for name in names:
            track(self._stopping, self._running.pop(name).stop())

    def _dismiss_later(self) -> None:
        def dismiss() -> None:
            self._stop([name for name, each in self._running.items() if not each.failure])

        if self._dismissal:
            self._dismissal.cancel()
        self._dismissal = asyncio.get_running_loop().call_later(IDLE_SECONDS, dismiss)
