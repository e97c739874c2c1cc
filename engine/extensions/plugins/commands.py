"""The commands that `plugin.json` describes in full: shell, tool and skill prompt."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from engine.extensions.plugins.child import Child

COMMAND_SECONDS = 120.0
KEPT_BYTES = 100_000


class PluginOutput(Struct, frozen=True):
    status: int | None  # None after a timeout
    stdout: str = ""
    stderr: str = ""


class _Stream:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._total = 0

    def feed(self, data: bytes) -> None:
        self._kept += data[: KEPT_BYTES - len(self._kept)]
        self._total += len(data)

    def text(self) -> str:
        lost = self._total - len(self._kept)
        note = f"\n[... {lost:,} bytes left out ...]\n" if lost else ""
        return self._kept.decode(errors="replace") + note


async def run_program(
    argv: Sequence[str], folder: Path, environ: Mapping[str, str]
) -> PluginOutput:
    stdout, stderr = _Stream(), _Stream()
    child = Child(stdout.feed, stderr.feed)
    try:
        await child.start(argv, folder, environ)
        status = await asyncio.wait_for(child.wait(), COMMAND_SECONDS)
    except TimeoutError:
        note = f"Stopped after {COMMAND_SECONDS:g} s.\n"
        return PluginOutput(None, stdout.text(), note + stderr.text())
    finally:
        await asyncio.shield(child.stop())
    return PluginOutput(status, stdout.text(), stderr.text())


def substitute(template: Any, arg: str) -> Any:
    """Fill in `${args}` in the texts of a JSON value. The words cannot change its shape."""
    match template:
        case str():
            return template.replace("${args}", arg)
        case list():
            return [substitute(each, arg) for each in template]
        case dict():
            return {key: substitute(each, arg) for key, each in template.items()}
    return template
