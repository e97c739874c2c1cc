"""Finds out which way of confining a command works on this machine."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Literal

from engine import paths
from engine.tools.sandbox import bubblewrap
from engine.tools.sandbox.layout import Layout

Mechanism = Literal["bubblewrap", "Landlock"]
_PROBE_SECONDS = 20
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"


def wrapper(mechanism: Mechanism, layout: Layout) -> list[str]:
    """What to put before a command."""
    if mechanism == "bubblewrap":
        return bubblewrap.command_line(_bwrap(), layout)
    wanted = {name: getattr(layout, name) for name in ("writable", "hidden", "shown", "network")}
    script = Path(__file__).with_name("landlock.py")
    return [*paths.PYTHON, str(script), json.dumps(wanted, default=str)]


@cache
def _bwrap() -> str:
    # Not from the PATH, which often leads into the project, where a command could plant one.
    return shutil.which("bwrap", path=_SYSTEM_PATH) or "/usr/bin/bwrap"


@cache
def works(mechanism: Mechanism) -> bool:
    """Being installed is not enough: containers and AppArmor often forbid it. Blocking."""
    if sys.platform != "linux":
        return False
    try:
        trial = subprocess.run(
            [*wrapper(mechanism, Layout()), "/bin/sh", "-c", ":"],
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return trial.returncode == 0


def best() -> Mechanism | None:
    return "bubblewrap" if works("bubblewrap") else "Landlock" if works("Landlock") else None
