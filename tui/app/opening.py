"""What happens once, after the first frame."""

import asyncio
from importlib import import_module

from engine.markup.blocks import parse_blocks
from engine.version import __version__
from tui.commands import wording
from tui.keymap import Keymap
from tui.render.code import highlight

_WARM_AFTER = 0.3  # seconds in which the set-up, the connection and a first request come first
_DEFERRED = ("tui.commands.dispatch", "tui.app.dialogs.requests", "tui.app.dialogs.picker")


async def warm() -> None:
    """Import what the first frame did without."""
    await asyncio.sleep(_WARM_AFTER)
    await asyncio.to_thread(_import_deferred)


def _import_deferred() -> None:
    parse_blocks("Ready")
    for language in ("python", "bash", "javascript"):
        highlight("ready", language)
    for module in _DEFERRED:
        import_module(module)


def welcome(keymap: Keymap, cwd: str) -> list[str]:
    label = keymap.label
    return [
        f"Tiller {__version__}",
        wording.folder(cwd),
        "",
        f"{label('send')} steers a reply, {label('cancel')} stops",
        "/ commands   @ files   ! shell",
    ]
