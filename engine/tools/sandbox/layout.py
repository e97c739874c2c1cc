"""Which paths a confined command may write, only read, or not see."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from engine import paths
from engine.errors import TillerError
from engine.tools.output import spill_dir
from engine.tools.permissions.rules import Rule
from engine.tools.sandbox import checkouts, home, sockets
from engine.tools.sandbox.looks import Looks
from engine.tools.workspace import Workspace, real, within

_AGENT_SETTINGS = ".tiller .claude"
_PROTECTED = (
    f"{_AGENT_SETTINGS} .agents .codex .cursor .gemini .mcp.json AGENTS.md AGENTS.override.md "
    "CLAUDE.md CLAUDE.local.md .envrc .githooks .husky .pre-commit-config.yaml lefthook.yml "
    ".lefthook.yml lefthook-local.yml"
)
_PROTECTED_AT_HOME = (
    ".profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .zshrc .zshenv "
    ".zprofile .zlogin .zlogout .gitconfig .config .local/bin .ssh"
)
_RUN_BY_TILLER = ("git", "git-lfs", "rg", "bash", "ssh", "ssh-keygen", "gpg")
_MOST_RULED = 500


class Grant(Struct, frozen=True):
    """What one command is given."""

    strict: bool = False  # as in `sandbox` mode
    network: bool = True
    for_git: bool = False  # git may rewrite its config and the protected files; both are checked
    rules: tuple[Rule, ...] = ()  # deny and ask rules for files, which its words may not show


class Layout(Struct, frozen=True):
    """Paths are free of links. Of two that hold a file, the deeper one decides."""

    writable: tuple[Path, ...] = ()
    guarded: tuple[Path, ...] = ()  # read-only
    hidden: tuple[Path, ...] = ()
    shown: tuple[Path, ...] = ()  # read-only, inside a hidden folder
    replaced: tuple[tuple[Path, Path], ...] = ()  # files, each with the one that stands in for it
    answering: tuple[Path, ...] = ()  # folders whose sockets may be reached
    network: bool = True
    strict: bool = False


class Plan(Struct, frozen=True):
    layout: Layout
    protected: tuple[Path, ...]  # in the work tree, whether or not they exist
    tops: tuple[Path, ...]  # of the workspace's repositories
    looks: Looks


def temporary_folders(workspace: Workspace) -> list[Path]:
    names = (workspace.environ.get("TMPDIR", ""), "/tmp", "/var/tmp")
    return [real(Path(name)) for name in names if os.path.isabs(name)]


def signing_folder() -> Path:
    return real(paths.make_private(paths.cache_dir() / "signing"))


def plan(
    workspace: Workspace, folders: Sequence[Path], grant: Grant, covered: frozenset[Path]
) -> Plan:
    """`folders` may be written, besides the workspace. `covered` are sockets. Blocking."""
    looks = Looks()
    own = (paths.config_dir(), paths.data_dir(), paths.cache_dir())
    hidden = [real(paths.make_private(folder)) for folder in own]
    shown, replaced = [real(paths.make_private(spill_dir()))], [*home.ssh_settings(looks)]
    tops = [top for root in workspace.roots if (top := checkouts.top_of(root, looks))]
    stores = {top: store for top in tops if (store := checkouts.store_of(top))}
    writable = [*workspace.roots, *folders, *stores.values(), *_caches(workspace, grant)]
    # Git takes a worktree that it cannot see for one that is gone.
    shown.append(worktrees := real(paths.worktrees_dir()))
    # A project may be kept inside $TILLER_HOME.
    project = [worktrees, workspace.cwd] if workspace.cwd not in hidden else [worktrees]
    writable = [path for path in writable if within(path, project) or not within(path, hidden)]
    writable = [path for path in (*writable, home.own_cache()) if _is_still_there(path, looks)]

    protected = [
        p for p in _protected(workspace, tops, stores, grant, looks) if within(p, writable)
    ]
    guarded = [top / ".git" for top in tops if (top / ".git").is_file()]
    for hooks in (store / "hooks" for store in stores.values()):
        with suppress(OSError):
            hooks.mkdir()  # only what exists can be made read-only
        guarded.append(hooks)
    if not grant.for_git:
        guarded += protected
        guarded += (p for store in stores.values() for p in checkouts.settings_of(store, looks))
    if runtime := workspace.environ.get("XDG_RUNTIME_DIR"):
        hidden.append(Path(runtime, "bus"))  # the keyring answers there
    answering = []
    if grant.strict:
        home.link_caches(workspace, looks)
        guarded += _tillers_program(workspace)
        guarded += _ruled(workspace, grant.rules, "edit", looks)
        hidden += _ruled(workspace, grant.rules, "read", looks)
        secret = [*_found(list(home.credential_stores(workspace)), looks), *sorted(covered)]
        hidden += (p for p in secret if not any(within(root, [p]) for root in workspace.roots))
        shown += [signing_folder(), *home.public_files(workspace, looks)]
        replaced += home.without_secrets(workspace, looks)
        answering = [signing_folder(), *filter(os.path.isdir, sockets.HARMLESS_FOLDERS)]
    hidden = list(_found(hidden, looks))
    layout = Layout(
        writable=tuple(dict.fromkeys(writable)),
        guarded=_found(guarded, looks),
        hidden=tuple(p for p in hidden if within(p, project) or not within(p.parent, hidden)),
        shown=_found(shown, looks),
        replaced=tuple(pair for pair in replaced if looks.exists(pair[1])),
        answering=tuple(answering),
        network=grant.network,
        strict=grant.strict,
    )
    return Plan(layout, tuple(dict.fromkeys(protected)), tuple(dict.fromkeys(tops)), looks)


def _caches(workspace: Workspace, grant: Grant) -> Iterator[Path]:
    if not grant.strict:
        with suppress(OSError):
            home.user_cache(workspace).mkdir(mode=0o700, exist_ok=True)
        yield home.user_cache(workspace)
    if grant.network or not grant.strict:
        yield from home.download_stores(workspace)


def _protected(
    workspace: Workspace, tops: list[Path], stores: dict[Path, Path], grant: Grant, looks: Looks
) -> Iterator[Path]:
    names = (_PROTECTED if grant.strict else _AGENT_SETTINGS).split()
    yield from (folder / name for folder in (*workspace.roots, *tops) for name in names)
    if grant.strict:
        if within(workspace.home, workspace.roots):
            yield from (workspace.home / name for name in _PROTECTED_AT_HOME.split())
        # As `.venv/bin` often is, a folder on the PATH may be writable.
        path = filter(os.path.isabs, workspace.environ.get("PATH", "").split(os.pathsep))
        yield from (real(Path(folder)) / name for folder in path for name in _RUN_BY_TILLER)
        for top, store in stores.items():
            yield from sorted(checkouts.named_by_settings(top, store, workspace.environ, looks))


def protected_places(workspace: Workspace, looks: Looks) -> list[Path]:
    """In `sandbox` mode. Blocking."""
    tops = [top for root in workspace.roots if (top := checkouts.top_of(root, looks))]
    stores = {top: store for top in tops if (store := checkouts.store_of(top))}
    places = _protected(workspace, tops, stores, Grant(strict=True), looks)
    return [*map(real, filter(workspace.holds, places)), *_tillers_program(workspace)]


def _tillers_program(workspace: Workspace) -> list[Path]:
    """Unless it is what the user is working on."""
    folders = map(real, (Path(sys.prefix), Path(sys.base_prefix), Path(paths.__file__).parents[1]))
    return [folder for folder in folders if not within(workspace.cwd, [folder])]


def _ruled(workspace: Workspace, rules: Sequence[Rule], access: str, looks: Looks) -> list[Path]:
    """What these rules cover: in the workspace, and under the folder that each one names."""
    if not (rules := [rule for rule in rules if rule.restricts(access)]):
        return []

    def covered(path: Path) -> bool:
        return any(rule.covers_path(access, path) for rule in rules)

    found: list[Path] = []
    named = (rule.start for rule in rules if rule.start and rule.start != Path("/"))
    for start in dict.fromkeys((*named, *workspace.roots)):
        if not looks.exists(start) or within(start, found):
            continue
        if covered(start) or (start.is_dir() and covered(start / "\1")):
            found.append(start)
            continue
        for path in (Path(entry.path) for entry in checkouts.walk(start, looks)):
            if covered(path) and not within(path, found):
                found.append(path)
            if len(found) > _MOST_RULED:
                raise TillerError(
                    f"The deny and ask rules cover over {_MOST_RULED} files, too many for the "
                    "sandbox to guard one by one. The user can name their folder in the rule."
                )
    return found


def _found(named: Sequence[Path], looks: Looks) -> tuple[Path, ...]:
    targets = (real(path) for path in named if looks.exists(path))
    return tuple(path for path in dict.fromkeys(targets) if looks.exists(path))


def _is_still_there(path: Path, looks: Looks) -> bool:
    """A command may have put a link in a folder's place, to get at where that leads."""
    return looks.exists(path) and real(path) == path
