"""From flags to a session's launch."""

import asyncio
import os
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import UsageError
from engine.log.lookup import latest_loop, latest_session
from engine.log.store import SessionLocked, SessionLog, open_named
from engine.protocol import commands as c
from engine.protocol.items import MODES, Mode, parse_mode
from engine.protocol.settings import ModelSetting
from engine.protocol.views import AttachMode, ClientMeta, TranscriptPage
from engine.session.launch import Launch, Limits

if TYPE_CHECKING:
    from engine.host.chat import ChatLink


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder has been deleted. Change to another one.") from None


def launch_from(flags: Namespace, *, interactive: bool) -> Launch:
    cwd, environ = current_folder(), dict(os.environ)
    if flags.fork and not flags.latest and flags.resume is None:
        raise UsageError("--fork copies a session: name one with --continue or --resume.")
    if flags.worktree is not None:
        from engine.git import untied
        from engine.worktrees.making import enter_worktree

        going_on = flags.latest or flags.resume is not None
        cwd = enter_worktree(cwd, flags.worktree or None, create=not going_on, trust=flags.trust)
        environ = untied(environ)
    latest = latest_loop if getattr(flags, "needs_loop", False) else latest_session
    resume = latest(cwd) if flags.latest else flags.resume or None
    return Launch(
        cwd=cwd,
        environ=environ,
        model=flags.model,
        base_url=flags.base_url,
        mode=flags.mode,
        resume=resume,
        fork=flags.fork and resume is not None,
        allow=flags.allow,
        deny=[_aimed(rule) for rule in flags.deny],
        add_dirs=flags.add_dir,
        append_system_prompt=flags.append_system_prompt,
        interactive=interactive,
        trust=flags.trust,
        keep_warm=flags.keep_warm,
        limits=Limits(
            max_requests=getattr(flags, "max_turns", None),
            max_cost=getattr(flags, "max_cost", None),
        ),
    )


def terminal_mode() -> Mode:
    """For a person at a terminal. A program that names no mode gets `ask`."""
    name = os.environ.get("TILLER_DEFAULT_MODE", "").strip().lower() or "sandbox"
    if not (mode := parse_mode(name)):
        raise UsageError(f"TILLER_DEFAULT_MODE is {name!r}. Choose from {', '.join(MODES)}.")
    return mode


class Start:
    """The session that the flags name. Its log is read before the rest of the engine loads."""

    def __init__(self, flags: Namespace | Launch, *, for_program: bool = False) -> None:
        launch = flags if isinstance(flags, Launch) else launch_from(flags, interactive=True)
        if not for_program and os.isatty(0):
            launch = replace(launch, default_mode=terminal_mode())
        self._launch = launch
        self._found: SessionLog | str  # or the id of a session that is live elsewhere
        try:
            self._found = open_named(launch.resume, fork=launch.fork)
        except SessionLocked as locked:
            self._found = _joinable(locked, launch)

    def tail(self) -> TranscriptPage | None:
        return None if isinstance(self._found, str) else self._found.page()

    def link(
        self, meta: ClientMeta, mode: AttachMode, first: Sequence[c.Command] = ()
    ) -> "ChatLink":
        from engine.host.chat import ChatLink
        from engine.session.opening import open_session

        launch, found = self._launch, self._found
        if isinstance(found, str):
            return ChatLink(found, meta, launch, mode=mode, first=[*_overrides(launch), *first])
        self._found = found.id  # It would keep the session's memory after a switch.
        return ChatLink(open_session(launch, log=found), meta, launch, mode=mode, first=first)


def _joinable(locked: SessionLocked, launch: Launch) -> str:
    from engine.host.finding import require_listener

    session_id = asyncio.run(require_listener(locked))
    rules = launch.allow or launch.deny or launch.add_dirs or launch.append_system_prompt
    if rules or launch.limits != Limits():
        raise UsageError(
            f"Session {session_id} is running, and keeps the rules, limits, folders and system "
            "prompt that it started with. Leave those flags out to attach, or add --fork to work "
            "in a copy."
        )
    return session_id


def _overrides(launch: Launch) -> list[c.Command]:
    commands: list[c.Command] = []
    if launch.model:
        commands.append(c.Set(0, ModelSetting(launch.model, launch.base_url)))
    if launch.mode:
        commands.append(c.SetMode(launch.mode))
    if launch.keep_warm:
        commands.append(c.KeepWarm())
    return commands


def _aimed(rule: str) -> str:
    from engine.tools.permissions.aimless import why_aimless

    if why := why_aimless(rule):
        raise UsageError(why)
    return rule
