"""One long `tiller run`: whether its memory levels off, and its iterations stay as quick."""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import psutil

from kit.fake_model import FakeModel
from kit.sessions import MODEL, TILLER, texts
from kit.steps import Text, ToolCall
from kit.workloads import markdown

MARKS = 10  # readings of memory
SLOWER = 1.15  # the most that passes for noise


def working(model, count):
    """Each iteration writes a file, sets a task, hands over to the other hat, and replies."""

    def script(request):
        model.requests.clear()
        said = texts(request)
        number = int(re.search(r"## Iteration (\d+)", said[0][1])[1])
        if len(said) > 1:
            return [Text(markdown(2000, "", 1) + "\n\nLOOP_COMPLETE" * (number == count))]
        topic = "fix.applied" if number % 2 else "tests.failing"
        task = {"content": f"Step {number}", "status": "completed"}
        path, old, new = f"part-{number % 5}.txt", f"{number - 5}\n", f"{number}\n"
        return [
            ToolCall("edit", {"path": path, "old_string": old, "new_string": new})
            if number > 5
            else ToolCall("write", {"path": path, "content": new}),
            ToolCall("todo_write", {"todos": [task]}),
            ToolCall("bash", {"command": f"tiller emit {topic} 'step {number}'"}),
        ]

    return script


def reading(process):
    """RSS, since PSS would move with whatever else maps the same libraries."""
    tree = (process, *process.children(recursive=True))
    return process.memory_info().rss / 1e6, process.num_fds(), process.num_threads(), len(tree)


def run(count, folder, began=lambda _: None):
    """The milliseconds of each iteration, and readings by iteration."""
    (project := folder / "project").mkdir(parents=True)
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    environ = {**os.environ, "HOME": str(folder), "TILLER_HOME": str(folder / "tiller")}
    moments, readings = [], {}
    marks = {max(count * mark // MARKS, 1) for mark in range(MARKS + 1)}
    with FakeModel([]) as model:
        model.script = working(model, count)
        command = [TILLER, "run", "-p", "Keep going.", "--preset", "fix", "--mode", "bypass"]
        command += ["-m", MODEL, "--base-url", model.url, "--max-iterations", str(count)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with psutil.Popen(command, cwd=project, env=environ, text=True, **pipes) as tiller:
            for line in tiller.stdout:
                if re.match(rf"Iteration (\d+:|{count} done)", line):
                    moments.append(time.monotonic())
                    began(len(moments))
                    if len(moments) in marks:
                        readings[len(moments)] = reading(tiller)
            if (status := tiller.wait()) or len(moments) != count + 1:
                raise SystemExit(f"The loop ended with {status}, in iteration {len(moments)}.")
    return [(b - a) * 1e3 for a, b in pairwise(moments)], readings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=1000, help="at least 20")
    count = max(parser.parse_args().iterations, 20)
    tenth, beside = count // MARKS, []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:

        def began(number):
            # A machine's speed drifts, so a new loop runs its first tenth beside this one's last.
            if number == count - tenth:
                beside.append(pool.submit(run, tenth, Path(folder, "new")))

        taken, readings = run(count, Path(folder, "long"), began)
        first, last = beside[0].result()[0], taken[-tenth:]
    print(f"| Iteration | RSS | Files open | Threads | Processes | Median of the last {tenth} |")
    print("|---|---|---|---|---|---|")
    for number, (memory, *counts) in readings.items():
        median = statistics.median(taken[max(number - tenth, 0) : number])
        print(f"| {number} | {memory:.1f} MB", *counts, f"{median:.0f} ms |", sep=" | ")
    print("\n| Side by side | In all | Median | Slowest |\n|---|---|---|---|")
    for name, part in ((f"The first {tenth}", first), (f"The last {tenth}", last)):
        median = statistics.median(part)
        print(f"| {name} | {sum(part) / 1e3:.1f} s | {median:.0f} ms | {max(part):.0f} ms |")
    raise SystemExit(statistics.median(last) > statistics.median(first) * SLOWER)


if __name__ == "__main__":
    main()
