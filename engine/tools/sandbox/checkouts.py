"""Where a repository keeps what git runs: its settings, its hooks, and the files that they name."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine.errors import TillerError
from engine.process.git import INERT
from engine.repository import SECONDS, ask, submodules
from engine.tools.sandbox.looks import Looks
from engine.tools.workspace import real, within

CONFIGS = ("config", "config.worktree")
_SETTINGS = ("hooks", *CONFIGS, "commondir", "gitdir")
_MOST_FOLDERS = 5000
# A build or an install makes these again.
_REBUILT = (
    "node_modules .venv venv __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox "
    ".nox .eggs htmlcov build dist target out .next .nuxt .svelte-kit .turbo .parcel-cache .vite "
    ".cache .gradle coverage .nyc_output _build"
)
REBUILT = frozenset(_REBUILT.split())


def said(folder: Path, environ: Mapping[str, str], *question: str) -> str:
    try:
        return ask(folder, environ, *(INERT if question[0] != "config" else ()), *question)
    except subprocess.TimeoutExpired:
        raise TillerError(
            f"Nothing ran: git {question[0]} did not answer within {SECONDS} s in {folder}, so "
            "the sandbox cannot tell what to guard. The user should look at that repository."
        ) from None


def top_of(folder: Path, looks: Looks) -> Path | None:
    for each in (folder, *folder.parents):
        entry = each / ".git"
        if looks.exists(entry) and (os.path.isfile(entry) or _has_head(entry)):
            return each
        if os.path.isdir(entry):
            looks.listed(str(entry))  # it may yet become one
    return None


def _has_head(store: Path) -> bool:
    return os.path.isfile(store / "HEAD")


def store_of(top: Path) -> Path | None:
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
        if named.parent.name == "worktrees" and back == entry and _has_head(store):
            return store
    return None


def stores_in(store: Path, looks: Looks) -> Iterator[Path]:
    """It, and the folders of its worktrees and submodules."""
    yield store
    waiting = [store / "worktrees", store / "modules"]
    while waiting:
        folder = waiting.pop()
        if not looks.exists(folder) or os.path.islink(folder):
            continue
        if os.path.lexists(folder / "HEAD"):
            yield from stores_in(folder, looks)
        else:
            waiting += (folder / name for name in looks.names_in(folder))


def settings_of(store: Path, looks: Looks) -> list[Path]:
    return [each / name for each in stores_in(store, looks) for name in _SETTINGS]


def named_by_settings(
    top: Path, store: Path, environ: Mapping[str, str], looks: Looks
) -> set[Path]:
    """Included settings, a folder of hooks, and the scripts that hooks link to or settings run."""
    listing = said(top, environ, "config", "--list", "--show-origin", "-z")
    parts, hooks, found = listing.split("\0"), store / "hooks", set[Path]()
    home = environ.get("HOME", "~")
    for origin, entry in zip(parts[::2], parts[1::2], strict=False):
        key, _, value = entry.partition("\n")
        looks.exists(source := top / origin.removeprefix("file:"))
        value = home + value[1:] if value.startswith("~/") else value
        if key == "core.hookspath" and value:
            hooks = top / value
            found.add(hooks.parent if hooks.parent.name == ".husky" else hooks)
        elif key.startswith("include") and key.endswith(".path"):
            found.add(source.parent / value)
        elif key.startswith(("filter.", "diff.", "merge.", "alias.", "hook.", "core.fsmonitor")):
            words = (top / word.strip("!'\"") for word in value.split())
            found.update(filter(os.path.isfile, words))
    linked = (hooks / name for name in looks.names_in(hooks))
    found.update(real(hook) for hook in linked if os.path.islink(hook))
    return {real(path.parent) / path.name for path in map(Path, map(os.path.normpath, found))}


def walk(root: Path, looks: Looks | None = None) -> Iterator[os.DirEntry[str]]:
    """What is in a folder, the shallowest first, without what is built or installed there."""
    folders = [str(root)]
    for folder in folders:
        if looks:
            looks.listed(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                yield entry
                wanted = entry.name not in REBUILT and entry.name != ".git"
                if wanted and len(folders) < _MOST_FOLDERS and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)


def checkouts_in(roots: Sequence[Path], environ: Mapping[str, str]) -> set[Path]:
    """Those that a walk finds, bare ones too, and those that git would enter as submodules."""
    marks = (entry for root in roots for entry in walk(root) if entry.name in (".git", "HEAD"))
    tops = [Path(mark.path).parent for mark in marks]
    above = (top_of(root, Looks()) for root in roots)
    waiting = list(dict.fromkeys(filter(None, above)))
    for top in waiting:
        waiting += (inner for inner in submodules(top, environ) if inner not in waiting)
    return {*tops, *waiting}
