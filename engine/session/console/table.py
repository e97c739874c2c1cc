"""One row per command. A handler returns its result, or a function that works it out."""

from collections.abc import Awaitable, Callable
from functools import partial

from engine.errors import TillerError
from engine.protocol.commands import EngineCommand
from engine.protocol.views import CommandResult
from engine.session.console import actions, every, jobs, login, reports, side_question
from engine.session.history import looking
from engine.session.session import Session
from engine.session.step import Elsewhere

Handler = Callable[[Session, str], CommandResult | Callable[[], Awaitable[CommandResult]]]


def _diff(session: Session, scope: str) -> Callable[[], Awaitable[CommandResult]]:
    from engine.session.console.review.scopes import as_patch

    return as_patch(session, scope)


COMMANDS: dict[str, Handler] = {
    "btw": side_question.ask,
    "compact": actions.compact,
    "config": reports.config,
    "context": reports.context,
    "cost": reports.cost,
    "diff": _diff,
    "every": every.every,
    "export": actions.export,
    "jobs": jobs.jobs,
    "mcp": actions.mcp,
    "login": login.login,
    "memory": reports.memory,
    "model": actions.model,
    "permissions": actions.permissions,
    "quit": lambda *_: CommandResult("quit"),
    "status": reports.status,
    "thinking": actions.thinking,
    "trace": actions.trace,
}


async def run_engine_command(session: Session, command: EngineCommand, client: int) -> None:
    await Elsewhere(session.setup.reread)
    if session.briefing.instructions is None:  # Some commands report on them, or send them.
        looking.take(session, await Elsewhere(looking.at_instructions(session)))
    handler = COMMANDS.get(command.name.strip().lower().removeprefix("/"))
    if handler is side_question.ask:
        handler = partial(side_question.ask, attachments=command.attachments)
    try:
        result = handler(session, command.arg.strip()) if handler else CommandResult("unhandled")
    except TillerError as error:
        return session.reply(client, command.id, error)
    session.reply(client, command.id, result)
