"""Loading the user's set-up in the background, and asking before a project's applies.

A turn waits while `session.preparing` is not empty, so that nothing runs ahead of its guards.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from engine.config.hooks import FoundHook
from engine.errors import UsageError
from engine.faults import explain
from engine.protocol.events import ExtensionNotification
from engine.protocol.items import AssistantItem
from engine.session import catalog, context, terms
from engine.session.dialogs import is_yes, open_dialog
from engine.session.session import Session
from engine.tools.permissions.rules import EXTENSION_PREFIXES, whole_tool_rules

if TYPE_CHECKING:
    from engine.extensions.setup import Setup

T = TypeVar("T")

HEADLESS_WAIT = 30  # seconds for MCP servers and plugins to start
_TRUST = "Its set-up runs with your rights. If you say no, Tiller works without it."
_STILL_GUARDED = (
    "Its deny and ask rules hold, and each hook that guards calls runs or has them ask."
)


class _Listener:
    def __init__(self, session: Session) -> None:
        self._session = session

    def changed(self) -> None:
        self._session.jobs.report(catalog.publish, self._session)

    def notice(self, text: str) -> None:
        self._session.jobs.report(partial(self._session.notice, level="warning"), text)

    def notification(self, extension_id: str, method: str, params: Any) -> None:
        event = ExtensionNotification(extension_id, method, params)
        self._session.jobs.report(self._session.emit, event)


def refresh(session: Session) -> None:
    """Look for edits of the config and the set-up."""
    if parent := session.parent:
        refresh(parent)
        if parent.desk.effects or parent.desk.events:
            parent.jobs.report(lambda _: None, None)  # a step, to act on what that found
        return
    workspace, changed = session.workspace, False
    try:
        changed = workspace.reload_config()
    except UsageError as error:
        session.notice(f"{error} The last good config stays in force.", "error")
    outdated = changed or not workspace.setup or workspace.setup.stale()
    if outdated and "setup" not in session.preparing:
        _load(session)


def must_wait(session: Session) -> bool:
    """Whether the guards are being read, or put to the user. A child's are its parent's."""
    if (parent := session.parent) and "setup" in parent.preparing:
        parent.desk.wake_after_next_step(session.jobs)
        return True
    return bool(session.preparing)


def offer_tools(session: Session) -> None:
    """Settle the tool list, and name each guard that misses the server or plugin it aims at."""
    workspace = session.workspace
    workspace.offer_tools(session.own_tools)
    rules = workspace.permissions
    guards = whole_tool_rules((*rules.deny, *rules.ask))
    if not (aimed := [rule for rule in guards if rule.tool.startswith(EXTENSION_PREFIXES)]):
        return
    from engine.config.diagnose import near_miss

    tools = [spec.name for spec in workspace.tools.specs()]
    owners = {"__".join(name.lower().split("__")[:2]) for name in tools if "__" in name}
    for rule in aimed:
        # One rule may be written for many projects, of which only some have its server.
        owner = near_miss("__".join(rule.tool.split("__")[:2]), owners, cutoff=0.9)
        if owner and not any(map(rule.names, tools)):
            own = ", ".join([name for name in tools if name.lower().startswith(f"{owner}__")][:20])
            session.warn_once(f"The rule {rule.text} matches no tool. There are: {own}.")


async def load_now(session: Session) -> None:
    """For the few commands that need the rules before any turn."""
    refresh(session)
    if not session.workspace.setup:
        _adopt(session, await _read(session))


async def _read(session: Session) -> "Setup":
    def read() -> "Setup":
        from engine.extensions.setup import load_setup

        cwd, launch, accepted = session.workspace.cwd, session.launch, session.state.terms.trusted
        return load_setup(cwd, launch.environ, trust=launch.trust, accepted=accepted)

    return await asyncio.to_thread(read)


def _prepare(
    session: Session, what: str, work: Callable[[], Awaitable[T]], then: Callable[[T], object]
) -> None:
    def done(result: T) -> None:
        session.preparing.discard(what)
        then(result)

    def failed(error: Exception) -> None:
        session.preparing.discard(what)
        if session.workspace.setup:
            session.warn_once(f"{explain(error)} The last good set-up stays in force.")
        else:
            session.setup_error = error
            if not session.turn:
                session.notice(explain(error), "error")

    session.preparing.add(what)
    session.jobs.start(work, done, failed)


def _load(session: Session) -> None:
    _prepare(session, "setup", partial(_read, session), partial(_loaded, session))


def _loaded(session: Session, setup: "Setup") -> None:
    request, cwd = setup.untrusted, session.workspace.cwd
    if not request or request.digest == session.declined_trust:
        _adopt(session, _declined(setup) if request else setup)
        return
    if not session.launch.interactive:
        state = (
            f"has changed since it was trusted. {_STILL_GUARDED} The rest is ignored."
            if request.changed
            else "(hooks, servers, rules, skills, git settings, imports) is ignored: "
            "the folder is not trusted."
        )
        session.warn_once(
            f"The set-up in {cwd} {state} Pass --trust, or trust it once in the chat."
        )
        _adopt(session, setup)
        return

    def granted(_: None) -> None:
        _load(session)
        if request.imports and session.state.history.items:  # a prompt came ahead of the answer
            context.fix_system_prompt(session, reload=True)

    def answered(value: str | None) -> None:
        if is_yes(value):
            from engine.extensions.setup import grant_trust

            grant = partial(asyncio.to_thread, grant_trust, cwd, request.digest)
            _prepare(session, "setup", grant, granted)
        else:
            session.preparing.discard("setup")
            session.declined_trust = request.digest
            _adopt(session, _declined(setup))

    session.preparing.add("setup")
    title = (
        "This folder's set-up has changed. Trust it?" if request.changed else "Trust this folder?"
    )
    meaning = f"{_TRUST} {_STILL_GUARDED}" if request.changed else _TRUST
    open_dialog(session, "trust", title, f"{meaning}\n\n{request.summary}", answered)


def _declined(setup: "Setup") -> "Setup":
    """Whoever says no to a changed set-up has chosen to write without its `user_prompt` hooks."""
    hooks = (
        hook
        for hook in setup.hooks
        if not (isinstance(hook, FoundHook) and hook.untrusted and hook.event == "user_prompt")
    )
    return replace(setup, hooks=tuple(hooks))


def _adopt(session: Session, setup: "Setup") -> None:
    workspace = session.workspace
    fresh = not workspace.mcp
    workspace.adopt(setup, session.log.id, _Listener(session))
    if fresh and workspace.mcp:
        replies = (item for item in session.state.history.items if isinstance(item, AssistantItem))
        workspace.mcp.were_used({call.name for reply in replies for call in reply.calls})
    session.setup_error = None
    if session.launch.trust and setup.digest:
        terms.note_trust(session, setup.digest)
    for warning in setup.warnings:
        session.warn_once(warning)
    catalog.publish(session)
    if not session.launch.interactive and (workspace.mcp or workspace.plugins):
        _prepare(session, "servers", partial(workspace.wait_ready, HEADLESS_WAIT), lambda _: None)
    if session.start_source and (hooks := workspace.hooked("session_start")):
        source, session.start_source = session.start_source, None
        _prepare(
            session, "greeting", partial(hooks.session_start, source), partial(_greeted, session)
        )


def _greeted(session: Session, text: str | None) -> None:
    session.greeting = text
