"""The ignored files that a new worktree gets from the main checkout. Blocking."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath

from engine.config.load import load_config, load_toml
from engine.config.schema import Config
from engine.extensions.settings import first_few
from engine.process.git import INERT
from engine.worktrees.running import Runner

MOST_FILES = 10_000
MOST_BYTES = 500_000_000
_USUAL = (".env", ".env.*")
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md")
_INSTALLED = ("node_modules", ".venv", "venv", "vendor", "target")


def patterns_of(main: Path) -> list[str]:
    """Raises UsageError for a mistake in a config."""
    config = main / ".tiller/config.toml"
    named = load_toml(config, Config).worktree.copy if config.is_file() else None
    named = load_config().worktree.copy if named is None else named
    included: list[str] = []
    if (listing := main / ".worktreeinclude").is_file():
        with suppress(OSError):
            included = listing.read_text("utf-8-sig", errors="replace").splitlines()
    lines = (each.strip() for each in (*(_USUAL if named is None else named), *included))
    return [*_INSTRUCTIONS, *(line for line in lines if line[:1] not in "#" and "\0" not in line)]


def copy_ignored(
    main: Path, tree: Path, patterns: list[str], warn: Callable[[str], None]
) -> list[str]:
    """Returns the names of those that it set out to copy."""
    absent = [name for name in _matching(main, patterns) if _has_room(tree / name)]
    # A copy that git did not ignore there would be committed with the work.
    files = _ignored(tree, absent)
    if exposed := sorted({*absent} - {*files}):
        warn(
            f"Not copied, since git would commit it in the worktree: {first_few(exposed, 4)}. "
            "Commit the .gitignore that names it."
        )
    size = 0
    for count, name in enumerate(files):
        source, target = main / name, tree / name
        try:
            if count == MOST_FILES or (size := size + source.lstat().st_size) > MOST_BYTES:
                warn(
                    f"Not copied to the worktree: {name} and {len(files) - count - 1:,} more. The "
                    f"limit is {MOST_FILES:,} files and {MOST_BYTES // 10**6} MB. Use `setup`."
                )
                break
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy(source, target, main)
        except OSError as error:
            warn(f"Cannot copy {name} to the worktree: {error.strerror or error}.")
    return files


def _has_room(target: Path) -> bool:
    """The branch may have a link where the main checkout has a folder."""
    return not os.path.lexists(target) and os.path.realpath(target) == str(target)


def _matching(main: Path, patterns: list[str]) -> list[str]:
    git = Runner(main, INERT, only_reads=True)
    unnamed = {name for name in _INSTALLED if not any(name in each for each in patterns)}
    skipped = [f":(exclude,glob)**/{name}/**" for name in sorted(unnamed)]
    wanted = [f"--exclude={each}" for each in patterns]
    found = git.names("ls-files", "-z", "--others", "--ignored", *wanted, "--", ".", *skipped)
    return _ignored(main, [name for name in found if not name.endswith("/")])


def _ignored(top: Path, names: list[str]) -> list[str]:
    git = Runner(top, INERT, only_reads=True)
    files = b"".join(os.fsencode(f"./{name}\0") for name in names)
    ignored = git.names("check-ignore", "-z", "--stdin", input=files) if files else []
    return [str(PurePath(name)) for name in ignored]


def _copy(source: Path, target: Path, main: Path) -> None:
    if source.is_symlink() and not source.resolve().is_relative_to(main):
        target.symlink_to(source.resolve())  # A relative link would lead nowhere from here.
    else:
        shutil.copy2(source, target, follow_symlinks=False)
