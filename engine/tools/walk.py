"""Lists a project's files, without the untracked ones that its ignore files name."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from engine.git import top_of
from engine.ignores import NO_RULES, Rules, ignored, rules_in
from engine.repository import tracked_but_ignored


def project_files(root: Path, *, ignored_too: bool = False) -> Iterator[str]:
    """Paths relative to `root`, in no set order. Links are left out. Blocking."""
    if not root.is_dir():
        return
    yield from (tracked := set(() if ignored_too else tracked_but_ignored(root)))
    rg = shutil.which("rg")
    found = _ask_ripgrep(rg, root, ignored_too) if rg else _walk(root.absolute(), ignored_too)
    yield from (name for name in found if name not in tracked)


def all_ignored(folder: Path) -> bool:
    """Whether a rule such as `dist/*` covers what it holds: whoever names it means those files."""
    if not folder.is_dir() or os.path.exists(folder / ".git"):
        return False
    rules = NO_RULES
    for up in reversed((folder, *folder.parents)):
        rules = _ignores_in(os.path.join(up, ""), rules)
    return ignored(str(folder / "any name"), rules)


def is_ignored(file: Path, root: Path) -> bool:
    """Whether the ignore files from `root` down name it, or a folder that holds it."""
    ignores = NO_RULES
    for part in file.relative_to(root).parts:
        ignores = _ignores_in(os.path.join(root, ""), ignores)
        root /= part
        if ignored(str(root) if root == file else f"{root}/", ignores):
            return True
    return False


def rg_flags(root: Path) -> list[str]:
    # Within a repository, --no-require-git would also apply the ignore files above it.
    flags = ["--no-config", "--hidden", "--glob=!.git", "--null"]
    return flags if top_of(root) else [*flags, "--no-require-git"]


def _ask_ripgrep(rg: str, root: Path, ignored_too: bool) -> Iterator[str]:
    with subprocess.Popen(
        [rg, "--files", *rg_flags(root.absolute()), *["--no-ignore"] * ignored_too],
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


def _walk(root: Path, ignored_too: bool) -> Iterator[str]:
    inherited = NO_RULES
    for folder in [root, *root.parents][:0:-1]:
        inherited = _ignores_in(os.path.join(folder, ""), inherited)
    top = os.path.join(root, "")
    pending = [(top, inherited)]
    while pending:
        prefix, ignores = pending.pop()
        ignores = NO_RULES if ignored_too else _ignores_in(prefix, ignores)
        with suppress(OSError), os.scandir(prefix) as entries:
            for entry in entries:
                if entry.name == ".git":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if not ignored(entry.path + "/", ignores):
                        pending.append((entry.path + "/", ignores))
                elif entry.is_file(follow_symlinks=False) and not ignored(entry.path, ignores):
                    yield entry.path[len(top) :]


def _ignores_in(prefix: str, inherited: Rules) -> Rules:
    return rules_in(prefix, inherited, (".gitignore", ".ignore"))
