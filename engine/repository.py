"""What a repository's own settings make git do, even when it is only asked to read. Blocking.

A clone has no such settings, but a folder that came as an archive brings its maker's.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from engine import paths
from engine.config.consent import Consent
from engine.git import own_folder, top_of
from engine.process.git import INERT, OFFLINE, Git

SECONDS = 10  # a config can include a named pipe
_MOST_REPOSITORIES = 200

# These match `key=value`.
_RUNS = re.compile(
    r"(?:core\.fsmonitor|filter\..*\.(?:clean|smudge|process)|diff\.external|merge\..*\.driver"
    r"|diff\..*\.(?:command|textconv)|gpg\.(?:.*\.)?program|core\.alternaterefscommand"
    r"|hook\..*\.command|lfs\.(?:extension\..*\.(?:clean|smudge)|customtransfer\..*\.path))=.+"
    r"|diff\.submodule=diff|blame\.ignorerevsfile=(?:[/~%].*|.*\.\..*)",
    re.I | re.S,
)
_ORDINARY = re.compile(
    r"core\.fsmonitor=(?:true|false)"
    r"|filter\.lfs\.\w+=git-lfs (?:clean|smudge|filter-process)(?: --skip)?(?:(?: --)? %f)?"
)
# A partial clone fetches what it lacks in the middle of any command, and so does Git LFS.
_FETCHES = re.compile(r"(?:remote\..*\.promisor|extensions\.partialclone)=.*", re.I | re.S)
_RUNS_TO_FETCH = re.compile(
    r"(?:core\.(?:sshcommand|gitproxy|askpass)|credential\.(?:.*\.)?helper|protocol\.(?:.*\.)?allow"
    r"|remote\..*\.(?:uploadpack|vcs)|url\..*\.insteadof|gc\.recentobjectshook)=.+"
    r"|remote\..*\.url=(?!https://|ssh://|[\w.-]+@[\w.-]+:).*",
    re.I | re.S,
)
_READING_HOOKS = ("post-index-change",)
_FETCHING_HOOKS = ("reference-transaction", "pre-auto-gc")
_CHECKOUT_HOOKS = ("post-checkout",)

_listed: dict[Path, tuple[object, list[str]]] = {}  # by index: its stamp, and its submodules


class Wish(NamedTuple):
    """A setting or hook with which git would run a program, or read beyond the repository."""

    file: Path
    what: str
    key: str | None = None  # of the setting, if that can be overridden on the command line
    is_hook: bool = False

    def __str__(self) -> str:
        return f"{self.what} in {self.file}"


def wishes(folder: Path, environ: Mapping[str, str], *, checkout: bool = False) -> list[Wish]:
    """Those of the folder's repository and of its submodules. `checkout` adds a new worktree's."""
    found: list[Wish] = []
    tops = [Path(os.path.realpath(holder))] if (holder := top_of(folder)) else []
    for count, top in enumerate(tops):
        try:
            if count == _MOST_REPOSITORIES:
                return [*found, Wish(tops[0], f"over {count} submodules, too many to check")]
            found += _wishes_of(top, environ, checkout)
            tops += (inner for inner in submodules(top, environ) if inner not in tops)
        except subprocess.TimeoutExpired:
            found.append(Wish(top / ".git", "settings that git never finishes reading"))
    return list(dict.fromkeys(found))


def untrusted(folder: Path, environ: Mapping[str, str], consent: Consent) -> list[Wish]:
    return [wish for wish in wishes(folder, environ) if not consent.covers(str(wish))]


def overrides(refused: Sequence[Wish]) -> list[str] | None:
    """Options that, with `INERT`, make git ignore these. None if there are no such options."""
    options = []
    for wish in refused:
        if wish.key:
            options += ["-c", f"{wish.key}="]
            if wish.key.startswith("filter."):
                options += ["-c", f"{wish.key.rpartition('.')[0]}.required=false"]
        elif not wish.is_hook:
            return None
    return options


def refusal(refused: Sequence[Wish]) -> str:
    return (
        f"Git would obey {refused[0]}, which is not trusted. "
        "Trust it when Tiller starts in that repository, or pass --trust."
    )


def is_tracked(file: Path, top: Path, environ: Mapping[str, str]) -> bool:
    try:
        return bool(ask(top, environ, *INERT, "--literal-pathspecs", "ls-files", "--", str(file)))
    except subprocess.TimeoutExpired:
        return False


def committed_files(folder: Path, environ: Mapping[str, str], *, ever: bool) -> set[Path] | None:
    """Of the whole repository, deleted ones too. None if git takes too long to list them."""
    now = ("ls-files", "--with-tree=HEAD")
    log = ("log", "--all", "--reflog", "--name-only", "--no-renames", "--format=", "-m", "--root")
    try:
        top = folder / ask(folder, environ, "rev-parse", "--show-cdup").strip()
        said = ask(top, environ, *INERT, *((*log, "--no-show-signature") if ever else now), "-z")
    except subprocess.TimeoutExpired:
        return None
    return {Path(os.path.normpath(top / name)) for name in set(said.split("\0")) if name}


def tracked_but_ignored(folder: Path) -> list[str]:
    """Regular files, by their paths from that folder."""
    try:
        said = ask(folder, os.environ, *INERT, "ls-files", "-ciz", "--exclude-standard")
    except subprocess.TimeoutExpired:
        return []
    found = ((name, os.path.join(os.path.realpath(folder), name)) for name in said.split("\0"))
    return [name for name, at in found if os.path.isfile(at) and os.path.realpath(at) == at]


def _wishes_of(top: Path, environ: Mapping[str, str], checkout: bool) -> Iterator[Wish]:
    def place(*question: str) -> Path | None:
        return located(ask(top, environ, "rev-parse", *question).removesuffix("\n"))

    def located(answer: str) -> Path | None:
        return Path(os.path.realpath(top / answer)) if answer else None

    both = ask(top, environ, "rev-parse", "--absolute-git-dir", "--git-path", "hooks")
    if both.count("\n") == 2:
        own, hooks = map(located, both.split("\n")[:2])
    else:  # No answer, or a name holds a line break.
        own, hooks = place("--absolute-git-dir"), place("--git-path", "hooks")
    if not own:
        return  # Git refuses this folder, or is not installed.
    settings = list(_settings(top, environ, "--local"))
    if os.path.lexists(extra := own / "config.worktree"):
        settings += _settings(top, environ, "--file", str(extra))
    lines = [f"{key}={value}" for _, key, value in settings]
    partial = any(map(_FETCHES.fullmatch, lines))
    fetches = partial or (checkout and _uses_lfs(top, environ))
    for (file, key, value), line in zip(settings, lines, strict=True):
        runs = _RUNS.fullmatch(line) and not _ORDINARY.fullmatch(line)
        if runs or (fetches and _RUNS_TO_FETCH.fullmatch(line)):
            # Git takes the first `=` of an option for the end of the key.
            yield Wish(file, f"{key} = {value}", None if "=" in key else key)
        elif key == "core.worktree" and place("--show-toplevel") not in (top, None):
            yield Wish(file, f"{key} = {value}")
    names = [*_READING_HOOKS, *_FETCHING_HOOKS * (partial or checkout), *_CHECKOUT_HOOKS * checkout]
    hooks = hooks or own / "hooks"
    if found := [name for name in names if os.access(hooks / name, os.X_OK)]:
        chosen_here = any(key == "core.hookspath" for _, key, _ in settings)
        common = place("--git-common-dir") or own
        by_default = hooks == Path(os.path.realpath(common / "hooks"))
        named = ask(top, environ, "config", "--path", "core.hooksPath")
        if chosen_here or by_default or not os.path.isabs(named):  # else they are the user's own
            yield from (Wish(hooks, f"the hook {name}", is_hook=True) for name in found)


def _uses_lfs(top: Path, environ: Mapping[str, str]) -> bool:
    return bool(ask(top, environ, *INERT, "ls-files", "--", ":(attr:filter=lfs)"))


def _settings(
    top: Path, environ: Mapping[str, str], *which: str
) -> Iterator[tuple[Path, str, str]]:
    said = ask(top, environ, "config", *which, "--includes", "--show-origin", "--list", "-z")
    parts = said.split("\0")
    for origin, entry in zip(parts[::2], parts[1::2], strict=False):
        key, _, value = entry.partition("\n")
        yield Path(os.path.realpath(top / origin.removeprefix("file:"))), key, value


def submodules(top: Path, environ: Mapping[str, str]) -> list[Path]:
    """The index names them, whatever `.gitmodules` says."""
    index = Path(top, environ.get("GIT_INDEX_FILE") or own_folder(top) / "index")
    stamp = paths.stamp(index)
    # Listing a large index takes long enough to be felt before each command.
    if not (stamp and (known := _listed.get(index)) and known[0] == stamp):
        listing = "\0" + ask(top, environ, *INERT, "ls-files", "--stage", "-z")
        _listed[index] = known = stamp, re.findall(r"\x00160000 [^\t]*\t([^\0]*)", listing)
    folders = (top / name for name in known[1])
    return [Path(os.path.realpath(each)) for each in folders if os.path.lexists(each / ".git")]


def ask(top: Path, environ: Mapping[str, str], *args: str) -> str:
    """Git's answer, which is empty if there is no git. Raises TimeoutExpired."""
    try:
        return os.fsdecode(Git(top, {**environ, **OFFLINE}).output_within(SECONDS, *args))
    except OSError:
        return ""
