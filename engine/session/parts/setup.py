"""Loading the user's set-up in the background, and asking before a project's applies."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from engine.config.hooks import FoundHook
from engine.config.schema import Config
from engine.errors import UsageError
from engine.faults import explain
from engine.log.store import SessionLog
from engine.protocol.events import CatalogChanged, ExtensionNotification
from engine.protocol.items import AssistantItem, Question
from engine.protocol.views import Catalog
from engine.session.launch import Launch
from engine.session.parts.catalog import catalog_of
from engine.session.parts.dialogs import Dialogs, is_yes
from engine.session.parts.project import Project
from engine.session.step import JobGroup
from engine.tools.builtin.tool_search import tool_behind

if TYPE_CHECKING:
    from engine.extensions.setup import Setup

T = TypeVar("T")

HEADLESS_WAIT = 30  # seconds for MCP servers and plugins to start
_SHORT_WAIT = 10  # the same, from their start, where a user is waiting
_TRUST = "Its set-up runs with your rights. If you say no, Tiller works without it."
_STILL_GUARDED = (
    "Its deny and ask rules hold, and each hook that guards calls runs or has them ask."
)


class SetupLoader:
    """Each turn and each call awaits `settled`, so that nothing runs ahead of its guards."""

    def __init__(
        self, jobs: JobGroup, launch: Launch, log: SessionLog, project: Project, dialogs: Dialogs
    ) -> None:
        self._jobs, self._step, self._launch = jobs, jobs.step, launch
        self._log, self._project, self._dialogs = log, project, dialogs
        self._under_way: set[str] = set()
        self._quiet = asyncio.Event()
        self._error: Exception | None = None  # why there is no set-up at all
        self._declined: str | None = None
        self._start_source: str | None = None
        self._greeting: str | None = None
        self._servers_due = 0.0
        self._worktree_seen_to = self._exports_read = False
        self.catalog = Catalog()

    def begin(self, start_source: str | None) -> None:
        """`start_source` is for `session_start` hooks. With None they do not run."""
        self._start_source = start_source
        self._load()

    async def reread(self) -> None:
        """For a job: take up an edited config, and start loading an edited set-up."""
        config, stale = await asyncio.to_thread(self._project.look_for_edits)
        if config or stale:
            await self._jobs.ask(partial(self._take, config))

    async def settled(self) -> None:
        """For a job: until the set-up is up to date, and the user has answered for it."""
        await self._quiet.wait()
        await self.reread()
        await self._quiet.wait()
        if self._error:
            raise self._error

    async def at_rest(self) -> None:
        """For a job: until nothing is loading. It does not look for edits."""
        await self._quiet.wait()

    async def at_hand(self) -> None:
        """For a job that needs the rules, but cannot wait for the user's trust."""
        if not self._project.setup:
            setup = await self._read()
            await self._jobs.ask(lambda: None if self._project.setup else self._adopt(setup))
        await self.reread()

    def take_greeting(self) -> str | None:
        """What `session_start` hooks said, for the next request."""
        greeting, self._greeting = self._greeting, None
        return greeting

    def changed(self) -> None:
        self._jobs.report(lambda _: self._publish(), None)

    def notice(self, text: str) -> None:
        self._jobs.report(partial(self._step.notice, level="warning"), text)

    async def question(self, question: Question) -> str | None:
        if not self._launch.interactive:
            self.notice(f"{question.header} for an answer, and nobody is here to give one.")
            return None
        return await self._dialogs.question(self._jobs, question)

    async def servers_started(self) -> None:
        """For a job. A prompt that comes with the start waits a little for their tools."""
        left = self._servers_due - time.monotonic()
        if left > 0 and (servers := self._project.mcp) and servers.starting:
            await servers.wait_ready(left)

    def notification(self, extension_id: str, method: str, params: Any) -> None:
        self._jobs.report(self._step.emit, ExtensionNotification(extension_id, method, params))

    def _take(self, config: Config | UsageError | None) -> None:
        if config and self._project.take_config(config) and isinstance(config, UsageError):
            self._step.notice(f"{config} The last good config stays in force.", "error")
        if "setup" not in self._under_way:
            self._load()

    def _publish(self) -> None:
        if (catalog := catalog_of(self._project)) != self.catalog:
            self.catalog = catalog
            self._step.emit(CatalogChanged(catalog))

    async def _read(self) -> "Setup":
        def read() -> "Setup":
            from engine.extensions.setup import load_setup

            launch, accepted = self._launch, self._log.state.terms.trusted
            return load_setup(
                self._project.cwd, launch.environ, trust=launch.trust, accepted=accepted
            )

        return await asyncio.to_thread(read)

    def _hold(self, what: str, then: Callable[[T], object]) -> Callable[[T], None]:
        """Turns and calls wait until the function that this returns has been called."""

        def release(value: T) -> None:
            self._under_way.discard(what)
            try:
                then(value)
            finally:
                if not self._under_way:
                    self._quiet.set()

        self._under_way.add(what)
        self._quiet.clear()
        return release

    def _prepare(
        self, what: str, work: Callable[[], Awaitable[T]], then: Callable[[T], object]
    ) -> None:
        self._jobs.start(work, self._hold(what, then), self._hold(what, self._failed))

    def _failed(self, error: Exception) -> None:
        if self._project.setup:
            self._jobs.warn_once(f"{explain(error)} The last good set-up stays in force.")
        else:
            self._error = error
            if self._launch.interactive:
                self._jobs.warn_once(explain(error))

    def _load(self) -> None:
        self._prepare("setup", self._read, self._loaded)

    def _loaded(self, setup: "Setup") -> None:
        request, cwd = setup.untrusted, self._project.cwd
        if not request or request.digest == self._declined:
            self._adopt(_declined(setup) if request else setup)
            return
        if not self._launch.interactive:
            state = (
                f"has changed since it was trusted. {_STILL_GUARDED} The rest is ignored."
                if request.changed
                else "(hooks, servers, rules, skills, git settings, imports) is ignored: "
                "the folder is not trusted."
            )
            self._jobs.warn_once(
                f"The set-up in {cwd} {state} Pass --trust, or trust it once in the chat."
            )
            self._adopt(setup)
            return

        def answered(value: str | None) -> None:
            if is_yes(value):
                from engine.extensions.setup import grant_trust

                grant = partial(asyncio.to_thread, grant_trust, cwd, request.digest)
                self._prepare("setup", grant, lambda _: self._load())
            else:
                self._declined = request.digest
                self._adopt(_declined(setup))

        changed = "This folder's set-up has changed. Trust it?"
        title = changed if request.changed else "Trust this folder?"
        meaning = f"{_TRUST} {_STILL_GUARDED}" if request.changed else _TRUST
        text = f"{meaning}\n\n{request.summary}"
        self._dialogs.ask("trust", title, text, self._hold("setup", answered))

    def _adopt(self, setup: "Setup") -> None:
        project, state = self._project, self._log.state
        fresh = not project.mcp
        project.adopt(setup, self._log.id, self)
        if fresh and project.mcp:
            self._servers_due = time.monotonic() + _SHORT_WAIT * self._launch.interactive
            replies = (item for item in state.history.items if isinstance(item, AssistantItem))
            calls = (call for reply in replies for call in reply.calls)
            project.mcp.were_used({tool_behind(call) for call in calls})
        self._error = None
        # `--trust` lasts like the other flags, for the set-up as it was then.
        new_trust = self._launch.trust and setup.digest and setup.digest != state.terms.trusted
        if new_trust and not self._log.read_only:
            terms = msgspec.structs.replace(state.terms, trusted=setup.digest)
            self._log.append(terms, lazily=True)
        for warning in setup.warnings:
            self._jobs.warn_once(warning)
        self._publish()
        if not self._launch.interactive and (project.mcp or project.plugins):
            self._prepare("servers", partial(project.wait_ready, HEADLESS_WAIT), lambda _: None)
        if setup.remarks:
            from engine.extensions.remarks import unsaid

            find = partial(asyncio.to_thread, unsaid, setup.remarks)
            self._prepare("remarks", find, self._remark)
        command = setup.worktree_setup or project.config.worktree.setup
        if command and not self._worktree_seen_to:
            self._worktree_seen_to = True
            self._prepare("worktree", partial(self._set_up_worktree, command), self._worktree_ready)
        elif "worktree" not in self._under_way:
            self._greet()

    async def _set_up_worktree(self, command: str) -> str | None:
        from engine.worktrees.preparing import set_up

        project, tell = self._project, partial(self._jobs.report, self._step.notice)
        failure = await set_up(project.cwd, command, project.environ_for(command), tell)
        return failure and project.tools.masker.mask(failure)

    def _worktree_ready(self, failure: str | None) -> None:
        if failure:
            self._step.notice(failure, "warning")
            self._greeted(failure)
        self._greet()

    def _greet(self) -> None:
        due = self._start_source or not self._exports_read
        if due and (hooks := self._project.hooked("session_start")):
            self._exports_read = True
            source, self._start_source = self._start_source, None
            self._prepare("greeting", partial(hooks.session_start, source), self._greeted)

    def _remark(self, remarks: list[str]) -> None:
        if remarks:
            again = "This is said once. `tiller doctor` repeats it."
            self._jobs.warn_once("\n".join([*remarks, again]))

    def _greeted(self, text: str | None) -> None:
        self._greeting = "\n\n".join(filter(None, (self._greeting, text))) or None


def _declined(setup: "Setup") -> "Setup":
    """Whoever says no to a changed set-up has chosen to write without its `user_prompt` hooks."""
    hooks = (
        hook
        for hook in setup.hooks
        if not (isinstance(hook, FoundHook) and hook.untrusted and hook.event == "user_prompt")
    )
    return replace(setup, hooks=tuple(hooks))
