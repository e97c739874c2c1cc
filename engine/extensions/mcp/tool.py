"""A server's tool, as the model and the permission rules see it."""

from collections.abc import Awaitable, Callable
from typing import Any

from engine.protocol.items import ToolSpec
from engine.protocol.settings import Settings
from engine.tools.arguments import Stray
from engine.tools.tool import DEFAULT_SETTINGS, Context, Output, Tool
from engine.tools.verdicts import RunOptions

Refuses = Callable[[str], str | None]

_DESCRIPTION_CHARS = 4000
_COMBINATORS = ("allOf", "anyOf", "oneOf")


class McpTool(Tool[dict[str, Any]]):
    """It always needs permission: that a tool only reads is just the server's own claim."""

    def __init__(
        self,
        name: str,
        remote: ToolSpec,
        call: Callable[[str, dict[str, Any], Refuses], Awaitable[Output]],
    ) -> None:
        self.name = name
        self.description = remote.description[:_DESCRIPTION_CHARS] or remote.name
        self._remote, self._call = remote, call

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
        return await self._call(self._remote.name, args, options.refuses_media)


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
