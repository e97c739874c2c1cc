"""What a call has to do with secrets: the files that it comes near, and the masks in its input."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from engine.decoding import codec_for
from engine.masking import find_mask
from engine.masking.files import is_private_key, private_key_lines
from engine.protocol.items import ToolUseBlock
from engine.tools.needs import Need, Reads, Writes
from engine.tools.reading import read_whole
from engine.tools.tool import Context, ToolError
from engine.tools.workspace import real

_FILE_TEXTS = {"edit": ("old_string", "new_string"), "write": ("content",)}
_COMMANDS = {"bash": "command", "shell_start": "command", "shell_send": "input"}
_PLACES = ("path", "command", "input", "working_directory")
_WORDS = 40


def look_near(call: ToolUseBlock, needs: Sequence[Need], context: Context, text: str = "") -> None:
    """Learn the secrets that a call may show, or that its result `text` names. Blocking."""
    named = [need.path for need in needs if isinstance(need, Reads | Writes)]
    context.masker.look([*islice(_paths_in(call, context), _WORDS), *named], text)


def show_keys(needs: Sequence[Need], context: Context) -> None:
    """For a call that may run, so the user has agreed to its reading any private key. Blocking."""
    for need in needs:
        if isinstance(need, Reads) and not need.by_command and is_private_key(real(need.path)):
            context.masker.show(private_key_lines(need.path))


def unmasked_input(call: ToolUseBlock, context: Context) -> dict[str, Any]:
    """A mask that was written as it is would destroy the value that it stands for."""
    masker, given = context.masker, call.input
    masked = {name for name, text in given.items() if isinstance(text, str) and find_mask(text)}
    if (name := _COMMANDS.get(call.name)) in masked:
        command = masker.restore(given[name])
        if mask := masker.stands_for_secret(command):
            raise ToolError(
                f"The command holds {mask}, which only stands for a secret. Use the variable that "
                "holds it, load or copy its file in the command, or change that file with edit."
            )
        return given | {name: command}
    if names := masked.intersection(_FILE_TEXTS.get(call.name, ())):
        path = context.workspace.locate(str(given.get("path")))
        held = _text_of(path, str(given.get("encoding") or ""))
        return given | {name: masker.restore(given[name], held) for name in names}
    return given


def _paths_in(call: ToolUseBlock, context: Context) -> Iterator[Path]:
    line = " ".join(str(call.input[name]) for name in _PLACES if name in call.input)
    for word in dict.fromkeys(re.findall(r"[^\s\"'`=;|&<>()]+", line)):
        with suppress(OSError):
            if (path := context.workspace.locate(word)).exists():
                yield path


def _text_of(path: Path, encoding: str) -> str:
    with suppress(FileNotFoundError):
        data = read_whole(path) or b""
        return data.decode(codec_for(data, encoding), "replace")
    return ""
