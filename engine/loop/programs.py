"""The programs that a loop puts on its iterations' PATH.

They are in the one folder of Tiller's that the sandbox shows, and that none may write to.
"""

import os
import shlex
import sys
from pathlib import Path

from engine import paths
from engine.loop import emitting
from engine.tools.output import spill_dir

_LAUNCH = "import sys, tiller_launcher; sys.exit(tiller_launcher.main())"
_LACKING = (
    "Tiller's loop has only emit, tools task and tools memory. For a wave, emit each event. "
    "For a skill, use load_skill."
)


def install_tiller() -> Path:
    python, emit = shlex.quote(sys.executable), shlex.quote(emitting.__file__)
    return _install(
        "tiller",
        f'[ "$1" = emit ] && shift && exec {python} -I -S {emit} "$@"',
        f'exec {shlex.join(paths.PYTHON)} -c {shlex.quote(_LAUNCH)} "$@"',
    )


def install_ralph() -> Path:
    """All loops share the folder, so it gives way in those that do not name it as $RALPH_BIN."""
    folder = shlex.quote(str(spill_dir()))
    return _install(
        "ralph",
        f'if [ "$RALPH_BIN" != {folder}/ralph ]; then',
        f'  PATH=$(printf %s "$PATH" | tr : "\\n" | grep -vxF {folder} | paste -sd: -)',
        '  exec ralph "$@"',
        "fi",
        'case "$1 $2" in emit\\ * | tools\\ task | tools\\ memory | tools\\ -*)',
        f'  exec {folder}/tiller "$@"',
        "esac",
        f"echo {shlex.quote(_LACKING)} >&2; exit 2",
    )


def _install(name: str, *lines: str) -> Path:
    program, script = spill_dir() / name, os.fsencode("\n".join(["#!/bin/sh", *lines, ""]))
    if not program.is_file() or program.read_bytes() != script:
        paths.write_private(program, script)
    program.chmod(0o700)
    program.touch()  # Old files are cleared from that folder.
    return program
