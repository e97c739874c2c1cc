"""Running the commands that the user's set-up adds."""

from collections.abc import Awaitable, Callable
from functools import partial

from engine.protocol.commands import PluginCommand
from engine.protocol.items import Question, ToolResult, ToolUseBlock
from engine.protocol.views import Prepared
from engine.session.history import unchecked
from engine.session.session import Session
from engine.session.step import Refused
from engine.session.turn import pipeline
from engine.tools.verdicts import Reject, RunOptions


async def expand(session: Session, name: str, arg: str) -> Prepared:
    await session.setup.at_hand()
    setup, mcp = session.project.setup, session.project.mcp
    if setup and (skill := setup.skills.get(name.lower())):
        from engine.extensions.skills import prepared_items

        prepared, guards = Prepared(prepared_items(skill, arg), arg or None), skill.unchecked
    elif setup and (command := setup.commands.get(name.lower())):
        prepared, guards = Prepared(user_text=command.expand(arg)), command.unchecked
    elif mcp and name.startswith("mcp__"):
        return Prepared(tuple(await mcp.get_prompt(name, arg)))
    else:
        raise Refused(f"There is no skill, command or MCP prompt named {name}.")
    if guards:
        await session.jobs.ask(partial(unchecked.take_on, session, guards))
    return prepared


def plugin_work(session: Session, command: PluginCommand) -> Callable[[], Awaitable[object]]:
    project = session.project

    def offer_tools() -> None:
        if not session.running.turn:
            project.offer_tools(session.jobs.warn_once)

    async def call_tool(call: ToolUseBlock) -> ToolResult:
        """The user typed the command, which is their yes. Rules and hooks can still deny it."""
        await session.setup.settled()
        await session.jobs.ask(offer_tools)
        call, verdict = await pipeline.review(session, call)
        if isinstance(verdict, Reject | Question):
            return ToolResult(call.id, getattr(verdict, "reason", "It needs an answer."), True)
        options = RunOptions(session.settings, lambda _: None, approved=True)
        run = await session.jobs.ask(lambda: pipeline.prepare(session, call, options))
        return (await run()).result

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
