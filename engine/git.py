"""What is true of git wherever Tiller runs or imitates it. It needs version 2.25 or later."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from engine.paths import stamp

# Git sets these for its hooks, editors and aliases. They tie a command to one checkout.
_CHECKOUT_VARIABLES = {
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
}
_HEAD = re.compile(r"ref: refs/heads/(\S+)|([0-9a-f]{40}|[0-9a-f]{64})")


class Head(NamedTuple):
    branch: str
    commit: str  # given only where there is no branch


def untied(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables with which git finds its checkout from the working directory."""
    return {name: value for name, value in environ.items() if name not in _CHECKOUT_VARIABLES}


def top_of(folder: Path) -> Path | None:
    """The root of the checkout that a folder is in."""
    upwards = chain([folder], folder.parents)
    return next((up for up in upwards if os.path.lexists(f"{up}/.git")), None)


def head_of(top: Path) -> Head | None:
    """None if only git can tell: with a reftable, the file names no real branch."""
    with suppress(OSError):
        if (file := own_folder(top) / "HEAD").is_file():
            with file.open("rb") as opened:
                head = _HEAD.fullmatch(opened.read(500).decode(errors="replace").strip())
            if head and head[1] != ".invalid":
                return Head(*head.groups(""))
    return None


def stamp_of(top: Path) -> list[tuple[int, ...] | None]:
    """It differs once the index or HEAD has been written."""
    own = own_folder(top)
    return [stamp(own / name, of_content=True) for name in ("index", "HEAD", "logs/HEAD")]


def own_folder(top: Path) -> Path:
    """A checkout's git folder. In a linked worktree or a submodule, `.git` is a file naming it."""
    return _named_in(top / ".git", "gitdir: ") or top / ".git"


def exclude_file(top: Path) -> Path:
    """All worktrees of a repository share it."""
    own = own_folder(top)
    return (_named_in(own / "commondir") or own) / "info" / "exclude"


def main_checkout(top: Path) -> Path | None:
    """Of a linked worktree, if that repository names it in turn: any folder can claim to be one."""
    own = Path(os.path.realpath(own_folder(top)))
    back = _named_in(own / "gitdir")
    linked = own.parent.parts[-2:] == (".git", "worktrees")
    named = back and os.path.realpath(back) == os.path.join(os.path.realpath(top), ".git")
    return own.parents[2] if linked and named else None


def in_main_checkout(folder: Path) -> Path:
    """What a repository's worktrees share is kept under this name. The folder is free of links."""
    main = (top := top_of(folder)) and main_checkout(top)
    return main / folder.relative_to(top) if top and main else folder


def _named_in(file: Path, label: str = "") -> Path | None:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                line = os.fsdecode(opened.read(4096)).partition("\0")[0].rstrip("\r\n")
            return file.parent / line.removeprefix(label)
    return None


def complaint(stderr: bytes, status: int) -> str:
    """Why git failed, with its advice, and without the progress and warnings that came first."""
    said = stderr.decode(errors="replace")
    start = re.search(r"(?m)^(fatal|error): ", said)
    lines = said[start.end() if start else 0 :].expandtabs(2).splitlines()
    return "\n".join(filter(str.strip, lines))[:1000] or f"status {status}"
