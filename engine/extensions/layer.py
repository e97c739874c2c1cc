"""Everything that the home folder, or the project, brings."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from engine.config.files import BadFile
from engine.config.hooks import GUARDING, FoundHook
from engine.config.load import config_path, load_config, load_toml, read_toml
from engine.config.schema import Config
from engine.errors import UsageError
from engine.extensions.agents import AGENT_KEYS, AgentFile, parse_agent
from engine.extensions.commands import COMMAND_KEYS, PromptCommand, parse_command
from engine.extensions.files import Watch
from engine.extensions.front_matter import Document, read_document
from engine.extensions.settings import RULE_KINDS, FileSettings, anchored, first_few
from engine.extensions.skills import SKILL_KEYS, Skill, parse_skill
from engine.extensions.worktrees import placed
from engine.tools.permissions.aimless import aimless_guards
from engine.tools.permissions.rules import parse_rule
from engine.tools.workspace import Workspace

if TYPE_CHECKING:
    from engine.extensions.plugins.manifest import Plugin

Named = TypeVar("Named", Skill, PromptCommand, AgentFile)
_PROJECT_KEYS = ("permissions", "hooks", "mcp", "worktree")
_KEYS = {Skill: SKILL_KEYS, PromptCommand: COMMAND_KEYS, AgentFile: AGENT_KEYS}


def _off(hooks: Iterable[FoundHook]) -> list[FoundHook]:
    return [msgspec.structs.replace(h, untrusted=True) for h in hooks if h.event in GUARDING]


def _codex_servers(path: Path) -> FileSettings:
    from engine.extensions.mcp.codex import load_codex_servers

    return load_codex_servers(path)


class Layer:
    """What is added later wins a clash of names."""

    def __init__(self, workspace: Workspace, watch: Watch) -> None:
        self._workspace, self._watch = workspace, watch
        self.settings: dict[Path, FileSettings] = {}
        self.skills: dict[str, Skill] = {}
        self.commands: dict[str, PromptCommand] = {}
        self.agents: dict[str, AgentFile] = {}
        self.plugins: dict[str, Plugin] = {}
        self.errors: list[UsageError] = []  # in files that hold guards
        self._warnings: list[str] = []
        self._ignored: dict[str, list[str]] = {}

    def add_home(self, config_dir: Path) -> None:
        with suppress(UsageError):  # The session reports that, and keeps the last good config.
            self._warnings += aimless_guards(config_path(), load_config().permissions)
        codex = self._workspace.environ.get("CODEX_HOME") or self._workspace.home / ".codex"
        self._add_settings(Path(codex, "config.toml"), _codex_servers)
        self._add_claude_settings(self._workspace.home, None)
        self._add_plugins(config_dir / "plugins")
        for name in (".claude", ".agents", ".tiller"):
            self._add_prompts(self._workspace.home / name)
        self._add_prompts(config_dir)

    def add_project_settings(self, folder: Path) -> None:
        self._add_claude_settings(folder, folder)
        self._add_settings(folder / ".mcp.json", self._mcp_json)
        self._add_settings(folder / ".tiller/config.toml", self._project_config)

    def add_project(self, folder: Path) -> None:
        self.add_project_settings(folder)
        self._add_plugins(folder / ".tiller/plugins")
        for name in (".claude", ".agents", ".tiller"):
            self._add_prompts(folder / name)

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
            for path, found in self.settings.items():
                found.hooks = [placed(hook, folder, main) for hook in found.hooks]
                if path.is_relative_to(folder) and main / path.relative_to(folder) in self.settings:
                    found.warnings = []
        for path, found in seen_from_here.settings.items():  # Its own files stay guarded too.
            own = self.settings.setdefault(path, FileSettings()).rules
            own += [rule for rule in found.rules if rule[0] != "allow" and rule not in own]

    def guards(self, *, runnable: bool) -> "Layer":
        """Deny and ask rules, and hooks. Unless those are `runnable`, what they guard asks."""
        kept = Layer(self._workspace, self._watch)
        kept.errors = self.errors
        for path, found in self.settings.items():
            rules = [rule for rule in found.rules if rule[0] != "allow"]
            kept.settings[path] = FileSettings(
                rules, found.hooks if runnable else _off(found.hooks)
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
        for what, names in self._ignored.items():
            lines.append(f"Ignored: {what} in {first_few(names, 5)}.")
        return lines + self._warnings

    def _add_settings(self, path: Path, load: Callable[[Path], FileSettings]) -> None:
        if self._watch.exists(path):
            try:
                self.settings[path] = load(path)
            except UsageError as error:
                self.errors.append(error)

    def _add_claude_settings(self, folder: Path, project: Path | None) -> None:
        def load(path: Path) -> FileSettings:
            from engine.extensions.claude.settings import ClaudeSettings

            return ClaudeSettings(path, project, self._workspace).load()

        for name in ("settings.json", "settings.local.json"):
            self._add_settings(folder / ".claude" / name, load)
        if self._watch.exists(rules := folder / ".claude/rules"):
            self._warnings.append(f"Ignored: {rules}. Import its files from CLAUDE.md.")

    def _mcp_json(self, path: Path) -> FileSettings:
        from engine.extensions.mcp.mcp_json import load_mcp_json

        servers, warnings = load_mcp_json(path, self._workspace.environ)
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
            found.warnings.append(f"Ignored in {path}: {', '.join(ignored)}.")
        return found

    def _add_plugins(self, folder: Path) -> None:
        if not self._watch.exists(folder):
            return
        from engine.extensions.plugins.manifest import load_plugins

        plugins, warnings = load_plugins(folder)
        self._warnings += warnings
        for plugin in plugins:
            self._watch.exists(plugin.folder / "plugin.json")
            self.plugins[plugin.name] = plugin
            self._add_each(self.skills, plugin.folder / "skills", self._skill_files, parse_skill)

    def _add_prompts(self, top: Path) -> None:
        self._add_each(self.skills, top / "skills", self._skill_files, parse_skill)
        if top.name != ".agents":
            self._add_each(self.commands, top / "commands", self._markdown_files, parse_command)
            self._add_each(self.agents, top / "agents", self._markdown_files, parse_agent)

    def _skill_files(self, folder: Path) -> Iterator[Path]:
        for skill in self._watch.children(folder):
            yield from (p for p in self._watch.children(skill) if p.name.lower() == "skill.md")

    def _markdown_files(self, folder: Path) -> Iterator[Path]:
        found = (path for path in self._watch.walk(folder) if path.suffix.lower() == ".md")
        return (path for path in found if not path.name.startswith("."))

    def _add_each(
        self,
        known: dict[str, Named],
        folder: Path,
        find: Callable[[Path], Iterable[Path]],
        parse: Callable[[Document, Path], tuple[Named, list[str]]],
    ) -> None:
        try:
            files = list(find(folder)) if self._watch.exists(folder) else []
        except BadFile as error:
            files = []
            self._warnings.append(f"Skipped: {error}")
        for path in filter(self._watch.exists, files):
            try:
                found, ignored = parse(document := read_document(path), folder)
            except BadFile as error:
                self._warnings.append(f"Skipped: {error}")
                continue
            known[found.name] = found
            self._warnings += document.misspelt(_KEYS[type(found)])
            for what in ignored:
                self._ignored.setdefault(what, []).append(found.name)
