"""Checks of folders, programs and what the local model needs."""

import os
import platform
import re
import shlex
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from engine import paths
from engine.providers.local.catalog import LISTINGS, format_size
from engine.tools.sandbox.report import sandbox_report
from tui.doctor.finding import Finding, ok, problem, warning
from tui.terminal import clipboard

_ROOM_TO_RUN = 1.5  # memory wanted, as a multiple of a model's file


def folders() -> Iterator[Finding]:
    data = paths.data_dir()
    for folder in (data, paths.sessions_dir(), paths.cache_dir()):
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        quoted = shlex.quote(str(nearest))
        if not nearest.is_dir():
            yield problem(f"{nearest} is not a folder.", "Move it away, or set TILLER_HOME.")
        elif not os.access(nearest, os.W_OK | os.X_OK):
            yield problem(
                f"Cannot write to {nearest}.", f"chmod u+rwx {quoted}, or set TILLER_HOME"
            )
        elif nearest != folder:
            yield ok(f"{folder} will be made when it is needed.")
        elif folder.stat().st_mode & 0o077:
            yield warning(f"Other users have access to {folder}.", f"chmod 700 {quoted}")
        else:
            yield ok(f"{folder} is writable and private.")
    for key in sorted(data.glob("keys/*.key")):
        if key.stat().st_mode & 0o077:
            yield warning(
                f"Other users have access to {key}.", f"chmod 600 {shlex.quote(str(key))}"
            )


def local_model() -> Iterator[Finding]:
    instead = "Use Ollama, or a hosted model."
    if find_spec("xllamacpp") is None:
        yield warning("xllamacpp is not installed, so local/ models cannot run.", instead)
        return
    if _lacks_avx2():
        yield warning("This CPU lacks AVX2, so local/ models cannot run.", instead)
        return
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cpu = f"{os.cpu_count()} {platform.machine()} cores"
    yield ok(f"xllamacpp is installed, with {cpu} and {format_size(memory)} of memory.")
    downloaded = [listing for listing in LISTINGS if listing.path.is_file()]
    for listing in downloaded:
        size = listing.path.stat().st_size
        text = f"local/{listing.id} is downloaded ({format_size(size)})"
        if size * _ROOM_TO_RUN > memory:
            yield warning(
                f"{text}, but may not fit in memory.", "Choose a smaller one with /model."
            )
        else:
            yield ok(f"{text}.")
    if not downloaded:
        yield ok("No model is downloaded. /model offers them.")


def programs() -> Iterator[Finding]:
    for program, package, loss in (
        ("git", "git", "/rewind, /diff and /review need it"),
        ("rg", "ripgrep", "searches of large projects are slower without it"),
    ):
        if path := shutil.which(program):
            yield ok(f"{program} is {path}.")
        else:
            yield warning(f"{program} is not on PATH; {loss}.", f"Install {package}.")


def sandbox() -> Iterator[Finding]:
    whole, report = sandbox_report()
    yield ok(report) if whole else warning(report, "On Linux, install bubblewrap.")


def clipboard_tool() -> Iterator[Finding]:
    if "SSH_CONNECTION" in os.environ or "SSH_TTY" in os.environ:
        yield ok("Over SSH, copying goes through the terminal (OSC 52).")
    elif tools := clipboard.copy_tools():
        yield ok(f"Copying uses {tools[0][0]}.")
    else:
        yield warning(
            "No clipboard tool works here, so copying relies on the terminal (OSC 52).",
            "On a desktop, install wl-clipboard (Wayland) or xclip (X11).",
        )


def _lacks_avx2() -> bool:
    facts = Path("/proc/cpuinfo")
    if platform.machine() != "x86_64" or not facts.exists():
        return False
    return not re.search(r"\bavx2\b", facts.read_text())
