"""The real chat for thousands of turns, between a restless user and a server that keeps failing.

It works in a git repository, in `sandbox` mode, and its calls change files.
"""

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
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil

from bench.repositories import make_repository
from engine.host import sockets
from engine.log.files import log_path
from engine.tools.sandbox import mechanisms
from kit.fake_model import FakeModel
from kit.hosting import Processes, ask, dial, eventually, greet
from kit.relay import Relay
from kit.sessions import WIRES, summarising
from kit.steps import Cut, HttpError, Reasoning, Stall, Text, ToolCall
from kit.workloads import markdown

CONFIG = "".join(
    f'[models."{model}"]\ncontext_window = 60000\n'
    f"[providers.{model.partition('/')[0]}]\nidle_timeout = 0.5\nfirst_token_timeout = 0.5\n"
    for model in WIRES
)
MARKER = re.compile(r"SAY\d{5}")
BYTES_PER_CUT = 1_000_000
SAMPLES = 10
FILES = 40  # that the calls make, change and remove


class Server:
    """The script. It forgets each request once it has checked it."""

    def __init__(self, seed):
        self.rng, self.counts = random.Random(seed), Counter()
        self.heard, self.problems = set(), []
        self.model = FakeModel(self._reply)

    def collect(self):
        while self.model.requests:
            self.problems += self.model.requests.pop(0).problems

    def _reply(self, request):
        rng, raw = self.rng, request.raw.decode()
        self.counts["requests"] += 1
        self.heard.update(MARKER.findall(raw))
        if summarising(request):
            self.counts["summaries"] += 1
            return "They talked."
        typed = Counter(MARKER.findall("".join(re.findall(r'"(?:SAY\d{5}(?:\\n| )*)+"', raw))))
        self.problems += [f"doubled {marker}" for marker, times in typed.items() if times > 1]
        text = Text(markdown(rng.choice((200, 2000)), "é漢", rng.randrange(1000)), 64, 1000)
        faults = {
            "drops": [text, Cut()],
            "stalls": [Stall(5)] if rng.random() < 0.5 else [text, Stall(5)],
            "rate limits": [HttpError(429, headers={"retry-after": "0.05"})],
            "server errors": [HttpError(503)],
        }
        if rng.random() < 0.08:
            self.counts[kind := rng.choice(list(faults))] += 1
            return faults[kind]
        tools = [
            ToolCall("bash", {"command": "seq 100000 114285"}),  # 100 KB
            self._change(),
            self._change(),
            ToolCall("glob", {"pattern": f"*{rng.randrange(99)}"}),
        ]
        calls = rng.sample(tools, rng.choice((0, 0, 0, 0, 1, 2)))
        self.counts["tool calls"] += len(calls)
        return [Reasoning("Hm."), text, *calls]

    def _change(self):
        number, line = self.rng.randrange(FILES), self.rng.random()
        tracked = f"pkg{number}/*/file{number}.py"
        commands = [
            f"echo {line} > note; sleep 0.05",
            f"sed -i '1s/=.*/= {line}/' {tracked}; git status --short",
            f"mkdir -p out/{number} && echo {line} > out/{number}/made",
            f"rm -rf out/{number} new{number}.txt; git diff --stat",
        ]
        write = ToolCall("write", {"path": f"new{number}.txt", "content": f"{line}\n"})
        return self.rng.choice([write, *(ToolCall("bash", {"command": c}) for c in commands)])


