"""kill -9 the real chat at seeded instants: of a steered turn with tools, a restore, a compaction,
a subagent's ask and a move to the host. Then continue, and see what was lost or done twice."""

import argparse
import contextlib
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import psutil

from engine.log.replay import Lineage
from engine.protocol import entries as e
from kit import folders
from kit.fake_model import FakeModel
from kit.forking import forked_starts
from kit.hosting import Window
from kit.sessions import PATIENCE, TILLER, WIRES, summarising
from kit.steps import Reasoning, Text, ToolCall, Usage

MARKER = re.compile(r"SAY\d{3}|WORD\d{4}")
_for_life = contextlib.ExitStack()


def _when(condition):
    """It looks more often than `eventually`, since what it aims at lasts only milliseconds."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the scene never came about"
        time.sleep(0.004)


class Turn:
    """The user steers, while the model writes and runs commands. The other scenes vary this."""

    name, mode = "turn", "bypass"

    def __init__(self, root, seed):
        self.root, self.rng, self.wire = root, random.Random(seed), WIRES[seed % len(WIRES)]
        self.project, self.home, self.ran = root / "project", root / "tiller", root / "out/ran"
        self.words, self.calls, self.steps, self.says = (itertools.count() for _ in range(4))
        self.server = FakeModel(self.reply)
        for folder in (self.project, self.home, self.ran.parent):
            folder.mkdir()
        self.ran.touch()

    def text(self, words=12, rate=150):
        return Text(" ".join(f"WORD{next(self.words):04}" for _ in range(words)), 9, rate)

    def command(self, then="sleep 0.03"):
        return ToolCall("bash", {"command": f"echo CALL{next(self.calls)} >> ../out/ran; {then}"})

    def reply(self, request):
        if request.mentions("AFTERWARDS"):
            return "Fine."
        tools = [self.command() for _ in range(2 * (next(self.steps) % 3 < 2))]
        return [Reasoning("Hm."), self.text(), *tools]

    def steer(self, window, seconds):
        until = time.monotonic() + seconds
        while True:
            time.sleep(max(0, min(self.rng.uniform(0.05, 0.4), until - time.monotonic())))
            if time.monotonic() >= until:
                return
            window.type(
                f"\x1b[200~SAY{next(self.says) + 1:03}\x1b[201~" + self.rng.choice("\r\r\t")
            )

    def play(self, window):
        """From the first request until the instant of the kill."""
        self.steer(window, self.rng.uniform(0, 1.5))

    def landed(self):
        """Whether the kill came in the midst of what it was aimed at, by what it has left."""
        return any(self.home.glob("sessions/*.live"))

    def logs(self, *, of_subagents=False):
        found = (Lineage(path.stem) for path in self.home.glob("sessions/*.jsonl"))
        return [
            log for log in found if log.header and of_subagents == bool(log.header.owner_session_id)
        ]

    def entries(self, kind, **whose):
        payloads = (entry.payload for log in self.logs(**whose) for entry, _ in log.entries())
        return [each for each in payloads if isinstance(each, kind)]

    def has_logged(self, text):
        return any(text in log.read_bytes() for log in self.home.glob("sessions/*.jsonl"))

    def heard(self):
        """What the model has of the conversation afterwards."""
        return json.dumps(self.server.requests[-1].body)

    def faults(self, shown):
        sent = Counter(MARKER.findall(heard := self.heard()))
        yield from (f"lost {text}" for text in sorted(shown - set(sent)))
        yield from (f"doubled {text}" for text, times in sent.items() if times > 1)
        ran = self.ran.read_text().split()
        yield from (f"{call} ran unrecorded" for call in ran if f"{call} " not in heard)

    def run(self):
        keys = {"OPENAI_API_KEY": "x", "ANTHROPIC_API_KEY": "x", "TILLER_HOME": str(self.home)}
        env = {"PATH": os.environ["PATH"], "HOME": str(self.root), "TILLER_LSP": "off", **keys}
        command = [TILLER, "-m", self.wire, "--base-url", self.server.url]
        command += ["--add-dir", str(self.ran.parent), "--mode"]
        with Window([*command, self.mode, "SAY000"], env, self.project) as window:
            _when(lambda: self.server.requests)
            self.chat = psutil.Process(window.pid)
            self.play(window)
        rows = window.text().split("\n")
        del rows[window.cursor[0] - 1]  # It is being typed on.
        shown, ran = set(MARKER.findall("\n".join(rows))), self.ran.read_text()
        counts = Counter({self.name: 1, f"in a {self.name}": int(self.landed())})
        again = [*command, "bypass", "-c", "-p", "AFTERWARDS"]
        done = subprocess.run(again, env=env, cwd=self.project, input=b"", capture_output=True)
        if done.returncode:
            return [f"continuing failed: {done.stderr.decode()}"], counts
        problems = [problem for request in self.server.requests for problem in request.problems]
        problems += self.faults(shown)
        problems += [f"{call} ran twice" for call, n in Counter(ran.split()).items() if n > 1]
        if Counter(self.ran.read_text().split()) - Counter(ran.split()):  # A rewind takes some.
            problems.append("a command ran after the kill")
        if (errors := self.home / "errors.log").exists():
            problems.append(errors.read_text())
        return problems, counts + Counter(
            messages=sum(text.startswith("SAY") for text in shown),
            words=sum(text.startswith("WORD") for text in shown),
            commands=len(ran.split()),
            commands_cut_short=int("outcome is unknown" in self.heard()),
        )


class Restore(Turn):
    """A command changes, removes and makes files, and the user rewinds it."""

    name, files = "restore", 60

    def __init__(self, root, seed):
        super().__init__(root, seed)
        for folder, number in itertools.product(("changed", "gone", "moved"), range(self.files)):
            (self.project / folder).mkdir(exist_ok=True)
            (self.project / folder / f"{number:02}").write_text(f"{folder} {number}\n" * 50)
        self.before = folders.contents(self.project)

    def reply(self, request):
        if next(self.steps):
            return [self.text(3, None), Text(" Finished.")]
        return [self.command("sed -i s/c/C/ changed/*; cp -r gone made; rm -r gone; mv moved on")]

    def play(self, window):
        window.shows("Finished.")
        _when(lambda: not any(self.home.glob("sessions/*.live")))
        self.after = folders.contents(self.project)
        window.enter("/rewind")
        for title in ("Rewind to before", "Restore what?"):
            window.shows(title)
            window.key("enter")
        begun = partial(self.has_logged, b'"restore":true')
        _when(lambda: begun() or window.poll("may hold work", 0))
        if not begun():  # On a busy machine the command was slow, so its changes are in doubt.
            window.type("\x1b[B\r")
            _when(begun)
        number = f"{self.rng.randrange(self.files):02}"
        reached = [
            lambda: True,
            lambda: not (self.project / "made" / number).exists(),
            lambda: (self.project / "changed" / number).read_text().startswith("c"),
            (self.project / "gone" / number).exists,
        ]
        _when(self.rng.choice(reached))
        with contextlib.suppress(psutil.NoSuchProcess):
            self.chat.suspend()  # Finding all of its processes takes longer than a restore.

    def landed(self):
        return bool(self.logs()[0].replay().restoring)

    def faults(self, shown):
        found = folders.contents(self.project)
        if wrong := [n for n in found | self.before if found.get(n) != self.before.get(n)]:
            yield f"not restored: {wrong[:5]}"
        logged = repr(self.entries(e.ItemAdded))
        yield from (f"lost {text}" for text in sorted(shown) if text not in logged)
        if len(self.entries(e.Rewound)) != 1 or self.logs()[0].replay().restoring:
            yield "the rewind was not done once"
        drafts = "".join(path.read_text() for path in self.home.glob("sessions/*.draft"))
        if "SAY000" not in drafts + self.heard():
            yield "the prompt is neither in the conversation nor back in the draft"


class Compaction(Turn):
    """The window fills in the midst of a steered turn."""

    name = "compaction"

    def __init__(self, root, seed):
        super().__init__(root, seed)
        (self.home / "config.toml").write_text(f'[models."{self.wire}"]\ncontext_window = 30000\n')
        self.summaries = []

    def reply(self, request):
        if summarising(request):
            self.summaries.append(request)
            return [Text(f"SUMMARY{len(self.summaries)} " + "They talked. " * 8, 9, 45)]
        if self.summaries or request.mentions("AFTERWARDS"):
            return super().reply(request)
        full = [Usage(29_000, 10)] * (next(self.steps) >= 2)
        return [self.text(), self.command("seq 3000"), *full]

    def play(self, window):
        _when(lambda: self.summaries or self.steer(window, 0.1))
        self.steer(window, self.rng.uniform(0, 0.25))

    def landed(self):
        return not self.entries(e.Compacted)

    def heard(self):
        """With what the summary that it has stands for."""
        last = super().heard()
        summed = (r for n, r in enumerate(self.summaries, 1) if f"SUMMARY{n} " in last)
        known = set(re.findall(pattern := rf"{MARKER.pattern}|CALL\d+ ", last))
        return " ".join(
            [last, *{m for r in summed for m in re.findall(pattern, r.raw.decode())} - known]
        )


class SubagentAsk(Turn):
    """A subagent asks before each command. Afterwards it is resumed."""

    name, mode = "subagent's ask", "ask"

    def reply(self, request):
        child, after = request.mentions("You are a subagent"), request.mentions("AFTERWARDS")
        if child:
            return "Fine." if after else [self.command()]
        if not after:
            return [self.text(), ToolCall("subagent", {"task": "Run things."})]
        handle = {"handle_id": self.logs(of_subagents=True)[0].header.session_id}
        steps = [
            [ToolCall("subagent_resume", {**handle, "message": "AFTERWARDS"})],
            [ToolCall("subagent_collect", handle)],
        ]
        return steps[step] if (step := next(self.steps)) < 2 else "Fine."

    def play(self, window):
        self.steer(window, self.rng.uniform(0, 0.2))
        _when(lambda: self.has_logged(b"pending_ask"))
        if self.rng.random() < 0.6:
            window.shows("Allow once")
            self.pressed = time.monotonic() - 0.45
            _when(lambda: self.has_logged(b"ask_resolved") or self.say_yes(window))
        time.sleep(self.rng.uniform(0, 0.08))

    def say_yes(self, window):
        """A prompt takes keys only after a pause in typing."""
        if time.monotonic() > self.pressed + 1:
            self.pressed = window.type("y")

    def landed(self):
        """It is open, or has been answered, and the call has no result yet."""
        return bool(self.logs(of_subagents=True)[0].replay().history.open_calls)

    def heard(self):
        resumed = (r for r in self.server.requests if r.mentions("AFTERWARDS"))
        last = {r.mentions("You are a subagent"): r.body for r in resumed}
        return json.dumps([last[False], last.get(True)])

    def faults(self, shown):
        yield from super().faults(shown)
        if "Run things." not in json.dumps(json.loads(self.heard())[1]):
            yield "the subagent did not go on with its task"
        allowed = sum(each.allowed for each in self.entries(e.AskResolved, of_subagents=True))
        if len(self.ran.read_text().split()) > allowed:
            yield "a command ran with no yes in the log"


class Move(Turn):
    """`/detach` in a steered turn. The terminal may die first, while the host goes on."""

    name = "move"

    def play(self, window):
        self.steer(window, self.rng.uniform(0, 0.4))
        window.enter("/detach")
        host_starts, spare = (self.home / "host.log").exists, self.rng.random()
        _when(host_starts)
        if spare < 0.2:
            _when(lambda: window.exit_status is not None)
        time.sleep(self.rng.uniform(0, 0.1 if spare < 0.2 else 0.35))
        self.moving = window.exit_status is None
        if spare > 0.7:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.chat.kill()
            time.sleep(self.rng.uniform(0, 0.6))

    def landed(self):
        return self.moving


SCENES = (Turn, Restore, Compaction, SubagentAsk, Move)


def kill_once(seed):
    """What went wrong, where the kill landed, and how much was at stake."""
    with tempfile.TemporaryDirectory() as root:
        scene = SCENES[seed % len(SCENES)](Path(root).resolve(), seed)
        with scene.server, patch.dict(os.environ, TILLER_HOME=str(scene.home)):
            try:
                return scene.run()
            except AssertionError as error:  # One hang must not end a long run.
                return [f"{scene.name}: {error}"], Counter({scene.name: 1})


def _start_by_forking():
    """As the tests do. Imports would be half of the run, and no kill is aimed at them."""
    _for_life.enter_context(forked_starts())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2 * (os.cpu_count() or 1))
    flags, total, failed = parser.parse_args(), Counter(), 0
    seeds = range(flags.first_seed, flags.first_seed + flags.kills)
    with ProcessPoolExecutor(flags.workers, initializer=_start_by_forking) as pool:
        for seed, (problems, counts) in zip(seeds, pool.map(kill_once, seeds), strict=True):
            total, failed = total + counts, failed + bool(problems)
            if problems:
                print(f"seed {seed}: {'; '.join(problems)}", flush=True)
    print("| Aimed at a | Kills | Landed in it |\n|---|--:|--:|")
    for name in (scene.name for scene in SCENES):
        print(f"| {name} | {total.pop(name, 0)} | {total.pop(f'in a {name}', 0)} |")
    print(f"{len(seeds)} kills, {failed} with a fault. At stake: {dict(total)}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
