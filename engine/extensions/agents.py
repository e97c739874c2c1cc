"""Named subagents: those of Markdown files, and those that set-ups for Claude Code count on."""

from pathlib import Path

from msgspec.structs import replace

from engine.config.files import BadFile
from engine.config.hooks import FoundHook
from engine.extensions.claude.names import ALL_TOOLS, tiller_tools
from engine.extensions.front_guards import guards_in, hooks_in
from engine.extensions.front_matter import Document
from engine.extensions.origin import Origin
from engine.extensions.settings import FileSettings
from engine.protocol.base import Data
from engine.protocol.entries import Unchecked

_UNUSED = ("mcpServers", "memory", "background", "effort", "initialPrompt", "omitClaudeMd")
AGENT_KEYS = (
    *("name", "description", "tools", "disallowedTools", "model", "skills", "maxTurns"),
    *("hooks", "permissionMode", "isolation", *_UNUSED),
)


class AgentFile(Data):
    name: str
    description: str
    prompt: str
    model: str | None = None  # None: the session's
    tools: tuple[str, ...] | None = None  # None: all of the session's. `!NAME` takes some away
    unchecked: tuple[Unchecked, ...] = ()
    hooks: tuple[FoundHook, ...] = ()
    skills: tuple[str, ...] = ()  # it starts with these loaded
    max_requests: int | None = None
    folder: Path | None = None  # its plugin's, which it may read

    @property
    def owner(self) -> str:
        return f"agent:{self.name}"


PLAIN = AgentFile("general-purpose", "", "")
_LOOKING = ("read", "glob", "grep", "bash", "web_fetch", "web_search", "load_skill", "mcp__*")
_EXPLORE = "Find what you are asked for, and report it with paths and lines. Change nothing."
_PLAN = "Study the code, and report a plan in steps, with the files involved. Change nothing."
BUILT_IN_AGENTS = {
    "general-purpose": PLAIN,
    "explore": AgentFile("Explore", "", _EXPLORE, tools=_LOOKING),
    "plan": AgentFile("Plan", "", _PLAN, tools=_LOOKING),
}


def parse_agent(document: Document, folder: Path, origin: Origin, notes: FileSettings) -> AgentFile:
    """What in the file has no effect goes into `notes`."""
    name = origin.named(document.checked_name(document.text("name") or document.path.stem))
    notes.unused += document.given(_UNUSED)
    if document.text("permissionmode").lower() not in ("", "default", "plan"):
        notes.unused.append("permissionMode")
    # A model without a provider is one of Claude Code's names, such as `sonnet`.
    if "/" not in (model := document.text("model")):
        notes.unused += ["model"] * (model.lower() not in ("", "inherit"))
    if (turns := document.text("maxturns")) and not (turns.isdecimal() and int(turns[:9]) > 0):
        raise BadFile(f"{document.front.place('maxTurns')}: `maxTurns` must be 1 or more.")
    hooks = hooks_in(document, origin, f"agent:{name}", notes)
    return AgentFile(
        name,
        document.description(),
        origin.fill(document.body),
        model if "/" in model else None,
        _tools(document, notes),
        guards_in(document, name, hooks),
        tuple(replace(h, event="subagent_stop") if h.event == "stop" else h for h in hooks),
        tuple(document.names("skills") or ()),
        int(turns[:9]) if turns else None,
        origin.plugin_root,
    )


def _tools(document: Document, notes: FileSettings) -> tuple[str, ...] | None:
    listed, tools = document.names("tools"), None
    if listed is not None and listed != ["*"]:
        # `Bash(git *)` is left out: all of `bash` would be more than the file grants.
        tools = tuple(dict.fromkeys(tool for name in listed for tool in tiller_tools(name)))
        tools += tuple(f"{t}__*" for t in tools if t.startswith("mcp__") and t.count("__") == 1)
        notes.unused += [f"the tool {name}" for name in listed if not tiller_tools(name)]
    if barred := document.names("disallowedtools"):
        taken = {tool for name in barred for tool in tiller_tools(name.partition("(")[0])}
        given = (*ALL_TOOLS, "mcp__*") if tools is None else tools
        tools = tuple(tool for tool in given if tool not in taken)
        # A server's tools are not known yet, and a wildcard may have granted them.
        tools += tuple(f"!{name}" for name in sorted(taken) if name.lower().startswith("mcp__"))
    return tools
