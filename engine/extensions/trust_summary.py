"""What the user reads before trusting a folder."""

import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from engine.config.mcp import McpServerConfig
from engine.extensions.layer import Layer
from engine.extensions.settings import FileSettings
from engine.extensions.skills import Skill
from engine.extensions.wishes import Wishes
from engine.tools.workspace import real


def summarize(
    project: Layer, cwd: Path, wishes: Wishes, files: Sequence[Path], gone: list[str]
) -> str:
    """Empty if nothing would run or apply."""
    sections = {_shown(path, cwd): _settings(s) for path, s in project.settings.items()}
    plugins = project.plugins.values()
    sections["Plugins"] = [line for plugin in plugins for line in plugin.describe()]
    named: dict[str, Collection[str]] = {
        "skills": project.prompts.skills,
        "commands": project.prompts.commands,
        "agents": project.prompts.agents,
    }
    sections["Prompts for the model"] = [f"{k}: {', '.join(v)}" for k, v in named.items() if v]
    for prompt in project.prompts:
        lent = prompt.lends if isinstance(prompt, Skill) else ()
        own = FileSettings([("allow", rule) for rule in lent], list(prompt.hooks))
        sections.setdefault(f"While {prompt.name} is in use", []).extend(_settings(own))
    if any(sections.values()):
        sections["Links among those files"] = _links(files, cwd)
    sections["Git would obey"] = wishes.git
    sections["Private files that the model would be sent"] = wishes.imports
    sections["Guards that are gone, and that a yes lifts"] = gone
    sections["To be fixed first"] = [str(error) for error in project.errors]
    return "\n\n".join(_section(title, lines) for title, lines in sections.items() if lines)


def _links(files: Sequence[Path], cwd: Path) -> list[str]:
    """A skill or a command that is a link would send whatever it leads to."""
    targets = ((path, real(path)) for path in files)
    return [
        f"{_shown(path, cwd)} is {_shown(target, cwd)}"
        for path, target in targets
        # The other files of a linked folder would bury the rest.
        if target != path and (path.is_symlink() or path.suffix.lower() == ".md")
    ]


def _shown(path: Path, cwd: Path) -> str:
    """From a worktree, the way to its main checkout is a long one."""
    relative = os.path.relpath(path, cwd)
    return str(path) if relative.startswith("../" * 3) else relative


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n  - ".join(map(_visible, (title, *lines)))


def _visible(line: str) -> str:
    """Line breaks, escapes and direction marks could hide part of a command."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def _settings(found: FileSettings) -> list[str]:
    lines = []
    for hook in found.hooks:
        matcher = f" ({hook.matcher})" if hook.matcher else ""
        variables = "".join(f"{name}={shlex.quote(value)} " for name, value in hook.env.items())
        does = f"runs: {variables}" if hook.headers is None else "posts to: "
        sends = "".join(f", sending {n}: {value}" for n, value in (hook.headers or {}).items())
        lines.append(f"{hook.event} hook{matcher} {does}{hook.command}{sends}")
    lines += [*found.options.describe(), *(f"adds {each} to the PATH" for each in found.programs)]
    lines += [f"MCP server {name} {_server(server)}" for name, server in found.mcp.items()]
    if found.worktree_setup:
        lines.append(f"each new worktree runs: {found.worktree_setup}")
    return lines + [f"{kind} {rule}" for kind, rule in found.rules]


def _server(server: McpServerConfig) -> str:
    if not server.command:
        headers = "".join(f", sending {name}: {value}" for name, value in server.headers.items())
        return f"connects to: {server.url}{headers}"
    variables = "".join(f"{name}={shlex.quote(value)} " for name, value in server.env.items())
    place = f" in {server.cwd}" if server.cwd else ""
    return f"runs{place}: {variables}{shlex.join([server.command, *server.args])}"
