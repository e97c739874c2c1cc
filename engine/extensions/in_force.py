"""Adds up the levels of a set-up, and applies the switches that reach across them."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from engine import paths
from engine.config.hooks import FoundHook, HookConfig
from engine.config.mcp import McpServerConfig
from engine.config.permissions import PermissionsConfig
from engine.extensions.agents import AgentFile
from engine.extensions.claude.options import Options, merged
from engine.extensions.files import Watch
from engine.extensions.layer import Layer
from engine.extensions.settings import FileSettings, RuleKind, first_few, folder_rule
from engine.extensions.skills import Skill, skill_named
from engine.extensions.trust import TrustRequest
from engine.tools.workspace import Workspace

if TYPE_CHECKING:
    from engine.extensions.plugins.manifest import Plugin

MAX_WARNINGS = 10

_Files = Sequence[tuple[Path, FileSettings]]


@dataclass(frozen=True)
class Setup:
    """The user's own `config.toml` is not part of it."""

    permissions: PermissionsConfig = field(default_factory=PermissionsConfig)
    hooks: tuple[HookConfig, ...] = ()
    mcp: dict[str, McpServerConfig] = field(default_factory=dict)
    skills: dict[str, Skill] = field(default_factory=dict)
    commands: dict[str, Skill] = field(default_factory=dict)
    agents: dict[str, AgentFile] = field(default_factory=dict)
    plugins: "tuple[Plugin, ...]" = ()
    options: Options = field(default_factory=Options)
    variables: dict[str, str] = field(default_factory=dict)  # for commands, hooks and servers
    warnings: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()  # on what is harmless, so each is said only once
    untrusted: TrustRequest | None = None
    watch: Watch = field(default_factory=Watch, compare=False, repr=False)
    digest: str | None = None  # of the project's, if that is trusted
    worktree_setup: str | None = None

    @property
    def trusted(self) -> bool:
        """Whether the user has said yes to this folder as it is. With no set-up, none was asked."""
        return bool(self.digest and not self.untrusted)

    def stale(self) -> bool:
        return self.watch.changed()

    @cached_property
    def prompts(self) -> dict[str, Skill]:
        """Skills and commands. Of two with one name, the skill counts."""
        return self.commands | self.skills

    def prompt_named(self, name: str) -> Skill | None:
        return skill_named(self.prompts, name)

    def rules_to_read(self, owners: Collection[str], cwd: Path) -> list[str]:
        """For the files of these skills and agents, where they are outside the project."""
        owned: list[Skill | AgentFile] = [*self.prompts.values(), *self.agents.values()]
        folders = {each.folder for each in owned if each.folder and each.owner in owners}
        return [folder_rule(each) for each in sorted(folders) if not each.is_relative_to(cwd)]


def combine(
    workspace: Workspace, watch: Watch, layers: Sequence[Layer], unapplied: Layer | None = None
) -> Setup:
    """`layers` run from the user's up to what overrules the project's. Of `unapplied`, only what
    is wrong with it is told."""
    options = merged(found.options for layer in layers for found in layer.settings.values())
    # The project loads the plugins that it alone enables, so that they need its trust.
    wanted = {*layers[0].options.plugins, *layers[-1].options.plugins}
    installed = Layer(workspace, watch, options)
    installed.add_installed(each for each in options.plugins if each in wanted)
    layers = [installed, *layers]
    for layer in layers:
        if layer.errors:
            raise layer.errors[0]
    files = [each for layer in layers for each in layer.settings.items()]
    skills = _overridden(
        {n: s for layer in layers for n, s in layer.prompts.skills.items()}, options
    )
    commands = {n: each for layer in layers for n, each in layer.prompts.commands.items()}
    commands = _overridden(commands, options)
    agents = {name: agent for layer in layers for name, agent in layer.prompts.agents.items()}
    owners: list[Skill | AgentFile] = [*(commands | skills).values(), *agents.values()]
    hooks = [hook for _, found in files for hook in found.hooks]
    hooks += [hook for each in owners for hook in each.hooks]
    told = [*layers, *filter(None, [unapplied])]
    remarks = [line for layer in told for line in layer.remarks()]
    return Setup(
        PermissionsConfig(
            allow=_rules("allow", files, options),
            deny=_rules("deny", files, options),
            ask=_rules("ask", files, options),
        ),
        tuple({repr(hook): hook for hook in _switched_on(hooks, files, options)}.values()),
        dict(_servers(files, options)),
        skills,
        commands,
        agents,
        tuple({name: p for layer in layers for name, p in layer.plugins.items()}.values()),
        options,
        _variables(files, options, workspace.environ),
        _bounded([*(line for layer in told for line in layer.warnings()), *paths.config_ignored()]),
        _bounded([*remarks, *_shadowed(layers[1], commands | skills)]),
        watch=watch,
        worktree_setup=next(filter(None, (f.worktree_setup for _, f in reversed(files))), None),
    )


