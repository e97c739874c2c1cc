"""Lists a project's files, without those that its ignore files name."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

RG_FLAGS = ("--no-config", "--hidden", "--no-require-git", "--glob=!.git", "--null")
_IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")  # the later one wins

# An ignore file's patterns, with the length of its folder's path.
_Ignores = tuple[tuple[int, "GitIgnoreSpec"], ...]


def project_files(root: Path) -> Iterator[str]:
    """Paths relative to `root`, in no set order. Links are left out. Blocking."""
    if not root.is_dir():
        return
    if rg := shutil.which("rg"):
        yield from _ask_ripgrep(rg, root)
    else:
        yield from _walk(root.absolute())


def _ask_ripgrep(rg: str, root: Path) -> Iterator[str]:
    with subprocess.Popen(
        [rg, "--files", *RG_FLAGS],
        cwd=root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout
        rest = b""
        try:
            while chunk := process.stdout.read(1 << 16):
                *names, rest = (rest + chunk).split(b"\0")
                yield from map(os.fsdecode, names)
        finally:
            process.kill()


def _walk(root: Path) -> Iterator[str]:
    inherited: _Ignores = ()
    for folder in [root, *root.parents][:0:-1]:
        inherited += _ignores_in(os.path.join(folder, ""))
    top = os.path.join(root, "")
    pending = [(top, inherited)]
    while pending:
        prefix, ignores = pending.pop()
        ignores += _ignores_in(prefix)
        with suppress(OSError), os.scandir(prefix) as entries:
            for entry in entries:
                if entry.name == ".git":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if not _ignored(entry.path + "/", ignores):
                        pending.append((entry.path + "/", ignores))
                elif entry.is_file(follow_symlinks=False) and not _ignored(entry.path, ignores):
                    yield entry.path[len(top) :]


def _ignores_in(prefix: str) -> _Ignores:
    from pathspec import GitIgnoreSpec

    patterns = []
    for name in _IGNORE_FILES:
        if os.path.isfile(prefix + name):
            with suppress(OSError):
                for line in Path(prefix + name).read_text("utf-8-sig", "replace").splitlines():
                    with suppress(ValueError):  # git skips a malformed line too
                        patterns += GitIgnoreSpec.from_lines([line]).patterns
    return ((len(prefix), GitIgnoreSpec(patterns)),) if patterns else ()


def _ignored(path: str, ignores: _Ignores) -> bool:
    for start, spec in reversed(ignores):
        if (verdict := spec.check_file(path[start:]).include) is not None:
            return verdict
    return False
