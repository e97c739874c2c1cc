"""Reads git's command lines."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from engine.tools.needs import Need, Runs, only_reads

_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
# These rewrite the repository's config, or files that are checked out.
_REWRITING = re.compile(
    r"switch|checkout|restore|reset|stash|merge|rebase|pull|cherry-pick|revert|clean|branch|remote"
    r"|push|fetch|submodule|sparse-checkout|worktree"
)
# So do these, but their arguments can choose what is written, or run.
_ALSO_REWRITING = re.compile(rf"{_REWRITING.pattern}|config|init|bisect|am|rm|mv")
_LOOKING = re.compile(
    r"status|diff|log|show|blame|grep|describe|shortlog|archive|branch|tag|remote|reflog|help"
    r"|(ls|rev|cat|show|for-each|merge|name)-\w+"
)
_RUNS_SOMETHING = r"foreach|-\w*x.*|--(ex|upl|rec[a-z]*-pack).*"


class GitLine(NamedTuple):
    options: tuple[str | None, ...]  # before the subcommand
    command: str | None
    args: tuple[str | None, ...]

    @property
    def only_looks(self) -> bool:
        return bool(_LOOKING.fullmatch(self.command or ""))

    def operands(self, valued: str = "(?!)") -> list[str | None]:
        """`valued` matches the options that take the next word."""
        words = zip((None, *self.args), self.args, strict=False)
        free = (arg for before, arg in words if not re.fullmatch(valued, before or ""))
        return [arg for arg in free if not (arg or "").startswith("-")]

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, arg or "") for arg in self.args)


def git_line(words: Sequence[str | None]) -> GitLine | None:
    if (words[0] or "").rpartition("/")[2] != "git":
        return None
    at = 1
    while at < len(words) and (words[at] or "").startswith("-"):
        at += 1 + (words[at] in _VALUED)
    return GitLine(tuple(words[1:at]), words[at] if at < len(words) else "", (*words[at + 1 :],))


def rewrites(needs: Sequence[Need]) -> bool:
    """Whether git needs its config, or protected files that it tracks, to be writable."""
    lines = (git_line(n.words) for n in needs if isinstance(n, Runs) and not n.read_only)
    return any(line and _ALSO_REWRITING.fullmatch(line.command or "") for line in lines)


def only_checks_out(needs: Sequence[Need]) -> bool:
    """Whether all that the line can write is what the repository holds."""

    def plain(need: Need) -> bool:
        if not isinstance(need, Runs) or need.assigns or need.words[0] != "git":
            return False
        line = git_line(need.words)
        usual = line and _REWRITING.fullmatch(line.command or "") and "-c" not in line.options
        return bool(line and usual and None not in need.words and not line.has(_RUNS_SOMETHING))

    return all(only_reads(need) or plain(need) for need in needs)
