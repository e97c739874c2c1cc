"""Git's ignore rules, without git."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.git import exclude_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Each ignore file's patterns, with the length of its folder's path. The last one that matches wins.
Rules = tuple[tuple[int, "GitIgnoreSpec"], ...]
NO_RULES: Rules = ()


def rules_in(prefix: str, inherited: Rules, names: Sequence[str] = (".gitignore",)) -> Rules:
    """`prefix` is a folder's absolute path, with a slash at its end."""
    files = [prefix + name for name in names]
    if os.path.exists(prefix + ".git"):
        settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        inherited, files = (), [f"{settings}/git/ignore", str(exclude_file(Path(prefix))), *files]
    for file in filter(os.path.isfile, files):
        with suppress(OSError):
            if spec := _parse(Path(file).read_text("utf-8-sig", "replace")):
                inherited = (*inherited, (len(prefix), spec))
    return inherited


def ignored(path: str, rules: Rules) -> bool:
    """A folder's path ends in a slash."""
    for start, spec in reversed(rules):
        if (verdict := spec.check_file(path[start:]).include) is not None:
            return verdict
    return False


@lru_cache(maxsize=64)
def _parse(text: str) -> "GitIgnoreSpec | None":
    if not (lines := [line for line in text.split("\n") if line and line[0] != "#"]):
        return None
    from pathspec import GitIgnoreSpec
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    patterns: list[GitIgnoreSpecPattern] = []
    for line in lines:
        with suppress(ValueError):  # git skips a malformed line too
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)