class User:
    """Between turns the next prompt is typed already, behind whatever Tiller gave back."""

    def __init__(self, window, status, log, seed, *, rewinds=True):
        self.window, self.status, self.rng = window, status, random.Random(seed)
        self.log, self.counts, self.said = log, Counter(), []
        self._rarely = (self.compactions, self.rewinds if rewinds else self.compactions)

    def turn(self, *, calm=False):
        self.window.key("enter")
        actions = (self.steers, self.follow_ups, self.cancels, self.resizes)
        # Each at most once, since Esc Esc is a key of its own.
        for action in self.rng.sample(actions, 0 if calm else self.rng.choice((0, 0, 1, 1, 2))):
            time.sleep(self.rng.uniform(0, 0.06))
            self._do(action)
        self.rest()
        if not calm and self.rng.random() < 0.06:
            self._do(self.rng.choice(self._rarely))
            self.rest()

    def rest(self):
        """Keys act in order, so once this text shows, the session has heard of all before it."""
        self.window.shows(self._type())
        eventually(lambda: self.status()["activity"] == "idle")
        self.window.raw_output.clear()

    def steers(self):
        self._type()
        self.window.key("enter")

    def follow_ups(self):
        self._type()
        self.window.key("tab")

    def cancels(self):
        self.window.type("\x1b[27u")

    def resizes(self):
        self.window.resize(self.rng.randint(60, 120), self.rng.randint(30, 40))

    def compactions(self):
        self._command("compact")

    def rewinds(self):
        self._command("rewind")
        start = self.log.stat().st_size
        for title in ("Rewind to before", "Restore what?"):
            self.window.shows(title)
            self.window.key("enter")

        def rewound():
            with self.log.open("rb") as log:
                log.seek(start)
                return b'"kind":"rewound"' in log.read()

        # What a command changed as it was cancelled may be the user's.
        eventually(lambda: rewound() or "may hold work" in self.window.text())
        if not rewound():
            self.window.key("enter")

    def _command(self, name):
        self.window.type("\x10")
        self.window.shows("Commands")
        self.window.type(name)
        self.window.shows(f"❯ /{name}")
        self.window.key("enter")
        eventually(lambda: "Commands" not in self.window.text())

    def _type(self):
        self.said.append(marker := f"SAY{len(self.said):05}")
        self.window.paste(f"{marker} ")
        return marker

    def _do(self, action):
        self.counts[action.__name__.replace("_", " ")] += 1
        action()


def _status(socket_name, session):
    """Asked through the session's mailbox, and so after whatever the keys have sent."""
    with closing(dial(socket_name)) as peer:
        greet(peer, "join", session=session)
        peer.send("attach", client={"kind": "test", "tail_items": 0}, mode="observe")
        return peer.query("status")


def _sample(turn, process):
    time.sleep(3)  # Helper processes leave two seconds after their last job.
    memory = process.memory_full_info().pss / 1e6
    return (
        turn,
        round(memory, 1),
        process.num_threads(),
        process.num_fds(),
        len(process.children(True)),
    )


def soak(turns, seed, home, project, sample=lambda *_: None, *, rewinds=True, files=FILES):
    """Returns what went wrong, and a count of what happened."""
    make_repository(project, files)
    mode = "sandbox" if mechanisms.complete() else "bypass"
    (home / "config.toml").write_text(CONFIG)
    server = Server(seed)
    with (
        server.model,
        Relay(server.model.url, seed, BYTES_PER_CUT) as relay,
        Processes(project) as tiller,
    ):
        flags = ["-m", WIRES[seed % 3], "--base-url", relay.url, "--mode", mode]
        window = tiller.window(None, *flags)
        name = eventually(lambda: list(sockets.folder().glob("chat-*.sock")))[0].name
        session = ask("list", name)["sessions"][0]["session"]
        user = User(
            window, partial(_status, name, session), log_path(session), seed, rewinds=rewinds
        )
        user.rest()
        for turn in range(1, turns + 1):
            user.turn()
            server.collect()
            sample(turn, psutil.Process(window.pid))
        waiting = set(user.said)
        for _ in itertools.takewhile(lambda _: waiting - server.heard, range(5)):
            user.turn(calm=True)
    problems = [*server.problems, *(f"lost {marker}" for marker in sorted(waiting - server.heard))]
    if (errors := home / "errors.log").exists():
        problems.append(errors.read_text())
    counts = {"mode": mode, "messages": len(waiting), "cuts": relay.cuts}
    return problems, counts | user.counts | server.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="also picks one of the wires")
    parser.add_argument("--files", type=int, default=2000, help="in the repository")
    parser.add_argument("--clone", metavar="REPOSITORY", help="those files are added to this one")
    parser.add_argument("--no-rewinds", action="store_true", help="compact in their place")
    flags = parser.parse_args()

    def sample(turn, process):
        if turn % max(flags.turns // SAMPLES, 1) == 0:
            print("|", " | ".join(map(str, _sample(turn, process))), "|", flush=True)

    print("| Turn | PSS, MB | Threads | Descriptors | Children |\n|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as root:
        os.environ.update(HOME=root, TILLER_HOME=f"{root}/tiller", TILLER_LSP="off")
        for folder in (home := Path(root, "tiller"), project := Path(root, "project")):
            folder.mkdir()
        if flags.clone:
            subprocess.run(["git", "clone", "-q", flags.clone, project], check=True)
        options = {"rewinds": not flags.no_rewinds, "files": flags.files}
        problems, counts = soak(flags.turns, flags.seed, home, project, sample, **options)
    print(json.dumps(counts), *problems, f"{len(problems)} faults", sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
