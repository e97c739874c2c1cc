"""Commands that change something."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from engine import paths
from engine.log.export import export_session, format_named, save
from engine.protocol.commands import Compact
from engine.protocol.settings import REASONING_LEVELS, ModelSetting, ReasoningLevel
from engine.protocol.views import CommandResult, Report
from engine.session.console import settings
from engine.session.history import compaction
from engine.session.lifecycle import terms
from engine.session.session import Session
from engine.session.step import Refused


def compact(session: Session, focus: str) -> CommandResult:
    compaction.compact(session, Compact(focus or None))
    return CommandResult("none")


def model(session: Session, name: str) -> CommandResult:
    if name:
        settings.select_model(session, ModelSetting(name), lambda _: None)
    return CommandResult("notice", f"The model is {session.state.settings.model or 'not chosen'}.")


def thinking(session: Session, level: str) -> CommandResult:
    if level:
        return CommandResult("notice", settings.apply_setting(session, ReasoningLevel(level)))
    now, known = session.settings.reasoning_level, ", ".join(REASONING_LEVELS)
    return CommandResult("notice", f"The reasoning level is {now}. The levels are: {known}.")


def permissions(session: Session, arg: str) -> CommandResult:
    tools = session.project.tools
    verb, _, rule = arg.partition(" ")
    if not arg:
        mode = f"The mode is {session.state.mode}."
        return CommandResult.of(Report(mode, output=tools.rules.describe()))
    if verb.lower() != "forget" or not rule.strip():
        raise Refused("Use /permissions to list the rules, or /permissions forget RULE.")
    saved, flagged = tools.rules.forget(rule.strip()), terms.forget(session, rule.strip())
    if not (saved or flagged):
        raise Refused(
            f"{rule} is not a rule that you saved here or gave as a flag. "
            "Edit config.toml for the others."
        )
    return CommandResult("notice", f"{rule} is forgotten.")


def mcp(session: Session, arg: str) -> Callable[[], Awaitable[CommandResult]]:
    async def work() -> CommandResult:
        if servers := session.project.mcp:
            return CommandResult.of(await servers.command(arg))
        advice = "Add one under [mcp.NAME] in config.toml, or in a trusted .mcp.json."
        return CommandResult("notice", f"No MCP server is configured. {advice}")

    return work


def trace(session: Session, arg: str) -> CommandResult:
    tracer = session.step.trace
    if arg.lower() not in ("", "on", "off"):
        raise Refused("Use /trace on or /trace off.")
    if arg.lower() == "on":
        tracer.start(session.log.id)
    path = tracer.path
    if arg.lower() == "off" and path:
        tracer.stop()
        return CommandResult("notice", f"Tracing is off. The trace is in {path}.")
    return CommandResult("notice", f"Tracing to {path}." if path else "Tracing is off.")


def export(session: Session, arg: str) -> Callable[[], Awaitable[CommandResult]]:
    if not session.state.history.items:
        raise Refused("There is nothing to export yet.")
    word, _, rest = arg.partition(" ")
    target = rest.strip() if format_named(word) else arg
    form = format_named(word) or format_named(Path(target).suffix) or "md"
    default = paths.data_dir() / "exports" / f"tiller-{session.log.id}.{form}"  # out of git's way
    path = session.project.cwd / Path(target or default).expanduser()

    def write() -> CommandResult:
        text = export_session(session.log.id, form, session.launch.environ)
        save(path, text, "xb" if target else "replace")  # The default name is ours.
        return CommandResult("notice", f"Exported to {path}.")

    return lambda: asyncio.to_thread(write)
