"""Markdown commands: a file's text becomes a prompt."""

import re
import shlex
from pathlib import Path

from engine.extensions.front_matter import Document
from engine.extensions.unrun import guards_in
from engine.protocol.base import Data
from engine.protocol.entries import Unchecked

UNSUPPORTED = (
    "allowed-tools",
    "disallowed-tools",
    "model",
    "hooks",
    "context",
    "agent",
    "arguments",
)
COMMAND_KEYS = ("description", "argument-hint", *UNSUPPORTED)
_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(\d{1,3})\])?|\$([0-9])(?!\d|[.,]\d)")


class PromptCommand(Data):
    name: str
    description: str
    hint: str = ""
    template: str = ""
    unchecked: tuple[Unchecked, ...] = ()

    def expand(self, arg: str) -> str:
        if _PLACEHOLDER.search(self.template):
            return fill(self.template, arg, keep_unfilled=False)
        return f"{self.template}\n\n{arg.strip()}".strip()


def fill(template: str, arg: str, *, keep_unfilled: bool) -> str:
    """One pass, so that a `$1` typed by the user stays as it is."""
    words = _words(arg)
    # Claude Code once counted from `$1`, and now counts from `$0`.
    first = 0 if any(found[2] == "0" for found in _PLACEHOLDER.finditer(template)) else 1

    def value(found: re.Match[str]) -> str:
        if not (found[1] or found[2]):
            return arg.strip()
        index = int(found[1]) if found[1] else int(found[2]) - first
        if index < len(words):
            return words[index]
        return found[0] if keep_unfilled else ""

    return _PLACEHOLDER.sub(value, template)


def _words(arg: str) -> list[str]:
    lexer = shlex.shlex(arg, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return list(lexer)
    except ValueError:  # an apostrophe in ordinary prose
        return arg.split()


def argument_hint(document: Document) -> str:
    if isinstance(hint := document.fields.get("argument-hint"), list):
        return f"[{', '.join(map(str, hint))}]"  # YAML reads `[file]` as a list
    return document.text("argument-hint")


def parse_command(document: Document, folder: Path) -> tuple[PromptCommand, list[str]]:
    """The command, and what in its file has no effect."""
    name = document.checked_name(":".join(document.path.relative_to(folder).with_suffix("").parts))
    hint, guards = argument_hint(document), guards_in(document, name)
    command = PromptCommand(name, document.description(), hint, document.body, guards)
    return command, document.unsupported(UNSUPPORTED)
