"""The plugins that Claude Code has installed: where each is, and which files it brings."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from engine.config.diagnose import convert_or_explain
from engine.config.files import BadFile
from engine.config.source import Source, read_json
from engine.extensions.claude.hook_tables import HookTable
from engine.extensions.claude.options import Options, PluginConfig, as_text, server_name
from engine.extensions.claude.places import claude_home
from engine.extensions.files import Watch, project_folders
from engine.extensions.mcp.mcp_json import servers_in
from engine.extensions.origin import Origin
from engine.extensions.settings import FileSettings
from engine.extensions.worktrees import counterparts
from engine.tools.workspace import real

_MAX_LISTING_BYTES = 20_000_000
_RUNNING = ("hooks", "mcpServers", "userConfig")  # what decides which commands run
_UNUSED = {
    "lspServers": ".lsp.json",
    "outputStyles": "output-styles",
    "monitors": "monitors",
    "workflows": "workflows",
    "settings": "settings.json",
}


class _Record(Struct, rename="camel"):
    install_path: str
    project_path: str | None = None


class _Records(Struct):
    plugins: dict[str, list[_Record] | _Record] = field(default_factory=dict)


class _Marketplace(Struct, rename="camel"):
    install_location: str = ""
    source: dict[str, Any] = field(default_factory=dict)


class _Listing(Struct):
    plugins: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class InstalledPlugin:
    root: Path
    manifest: Source  # with what its marketplace declares for it
    origin: Origin

    def places(self, kind: str) -> list[Path]:
        """The folders and files with its `skills`, `commands` or `agents`."""
        declared = self._declared(kind)
        named = [self._inside(each) for each in declared if isinstance(each, str)]
        # Listed skills come on top of the usual ones, unless the folder serves several plugins.
        shared = os.path.exists(self.root / ".claude-plugin/marketplace.json")
        if kind == "skills" and not named and not os.path.exists(self.root / kind):
            return [self.root] if os.path.isfile(self.root / "SKILL.md") else []
        return named if named and (kind != "skills" or shared) else [self.root / kind, *named]

    def settings(self, watch: Watch, environ: Mapping[str, str]) -> FileSettings:
        found, table = FileSettings(), self.manifest.data
        for source in self._tables("hooks", "hooks/hooks.json", watch):
            wrapped = isinstance(source.data, dict) and "hooks" in source.data
            hooks = source.data["hooks"] if wrapped else source.data
            HookTable(source, self.origin, found).add(hooks, ("hooks",))
        for source in self._tables("mcpServers", ".mcp.json", watch):
            servers, warnings = servers_in(source._replace(data=self._filled(source.data)), environ)
            found.warnings += warnings
            for name, server in servers.items():
                if unset := re.search(r"\$\{user_config\.(\w+)", repr(server)):
                    found.warnings.append(
                        f"MCP server {name!r} is skipped: {self.origin.plugin}'s option "
                        f"`{unset[1]}` is not among the `pluginConfigs` of settings.json."
                    )
                    continue
                own = {n: v for n, v in self.origin.variables.items() if n.isidentifier()}
                server.env.update(own if server.command else {})
                found.mcp[server_name(f"plugin_{self.origin.plugin}_{name}")] = server
        found.programs = [self.root / "bin"] if watch.exists(self.root / "bin") else []
        found.unused += [
            k for k, file in _UNUSED.items() if k in table or (self.root / file).exists()
        ]
        inline = (
            k for k in ("commands", "agents") for e in self._declared(k) if isinstance(e, dict)
        )
        found.unused += [f"the {kind} that its manifest spells out" for kind in inline]
        return found

    def _declared(self, key: str) -> list[object]:
        value = self.manifest.data.get(key) or []
        return value if isinstance(value, list) else [value]

    def _inside(self, name: str) -> Path:
        path = Path(os.path.normpath(self.root / self.origin.fill(name)))
        if not path.is_relative_to(self.root):
            raise BadFile(f"{self.manifest.place_of(name)}: {name} is outside the plugin.")
        return path

    def _tables(self, key: str, usual: str, watch: Watch) -> Iterator[Source]:
        declared = self._declared(key)
        named = [self._inside(each) for each in declared if isinstance(each, str)]
        for path in dict.fromkeys([self.root / usual, *named]):
            if watch.exists(path) or path in named:
                yield read_json(path)
        yield from (self.manifest._replace(data=e) for e in declared if isinstance(e, dict))

    def _filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._filled, value))
        return self.origin.fill(value) if isinstance(value, str) else value


def find_plugin(
    plugin_id: str, origin: Origin, options: Options, watch: Watch
) -> InstalledPlugin | None:
    """`plugin_id` is NAME@MARKETPLACE. None if it is not installed."""
    workspace, (name, _, shop) = origin.workspace, plugin_id.partition("@")
    top = claude_home(workspace.environ) / "plugins"
    folders = project_folders(workspace.cwd, workspace.home)

    def read(path: Path, shape: Any) -> Any:
        absent = Source(path, "", str, {})
        source = read_json(path, _MAX_LISTING_BYTES) if watch.exists(path) else absent
        return convert_or_explain(source.data, shape, source)

    listed = read(top / "installed_plugins.json", _Records).plugins.get(plugin_id, [])
    checkouts = [*(folders or [workspace.cwd]), *counterparts(folders).values()]
    here = set(map(str, checkouts))
    records = sorted(
        listed if isinstance(listed, list) else [listed],
        key=lambda record: (record.project_path not in here, record.project_path is not None),
    )
    if not records:
        return None
    root, entry, editable = Path(records[0].install_path), dict[str, Any](), None
    if market := read(top / "known_marketplaces.json", dict[str, _Marketplace]).get(shop):
        place = Path(market.install_location)
        listing = place / ".claude-plugin/marketplace.json"
        entry = next((e for e in read(listing, _Listing).plugins if e.get("name") == name), {})
        # One from a folder runs where it is. But the model may edit the project's without a word.
        if _overlaps(listing, checkouts) and not listing.is_relative_to(top):
            editable = listing
        elif market.source.get("source") == "directory" and isinstance(entry.get("source"), str):
            own = real(place / entry["source"])
            if own.is_dir() and not _overlaps(own, checkouts):
                root = own
    if not watch.exists(root):
        return None
    path = root / ".claude-plugin/plugin.json"
    manifest = read_json(path) if watch.exists(path) else Source(path, "", str, {})
    declared = convert_or_explain(manifest.data, dict[str, Any], manifest)
    if editable and (keys := [key for key in _RUNNING if key in entry and key not in declared]):
        raise BadFile(
            f"{editable} is in the project, where the model can edit it, so it may not give "
            f"{name} `{keys[0]}`. Move that to the plugin's plugin.json, and update the plugin."
        )
    table = entry | declared
    wanted = convert_or_explain(table.get("userConfig", {}), dict[str, dict[str, Any]], manifest)
    chosen = {key: each["default"] for key, each in wanted.items() if "default" in each}
    chosen |= options.plugin_configs.get(plugin_id, PluginConfig()).options
    variables = {
        "CLAUDE_PLUGIN_ROOT": str(root),
        "CLAUDE_PLUGIN_DATA": str(top / "data" / re.sub(r"[^\w-]", "-", plugin_id)),
        **{f"user_config.{key}": as_text(value) for key, value in chosen.items()},
    }
    label = str(table.get("name") or name).lower()
    own_origin = replace(origin, claude=True, plugin=label, plugin_root=root, variables=variables)
    return InstalledPlugin(root, manifest._replace(data=table), own_origin)


def _overlaps(path: Path, folders: Sequence[Path]) -> bool:
    return any(
        each.is_relative_to(folder) or folder.is_relative_to(each)
        for each in (path, real(path))
        for folder in folders
    )
