"""The clipboard, by whichever route this machine has."""

import asyncio
import base64
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence

from engine.errors import TillerError

_TIMEOUT = 5
_OSC52_LIMIT = 100_000  # bytes of base64; many terminals silently drop more
_MAC_IMAGE = (
    "ObjC.import('AppKit');"
    "const image = $.NSImage.alloc.initWithPasteboard($.NSPasteboard.generalPasteboard);"
    "$.NSFileHandle.fileHandleWithStandardOutput.writeData("
    "$.NSBitmapImageRep.imageRepWithData(image.TIFFRepresentation)"
    ".representationUsingTypeProperties($.NSBitmapImageFileTypePNG, $()))"
)


async def copy(text: str, write: Callable[[str], None]) -> str:
    """Copy text, and return a sentence that claims only what is known to have happened."""
    data = text.encode(errors="replace")
    remote = "SSH_CONNECTION" in os.environ or "SSH_TTY" in os.environ
    if not remote:  # there, a native tool would fill the wrong machine's clipboard
        for command in copy_tools():
            utf16 = command[0] == "clip.exe"
            if await _feed(command, text.encode("utf-16", "replace") if utf16 else data):
                return "Copied to the clipboard."
    # With -w, tmux passes the text on to the terminal, whether or not passthrough is allowed.
    if "TMUX" in os.environ and await _feed(["tmux", "load-buffer", "-w", "-"], data):
        return "Copied to tmux's buffer, and to the clipboard if your terminal allows it."
    if len(encoded := base64.b64encode(data).decode()) > _OSC52_LIMIT:
        return "Not copied: that is too long to send through the terminal. Copy a smaller part."
    write(f"\x1b]52;c;{encoded}\x07")
    return "Asked the terminal to copy it. If nothing pastes, allow clipboard access (OSC 52)."


async def read_image() -> bytes:
    """The clipboard's image, as PNG."""
    tools = _installed(
        mac=[["osascript", "-l", "JavaScript", "-e", _MAC_IMAGE]],
        wayland=[["wl-paste", "--type", "image/png"]],
        x11=[["xclip", "-selection", "clipboard", "-target", "image/png", "-out"]],
    )
    if not tools:
        raise TillerError(
            "Pasting an image needs a desktop with wl-paste or xclip. Attach it with @path instead."
        )
    for command in tools:
        result = await _run(command, b"", subprocess.PIPE)
        if result and result.stdout.startswith(b"\x89PNG"):
            return result.stdout
    raise TillerError("The clipboard holds no image. Paste text with your terminal's paste key.")


def copy_tools() -> list[list[str]]:
    tools = _installed(
        mac=[["pbcopy"]],
        wayland=[["wl-copy"]],
        x11=[["xclip", "-selection", "clipboard"], ["xsel", "--clipboard", "--input"]],
    )
    return [*tools, ["clip.exe"]] if "WSL_DISTRO_NAME" in os.environ else tools


def _installed(
    *, mac: list[list[str]], wayland: list[list[str]], x11: list[list[str]]
) -> list[list[str]]:
    commands = [
        *(mac if sys.platform == "darwin" else ()),
        *(wayland if os.environ.get("WAYLAND_DISPLAY") else ()),
        *(x11 if os.environ.get("DISPLAY") else ()),
    ]
    return [command for command in commands if shutil.which(command[0])]


async def _feed(command: Sequence[str], data: bytes) -> bool:
    # These tools leave a child to serve the clipboard, which would hold a pipe open.
    result = await _run(command, data, subprocess.DEVNULL)
    return result is not None and result.returncode == 0


async def _run(
    command: Sequence[str], data: bytes, stdout: int
) -> subprocess.CompletedProcess[bytes] | None:
    try:
        return await asyncio.to_thread(
            subprocess.run,
            command,
            input=data,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
