"""A session's tools by name: which are offered to a model, and which one a call means."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct, structs

from engine.protocol.items import ToolSpec, ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.arguments import Schema, Stray
from engine.tools.builtin.tool_search import ToolCall, ToolSearch, is_searchable
from engine.tools.tool import DEFAULT_SETTINGS, Tool, ToolError

SEARCH_FROM_BYTES = 40_000  # of MCP tools' definitions: about 10,000 tokens
_OTHER_NAMES = {
    "bash": "shell exec_command run_shell_command run_terminal_cmd terminal",
    "read": "read_file view view_image cat ls list_dir list_directory",
    "write": "write_file create_file",
    "edit": "str_replace replace multiedit str_replace_editor",
    "grep": "search_file_content grep_search rg",
    "glob": "find find_files",
    "todo_write": "update_plan write_todos",
    "shell_send": "write_stdin bashoutput",
    "subagent": "task agent",
}


class Taker(Struct, frozen=True):
    """Whom tools are offered to."""

    settings: Settings = DEFAULT_SETTINGS
    may_use: Callable[[str], bool] = lambda _: True
    patches: bool = False


ANYONE = Taker()


class Registry:
    def __init__(self, tools: Iterable[Tool[Any]]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._search, self._call = ToolSearch(self._tools), ToolCall()
        self._go_betweens = {tool.name: tool for tool in (self._search, self._call)}

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    def get(self, name: str) -> Tool[Any] | None:
        return self._tools.get(name) or self._go_betweens.get(name)

    def add(self, tool: Tool[Any]) -> None:
        self._tools[tool.name] = tool

    def remove(self, name: str) -> None:
        self._tools.pop(name, None)

    def specs(self, compact: bool, taker: Taker = ANYONE) -> list[ToolSpec]:
        tools = [each for each in self._tools.values() if each.brief or not compact]
        specs = [each.spec(compact, taker.settings) for each in tools if taker.may_use(each.name)]
        specs = [spec for spec in specs if taker.patches or spec.name != "apply_patch"]
        searchable = [spec for spec in specs if is_searchable(spec.name)]
        if len(msgspec.json.encode(searchable)) <= SEARCH_FROM_BYTES:
            return specs
        kept = [spec for spec in specs if not is_searchable(spec.name)]
        return [*kept, self._search.spec_for(searchable), self._call.spec(compact)]

    def understood(self, call: ToolUseBlock) -> ToolUseBlock:
        """As it will run, and as hooks and rules must see it. The same object if it is that."""
        if call.problem or not (tool := self.get(call.name)):
            return call
        given = Schema(tool.schema).fitted(tool.translate(call.input), tool.aliases)
        if other := tool.stands_for(given):
            return self.understood(structs.replace(call, name=other[0], input=other[1]))
        return call if given == call.input else structs.replace(call, input=given)

    def tool_for(self, call: ToolUseBlock) -> Tool[Any]:
        """For an understood call. Raises if there is none, or an argument would go unheeded."""
        if not (tool := self.get(call.name)):
            raise ToolError(f"There is no tool named {call.name!r}. {self._hint(call.name)}")
        strays = Schema(tool.schema).strays(call.input)
        if refused := [stray for stray in strays if not tool.tolerates(stray)]:
            raise tool.bad_arguments("; ".join(map(_refusal, refused[:5])))
        return tool

    def remark(self, call: ToolUseBlock) -> str | None:
        """For the result of a call that ran in spite of unknown arguments."""
        strays = Schema(tool.schema).strays(call.input) if (tool := self.get(call.name)) else ()
        names = ", ".join(dict.fromkeys(f"`{stray.name[:60]}`" for stray in strays))
        return f"[Not among the arguments of {call.name}: {names}.]" if names else None

    def _hint(self, name: str) -> str:
        from engine.config.diagnose import near_miss

        theirs = (ours for ours, others in _OTHER_NAMES.items() if name.lower() in others.split())
        bare = (each for each in self._tools if each.endswith(f"__{name}"))
        near = next(theirs, None) or next(bare, None) or near_miss(name, self._tools, cutoff=0.5)
        if near in self._tools:
            return f"Did you mean {near}?"
        return f"The tools are: {', '.join(each for each in self._tools if '__' not in each)}."


def _refusal(stray: Stray) -> str:
    if meant := stray.meant:
        return f"it has no {stray} (use `{meant}`, once)"
    there = f" (there it takes {', '.join(stray.known)})" if stray.inside else ""
    return f"it has no {stray}{there}"
