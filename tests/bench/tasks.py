"""Give each app the same small coding tasks and the same served model, and judge what it leaves.

    python -m bench.tasks --url http://127.0.0.1:8080/v1 --model NAME --keep runs

The URL is an OpenAI-compatible server's, without a key. `--keep` gets a folder for each run, with
its requests and replies, a transcript, the changes and the judge's words.
`--verify` needs no model: it shows that each judge fails the untouched task and passes its
reference solution.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.apps import APPS, App, Setup
from bench.harness import log, names_among
from bench.recorder import Recorder
from bench.task_cell import PORT, Cell
from bench.task_list import TASKS, Task

_RACED = ("tiller", "pi")
_JUDGE_SECONDS = 60


def judge(task: Task, cell: Cell) -> tuple[bool, str]:
    if changed := task.tampered(cell.project):
        return False, f"{changed} had to stay as it was"
    status, said = cell.run([sys.executable, "-B", "-c", task.judge_program], _JUDGE_SECONDS)
    return status == 0, said


def verify(task: Task) -> str | None:
    """What is wrong with the task, if anything."""
    with tempfile.TemporaryDirectory() as root:
        task.lay_out((cell := Cell(Path(root))).project)
        if judge(task, cell)[0]:
            return "passes untouched"
        status, said = cell.run(["bash", "-ec", task.solution], _JUDGE_SECONDS)
        solved, verdict = judge(task, cell)
        return None if solved and status == 0 else f"fails on its solution: {said}{verdict}"


def attempt(app: App, task: Task, options: argparse.Namespace, kept: Path) -> dict[str, object]:
    kept.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as root:
        task.lay_out((cell := Cell(Path(root))).project)
        before = shutil.copytree(cell.project, Path(root, "before"))
        setup = Setup(
            cell.home,
            cell.project,
            f"http://127.0.0.1:{PORT}/v1",
            ask=False,
            bulk=False,
            model=options.model,
            context=options.context,
            model_settings="\n".join(options.tiller_setting),
        )
        argv = [app.candidates()[0], *app.args(setup), *app.headless_args, task.prompt]
        sampling = {"temperature": options.temperature, "seed": options.seed}
        began = time.monotonic()
        with Recorder(cell.socket, options.url, kept, options.requests, sampling) as recorder:
            status, said = cell.run(argv, options.seconds, app.configure(setup))
        seconds = round(time.monotonic() - began, 1)
        if recorder.failure:
            sys.exit(f"Cannot reach {options.url}: {recorder.failure}. Start the server first.")
        if not recorder.count:
            sys.exit(f"{app.name} made no request, so nothing was measured. It said:\n{said}")
        compare = ["diff", "-ruN", "-x", ".git", "-x", "__pycache__", before.name, "project"]
        (kept / "changes.diff").write_bytes(
            subprocess.run(compare, cwd=root, capture_output=True, check=False).stdout
        )
        solved, verdict = judge(task, cell)
    ending = f"exit status {status}" if status is not None else "stopped for taking too long"
    (kept / "transcript.txt").write_text(f"{recorder.transcript()}== output, {ending}\n{said}")
    (kept / "judge.txt").write_text(f"{'solved' if solved else 'failed'}\n{verdict}")
    return {"solved": solved, "requests": recorder.count, "seconds": seconds, "status": status}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    for flag, known in (("--apps", _RACED), ("--only", TASKS)):
        add(flag, type=names_among(known), default=list(known), help=",".join(known))
    add("--url")
    add("--model", default="served")
    add("--keep", type=Path, metavar="DIR", help="a new folder; by default a temporary one")
    add("--context", type=int, default=32_768, help="the window that both apps are told of")
    add("--temperature", type=float, default=0, help="set in each request of both apps")
    add("--seed", type=int, default=1, help="likewise")
    add("--requests", type=int, default=20, help="the most for one task")
    add("--seconds", type=float, default=600, help="the longest for one task")
    add("--tiller-setting", action="append", default=[], metavar="'KEY = VALUE'")
    add("--verify", action="store_true")
    options = parser.parse_args()
    if not shutil.which("bwrap"):
        parser.error("the apps run a model's commands, so they need bubblewrap around them")
    if not (options.verify or (options.url or "").startswith(("http://", "https://"))):
        parser.error("give the server's address, as in --url http://127.0.0.1:8080/v1")
    if options.keep and options.keep.exists() and any(options.keep.iterdir()):
        parser.error(f"{options.keep} is not empty")
    missing = [name for name in options.apps if not APPS[name].candidates()]
    if missing and not options.verify:
        parser.error(f"{missing[0]} is on neither PEERS_BIN nor PATH")
    return options


def main() -> int:
    options = _options()
    if options.verify:
        faults = {name: fault for name in options.only if (fault := verify(TASKS[name]))}
        for name, fault in faults.items():
            print(f"{name} {fault}")
        print(f"{len(options.only) - len(faults)} of {len(options.only)} tasks are sound.")
        return bool(faults)
    keep = options.keep or Path(tempfile.mkdtemp(prefix="tasks-"))
    results: dict[str, dict[str, dict[str, object]]] = {name: {} for name in options.apps}
    # App by app, so that the server's cache of each one's prompt stays warm.
    for app in options.apps:
        for name in options.only:
            results[app][name] = attempt(APPS[app], TASKS[name], options, keep / app / name)
            log(f"{app} {name}: {_cell(results[app][name])}")
            (keep / "results.json").write_text(json.dumps(results, indent=1))
    rows = [["Task", *options.apps], ["---"] * (len(options.apps) + 1)]
    rows += [[name, *(_cell(runs[name]) for runs in results.values())] for name in options.only]
    solved = (sum(bool(run["solved"]) for run in runs.values()) for runs in results.values())
    rows.append(["Solved", *(f"{count} of {len(options.only)}" for count in solved)])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))
    log(f"The runs are in {keep}")
    return 0


def _cell(run: dict[str, object]) -> str:
    outcome = "solved" if run["solved"] else "failed"
    return f"{outcome}, {run['requests']} requests, {run['seconds']:.0f} s"


if __name__ == "__main__":
    sys.exit(main())
