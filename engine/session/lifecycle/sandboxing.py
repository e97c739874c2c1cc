"""Connects a session to its sandbox, and falls back on `ask` mode where that is not complete."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from engine.config.choices import load_choices, save_choice
from engine.errors import UsageError
from engine.protocol.entries import ModeSet
from engine.session.parts.dialogs import is_yes
from engine.session.session import Session
from engine.tools.sandbox.report import what_is_missing


def connect(session: Session) -> None:
    sandbox = session.project.tools.sandbox
    sandbox.tell_user = partial(session.jobs.report, lambda text: session.notice(text, "warning"))
    if session.launch.interactive:
        sandbox.ask_about_port = partial(_ask_about_port, session)
    if session.launch.interactive or session.mode == "sandbox":
        session.jobs.start(partial(_probe, session), partial(_probed, session))


def _is_default(session: Session) -> bool:
    launch, config = session.launch, session.project.config
    return launch.default_mode == "sandbox" and not (launch.mode or config.mode)


async def _probe(session: Session) -> str | None:
    """What to tell the user, if anything."""
    tools, mode = session.project.tools, session.mode
    await tools.probe_sandbox(mode)
    if tools.sandbox.may_be_complete:
        return None
    if not tools.sandbox.config.enabled:
        return "The sandbox is off, so sandbox mode asks as ask mode does." * (mode == "sandbox")
    if _is_default(session):
        return await asyncio.to_thread(_first_advice)
    return f"Sandbox mode asks as ask mode does here. {what_is_missing()}" * (mode == "sandbox")


def _first_advice() -> str | None:
    with suppress(OSError, UsageError):
        if load_choices().get("told_of_sandbox"):
            return None
        save_choice("told_of_sandbox", value=True)
    return what_is_missing()


def _probed(session: Session, advice: str | None) -> None:
    lacking = not session.project.tools.sandbox.may_be_complete
    if lacking and session.mode == "sandbox" and _is_default(session) and not session.log.read_only:
        session.log.append(ModeSet("ask"), lazily=True)
    if advice:
        session.notice(advice)


def _ask_about_port(session: Session, port: int, answer: Callable[[bool | None], None]) -> None:
    def ask(title: str) -> None:
        prompt = (
            f"A program here, such as your browser, is connecting to the server on port {port} in "
            "the sandbox. Its pages would run in your browser, which has the network."
        )
        session.dialogs.ask("other", title, prompt, answered)

    def answered(value: str | None) -> None:
        answer(None if value is None else is_yes(value))

    session.jobs.report(ask, f"Open port {port} to this machine?")
