"""The text of a skill or a command: its placeholders, and the shell lines in it."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

_NUMBER = r"(?P<digit>[0-9])(?!\d|[.,]\d)"  # not a price
_SHELL = re.compile(r"^[ \t]*```![ \t]*\n(?s:(.{1,10000}?))\n[ \t]*```|(?<!\S)!`([^`\n]+)`", re.M)


class Piece(NamedTuple):
    text: str  # as it stands if nothing is run
    shell: str | None = None  # whose output takes its place


def has_shell(template: str) -> bool:
    return bool(_SHELL.search(template))


def counts_from_one(template: str, names: Sequence[str] = ()) -> bool:
    """Claude Code once counted from `$1`, and now counts from `$0`."""
    digits = re.findall(rf"(?<!\\)\${_NUMBER}", template)
    return "0" not in digits and not names


def fill(template: str, arg: str, names: Sequence[str] = ()) -> tuple[list[Piece], bool]:
    """Also whether a placeholder has taken any of `arg`.

    It is one pass, so a `$1` or a shell line in `arg` is only text.
    """
    words, first, taken = _words(arg), counts_from_one(template, names), False
    named = "|".join(map(re.escape, names)) or "(?!)"
    placeholder = re.compile(
        rf"(\\?)\$(?:ARGUMENTS(?:\[(?P<index>\d{{1,3}})\])?|{_NUMBER}|(?P<name>{named})(?![\w\[]))"
    )

    def value(found: re.Match[str]) -> str:
        nonlocal taken
        if found[1]:
            return found[0][1:]
        if found["name"]:
            index = list(names).index(found["name"])
        elif found["index"] or found["digit"]:
            index = int(found["index"]) if found["index"] else int(found["digit"]) - first
        else:
            taken = True
            return arg.strip()
        if index >= len(words):  # A shell example has a `$5` of its own.
            return "" if found["name"] else found[0]
        taken = True
        return words[index]

    pieces, at = [], 0
    for found in _SHELL.finditer(template):
        pieces.append(Piece(placeholder.sub(value, template[at : found.start()])))
        line = placeholder.sub(value, found[1] or found[2]).strip()
        pieces.append(Piece(placeholder.sub(value, found[0]), line))
        at = found.end()
    return [*pieces, Piece(placeholder.sub(value, template[at:]))], taken


def _words(arg: str) -> list[str]:
    lexer = shlex.shlex(arg, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer)
    except ValueError:  # an apostrophe in ordinary prose
        return arg.split()
