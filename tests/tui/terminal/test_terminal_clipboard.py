import base64
import shutil
import sys

import pytest

from engine.errors import TillerError
from tui.terminal.clipboard import copy, read_image

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="stands in for Linux's tools")
TEXT = "echo " + "é" * 195
CAT = shutil.which("cat")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a script the only program on PATH with that name."""
    for name in (
        "TMUX",
        "DISPLAY",
        "WAYLAND_DISPLAY",
        "SSH_TTY",
        "SSH_CONNECTION",
        "WSL_DISTRO_NAME",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DISPLAY", ":none")

    def script(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    return script


async def test_a_native_tool_confirms_the_copy(install, tmp_path):
    install("xclip", f"{CAT} > {tmp_path}/copied")
    assert await copy(TEXT, pytest.fail) == "Copied to the clipboard."
    assert (tmp_path / "copied").read_text() == TEXT


@pytest.mark.parametrize("remote", [False, True])
async def test_the_terminal_route_claims_no_success(install, monkeypatch, remote):
    install("xclip", "exit 0" if remote else "exit 1")
    if remote:
        monkeypatch.setenv("SSH_TTY", "/dev/pts/0")
    written = []
    assert (await copy(TEXT, written.append)).startswith("Asked the terminal")
    assert written == [f"\x1b]52;c;{base64.b64encode(TEXT.encode()).decode()}\x07"]


async def test_too_much_for_the_terminal_is_refused(install):
    assert (await copy("x" * 100_000, pytest.fail)).startswith("Not copied")


async def test_images(install):
    with pytest.raises(TillerError, match="needs a desktop"):
        await read_image()
    install("xclip", "echo text")
    with pytest.raises(TillerError, match="no image"):
        await read_image()
    install("xclip", r"printf '\211PNGdata'")
    assert await read_image() == b"\x89PNGdata"
