"""An extension's tool, as the model and the permission rules see it."""

import re
import zlib
from typing import Any

from engine.extensions.plugins.extension import Extension
from engine.extensions.plugins.replies import OfferedTool, ToolReply
from engine.protocol.items import ToolSpec
from engine.protocol.settings import Settings
from engine.tools.arguments import Stray
from engine.tools.tool import DEFAULT_SETTINGS, Context, Output, Preview, Tool, as_shown
from engine.tools.verdicts import RunOptions

CALL_SECONDS = 600.0
_LONGEST_NAME = 64

Input = dict[str, Any]


def tool_name(plugin: str, tool: str) -> str:
    """Legal on every wire. A name that has to change gets a checksum, so that it stays distinct."""
    name = f"plugin__{plugin}__{tool}"
    legal = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if legal == name and len(name) <= _LONGEST_NAME and name.count("__") == 2:
        return name
    checksum = zlib.crc32(f"{plugin}:{tool}".encode())
    return f"{legal[: _LONGEST_NAME - 9]}_{checksum:08x}"


class ExtensionTool(Tool[Input]):
    def __init__(self, extension: Extension, offered: OfferedTool) -> None:
        self.name = tool_name(extension.plugin.name, offered.name)
        self._label = f"{extension.plugin.name}:{offered.name}"
        self.description = offered.description or self._label
        self._extension, self._offered = extension, offered

    @property
    def schema(self) -> Input:
        return self._offered.input_schema

    def spec(self, compact: bool, settings: Settings = DEFAULT_SETTINGS) -> ToolSpec:
        schema = {"type": "object", "properties": {}} | self.schema
        return ToolSpec(self.name, self.description, schema)

    def tolerates(self, stray: Stray) -> bool:
        """A plugin's own commands may pass what its schema keeps from the model."""
        return self.schema.get("additionalProperties") is not False

    def parse(self, raw: Input) -> Input:
        return raw

    def preview(self, args: Input, context: Context) -> Preview:
        return Preview(f"Use the plugin tool {self._label}", command=as_shown(args))

    async def run(self, args: Input, context: Context, options: RunOptions) -> Output:
        params = {"name": self._offered.name, "input": args}
        reply = await self._extension.request("tool.call", params, ToolReply, CALL_SECONDS)
        return Output(reply.content, reply.is_error)
