"""Which paths a confined command may write, only read, or not see."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from engine import paths
from engine.tools.output import spill_dir
from engine.tools.workspace import Workspace, real

_AGENT_SETTINGS = (".tiller", ".claude")
_GIT_SETTINGS = ("hooks", "config", "config.worktree", "commondir", "gitdir")


class Layout(Struct, frozen=True):
    """Paths are free of links. Of two that hold a file, the deeper one decides."""

    writable: tuple[Path, ...] = ()
    guarded: tuple[Path, ...] = ()  # read-only, where they exist
    hidden: tuple[Path, ...] = ()
    shown: tuple[Path, ...] = ()  # read-only, inside a hidden folder
    reserved: tuple[Path, ...] = ()  # guarded folders that must not be created either
    network: bool = True


def within(path: Path, folders: Sequence[Path]) -> bool:
    name = f"{path}/"
    return any(name.startswith(os.path.join(folder, "")) for folder in folders)


def temporary_folders(workspace: Workspace) -> list[Path]:
    names = (workspace.environ.get("TMPDIR", ""), "/tmp", "/var/tmp")
    return [real(Path(name)) for name in names if os.path.isabs(name)]


def user_cache(workspace: Workspace) -> Path:
    name = workspace.environ.get("XDG_CACHE_HOME", "")
    return real(Path(name) if os.path.isabs(name) else workspace.home / ".cache")


def plan(workspace: Workspace, folders: Sequence[Path], network: bool) -> Layout:
    """`folders` may be written, besides the workspace. Blocking."""
    own = (paths.config_dir(), paths.data_dir(), paths.cache_dir())
    hidden = [real(paths.make_private(folder)) for folder in own]
    writable, guarded = [*workspace.roots, *folders], list[Path]()
    reserved = [root / name for root in workspace.roots for name in _AGENT_SETTINGS]
    for root in workspace.roots:
        if top := next((each for each in (root, *root.parents) if _is_checkout(each)), None):
            reserved += [top / name for name in _AGENT_SETTINGS]
            if (top / ".git").is_file():
                guarded.append(top / ".git")
            if store := _git_store(top):
                writable.append(store)
                reserved.append(store / "hooks")
                guarded += _git_settings(store)
    # A project may be kept inside $TILLER_HOME.
    project = [workspace.cwd] if workspace.cwd not in hidden else []
    writable = [path for path in writable if within(path, project) or not within(path, hidden)]
    if runtime := workspace.environ.get("XDG_RUNTIME_DIR"):
        hidden.append(real(Path(runtime, "bus")))  # the keyring answers there
    return Layout(
        writable=tuple(path for path in dict.fromkeys(writable) if _is_still_there(path)),
        guarded=tuple(dict.fromkeys(map(real, guarded + reserved))),
        hidden=tuple(filter(os.path.exists, dict.fromkeys(hidden))),
        shown=(real(paths.make_private(spill_dir())),),
        reserved=tuple(path for path in dict.fromkeys(reserved) if within(path, writable)),
        network=network,
    )


def _is_still_there(path: Path) -> bool:
    """A command may have put a link in a folder's place, to get at where that leads."""
    return os.path.exists(path) and real(path) == path


def _is_checkout(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")


def _git_store(top: Path) -> Path | None:
    """The folder that a commit writes to."""
    entry = top / ".git"
    if entry.is_dir():
        return entry
    # A command could have written this file, so the repository that it names must agree.
    with suppress(OSError, ValueError):
        named = real(top / os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip())
        if within(named, [parent / ".git/modules" for parent in top.parents]):
            return named
        back = real(named / os.fsdecode((named / "gitdir").read_bytes()).strip())
        store = named.parent.parent
        if named.parent.name == "worktrees" and back == entry and (store / "HEAD").is_file():
            return store
    return None


def _git_settings(store: Path) -> Iterator[Path]:
    yield from (store / name for name in _GIT_SETTINGS)
    for kind in ("worktrees", "modules"):
        for folder, children, files in os.walk(store / kind):
            if "HEAD" in files:
                children.clear()
                yield from _git_settings(Path(folder))
