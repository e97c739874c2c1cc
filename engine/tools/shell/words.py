"""What the shell makes of one word."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path

from msgspec import Struct

_PIECE = re.compile(
    r"""'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\$`]|\$(?="))*)"|\\(?P<escaped>.)"""
    r"""|(?P<bare>[^'"\\$`()<>|&; \t\n]+)|(?P<dynamic>.)""",
    re.S,
)
_HOME = re.compile(r'(?:~|\$HOME|\$\{HOME\}|"\$HOME"|"\$\{HOME\}")(?=/|$)|(")\$\{?HOME\}?(?=/)')
# The atomic groups keep a long word from taking cubic time.
_BRACES_OR_TILDE = re.compile(r"(?>.*?\{)(?>.*?(,|\.\.)).*\}|(\w+=(.*:)?)?~", re.S)
_GLOB = re.compile(r".*[*?]|(?>.*?\[).*\]", re.S)
# Python's glob differs from the shell's on these classes, and never matches `..`.
_UNUSUAL_GLOB = re.compile(r"(?>.*?\[)(?>.*?[\^:=.']).*\]|(.*/)?\.[*?\[]", re.S)
_GLOB_MATCHES = 2000
_HERE = re.compile(r'("?)(?:\$PWD|\$\{PWD\}|\$\(pwd\))(?="?/)')
_CHOICES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_LONGEST_GUESSED = 1000
_MOST_GUESSES = 32
DEEPEST_PATH = 500  # resolving a path costs the square of its depth


class Word(Struct, frozen=True):
    text: str
    value: str | None = None  # None if it is only known once the line runs
    pattern: str | None = None  # if it is a glob
    likely: str | None = None  # for any other word, a glob with braces that comes close

    def paths(self, folders: Iterable[Path]) -> list[Path] | None:
        """The files that it names from any of these folders, or None if there is no telling."""
        if self.text.count("/") > DEEPEST_PATH:
            return None
        if self.value is not None:
            return [folder / self.value for folder in folders]
        if self.pattern is None:
            return None
        found = []
        for folder in folders:
            matches = [Path("/") if self.pattern.startswith("/") else folder]
            # A level at a time: `*/../*/../*/x` can visit any number of folders and match nothing.
            for level in re.findall(r"[^/]+/?", self.pattern):
                below = (up / name for up in matches for name in glob.iglob(level, root_dir=up))
                if len(matches := list(islice(below, _GLOB_MATCHES + 1))) > _GLOB_MATCHES:
                    return None
            found += matches or [folder / self.pattern]
        return found

    def likely_paths(self, folders: Iterable[Path]) -> Iterator[Path]:
        """Files that it probably names, though there is no telling that these are all."""
        for folder, pattern in product(folders, _unbraced(self.pattern or self.likely or "")):
            if (found := Word(self.text, pattern=pattern).paths([folder])) is not None:
                yield from filter(os.path.lexists, found)
                continue
            # Too many to list, so their folder stands for them, unless that says too much.
            above = folder / re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
            if not (pattern.startswith("/") or os.path.lexists(above / ".git")):
                yield above


def _unbraced(pattern: str) -> list[str]:
    patterns = [pattern] if 0 < len(pattern) <= _LONGEST_GUESSED else []
    while patterns and len(patterns) <= _MOST_GUESSES:
        found = [_CHOICES.search(each) for each in patterns]
        if not any(found):
            break
        patterns = [
            f"{each[: at.start()]}{choice}{each[at.end() :]}" if at else each
            for each, at in zip(patterns, found, strict=True)
            for choice in (at[1].split(",") if at else [""])
        ]
    return list(filter(None, patterns[:_MOST_GUESSES]))


def parse_word(text: str, home: Path) -> Word:
    if here := _HERE.match(text):
        below = text[here.end() :]
        if len(below) <= _LONGEST_GUESSED:
            word = parse_word(f"{here[1]}.{below}", home)
            likely = glob.escape(word.value) if word.value else word.pattern or word.likely
            return Word(text, likely=likely)
    rest, value, unquoted = text, "", ""
    if start := _HOME.match(text):
        rest, value, unquoted = (start[1] or "") + text[start.end() :], str(home), "/"
    pattern = glob.escape(value)
    for piece in _PIECE.finditer(rest):
        kind = piece.lastgroup
        if kind is None or kind == "dynamic":
            return Word(text)
        part = piece[kind]
        if kind == "double":
            part = re.sub(r'\\(?:\n|([$`"\\]))', r"\1", part)
        elif kind == "escaped" and part == "\n":
            continue
        value += part
        pattern += part if kind == "bare" else glob.escape(part)
        unquoted += part if kind == "bare" else "'"
    if _BRACES_OR_TILDE.match(unquoted) or _UNUSUAL_GLOB.match(unquoted):
        return Word(text, likely=pattern.replace("[^", "[!"))
    if _GLOB.match(unquoted):
        return Word(text, pattern=pattern)
    return Word(text, value)
