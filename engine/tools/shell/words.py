"""What the shell makes of one word."""

import glob
import re
from collections.abc import Iterable
from itertools import islice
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
DEEPEST_PATH = 500  # resolving a path costs the square of its depth


class Word(Struct, frozen=True):
    text: str
    value: str | None = None  # None if it is only known once the line runs
    pattern: str | None = None  # if it is a glob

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


def parse_word(text: str, home: Path) -> Word:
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
        return Word(text)
    if _GLOB.match(unquoted):
        return Word(text, pattern=pattern)
    return Word(text, value)
