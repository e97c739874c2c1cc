"""What a server offers, and the names that it goes by here."""

import re
import zlib
from collections.abc import Callable, Iterable

from msgspec import Struct

from engine.protocol.items import ToolSpec

_NAME_CHARS = 64  # the shortest limit among the providers
_LABEL_CHARS = 32


class PromptArgument(Struct, frozen=True):
    name: str
    required: bool


class McpPrompt(Struct, frozen=True):
    name: str
    description: str
    arguments: tuple[PromptArgument, ...]

    @property
    def hint(self) -> str:
        return " ".join(arg.name if arg.required else f"[{arg.name}]" for arg in self.arguments)


class McpCatalog(Struct, frozen=True):
    """In the server's own names."""

    tools: dict[str, ToolSpec] = {}
    prompts: dict[str, McpPrompt] = {}
    resources: dict[str, str] = {}  # descriptions, by URI or template
    has_resources: bool = False  # listed or not
    instructions: str = ""


def server_labels(names: Iterable[str]) -> dict[str, str]:
    """Label to name. A label never holds `__`, so `mcp__a__*` covers no server but `a`."""
    return _distinct(names, _LABEL_CHARS, lambda name: re.sub("_+", "_", _legal(name)).strip("_"))


def qualified_names(label: str, names: Iterable[str]) -> dict[str, str]:
    """`mcp__LABEL__NAME` to name."""
    prefix = f"mcp__{label}__"
    short = _distinct(names, _NAME_CHARS - len(prefix), _legal)
    return {prefix + legal: name for legal, name in short.items()}


def _legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _distinct(names: Iterable[str], limit: int, clean: Callable[[str], str]) -> dict[str, str]:
    """Sorted, and distinct in any letter case, which permission rules ignore."""
    found: dict[str, tuple[str, str]] = {}
    # Names that are legal already choose first.
    for name in sorted(set(names), key=lambda name: (clean(name) != name, name)):
        legal, checksum = clean(name), 0
        while not legal or len(legal) > limit or legal.lower() in found:
            checksum = zlib.crc32(ascii(name).encode(), checksum)
            legal = f"{clean(name)[: limit - 9]}-{checksum:08x}"
        found[legal.lower()] = legal, name
    return dict(sorted(found.values()))
