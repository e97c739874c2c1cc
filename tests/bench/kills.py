"""kill -9 the real chat at seeded random instants of a steered, tool-using conversation."""

import argparse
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
from pathlib import Path

from kit.fake_model import FakeModel
from kit.hosting import eventually
from kit.sessions import TILLER, WIRES
from kit.steps import Reasoning, Text, ToolCall
from kit.terminal import Terminal

LONGEST_RUN = 1.5  # seconds from the first request to the kill


def _script():
    words, calls, steps = itertools.count(), itertools.count(), itertools.count()

    def reply(request):
        if request.mentions("AFTERWARDS"):
            return "Fine."
        text = Text(" ".join(f"WORD{next(words):04}" for _ in range(12)), size=9, rate=150)
        commands = [f"echo CALL{next(calls)} >> ran; sleep 0.03" for _ in range(2)]
        tools = [ToolCall("bash", {"command": command}) for command in commands]
        return [Reasoning("Hm."), text, *(tools if next(steps) % 3 < 2 else [])]

    return reply


def _converse(terminal, server, rng):
    """Returns the screen at the kill, less the row that is being typed on."""
    eventually(lambda: server.requests)
    kill_at = time.monotonic() + rng.uniform(0, LONGEST_RUN)
    for number in itertools.count(1):
        time.sleep(max(0, min(rng.uniform(0.05, 0.4), kill_at - time.monotonic())))
        if time.monotonic() >= kill_at:
            break
        terminal.type(f"\x1b[200~SAY{number:03}\x1b[201~" + rng.choice("\r\r\t"))
    terminal.kill()
    rows = terminal.text().split("\n")
    del rows[terminal.cursor[0] - 1]
    return "\n".join(rows)


def kill_once(seed):
    """What went wrong, and how much was at stake."""
    with tempfile.TemporaryDirectory() as root, FakeModel(_script()) as server:
        (project := Path(root, "project")).mkdir()
        (project / "ran").touch()
        keys = {"OPENAI_API_KEY": "x", "ANTHROPIC_API_KEY": "x"}
        env = {"PATH": os.environ["PATH"], "HOME": root, "TILLER_HOME": f"{root}/tiller", **keys}
        env["TILLER_LSP"] = "off"
        command = [TILLER, "-m", WIRES[seed % 3], "--base-url", server.url, "--mode", "bypass"]
        with Terminal([*command, "SAY000"], env, project) as terminal:
            screen = _converse(terminal, server, random.Random(seed))
        ran = (project / "ran").read_text()
        again = [*command, "-c", "-p", "AFTERWARDS"]
        done = subprocess.run(again, env=env, cwd=project, input=b"", capture_output=True)
        history = json.dumps(server.requests[-1].body)
        sent = Counter(re.findall(r"SAY\d{3}|WORD\d{4}", history))
        shown = set(re.findall(r"SAY\d{3}|WORD\d{4}", screen))
        problems = [problem for request in server.requests for problem in request.problems]
        problems += [f"lost {text}" for text in sorted(shown - set(sent))]
        problems += [f"doubled {text}" for text, times in sent.items() if times > 1]
        problems += [f"{call} ran twice" for call, n in Counter(ran.split()).items() if n > 1]
        problems += [f"{call} ran unrecorded" for call in ran.split() if f"{call} " not in history]
        if (project / "ran").read_text() != ran:
            problems.append("a command ran after the kill")
        if done.returncode:
            problems.append(f"continuing failed: {done.stderr.decode()}")
        at_stake = Counter(
            messages=sum(text.startswith("SAY") for text in shown),
            words=sum(text.startswith("WORD") for text in shown),
            commands=len(ran.split()),
            killed_in_a_command=int("outcome is unknown" in history),
        )
        return problems, at_stake


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    total, failed = Counter(), 0
    seeds = range(parser.parse_args().kills)
    with ProcessPoolExecutor(2) as pool:
        for seed, (problems, at_stake) in zip(seeds, pool.map(kill_once, seeds), strict=True):
            total, failed = total + at_stake, failed + bool(problems)
            if problems:
                print(f"seed {seed}: {'; '.join(problems)}", flush=True)
    print(f"{len(seeds)} kills, {failed} with a fault. At stake: {dict(total)}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
