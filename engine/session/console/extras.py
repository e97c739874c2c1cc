"""Running the commands that the user's set-up adds."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from engine.prompt import mentions
from engine.protocol.commands import PluginCommand
from engine.protocol.items import (
    AssistantItem,
    Attachment,
    Item,
    ToolResult,
    ToolUseBlock,
    UserItem,
)
from engine.protocol.views import Catalog, Prepared
from engine.session.history.in_use import hooks_for
from engine.session.session import Session
from engine.session.step import Refused
from engine.session.turn import pipeline, skill_use

if TYPE_CHECKING:
    from engine.extensions.skills import Skill


async def catalog(session: Session) -> Catalog:
    await session.setup.settled()
    return session.setup.catalog


async def expand(session: Session, name: str, arg: str) -> Prepared:
    await session.setup.settled()
    setup, mcp = session.project.setup, session.project.mcp
    if setup and (skill := setup.prompt_named(name)):
        if not skill.user_invocable:
            raise Refused(f"Only the model can load {skill.name}: it has `user-invocable: false`.")
        return await _expand_skill(session, skill, arg)
    if mcp and name.startswith("mcp__"):
        return Prepared(tuple(await mcp.get_prompt(name, arg)))
    raise Refused(f"There is no skill, command or MCP prompt named {name}.")


async def _expand_skill(session: Session, skill: "Skill", arg: str) -> Prepared:
    from engine.extensions.skills import as_loaded

    notes = await _check_with_hooks(session, skill, arg)
    await session.jobs.ask(partial(skill_use.begin, session, skill, agreed=True))
    try:
        run = partial(pipeline.run_aside, session)
        text = await session.running.unless_cancelled(
            skill_use.render(session, skill, arg, run, typed=True)
        )
    except Refused:
        await session.jobs.ask(
            lambda: None if session.running.turn else session.project.take_back()
        )
        raise
    if task := skill_use.delegation(session, skill, text):
        typed = UserItem(f"/{skill.name} {arg}".strip())
        return Prepared((typed, *notes, AssistantItem((task,))))
    files = await asyncio.to_thread(_mentioned, session, skill, arg)
    if skill.is_command:
        return Prepared(notes, text, files)
    return Prepared((*notes, *as_loaded(skill, text)), arg or None, files)


async def _check_with_hooks(session: Session, skill: "Skill", arg: str) -> tuple[Item, ...]:
    if not (hooks := hooks_for(session, "prompt_expansion", skill.name)):
        return ()
    check = await hooks.prompt_expansion(skill.name, arg)
    if why := check.block or check.unchecked:
        raise Refused(f"A hook has not let /{skill.name} through: {why}")
    return (UserItem(check.context, "system_reminder"),) if check.context else ()


def _mentioned(session: Session, skill: "Skill", arg: str) -> tuple[Attachment, ...]:
    """Not what a shell line printed. Nor the user's words, of which the client knows which were
    pasted. Blocking."""
    cwd, written = session.project.cwd, "".join(p.text for p in skill.pieces(arg) if not p.shell)
    typed = mentions.attachments(arg, cwd)
    return tuple(each for each in mentions.attachments(written, cwd) if each not in typed)


def plugin_work(session: Session, command: PluginCommand) -> Callable[[], Awaitable[object]]:
    project = session.project

    def offer_tools() -> None:
        if not session.running.turn:
            project.offer_tools(session.jobs.warn_once)

    async def call_tool(call: ToolUseBlock) -> ToolResult:
        """The user typed the command, which is their yes. Rules and hooks can still deny it."""
        await session.setup.settled()
        await session.jobs.ask(offer_tools)
        return await pipeline.run_aside(session, call, agreed=True)

    async def work() -> object:
        await session.setup.at_hand()
        if not project.plugins:
            raise Refused(f"There is no plugin named {command.plugin}.")
        out = await project.plugins.run_command(
            command.plugin, command.name, command.arg, call_tool
        )
        streams = {"stdout": out.stdout, "stderr": out.stderr}
        return {"kind": "plugin_output", "status": out.status, **streams}

    return work
