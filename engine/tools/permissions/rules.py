"""Allow and deny rules: `tool` or `tool(pattern)`."""

import os
import re
import shlex
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from engine.errors import UsageError
from engine.tools.globs import translate
from engine.tools.workspace import Workspace, real

_RULE = re.compile(r"\s*([\w*.:-]+)\s*+(?:\((\s*+\S.*)\))?\s*", re.S)
_PATH_TOOLS = {"read": "read", "glob": "read", "grep": "read", "edit": "edit", "write": "edit"}
NETWORK = "network"  # no tool, but what a confined command may be given
PATTERN_TOOLS = (
    "bash",
    NETWORK,
    *_PATH_TOOLS,
    "web_fetch",
    "load_skill",
    "subagent",
    "subagent_start",
)
SEARCH_TOOL = "web_search"  # which the provider runs
SESSION_TOOLS = (
    SEARCH_TOOL,
    "tool_search",
    "code_lookup",
    "list_resources",
    "read_resource",
    "load_skill",
    "subagent",
    *(f"subagent_{verb}" for verb in ("start", "status", "steer", "collect", "resume")),
)
EXTENSION_PREFIXES = ("mcp__", "plugin__")
_OTHER_NAMES = {
    "agent": "subagent",
    "task": "subagent",
    "shell": "bash",
    "skill": "load_skill",
    "multiedit": "edit",
    "webfetch": "web_fetch",
    "websearch": SEARCH_TOOL,
}
_LONG_OPTIONS = {"--recursive": "-r", "-R": "-r", "--force": "-f"}
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


class Rule(Struct, frozen=True):
    text: str
    tool: str  # lower case; `*` is a wildcard
    pattern: str | None = None
    words: tuple[str, ...] = ()  # of a `bash` pattern
    paths: re.Pattern[str] | None = None  # of a path pattern
    line: str | None = None  # a guard's words as one text, in which any `*` may span words
    start: Path | None = None  # the part of a path pattern before any wildcard
    command: "Rule | None" = None  # of a `network` pattern

    def names(self, tool: str) -> bool:
        tool = tool.lower()
        whole = self.tool.startswith(EXTENSION_PREFIXES) and tool.startswith(f"{self.tool}__")
        same_job = self.tool == "subagent" and tool in ("subagent_start", "subagent_resume")
        same_job = same_job or (self.tool, tool) == ("write", "apply_patch")
        return whole or same_job or fnmatchcase(tool, self.tool)

    def restricts(self, access: str) -> bool:
        """Whether it is about this access to files, "read" or "edit"."""
        return _PATH_TOOLS[self.tool] == access if self.paths else self.tool == access

    def covers_path(self, access: str, path: Path) -> bool:
        if not self.restricts(access):
            return False
        return not self.paths or bool(self.paths.fullmatch(_composed(str(path))))

    def covers_subject(self, tool: str, subject: str) -> bool:
        return self.names(tool) and (self.pattern is None or _like(subject, self.pattern))

    def surely_covers(self, words: tuple[str | None, ...]) -> bool:
        """Whether the command matches, whatever its unknown words turn out to be."""
        if self.line and _like(" ".join("\0" if w is None else w for w in words), self.line):
            return True
        return bool(self.words) and _match(self.words, words, hopeful=False)

    def may_cover(self, words: tuple[str | None, ...]) -> bool:
        if self.line and None in words:
            known = " ".join(map(str, words[: words.index(None)]))
            if known.startswith(self.line.partition("*")[0]):
                return True
        pattern = tuple(word for word in self.words if not _ASSIGNMENT.match(word))
        return bool(pattern) and (_match(pattern, words, hopeful=True) or _respelt(pattern, words))


def whole_tool_rules(texts: Iterable[str]) -> list[Rule]:
    """Those of these rules that have no pattern."""
    found = filter(None, map(_RULE.fullmatch, texts))
    return [Rule(each[0], _tool(each[1])) for each in found if (each[2] or "*").strip() == "*"]


def _tool(name: str) -> str:
    if (name := name.lower()).startswith(EXTENSION_PREFIXES):
        return re.sub(r"[^\w*-]", "_", name, flags=re.A)  # as in the names that the model sees
    return _OTHER_NAMES.get(name, name)


