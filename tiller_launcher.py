"""The `tiller` command. It has a name of its own because projects have `tui` folders too."""

import gc
import os
import sys


def main() -> int:
    gc.set_threshold(20_000)  # Imports make no garbage, and each collection stalls typing.
    here = os.path.dirname(os.path.abspath(__file__))
    borrowed = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    foreign = {os.path.abspath(folder) for folder in ["", *borrowed]} - {here}
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) not in foreign]

    from tui.cli import main as run

    try:
        return run(sys.argv[1:])
    finally:
        gc.freeze()  # Or Python takes every module apart as it exits, for a tenth of a second.
