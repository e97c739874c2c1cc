"""A server's tool, as the model and the permission rules see it."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from engine.extensions.mcp.lease import Lease
from engine.protocol.items import ToolSpec
from engine.protocol.settings import Settings
from engine.tools.arguments import Stray
from engine.tools.tool import DEFAULT_SETTINGS, Context, Output, Tool
from engine.tools.verdicts import RunOptions

_DESCRIPTION_CHARS = 4000
_RESTARTED = "[Your session with this server has restarted. What it held in memory is gone.]"
_COMBINATORS = ("allOf", "anyOf", "oneOf")


class McpTool(Tool[dict[str, Any]]):
    """It always needs permission: that a tool only reads is just the server's own claim."""

    def __init__(
        self, name: str, remote: ToolSpec, lease: Callable[[], Lease], restarted: Callable[[], bool]
    ) -> None:
        self.name = name
        self.description = remote.description[:_DESCRIPTION_CHARS] or remote.name
        self._remote, self._restarted = remote, restarted
        self._lease = lease  # found at each call: the server's settings may have changed since

    @property
    def schema(self) -> dict[str, Any]:
        return self._remote.input_schema

    def spec(self, compact: bool, settings: Settings = DEFAULT_SETTINGS) -> ToolSpec:
        return ToolSpec(self.name, self.description, _portable(self.schema))

    def tolerates(self, stray: Stray) -> bool:
        return False

    def parse(self, raw: dict[str, Any]) -> dict[str, Any]:
        return raw

    async def run(self, args: dict[str, Any], context: Context, options: RunOptions) -> Output:
        output = await self._lease().request(
            lambda link: link.call_tool(self._remote.name, args, options.refuses_media)
        )
        if self._restarted():
            return replace(output, content=f"{_RESTARTED}\n{output.content}")
        return output


def _portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse a whole request over a root that is not a plain object with properties."""
    properties: dict[str, Any] = {}
    for part in (*(part for key in _COMBINATORS for part in _parts(schema.get(key))), schema):
        if isinstance(part.get("properties"), dict):
            properties |= part["properties"]
    dropped = (*_COMBINATORS, "$schema", "enum", "not")
    kept = {key: value for key, value in schema.items() if key not in dropped and value is not None}
    return kept | {"type": "object", "properties": properties}


def _parts(value: Any) -> list[dict[str, Any]]:
    return [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []
