"""The commands that the user's set-up adds, and running them."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal

from engine.protocol.commands import PluginCommand
from engine.protocol.events import CatalogChanged
from engine.protocol.items import Question, ToolResult, ToolUseBlock
from engine.protocol.views import Catalog, ExtraCommand, Prepared
from engine.session.session import Refused, Session
from engine.tools.verdicts import Reject, RunOptions

if TYPE_CHECKING:
    from engine.extensions.commands import PromptCommand
    from engine.extensions.mcp.servers import McpPrompt
    from engine.extensions.skills import Skill

_PLUGIN_KINDS: dict[str, Literal["plugin", "plugin_prompt", "interactive"]] = {
    "shell": "plugin",
    "tool": "plugin",
    "skill": "plugin_prompt",
    "interactive": "interactive",
}


def publish(session: Session) -> None:
    if (catalog := _catalog(session)) != session.catalog:
        session.catalog = catalog
        session.emit(CatalogChanged(catalog))


def _catalog(session: Session) -> Catalog:
    setup, mcp = session.workspace.setup, session.workspace.mcp
    if not setup:
        return Catalog()
    skills = [skill for skill in setup.skills.values() if skill.user_invocable]
    prompts: tuple[PromptCommand | Skill | McpPrompt, ...] = (
        *setup.commands.values(),
        *skills,
        *(mcp.prompts() if mcp else ()),
    )
    commands = {p.name: ExtraCommand(p.name, p.description, "prompt", p.hint) for p in prompts}
    for plugin in setup.plugins:
        for each in plugin.commands:
            name, kind = f"{plugin.name}:{each.name}", _PLUGIN_KINDS[each.kind]
            commands[name] = ExtraCommand(name, each.description, kind, values=each.subcommands)
    return Catalog(
        tuple(commands.values()),
        {key: line for plugin in setup.plugins for key, line in plugin.keybinds.items()},
        {each.mention: each.description for each in (mcp.resources() if mcp else ())},
        loaded=True,
    )


async def expand(session: Session, name: str, arg: str) -> Prepared:
    setup, mcp = session.workspace.setup, session.workspace.mcp
    if setup and (skill := setup.skills.get(name.lower())):
        from engine.extensions.skills import prepared_items

        return Prepared(prepared_items(skill, arg), arg or None)
    if setup and (command := setup.commands.get(name.lower())):
        return Prepared(user_text=command.expand(arg))
    if mcp and name.startswith("mcp__"):
        return Prepared(tuple(await mcp.get_prompt(name, arg)))
    raise Refused(f"There is no skill, command or MCP prompt named {name}.")


def plugin_work(session: Session, command: PluginCommand) -> Callable[[], Awaitable[object]]:
    workspace = session.workspace

    async def call_tool(call: ToolUseBlock) -> ToolResult:
        """The user typed the command, which is their yes. Deny rules and plan mode still count."""
        if not session.turn:
            workspace.offer_tools(session.own_tools)
        verdict = await workspace.tools.review(call, session.mode)
        if isinstance(verdict, Reject | Question):
            return ToolResult(call.id, getattr(verdict, "reason", "It needs an answer."), True)
        options = RunOptions(session.state.settings, lambda _: None, approved=True)
        return (await workspace.tools.run(call, options)).result

    async def work() -> object:
        if not workspace.plugins:
            raise Refused(f"There is no plugin named {command.plugin}.")
        out = await workspace.plugins.run_command(
            command.plugin, command.name, command.arg, call_tool
        )
        streams = {"stdout": out.stdout, "stderr": out.stderr}
        return {"kind": "plugin_output", "status": out.status, **streams}

    return work
