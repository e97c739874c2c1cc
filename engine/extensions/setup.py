"""The set-up in force in a folder: the home folder's, and the project's once it is trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine import paths
from engine.config.consent import Consent, word_for
from engine.config.files import BadFile
from engine.config.hooks import HookConfig
from engine.config.mcp import McpServerConfig
from engine.config.permissions import PermissionsConfig
from engine.extensions.agents import AgentFile
from engine.extensions.commands import PromptCommand
from engine.extensions.files import Watch, project_folders
from engine.extensions.layer import Layer
from engine.extensions.remembered import Guards
from engine.extensions.settings import RuleKind
from engine.extensions.skills import Skill
from engine.extensions.trust import (
    TrustRequest,
    covered_files,
    digest_of,
    grant_trust,
    last_granted,
    standing,
)
from engine.extensions.trust_summary import summarize
from engine.extensions.wishes import find_wishes
from engine.extensions.worktrees import counterparts
from engine.tools.workspace import Workspace

if TYPE_CHECKING:
    from engine.extensions.plugins.manifest import Plugin

__all__ = ["Setup", "TrustRequest", "grant_trust", "load_setup"]

MAX_WARNINGS = 10


@dataclass(frozen=True)
class Setup:
    """The user's own `config.toml` is not part of it."""

    permissions: PermissionsConfig = field(default_factory=PermissionsConfig)
    hooks: tuple[HookConfig, ...] = ()
    mcp: dict[str, McpServerConfig] = field(default_factory=dict)
    skills: dict[str, Skill] = field(default_factory=dict)
    commands: dict[str, PromptCommand] = field(default_factory=dict)
    agents: dict[str, AgentFile] = field(default_factory=dict)
    plugins: "tuple[Plugin, ...]" = ()
    warnings: tuple[str, ...] = ()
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


def load_setup(
    cwd: Path, environ: Mapping[str, str], *, trust: bool = False, accepted: str | None = None
) -> Setup:
    """Blocking. Raises UsageError for a mistake in a file whose guards are in force.

    `accepted` is the digest that this session has trusted before.
    """
    workspace, watch = Workspace(cwd, environ, ()), Watch()
    folders = project_folders(cwd, workspace.home)
    home, project = Layer(workspace, watch), Layer(workspace, watch)
    home.add_home(paths.config_dir())
    try:
        files = covered_files(folders, watch)
        digest = digest_of(files) if files else None
    except BadFile as error:
        if trust or standing(folders, None, watch, accepted) == "changed":
            raise
        return _combine([home], watch, notes=[f"This folder's set-up is ignored: {error}"])
    wishes = find_wishes(workspace, folders, watch)
    consent = Consent(trust, accepted)
    wanting = not all(map(consent.covers, wishes.all))
    if digest and (mains := counterparts(folders)):
        project.add_worktree(mains)
    elif digest:
        for folder in folders:
            project.add_project(folder)
    guards, gone = Guards.of(project), Guards()
    everything = " ".join(filter(None, (digest, *map(word_for, wishes.all), guards.word)))
    status = "trusted" if trust or not digest else standing(folders, digest, watch, accepted)
    place, granted = last_granted(folders) or (workspace.cwd, "")
    if not (trust or (digest and status == "trusted") or granted == everything):
        place, granted = (workspace.cwd, accepted) if accepted else (place, granted)
        if (gone := Guards.in_digest(granted, place, workspace.cwd).without(guards)).describe():
            status = "changed"
    request = None
    if wanting or status != "trusted":
        if summary := summarize(project, workspace.cwd, wishes, files, gone.describe()):
            changed = status in ("changed", "reworded") or (bool(digest) and status == "trusted")
            request = TrustRequest(summary, everything, changed, imports=bool(wishes.imports))
        else:
            return _combine([home], watch, notes=project.warnings())
    if status == "trusted":
        anything = digest or wishes.all or accepted
        return replace(
            _combine([home, project], watch, request), digest=everything if anything else None
        )
    if status == "new":
        return _combine([home], watch, request)
    # An edit must not lift the limits that the user has come to rely on.
    kept = project.guards(runnable=status == "reworded")
    kept.settings[workspace.cwd] = gone.settings()
    return _combine([home, kept], watch, request)


def _combine(
    layers: Sequence[Layer],
    watch: Watch,
    untrusted: TrustRequest | None = None,
    notes: Sequence[str] = (),
) -> Setup:
    for layer in layers:
        if layer.errors:
            raise layer.errors[0]
    files = [found for layer in layers for found in layer.settings.values()]

    def rules(wanted: RuleKind) -> tuple[str, ...]:
        return tuple(dict.fromkeys(r for f in files for kind, r in f.rules if kind == wanted))

    notes = [*notes, *paths.config_ignored()]
    hooks = {repr(hook): hook for found in files for hook in found.hooks}
    warnings = [*dict.fromkeys([*(line for layer in layers for line in layer.warnings()), *notes])]
    if (more := len(warnings) - MAX_WARNINGS) > 0:
        warnings[MAX_WARNINGS:] = [f"And {more:,} more about the set-up."]
    return Setup(
        PermissionsConfig(allow=rules("allow"), deny=rules("deny"), ask=rules("ask")),
        tuple(hooks.values()),
        {name: server for found in files for name, server in found.mcp.items()},
        {name: skill for layer in layers for name, skill in layer.skills.items()},
        {name: command for layer in layers for name, command in layer.commands.items()},
        {name: agent for layer in layers for name, agent in layer.agents.items()},
        tuple({name: p for layer in layers for name, p in layer.plugins.items()}.values()),
        tuple(warnings),
        untrusted,
        watch,
        worktree_setup=next(filter(None, (f.worktree_setup for f in reversed(files))), None),
    )
