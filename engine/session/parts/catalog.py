"""The commands, keys and resources that the user's set-up adds to a front end."""

from typing import TYPE_CHECKING, Literal

from engine.protocol.views import Catalog, ExtraCommand
from engine.session.parts.project import Project

if TYPE_CHECKING:
    from engine.extensions.mcp.catalog import McpPrompt
    from engine.extensions.skills import Skill

_PLUGIN_KINDS: dict[str, Literal["plugin", "plugin_prompt", "interactive"]] = {
    "shell": "plugin",
    "tool": "plugin",
    "skill": "plugin_prompt",
    "interactive": "interactive",
}


def catalog_of(project: Project) -> Catalog:
    setup, mcp = project.setup, project.mcp
    if not setup:
        return Catalog()
    from engine.extensions.skills import other_names

    aliases: dict[str, list[str]] = {}
    for alias, skill in other_names(setup.prompts).items():
        aliases.setdefault(skill.name, []).append(alias)
    skills = [skill for skill in setup.prompts.values() if skill.user_invocable]
    prompts: tuple[Skill | McpPrompt, ...] = (*skills, *(mcp.prompts() if mcp else ()))
    commands = {
        p.name: ExtraCommand(
            p.name, p.description, "prompt", p.hint, (), (*aliases.get(p.name, ()),)
        )
        for p in prompts
    }
    for plugin in setup.plugins:
        for each in plugin.commands:
            name, kind = f"{plugin.name}:{each.name}", _PLUGIN_KINDS[each.kind]
            commands[name] = ExtraCommand(name, each.description, kind, values=each.subcommands)
    return Catalog(
        tuple(commands.values()),
        {key: line for plugin in setup.plugins for key, line in plugin.keybinds.items()},
        mcp.resources() if mcp else {},
        loaded=True,
        servers_starting=bool(mcp and mcp.starting),
    )
