"""Files that an allow rule is not enough for."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from engine import paths
from engine.tools.globs import translate
from engine.tools.workspace import Workspace, real

_PROTECTED = {
    "git runs what its hooks and config name": (
        ".git .git/hooks/** .git/**/hooks/** .git/**/config .git/**/config.worktree "
        ".git/**/commondir .gitconfig .config/git/** .githooks/** .husky/**"
    ),
    "shells run it when they start or enter the folder": (
        ".envrc .profile .bashrc .bash_{profile,login,logout,aliases} "
        ".{zshrc,zshenv,zprofile,zlogin,zlogout,cshrc,tcshrc,kshrc} .config/fish/**"
    ),
    "it instructs coding agents": "AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md",
    "it holds a coding agent's settings": (
        ".{tiller,claude,agents,codex,cursor,gemini}/** .mcp.json .claude.json"
    ),
    "it holds credentials": (
        ".{ssh,gnupg,aws,azure,kube}/** .config/{gcloud,gh}/** .docker/config.json "
        ".{netrc,npmrc,pypirc,git-credentials} .cargo/credentials* .gem/credentials"
    ),
    "the system runs it on a schedule or as a service": (
        "crontab cron.{d,hourly,daily,weekly,monthly}/** systemd/{user,system}/** "
        "*.{service,timer} Launch{Agents,Daemons}/** .config/autostart/**"
    ),
}
_RUNS_LATER = (
    "{GNU,}makefile {.,}justfile build.rs conftest.py setup.py package.json "
    ".github/{workflows,actions}/** .gitlab-ci.yml .circleci/** Jenkinsfile "
    ".pre-commit-config.yaml {docker-,}compose.{yml,yaml} {docker-,}compose.*.{yml,yaml}"
)


@cache
def _compiled(patterns: str) -> re.Pattern[str]:
    return re.compile(f"(?:^|/)(?:{'|'.join(map(translate, patterns.split()))})$", re.I | re.S)


def _names(path: Path, target: Path, workspace: Workspace) -> set[str]:
    names = set()
    for name in {Path(os.path.normpath(path)), target}:
        # A project that itself lies in a folder such as `.claude/worktrees` is an ordinary one.
        root = next((root for root in workspace.roots if name.is_relative_to(root)), None)
        names.add(str(name.relative_to(root.parent) if root else name))
    return names


def protected_why(
    path: Path, workspace: Workspace, is_scratch: Callable[[Path], bool]
) -> str | None:
    """Why a write to this path asks in every mode."""
    target = real(path)
    name = workspace.show(target)
    for folder in map(real, (paths.config_dir(), paths.data_dir(), paths.cache_dir())):
        # A project may be kept inside $TILLER_HOME.
        in_project = folder in workspace.cwd.parents and target.is_relative_to(workspace.cwd)
        in_project = in_project or target.is_relative_to(real(paths.worktrees_dir()))
        if target.is_relative_to(folder) and not in_project:
            return f"{name} is protected: it is one of Tiller's own files."
    names = _names(path, target, workspace)
    for why, patterns in _PROTECTED.items():
        if any(map(_compiled(patterns).search, names)):
            return f"{name} is protected: {why}."
    return (
        None
        if workspace.holds(target) or is_scratch(target)
        else f"{name} is outside the workspace."
    )


def runs_later(path: Path, workspace: Workspace) -> bool:
    return any(map(_compiled(_RUNS_LATER).search, _names(path, real(path), workspace)))
