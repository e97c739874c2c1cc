"""The rules, hooks and servers of one settings file."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from engine.config.hooks import FoundHook
from engine.config.mcp import McpServerConfig

RuleKind = Literal["deny", "ask", "allow"]
RULE_KINDS: tuple[RuleKind, ...] = ("deny", "ask", "allow")
_PATH_RULE = re.compile(r"\s*(read|glob|grep|edit|write)\s*\(\s*+(.*\S)\s*\)\s*", re.I | re.S)
_PROJECT_DIR = re.compile(
    r"""\$\{?(?:(?:CLAUDE|TILLER)_PROJECT_DIR|PWD)\}?|\$\(git rev-parse[^)]*\)"""
)
# What comes before a script: an interpreter, a wrapper, an option or a variable.
_LEADS_TO_SCRIPT = re.compile(
    r"(.*/)?((ba|z|da)?sh|python[\d.]*|node|ruby|perl|php|tsx|bun|deno|uv|npx|poetry|run|env|exec"
    r"|source|\.|if|then|else|!)|-.*|\w+=.*"
)


class FileSettings(Struct):
    rules: list[tuple[RuleKind, str]] = field(default_factory=list)
    hooks: list[FoundHook] = field(default_factory=list)
    mcp: dict[str, McpServerConfig] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def scripts(self) -> Iterator[str]:
        """The paths that its hooks and servers run, but not the files that they work on."""
        servers = ([s.command or "", *s.args] for s in self.mcp.values())
        for line in (*(hook.command for hook in self.hooks), *map(shlex.join, servers)):
            for command in re.split(r"[;&|()\n]", _PROJECT_DIR.sub(".", line)):
                words = re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s<>])+""", command)
                for word in (re.sub("[\"']", "", word) for word in words):
                    yield word
                    if not _LEADS_TO_SCRIPT.fullmatch(word):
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


def first_few(names: Iterable[str], shown: int) -> str:
    """For a warning. The rest are counted."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - shown:,} more" if len(distinct) > shown else ""
    return ", ".join(name[:100] for name in distinct[:shown]) + more
