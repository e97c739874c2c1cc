"""Everything that one level brings: the home folder, the project, or what overrules them both."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from engine.config.files import BadFile
from engine.config.hooks import FoundHook
from engine.config.load import config_path, load_config, load_toml, read_toml
from engine.config.schema import Config
from engine.errors import UsageError
from engine.extensions.claude import places
from engine.extensions.claude.options import Options, merged
from engine.extensions.files import Watch
from engine.extensions.origin import Origin
from engine.extensions.prompts import Prompts
from engine.extensions.settings import RULE_KINDS, FileSettings, anchored, first_few
from engine.extensions.worktrees import counterparts, placed
from engine.tools.permissions.aimless import aimless_guards
from engine.tools.permissions.rules import parse_rule
from engine.tools.workspace import Workspace

if TYPE_CHECKING:
    from engine.extensions.plugins.manifest import Plugin

MAX_UNUSED = 20
_PROJECT_KEYS = ("permissions", "hooks", "mcp", "worktree")
_SETTINGS = ("settings.json", "settings.local.json")


def _off(hooks: Iterable[FoundHook]) -> list[FoundHook]:
    return [msgspec.structs.replace(hook, untrusted=True) for hook in hooks if hook.guards]


def _codex_servers(path: Path) -> FileSettings:
    from engine.extensions.mcp.codex import load_codex_servers

    return load_codex_servers(path)


class Layer:
    """What is added later wins a clash of names. `below` has the options of the levels beneath."""

    def __init__(self, workspace: Workspace, watch: Watch, below: Options | None = None) -> None:
        self._workspace, self._watch, self._below = workspace, watch, below or Options()
        self.settings: dict[Path, FileSettings] = {}
        self.prompts = Prompts(watch)
        self.plugins: dict[str, Plugin] = {}
        self.errors: list[UsageError] = []  # in files that hold guards
        self._warnings: list[str] = []

    @property
    def options(self) -> Options:
        return merged([self._below, *(found.options for found in self.settings.values())])

    def add_home(self, config_dir: Path, folders: Sequence[Path]) -> "Layer":
        """Returns what overrules the project: the user's servers for it, and managed settings."""
        workspace, top = self._workspace, Layer(self._workspace, self._watch)
        claude, origin = places.claude_home(workspace.environ), Origin(workspace)
        codex = workspace.environ.get("CODEX_HOME") or workspace.home / ".codex"
        self._add_settings(Path(codex, "config.toml"), _codex_servers)
        for name in _SETTINGS:
            self._add_claude_settings(claude / name, origin)
        if self._watch.exists(state := places.state_file(workspace.environ)):
            from engine.extensions.claude.user_servers import load_user_servers

            here = [*counterparts(folders).values(), *(folders or [workspace.cwd])]
            self.settings[state], top.settings[state] = load_user_servers(
                state, here, self._environ
            )
        top._add_managed_settings()
        with suppress(UsageError):  # The session reports that, and keeps the last good config.
            config = load_config()
            self._warnings += aimless_guards(config_path(), config.permissions)
            for found in (*self.settings.values(), *top.settings.values()):
                found.mcp = {n: each for n, each in found.mcp.items() if n not in config.mcp}
        self._add_plugins(config_dir / "plugins", origin)
        self.prompts.add_folder(claude, replace(origin, claude=True))
        for folder in (workspace.home / ".agents", workspace.home / ".tiller", config_dir):
            self.prompts.add_folder(folder, origin)
        return top

    def add_project_settings(self, folder: Path) -> None:
        for name in _SETTINGS:
            self._add_claude_settings(folder / ".claude" / name, Origin(self._workspace, folder))
        self._add_settings(folder / ".mcp.json", self._mcp_json)
        self._add_settings(folder / ".tiller/config.toml", self._project_config)

    def add_project_prompts(self, folder: Path) -> None:
        for name in (".claude", ".agents", ".tiller"):
            self.prompts.add_folder(
                folder / name, Origin(self._workspace, folder, name == ".claude")
            )

    def add_project(self, folder: Path) -> None:
        self.add_project_settings(folder)
        self._add_plugins(folder / ".tiller/plugins", Origin(self._workspace, folder))
        self.add_project_prompts(folder)

    def add_worktree(self, mains: Mapping[Path, Path]) -> None:
        """`mains` has each of the project's folders, with its counterpart in the main checkout."""
        here = self._workspace
        there = Workspace(mains[here.cwd], here.environ, ())
        seen_from_here = Layer(here, self._watch)
        for folder, main in mains.items():
            self._workspace = there  # so that the paths in its rules come to mean the worktree's
            self.add_project(main)
            self._workspace = here
            self.add_project(folder)
            seen_from_here.add_project(main)
            self.prompts.change_hooks(partial(placed, folder=folder, main=main))
            for path, found in self.settings.items():
                found.hooks = [placed(hook, folder, main) for hook in found.hooks]
                if path.is_relative_to(folder) and main / path.relative_to(folder) in self.settings:
                    found.warnings, found.unused = [], []
        for path, found in seen_from_here.settings.items():  # Its own files stay guarded too.
            own = self.settings.setdefault(path, FileSettings()).rules
            own += [rule for rule in found.rules if rule[0] != "allow" and rule not in own]

    def add_installed(self, plugin_ids: Iterable[str]) -> None:
        """Plugins of Claude Code's. Their files are read like any others."""
        for plugin_id in plugin_ids:
            from engine.extensions.claude.installed import find_plugin

            origin = Origin(self._workspace)
            try:
                if plugin := find_plugin(plugin_id, origin, self.options, self._watch):
                    self.settings[plugin.root] = plugin.settings(self._watch, self._environ)
                    for kind in ("skills", "commands", "agents"):
                        for place in plugin.places(kind):
                            self.prompts.add(kind, place, plugin.origin)
                else:
                    self._warnings.append(
                        f"The plugin {plugin_id} is enabled, but `claude plugin install` has not "
                        "installed it. Its hooks do not run."
                    )
            except BadFile as error:
                self._add_broken(plugin_id, error)

    def guards(self, *, runnable: bool) -> "Layer":
        """Deny and ask rules, and hooks. Unless those are `runnable`, what they guard asks."""
        kept = Layer(self._workspace, self._watch, self._below)
        kept.errors = self.errors
        for path, found in self.settings.items():
            kept.settings[path] = FileSettings(
                [rule for rule in found.rules if rule[0] != "allow"],
                found.hooks if runnable else _off(found.hooks),
                options=found.options if runnable else found.options.restrictions(),
            )
        if runnable:
            kept.plugins = self.plugins
            return kept
        for name, plugin in self.plugins.items():
            hooks = [
                FoundHook(on, name) for on in (plugin.extension.hooks if plugin.extension else ())
            ]
            kept.settings[plugin.folder] = FileSettings(hooks=_off(hooks))
        return kept

    def warnings(self) -> list[str]:
        lines = [line for found in self.settings.values() for line in found.warnings]
        return lines + self._warnings + self.prompts.warnings

    def remarks(self) -> list[str]:
        """What has no effect here, and guards nothing."""
        files = ((path, found.unused) for path, found in self.settings.items() if found.unused)
        lines = [f"Ignored in {path}: {first_few(unused, MAX_UNUSED)}." for path, unused in files]
        return lines + self.prompts.remarks()

    @property
    def _environ(self) -> Mapping[str, str]:
        return ChainMap(self.options.variables, dict(self._workspace.environ))

    def _add_broken(self, plugin_id: str, error: BadFile) -> None:
        """The user cannot mend another's plugin, so it does not stop the start."""
        why = f"the plugin {plugin_id} cannot be read"
        self._warnings.append(
            f"{error} Calls that change things ask until {plugin_id} is mended or disabled."
        )
        guard = FoundHook("pre_tool", plugin_id, "^(Bash|Edit|Write|mcp__)", claude=True, unrun=why)
        self.settings[Path(plugin_id)] = FileSettings(hooks=[guard])

    def _add_settings(self, path: Path, load: Callable[[Path], FileSettings]) -> None:
        if self._watch.exists(path):
            try:
                self.settings[path] = load(path)
            except UsageError as error:
                self.errors.append(error)

    def _add_claude_settings(self, path: Path, origin: Origin, *, managed: bool = False) -> None:
        def load(path: Path) -> FileSettings:
            from engine.extensions.claude.settings import ClaudeSettings

            return ClaudeSettings(path, origin, managed=managed).load()

        self._add_settings(path, load)

    def _add_managed_settings(self) -> None:
        more = self._watch.children(places.MANAGED / "managed-settings.d")
        for path in (places.MANAGED / "managed-settings.json", *more):
            if path.suffix == ".json" and not path.name.startswith("."):
                self._add_claude_settings(path, Origin(self._workspace), managed=True)
        if self._watch.exists(servers := places.MANAGED / "managed-mcp.json"):
            warning = f"{servers} is not applied, so every call of an MCP tool asks."
            self.settings[servers] = FileSettings(rules=[("ask", "mcp__*")], warnings=[warning])

    def _mcp_json(self, path: Path) -> FileSettings:
        from engine.extensions.mcp.mcp_json import load_mcp_json

        servers, warnings = load_mcp_json(path, self._environ)
        return FileSettings(mcp=dict(servers), warnings=list(warnings))

    def _project_config(self, path: Path) -> FileSettings:
        config, defaults, folder = load_toml(path, Config), Config(), path.parent.parent
        found = FileSettings(
            mcp=dict(config.mcp), warnings=aimless_guards(path, config.permissions)
        )
        for kind in RULE_KINDS:
            for text in getattr(config.permissions, kind):
                try:
                    parse_rule(text, self._workspace, deny=kind != "allow")
                except UsageError as error:
                    raise BadFile(f"{read_toml(path).place_of(text)}: {error}") from None
                rules = anchored(text, kind, folder, self._workspace.cwd)
                found.rules += [(kind, rule) for rule in rules]
        for hook in config.hooks:
            found.hooks.append(FoundHook(**msgspec.structs.asdict(hook), folder=str(folder)))
        if config.worktree != defaults.worktree and not (folder / ".git").exists():
            found.warnings.append(f"Ignored in {path}: worktree. It belongs at a repository's top.")
        else:
            found.worktree_setup = config.worktree.setup
        others = (key for key in Config.__struct_fields__ if key not in _PROJECT_KEYS)
        if ignored := [key for key in others if getattr(config, key) != getattr(defaults, key)]:
            why = "Only your own config.toml can set that."
            found.warnings.append(f"Ignored in {path}: {', '.join(ignored)}. {why}")
        return found

    def _add_plugins(self, folder: Path, origin: Origin) -> None:
        if not self._watch.exists(folder):
            return
        from engine.extensions.plugins.manifest import load_plugins

        plugins, warnings = load_plugins(folder)
        self._warnings += warnings
        for plugin in plugins:
            self._watch.exists(plugin.folder / "plugin.json")
            self.plugins[plugin.name] = plugin
            self.prompts.add("skills", plugin.folder / "skills", origin)
