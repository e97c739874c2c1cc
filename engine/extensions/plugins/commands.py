"""The commands that `plugin.json` describes in full: shell, tool and skill prompt."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from engine.errors import TillerError, cause_of
from engine.process.piped import Capture, PipedChild
from engine.text import map_strings

COMMAND_SECONDS = 120.0
KEPT_BYTES = 100_000


class PluginOutput(Struct, frozen=True):
    status: int | None  # None after a timeout
    stdout: str = ""
    stderr: str = ""


def resolved(argv: Sequence[str], folder: Path, environ: Mapping[str, str]) -> Sequence[str]:
    program = str(folder / argv[0]) if "/" in argv[0] else argv[0]
    if not shutil.which(program, path=environ.get("PATH")):
        raise TillerError(f"Cannot run {program}: it is missing or not executable.")
    return (program, *argv[1:])


async def run_program(
    argv: Sequence[str], folder: Path, environ: Mapping[str, str]
) -> PluginOutput:
    argv = resolved(argv, folder, environ)
    stdout, stderr = Capture(KEPT_BYTES), Capture(KEPT_BYTES)
    try:
        status = await PipedChild(stdout, stderr).run(
            argv, folder, environ, timeout=COMMAND_SECONDS
        )
    except TimeoutError:
        note = f"Stopped after {COMMAND_SECONDS:g} s.\n"
        return PluginOutput(None, _text(stdout), note + _text(stderr))
    except (OSError, ValueError) as error:
        raise TillerError(f"Cannot run {argv[0]}: {cause_of(error)}.") from None
    return PluginOutput(status, _text(stdout), _text(stderr))


def _text(stream: Capture) -> str:
    note = f"\n[... {stream.lost:,} bytes left out ...]\n" if stream.lost else ""
    return stream.data.decode(errors="replace") + note


def substitute(template: Any, arg: str) -> Any:
    """Fill in `${args}` in the texts of a JSON value. The words cannot change its shape."""
    return map_strings(template, lambda text: text.replace("${args}", arg))
