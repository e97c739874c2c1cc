"""Kill terminals and the host at seeded instants, while jobs run and move between them."""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from engine.tools.sandbox import mechanisms
from kit.fake_model import FakeModel
from kit.hosting import Window, eventually, model_flags
from kit.processes import alive, command_of
from kit.sessions import TILLER
from kit.steps import ToolCall

CALLS = [
    ToolCall("write", {"path": "new.txt", "content": "the model's\n"}),
    ToolCall("bash", {"command": "echo more >> old.txt"}),
    ToolCall("bash", {"command": "sleep 7001; true", "background": True}),
    ToolCall("bash", {"command": "setsid sleep 7002 > /dev/null &"}),
    ToolCall("bash", {"command": "sleep 7003 & wait", "timeout": 0.1}),
    ToolCall("shell_start", {"command": "echo ready; sleep 7004"}),
]
JOBS = [f"sleep 700{number}" for number in range(1, 5)]
WORK = {"new.txt": "the model's\n", "old.txt": "old\nmore\n"}
# What is under way at the kill, who is killed, and the most seconds between the two.
ENDINGS = [
    ("/detach", "terminal", 2.0),
    ("hosted", "host", 0.1),
    ("/new", "terminal", 0.3),
    ("reload", "host", 1.5),
    ("", "hang-up", 0.1),
    ("/detach", "host", 2.0),
    ("hosted", "terminal", 0.1),
    ("/jobs keep 1", "terminal", 0.0),
]


class Scene:
    """Each window adopts its orphans, so together they hold every process."""

    def __init__(self, root, stack):
        self.windows, self._stack, self.folder = [], stack, Path(root, "project").resolve()
        self.env = {"PATH": os.environ["PATH"], "HOME": root, "TILLER_HOME": f"{root}/tiller"}
        self.folder.mkdir()
        (self.folder / "old.txt").write_text("old\n")
        for line in ("init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm First"):
            self.run("git", *line.split())

    def run(self, *argv):
        options = {"env": self.env, "cwd": self.folder, "input": "", "text": True}
        return subprocess.run(argv, capture_output=True, check=True, **options).stdout

    def open(self, *args):
        window = self._stack.enter_context(Window([TILLER, *args], self.env, self.folder))
        self.windows.append(window)
        return window

    def processes(self):
        members = (each for window in self.windows for each in window.tree.members())
        return {each: command_of(each) for each in members if alive(each.pid)}

    def jobs(self):
        return sorted(command for command in self.processes().values() if command in JOBS)

    def kill_host(self):
        for process, command in self.processes().items():
            if "-m engine.host" in command:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


def _holds(condition):
    with contextlib.suppress(AssertionError):
        return eventually(condition)


def _set_going(scene, window, move):
    """Gives the window that is open afterwards."""
    if move in ("hosted", "reload"):
        window.enter("/detach")
        window.wait_exit()
        window = scene.open(*(["attach"] if move == "hosted" else ["host", "reload"]))
        if move == "hosted":
            window.shows("4 jobs")
    elif move:
        window.enter(move)
    if "keep" in move:
        window.shows("will go on")
    return window


def _kill(scene, window, victim):
    if victim == "host":
        return scene.kill_host()
    if victim == "hang-up":
        window.hang_up()
    elif window.exit_status is None:
        for process, command in scene.processes().items():
            if TILLER in command:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


def kill_once(seed):
    """What went wrong, and what was tried."""
    rng, problems = random.Random(seed), []
    move, victim, longest = ENDINGS[seed % len(ENDINGS)]
    mode = rng.choice(["sandbox", "sandbox", "bypass"]) if mechanisms.complete() else "bypass"
    worktree = ["--worktree", "side"] * (rng.random() < 0.3)
    replies = iter([CALLS])
    with contextlib.ExitStack() as stack:
        root = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(FakeModel(lambda _: next(replies, "All is running.")))
        scene = Scene(root, stack)
        window = scene.open(*model_flags(server), "--mode", mode, *worktree, "go")
        window.shows("All is running.", "4 jobs")
        eventually(lambda: scene.jobs() == JOBS)
        scene.folder = next(Path(p.cwd()) for p, each in scene.processes().items() if each in JOBS)
        window = _set_going(scene, window, move)
        time.sleep(rng.uniform(0, longest))
        _kill(scene, window, victim)
        if (move, victim) == ("hosted", "terminal"):  # The user chose to leave those running.
            scene.open("attach").shows("4 jobs")
            problems += ["the host's jobs were stopped"] * (scene.jobs() != JOBS)
        kept = JOBS[:1] * ("keep" in move)

        def only_the_kept_run():
            if move in ("/detach", "hosted", "reload"):  # They may have reached a host.
                scene.kill_host()
                _kill(scene, scene.windows[-1], "terminal")
            return scene.jobs() == kept and (kept or not scene.processes())

        if not _holds(only_the_kept_run):
            problems.append(f"left running: {list(scene.processes().values())}")
        for name, text in WORK.items():
            if not (path := scene.folder / name).exists() or path.read_text() != text:
                problems.append(f"lost the work in {name}")
        changed = scene.run("git", "status", "--porcelain")
        if not kept and changed != " M old.txt\n?? new.txt\n":
            problems.append(f"git's status is {changed!r}")
        scene.run(TILLER, *model_flags(server), "-c", "-p", "AFTERWARDS")
        untold = [n for n in range(2, 5) if not server.requests[-1].mentions(f"Job {n} is gone")]
        problems += [f"the model was not told of job {number}" for number in untold]
        problems += [problem for request in server.requests for problem in request.problems]
    return problems, f"{victim} after {move or 'nothing'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    args, tried, failed = parser.parse_args(), Counter(), 0
    for seed in range(args.first_seed, args.first_seed + args.kills):
        problems, ending = kill_once(seed)
        tried[ending] += 1
        failed += bool(problems)
        if problems:
            print(f"seed {seed}, {ending}: {'; '.join(problems)}", flush=True)
    print(f"{args.kills} kills, {failed} with a fault: {dict(tried)}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
