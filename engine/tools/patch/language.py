"""Reads a patch. It takes what Codex takes, and says how to mend the rest."""

import re
import shlex
from contextlib import suppress
from typing import Literal

from msgspec import Struct, field

from engine.tools.tool import ToolError

GRAMMAR = r"""start: "*** Begin Patch" LF operation+ "*** End Patch" LF?
operation: add | delete | update
add: "*** Add File: " NAME LF ("+" TEXT? LF)+
delete: "*** Delete File: " NAME LF
update: "*** Update File: " NAME LF ("*** Move to: " NAME LF)? (place | line)+ end_of_file?
place: ("@@" | "@@ " TEXT) LF
line: ("+" | "-" | " ") TEXT? LF
end_of_file: "*** End of File" LF
NAME: /.+/
TEXT: /.+/

%import common.LF
"""

_BEGIN, _END, _END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
_MOVE = "*** Move to: "
_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File: (.+)")
_HEADERS = "`*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`"
_HERE_DOCUMENT = (
    r"""<<-? *(?P<quote>['"]?)(?P<word>\w+)(?P=quote)[ \t]*\r?\n(?P<body>.*)\n[ \t]*(?P=word)"""
)
_CD = r"""cd +(?P<folder>[\w./@+-]+|'[^'\n]+'|"[^"$`\\\n]+") *&& *"""
_COMMAND = rf"(?:{_CD})?apply_?patch\b *(?P<rest>.*)"


class Hunk(Struct):
    place: str | None = None  # a line above it, such as its function's first
    lines: list[tuple[str, str]] = field(default_factory=list)  # each after " ", "-" or "+"
    at_end: bool = False

    def side(self, mark: Literal["-", "+"]) -> list[str]:
        return [text for its, text in self.lines if its in (" ", mark)]


class Operation(Struct):
    kind: str  # Add, Delete or Update
    path: str
    moved_to: str | None = None
    hunks: list[Hunk] = field(default_factory=list)  # an Add has one

    def text(self, mark: Literal["-", "+"]) -> str:
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.side(mark))


def patch_in(command: str) -> tuple[str, str] | None:
    """The patch and its folder, if a shell line does nothing but give one to `apply_patch`."""
    if not (found := re.fullmatch(_COMMAND, command.strip(), re.S)):
        return None
    folder = (found["folder"] or "").strip("'\"")
    if document := re.fullmatch(_HERE_DOCUMENT, found["rest"], re.S):
        ends_early = document["word"] in document["body"].splitlines()
        return None if ends_early else (document["body"], folder)
    with suppress(ValueError):
        if len(words := shlex.split(found["rest"])) == 1 and words[0].lstrip().startswith(_BEGIN):
            return words[0], folder
    return None


def parse(patch: str) -> list[Operation]:
    if document := re.fullmatch(_HERE_DOCUMENT, patch := patch.strip(), re.S):
        patch = document["body"].strip()
    lines = re.split(r"\r?\n", patch)
    if lines[0].strip() != _BEGIN:
        raise ToolError(f"A patch begins with the line `{_BEGIN}`. Then comes {_HEADERS}.")
    if lines[-1].strip() != _END or len(lines) == 1:
        raise ToolError(f"A patch ends with the line `{_END}`.")
    end = lines.index(_END) if _END in lines else -1
    if all(line.strip() in ("", _END) for line in lines[end:]):
        lines = [*lines[:end], _END]
    operations: list[Operation] = []
    for number, line in enumerate(lines[1:-1], 2):
        try:
            _take(line, operations)
        except ValueError as error:
            raise ToolError(f"Line {number} of the patch, {line[:80]!r}: {error}.") from None
    if not operations:
        raise ToolError(f"The patch is empty. Give it {_HEADERS}.")
    for each in operations:
        if each.kind == "Update" and not (each.hunks and each.hunks[-1].lines):
            way = " To move it unchanged, give one of its lines as context." * bool(each.moved_to)
            raise ToolError(f"The update of {each.path} has a hunk without lines.{way}")
    return operations


def _take(line: str, operations: list[Operation]) -> None:
    last = operations[-1] if operations else None
    updating = last is not None and last.kind == "Update"
    # In an update, a line that begins with a space is context, whatever follows.
    if header := _HEADER.fullmatch(line.rstrip() if updating else line.strip()):
        operations.append(Operation(header[1], header[2], hunks=[Hunk()] * (header[1] == "Add")))
    elif last and updating:
        _take_change(line, last)
    elif last and last.kind == "Add":
        if not line.startswith("+"):
            raise ValueError("each line of a new file begins with +, even an empty one")
        last.hunks[0].lines.append(("+", line[1:]))
    else:
        raise ValueError(f"expected {_HEADERS}")


def _take_change(line: str, update: Operation) -> None:
    hunk, marker = update.hunks[-1] if update.hunks else None, line.rstrip()
    if marker.startswith(_MOVE) and not (hunk or update.moved_to):
        update.moved_to = marker.removeprefix(_MOVE)
    elif marker == "@@" or marker.startswith("@@ "):
        if hunk and not hunk.lines:
            raise ValueError("a hunk has one @@ line. Give the nearest, or more context")
        update.hunks.append(Hunk(marker[3:] or None))
    elif hunk and hunk.at_end:
        if marker:
            raise ValueError(f"after `{_END_OF_FILE}` comes @@ or another file")
    elif marker == _END_OF_FILE and (not hunk or hunk.lines):
        if hunk:
            hunk.at_end = True
    elif line[:1] in " -+":
        if not hunk:
            update.hunks.append(hunk := Hunk())
        hunk.lines.append((line[:1] or " ", line[1:]))
    else:
        raise ValueError("each line of a hunk begins with a space (context), - or +")
