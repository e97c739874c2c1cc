"""Finds out which way of confining a command works on this machine."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Literal

from engine import paths
from engine.errors import TillerError
from engine.tools.sandbox import bubblewrap
from engine.tools.sandbox.layout import Layout

Mechanism = Literal["bubblewrap", "Landlock"]
_PROBE_SECONDS = 20


def landlock_wrapper(layout: Layout) -> list[str]:
    """What to put before a command."""
    wanted = {name: getattr(layout, name) for name in ("writable", "hidden", "shown", "network")}
    script = Path(__file__).with_name("landlock.py")
    return [*paths.PYTHON, str(script), json.dumps(wanted, default=str)]


def may_be_complete() -> bool:
    """A guess that costs nothing, for the first frame. `works` has the last word."""
    return sys.platform == "linux" and os.access(bubblewrap.program(), os.X_OK)


@cache
def works(mechanism: Mechanism, network: bool = True) -> bool:
    """Being installed is not enough: containers and AppArmor often forbid it. Blocking."""
    if sys.platform != "linux":
        return False
    layout, inherited = Layout(network=network, strict=not network), []
    try:
        with ExitStack() as opened:
            if mechanism == "Landlock":
                line = landlock_wrapper(layout)
            else:
                line = bubblewrap.command_line(layout)
            if mechanism == "bubblewrap" and not network:
                from engine.tools.sandbox.network import PrivateNetwork

                private = opened.enter_context(closing(PrivateNetwork()))
                line, inherited = [*private.wrapper, *line], private.descriptors
            trial = subprocess.run(
                [*line, "/bin/sh", "-c", ":"],
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=inherited,
                timeout=_PROBE_SECONDS,
            )
    except (OSError, TillerError, subprocess.TimeoutExpired):
        return False
    return trial.returncode == 0


def best(network: bool = True) -> Mechanism | None:
    ways: tuple[Mechanism, ...] = ("bubblewrap", "Landlock")
    return next((way for way in ways if works(way, network)), None)


def complete() -> bool:
    """Whether all that `sandbox` mode promises holds here. Blocking."""
    return works("bubblewrap", False)