def parse_rule(text: str, workspace: Workspace, deny: bool) -> Rule:
    try:
        if not (parts := _RULE.fullmatch(text)):
            raise ValueError("it is neither TOOL nor TOOL(PATTERN)")
        tool, pattern = _tool(parts[1]), parts[2] and parts[2].strip()
        _check_tool(tool, has_pattern=pattern not in (None, "*"))
        if pattern is None or (pattern == "*" and tool in ("bash", NETWORK)):
            return Rule(text, tool)
        if tool == NETWORK:
            return Rule(
                text, tool, pattern, command=parse_rule(f"bash({pattern})", workspace, deny)
            )
        if tool == "bash":
            words = _command_words(pattern)
            line = " ".join(words) if deny and "*" in pattern else None
            return Rule(text, tool, pattern, words, line=line)
        if tool in _PATH_TOOLS:
            start, paths = _path_pattern(pattern, workspace, deny)
            return Rule(text, tool, pattern, paths=paths, start=start)
        return Rule(text, tool, pattern.lower() if tool.startswith("subagent") else pattern)
    except (ValueError, re.error) as error:
        raise UsageError(
            f"The permission rule {text!r} is malformed: {error}. "
            "Rules look like bash(pytest *), edit(src/**), read(.env) or mcp__server__*."
        ) from None


def _check_tool(tool: str, has_pattern: bool) -> None:
    """A rule that can match nothing must not pass for a guard."""
    if tool in PATTERN_TOOLS or "*" in tool or ("_" in tool and not has_pattern):
        return
    from engine.config.diagnose import near_miss

    if meant := near_miss(tool, PATTERN_TOOLS, cutoff=0.7):
        raise ValueError(f"it should probably name `{meant}`")
    if has_pattern:
        raise ValueError(f"only {', '.join(PATTERN_TOOLS)} take a pattern")


def tool_named(text: str) -> str | None:
    return _tool(parts[1]) if (parts := _RULE.fullmatch(text)) else None


def _command_words(pattern: str) -> tuple[str, ...]:
    pattern = re.sub(r"(?<=\S):\*$", " *", pattern)  # other agents write `npm test:*`
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", pattern)
    if re.search(r"[;&|<>]", unquoted):
        raise ValueError("a rule names one command, without ; & | < or >")
    return tuple(shlex.split(pattern))


def _path_pattern(pattern: str, workspace: Workspace, deny: bool) -> tuple[Path, re.Pattern[str]]:
    """As in .gitignore, a bare name counts at any depth and a folder includes what is in it."""
    pattern = pattern.rstrip("/") or "/"
    if "/" not in pattern and pattern not in ("~", ".", ".."):
        pattern = f"**/{pattern}"
    if deny and pattern.startswith("**/"):
        pattern = f"/{pattern}"
    fixed = re.match(r"(?:[^*?\[{]*(?:/|$))?", pattern)
    assert fixed
    start, rest = workspace.locate(fixed[0]), pattern[fixed.end() :]
    starts = {os.path.normpath(start)}
    # An allow rule must not reach further because the project has turned its folder into a link.
    if deny or not start.is_relative_to(workspace.cwd):
        starts.add(str(real(start)))
    either = "|".join(re.escape(start.rstrip("/")) for start in starts)
    below = translate(f"/{rest}") if rest else ""
    # Some file systems ignore letter case.
    flags = re.S | (re.I if deny else 0)
    return real(start), re.compile(_composed(f"(?:{either}){below}(?:/.*)?"), flags)


def _composed(text: str) -> str:
    """macOS takes an accented letter, and that letter followed by its accent, for the same."""
    return unicodedata.normalize("NFC", text)


def _like(word: str, pattern: str) -> bool:
    return fnmatchcase(word, re.sub(r"[\[?]", r"[\g<0>]", pattern))


def _respelt(pattern: tuple[str, ...], words: tuple[str | None, ...]) -> bool:
    """Whether the command has the pattern's options in another order, grouping or place."""

    def options(line: Iterable[str | None]) -> set[str]:
        found: set[str] = set()
        for word in line:
            if word and word.startswith("--"):
                found.add(word.partition("=")[0])
            elif word and word.startswith("-"):
                found.update(f"-{letter}" for letter in word[1:])
        return {_LONG_OPTIONS.get(option, option) for option in found}

    wanted, rest = options(pattern), tuple(w for w in pattern if not w.startswith("-"))
    if not (wanted and rest and wanted <= options(words)):
        return False
    return _match(rest, tuple(w for w in words if not (w or "").startswith("-")), hopeful=True)


def _match(pattern: tuple[str, ...], words: tuple[str | None, ...], hopeful: bool) -> bool:
    """A lone `*` is any number of words. So is an unknown word, if `hopeful`."""
    if pattern[-1].endswith("*") and pattern[-1] != "*":
        pattern += ("*",)

    def skipping_stars(places: set[int]) -> set[int]:
        for place, part in enumerate(pattern):
            if place in places and part == "*":
                places.add(place + 1)
        return places

    places = skipping_stars({0})
    for word in words:
        if word is None and hopeful and places:
            places = set(range(min(places), len(pattern) + 1))
            continue
        open_places = places - {len(pattern)}
        places = skipping_stars(
            {place for place in open_places if pattern[place] == "*"}
            | {p + 1 for p in open_places if word is not None and _like(word, pattern[p])}
        )
    return len(pattern) in places
