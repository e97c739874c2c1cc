"""Commands that only tell."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from engine import paths
from engine.config.choices import choices_path
from engine.config.load import config_path
from engine.errors import TillerError
from engine.extensions import notes
from engine.extensions.instructions import memory_paths
from engine.protocol.views import CommandResult, Report
from engine.session.console.queries import prompt_parts
from engine.session.history import context as session_context
from engine.session.session import Session
from engine.version import __version__


def _facts(facts: Mapping[str, object]) -> CommandResult:
    rows = [(name, str(value)) for name, value in facts.items() if value is not None]
    return CommandResult.of(Report(rows=rows))


def _dollars(session: Session) -> str:
    spent = session.state.cost
    if spent is None:
        return "unknown for this model" if session.state.usage.prompt_tokens else "nothing yet"
    return f"${spent:.4f}"


def status(session: Session, _: str) -> CommandResult:
    state = session.state
    used, window = session_context.tokens_used(session), session_context.window(session)
    return _facts(
        {
            "Session": f"{session.log.id} ({state.name})" if state.name else session.log.id,
            "Folder": session.project.cwd,
            "Model": state.settings.model or "none chosen",
            "Server": state.settings.base_url,
            "Reasoning": session.settings.reasoning_level,
            "Mode": state.mode,
            "Context": f"{used:,} tokens, in a window of unknown size"
            if session_context.window_guessed(session)
            else f"{used:,} of {window:,} tokens",
            "Cost": _dollars(session),
            "Version": __version__,
        }
    )


def cost(session: Session, _: str) -> CommandResult:
    usage = session.state.usage
    return _facts(
        {
            "Cost": _dollars(session),
            "Input": f"{usage.input_tokens:,} tokens",
            "Read from cache": f"{usage.cache_read_input_tokens:,} tokens",
            "Written to cache": f"{usage.cache_creation_input_tokens:,} tokens",
            "Output": f"{usage.output_tokens:,} tokens",
        }
    )


def context(session: Session, _: str) -> CommandResult:
    report = session_context.report(session)
    parts = {**report.parts, "free": max(report.window - sum(report.parts.values()), 0)}
    return _facts(
        {
            name.replace("_", " ").capitalize(): f"{tokens:,} tokens ({tokens / report.window:.0%})"
            for name, tokens in parts.items()
        }
    )


def config(session: Session, _: str) -> CommandResult:
    settings, path = session.settings, config_path()
    return _facts(
        {
            "Config": path if path.exists() else f"{path} (not created yet)",
            "Saved choices": choices_path(),
            "Sessions": paths.sessions_dir(),
            "Providers in config": ", ".join(session.project.config.providers) or None,
            "Hooks": len(session.project.config.hooks) or None,
            "Retries": settings.api_retries,
            "Shell timeout": f"{settings.bash_timeout} s, {settings.bash_max_timeout} s at most",
            "Tool output": f"{settings.max_tool_output:,} bytes at most",
        }
    )


def _notes(cwd: Path) -> CommandResult:
    try:
        used = notes.usage(cwd)
    except TillerError:  # They can still be edited.
        used = "unreadable"
    return CommandResult.of(Report(rows=[[str(notes.notes_file(cwd)), used]]))


def memory(session: Session, arg: str) -> CommandResult | Callable[[], Awaitable[CommandResult]]:
    if arg == "paths":
        files = memory_paths(session.project.cwd, session.launch.environ)
        return CommandResult.of(Report(rows=[[str(file)] for file in files]))
    if arg == "notes":
        cwd = session.project.cwd
        return lambda: asyncio.to_thread(_notes, cwd)
    parts = prompt_parts(session)[1:]
    if not parts:
        return CommandResult("notice", "The model has no instructions. /init writes an AGENTS.md.")
    return _facts({str(part["source"]): f"{part['tokens']} tokens" for part in parts})
