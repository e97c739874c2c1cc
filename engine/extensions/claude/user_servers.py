"""The servers that `claude mcp add` keeps in `~/.claude.json`. Nothing else in it is decoded."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from engine.config.files import BadFile, read_text
from engine.config.source import Source
from engine.extensions.claude.options import Options, ServerPattern
from engine.extensions.mcp.mcp_json import servers_in
from engine.extensions.settings import FileSettings

MAX_BYTES = 100_000_000  # old versions kept every prompt in it


class _Servers(Struct, rename="camel"):
    mcp_servers: dict[str, Any] | None = None
    disabled_mcp_servers: list[str] | None = None
    disabled_mcpjson_servers: list[str] | None = None


class _State(_Servers):
    projects: dict[str, _Servers] = field(default_factory=dict)


def load_user_servers(
    path: Path, folders: Sequence[Path], environ: Mapping[str, str]
) -> tuple[FileSettings, FileSettings]:
    """Those for every folder, and those that the user has added in one of these."""
    try:
        state = msgspec.json.decode(read_text(path, MAX_BYTES).strip() or "{}", type=_State)
    except (BadFile, msgspec.DecodeError, RecursionError) as error:
        why = error if isinstance(error, BadFile) else f"{path}: {error}."
        return FileSettings(
            warnings=[f"Claude Code's MCP servers are skipped: {why}"]
        ), FileSettings()

    def settings(tables: Sequence[_Servers]) -> FileSettings:
        entries = {name: each for t in tables for name, each in (t.mcp_servers or {}).items()}
        servers, warnings = servers_in(Source(path, "", str, entries), environ)
        options = Options(
            denied_mcp_servers=[
                ServerPattern(n) for t in tables for n in t.disabled_mcp_servers or ()
            ],
            disabled_mcpjson_servers=[n for t in tables for n in t.disabled_mcpjson_servers or ()],
        )
        return FileSettings(mcp=servers, warnings=warnings, options=options)

    here = [state.projects[name] for name in map(str, folders) if name in state.projects]
    return settings([state]), settings(here)
