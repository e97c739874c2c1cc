"""Opening and scrolling a review of 2,000 files and 100,000 changed lines, against a small one."""

import argparse
import statistics
import subprocess
import time
from collections import defaultdict

from bench.harness import installed
from bench.stage import write
from kit.folders import COMMIT
from kit.steps import ToolCall

SMALL, LARGE = 10, 2000  # files
FUNCTIONS = 25  # in each; one line of each is replaced, which counts as two changed lines
PAGES = 12
BETWEEN_KEYS = 0.1  # seconds
PAGE_DOWN = "\x1b[6~"
CHANGE = "sed -i 's/sorted(rows)/sorted(rows, key=weight)/' pkg*/*.py"


def make_repository(folder, files):
    for number in range(files):
        path = folder / f"pkg{number // 50:02}" / f"file{number:04}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            "".join(
                f'def pick_{number}_{n}(rows):\n    """The first {n} rows of table {number}."""\n'
                f"    return sorted(rows)[{number}:{n}]\n\n\n"
                for n in range(FUNCTIONS)
            )
        )
    subprocess.run(f"git init -q && {COMMIT} && git gc -q", shell=True, cwd=folder, check=True)


def opened(terminal, scope):
    """From Enter to the first changed line."""
    write(terminal, f"/diff {scope}")
    pressed = terminal.key("enter")
    shown = terminal.wait_for(lambda screen: "Esc back" in screen and "key=weight" in screen)
    return (shown - pressed) * 1000


def paged(terminal):
    before, pressed = terminal.text(), terminal.type(PAGE_DOWN)
    shown = terminal.wait_for(lambda screen: screen != before and "Reading…" not in screen)
    time.sleep(BETWEEN_KEYS)
    return (shown - pressed) * 1000


def close(terminal):
    terminal.type("q")
    terminal.wait_for(lambda screen: "Esc back" not in screen)
    terminal.tree.settle(120)


def measure(stage, files, scope):
    stage.reset()
    make_repository(stage.folder, files)
    with stage.opened() as terminal:
        stage.send(terminal, [ToolCall("bash", {"command": CHANGE})], "Done.")
        terminal.wait_for(f"Changed {files:,} files", 120)
        terminal.tree.settle(120)
        began = time.monotonic()
        yield "first opening (ms)", opened(terminal, scope)
        counted = terminal.wait_for(f"{files:,} files +{files * FUNCTIONS:,}", 120)
        yield "typing the command to all lines counted (ms)", (counted - began) * 1000
        terminal.tree.settle(120)
        cpu = terminal.tree.cpu()
        yield "a page (ms)", statistics.median(paged(terminal) for _ in range(PAGES))
        yield "CPU for a page (ms)", (terminal.tree.cpu() - cpu) / PAGES * 1000
        yield "PSS (MB)", terminal.tree.memory()[0]
        close(terminal)
        yield "opening again (ms)", opened(terminal, scope)
        yield (
            "a page, straight after that (ms)",
            statistics.median(paged(terminal) for _ in range(PAGES)),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    found, runs = defaultdict(lambda: defaultdict(list)), parser.parse_args().runs
    with installed(["tiller"]) as stages:
        for scope in ("turn", "tree") * runs:
            for files in (SMALL, LARGE):
                for label, value in measure(stages["tiller"], files, scope):
                    found[f"`/diff {scope}`, {label}"][files].append(value)
    print(f"| | {SMALL} files | {LARGE:,} | Ratio |\n|---|--:|--:|--:|")
    for label, values in found.items():
        small, large = (statistics.median(values[files]) for files in (SMALL, LARGE))
        print(f"| {label} | {small:,.0f} | {large:,.0f} | {large / small:.2f}x |")


if __name__ == "__main__":
    main()