def _bounded(lines: Sequence[str]) -> tuple[str, ...]:
    kept = list(dict.fromkeys(lines))
    if (more := len(kept) - MAX_WARNINGS) > 0:
        kept[MAX_WARNINGS:] = [f"And {more:,} more about the set-up."]
    return tuple(kept)


def _is_claudes(path: Path) -> bool:
    return path.suffix != ".toml"


def _rules(wanted: RuleKind, files: _Files, options: Options) -> tuple[str, ...]:
    if wanted == "allow" and options.allow_managed_permission_rules_only:
        files = [(path, found) for path, found in files if found.managed or not _is_claudes(path)]
    return tuple(dict.fromkeys(r for _, f in files for kind, r in f.rules if kind == wanted))


def _switched_on(
    hooks: Sequence[FoundHook], files: _Files, options: Options
) -> Iterator[FoundHook]:
    none_at_all = any(found.managed and found.options.disable_all_hooks for _, found in files)
    only_binding = options.disable_all_hooks or options.allow_managed_hooks_only
    urls = options.allowed_http_hook_urls
    for hook in hooks:
        posts = hook.headers is not None and urls is not None
        barred = posts and not any(fnmatchcase(hook.command, each) for each in urls or ())
        if not hook.claude or not (none_at_all or barred or (only_binding and not hook.binding)):
            yield hook


def _servers(files: _Files, options: Options) -> Iterator[tuple[str, McpServerConfig]]:
    if options.allow_managed_mcp_servers_only:
        managed = merged(found.options for _, found in files if found.managed)
        options = replace(options, allowed_mcp_servers=managed.allowed_mcp_servers)
    for path, found in files:
        for name, server in found.mcp.items():
            declined = path.name == ".mcp.json" and name in options.disabled_mcpjson_servers
            if not _is_claudes(path) or (options.admits(name, server) and not declined):
                yield name, server


def _variables(files: _Files, options: Options, environ: Mapping[str, str]) -> dict[str, str]:
    variables = options.variables
    if programs := [str(folder) for _, found in files for folder in found.programs]:
        path = variables.get("PATH") or environ.get("PATH", os.defpath)
        variables["PATH"] = os.pathsep.join([path, *programs])
    return variables


def _overridden(skills: Mapping[str, Skill], options: Options) -> dict[str, Skill]:
    wishes, kept = {name.lower(): how for name, how in options.skill_overrides.items()}, {}
    for name, skill in skills.items():
        match (wishes.get(name) or wishes.get(skill.alias, "")).lower():
            case "off":
                pass
            case "user-invocable-only":
                kept[name] = replace(skill, model_invocable=False)
            case "name-only":
                kept[name] = replace(skill, description="")
            case _:
                kept[name] = skill
    return kept


def _shadowed(home: Layer, in_force: Mapping[str, Skill]) -> list[str]:
    """Claude Code would pick the other one."""
    own = (home.prompts.commands | home.prompts.skills).values()
    both = [(each, in_force[each.name]) for each in own if each.name in in_force]
    names = [
        mine.name
        for mine, used in both
        if mine.path != used.path and ".claude" in mine.path.parts and ".claude" in used.path.parts
    ]
    return [f"The project's is used in place of your own: {first_few(names, 5)}."] if names else []
