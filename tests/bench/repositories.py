"""Whether a command's cost follows what it changed: 20,000 files, and ten times as many."""

import statistics
import subprocess
import time
from itertools import pairwise

from bench.harness import installed
from kit.steps import Stall, ToolCall

SIZES = (20_000, 200_000)
COMMANDS = 24
IDLE_SECONDS = 5


def make_repository(folder, files, *, packed=True):
    for number in range(files):
        path = folder / f"pkg{number % 40}" / f"part{number % (files // 20)}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value_{number} = {number}\n" * 100)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@b", "-c", "gc.auto=0"]
    for args in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *args], cwd=folder, check=True)
    if packed:
        subprocess.run([*git, "-c", "pack.window=0", "gc", "-q"], cwd=folder, check=True)


def own_megabytes(folder):
    """Without the hard links to the repository's packs."""
    found = (path.stat() for path in folder.rglob("*"))
    return sum(each.st_blocks * 512 for each in found if each.st_nlink == 1) / 1e6


def measure(stage, files):
    stage.reset()
    make_repository(stage.folder, files)
    stores = stage.root / "home/tiller/file-history"
    before = own_megabytes(stores)
    for start in ("first", "next"):
        with stage.opened() as terminal:
            terminal.tree.settle(120)
            yield f"CPU until at rest, {start} start (s)", terminal.tree.cpu()
            if start == "first":
                yield from _work(stage, terminal)
                yield "the store on disk (MB)", own_megabytes(stores) - before


def _work(stage, terminal):
    def change(number):
        path = f"pkg{number}/part{number}/file{number}.py"
        return [Stall(0.3), ToolCall("bash", {"command": f"echo {number} >> {path}"})]

    cpu, marker = terminal.tree.cpu(), stage.marker("END")
    first = stage.send(terminal, *map(change, range(COMMANDS)), f"{marker}\n")[1]
    terminal.wait_for(marker, 120)
    terminal.tree.settle()
    turns = [each for each in stage.model.requests if each.arrived >= first.arrived]
    waits = [(b.arrived - a.chunks[-1]) * 1000 for a, b in pairwise(turns)]
    yield "call to next request, first (ms)", waits[0]
    yield "call to next request, later (ms)", statistics.median(waits[1:])
    yield "CPU for each command (ms)", (terminal.tree.cpu() - cpu) / COMMANDS * 1000
    time.sleep(3)  # the process that stops commands after a kill leaves
    cpu = terminal.tree.cpu()
    time.sleep(IDLE_SECONDS)
    yield "idle CPU (% of a core)", (terminal.tree.cpu() - cpu) / IDLE_SECONDS * 100
    yield "PSS afterwards (MB)", terminal.tree.memory()[0]


def main():
    with installed(["tiller"]) as stages:
        small, large = (dict(measure(stages["tiller"], files)) for files in SIZES)
    print(f"| | {SIZES[0]:,} files | {SIZES[1]:,} |\n|---|--:|--:|")
    for label, value in small.items():
        print(f"| {label} | {value:.1f} | {large[label]:.1f} |")


if __name__ == "__main__":
    main()
