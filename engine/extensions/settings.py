"""What one settings file brings: rules, hooks, servers and options."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from engine.config.hooks import FoundHook
from engine.config.mcp import McpServerConfig
from engine.extensions.claude.options import Options

RuleKind = Literal["deny", "ask", "allow"]
RULE_KINDS: tuple[RuleKind, ...] = ("deny", "ask", "allow")
_PATH_RULE = re.compile(r"\s*(read|glob|grep|edit|write)\s*\(\s*+(.*\S)\s*\)\s*", re.I | re.S)
_PROJECT_DIR = re.compile(
    r"""\$\{?(?:(?:CLAUDE|TILLER)_PROJECT_DIR|PWD)\}?|\$\(git rev-parse[^)]*\)"""
)
# What comes before a script: an interpreter, a wrapper, an option or a variable.
_LEADS_TO_SCRIPT = re.compile(
    r"(.*/)?((ba|z|da|k|fi|pw)?sh|python[\d.]*|node|ruby|perl|php|lua|Rscript|java|g?awk|go|swift"
    r"|tsx|ts-node|bunx?|deno|uvx?|np[mx]|pnpm|yarn|poetry|pipenv|pdm|hatch|bundle|mise|run|env|exec"
    r"|command|time|timeout|nice|nohup|xargs|source|\.|if|then|else|do|!|\{)|-.*|\w+=.*|[\d.]+s?"
)


class FileSettings(Struct):
    rules: list[tuple[RuleKind, str]] = field(default_factory=list)
    hooks: list[FoundHook] = field(default_factory=list)
    mcp: dict[str, McpServerConfig] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    worktree_setup: str | None = None
    unused: list[str] = field(default_factory=list)  # what has no effect here, and guards nothing
    options: Options = field(default_factory=Options)
    programs: list[Path] = field(default_factory=list)  # folders that join the PATH
    managed: bool = False  # an administrator's

    def scripts(self) -> Iterator[str]:
        """The paths that its hooks and servers run, but not the files that they work on."""
        for hook in self.hooks:
            yield from _run_by(hook.command) if hook.headers is None else ()
        yield from _run_by(self.worktree_setup or "")
        for server in self.mcp.values():
            yield from _run_by(shlex.join([server.command or "", *server.args]), server.cwd or "")


def _run_by(line: str, folder: str = "") -> Iterator[str]:
    """Errs towards too many: a word that names no file does no harm."""
    folders = ["", _PROJECT_DIR.sub(".", folder)]  # where it may be by then
    for command in re.split(r"[;&|()\n]", _PROJECT_DIR.sub(".", line)):
        quoted = re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s<>])+""", command)
        words = [re.sub("[\"']", "", word) for word in quoted]
        for before, word in pairwise(["", *words]):
            if before in ("cd", "--directory"):
                folders.append(os.path.join(folders[-1], word))
            elif re.fullmatch(r"-\w*c", before) and word != line:  # `bash -c LINE`
                yield from _run_by(word, folders[-1])
            module = word.replace(".", "/")
            for name in (f"{module}.py", f"{module}/__main__.py") if before == "-m" else (word,):
                yield from (os.path.join(each, name) for each in {folders[0], folders[-1]})
            # An option may take a value, as in `python -W ignore guard.py`.
            value = before.startswith("-") and before != "-m" and not os.path.splitext(word)[1]
            if not (value or word == "cd" or _LEADS_TO_SCRIPT.fullmatch(word)):
                break


def anchored(rule: str, kind: RuleKind, folder: Path, cwd: Path) -> list[str]:
    """A path in the rules of a folder above `cwd` starts at that folder."""
    parts = _PATH_RULE.fullmatch(rule)
    if folder == cwd or not parts:
        return [rule]
    tool, pattern = parts.groups()
    if "/" not in pattern.rstrip("/") or pattern.startswith(("/", "~", "**/")):
        return [rule]
    moved = f"{tool}({os.path.relpath(folder, cwd)}/{pattern.removeprefix('./')})"
    return [moved] if kind == "allow" else [moved, rule]


def folder_rule(folder: Path) -> str:
    """The rule for reading all that is in it."""
    literal = re.sub(r"[*?{\[]", r"[\g<0>]", str(folder))
    return f"read({literal}/**)"


def first_few(names: Iterable[str], shown: int) -> str:
    """For a warning. The rest are counted."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - shown:,} more" if len(distinct) > shown else ""
    return ", ".join(name[:100] for name in distinct[:shown]) + more
