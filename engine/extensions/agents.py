"""Named subagents, from Markdown files."""

from pathlib import Path

from engine.extensions.claude.names import ALL_TOOLS, tiller_tools
from engine.extensions.front_matter import Document
from engine.extensions.unrun import guards_in
from engine.protocol.base import Data
from engine.protocol.entries import Unchecked

_UNSUPPORTED = ("permissionMode", "hooks", "skills", "mcpServers", "maxTurns", "isolation")
AGENT_KEYS = ("name", "description", "tools", "disallowedTools", "model", *_UNSUPPORTED)


class AgentFile(Data):
    name: str
    description: str
    prompt: str
    model: str | None = None  # None: the session's
    tools: tuple[str, ...] | None = None  # None: all of the session's. `!NAME` takes some away
    unchecked: tuple[Unchecked, ...] = ()


def parse_agent(document: Document, folder: Path) -> tuple[AgentFile, list[str]]:
    """The agent, and what in its file has no effect."""
    ignored = [key for key in _UNSUPPORTED if document.fields.get(key.lower())]
    listed = document.names("tools")
    tools = None
    if listed is not None and listed != ["*"]:
        # `Bash(git *)` is left out: all of `bash` would be more than the file grants.
        tools = tuple(dict.fromkeys(tool for name in listed for tool in tiller_tools(name)))
        ignored += [f"the tool {name}" for name in listed if not tiller_tools(name)]
    if barred := document.names("disallowedtools"):
        taken = {tool for name in barred for tool in tiller_tools(name.partition("(")[0])}
        tools = tuple(tool for tool in (ALL_TOOLS if tools is None else tools) if tool not in taken)
        # A server's tools are not known yet, and a wildcard may have granted them.
        tools += tuple(f"!{name}" for name in sorted(taken) if name.lower().startswith("mcp__"))
    model = document.text("model")
    name = document.checked_name(document.text("name") or document.path.stem)
    # A model without a provider is one of Claude Code's names: `inherit`, `sonnet`...
    own_model, guards = model if "/" in model else None, guards_in(document, name)
    return AgentFile(name, document.description(), document.body, own_model, tools, guards), ignored
