"""Have the real agents make sessions, then go on with each in Tiller on all three APIs.

Each session is imported twice: after parallel calls, and after a compaction and more of them.
Nothing is timed.
"""

import argparse
import json
import os
import subprocess
import sys

from bench.apps import APPS, App
from bench.harness import describe, names_among, table
from bench.isolation import isolate
from bench.stage import staged, write
from kit.fake_model import FakeModel
from kit.sessions import TILLER, WIRES
from kit.steps import Reasoning, Text
from kit.terminal import Failure

SUMMARY = "SUMMARISED"
ROWS = ("Parallel calls", "After a compaction")


class Claude(App):
    name = executable = "claude"
    shell_tool = "Bash"

    def configure(self, setup):
        trusted = {str(setup.folder): {"hasTrustDialogAccepted": True}}
        state = {"hasCompletedOnboarding": True, "projects": trusted}
        (setup.home / ".claude.json").write_text(json.dumps(state))
        return {
            "ANTHROPIC_BASE_URL": setup.url.removesuffix("/v1"),
            "ANTHROPIC_AUTH_TOKEN": "x",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def args(self, setup):
        # Its own extra requests carry tools, so they would take the scripted replies.
        quiet = {"promptSuggestionEnabled": False, "awaySummaryEnabled": False}
        return [
            "--permission-mode=default",
            "--allowedTools=Bash",
            f"--settings={json.dumps(quiet)}",
        ]


AGENTS = {"claude": Claude(), "codex": APPS["codex"], "pi": APPS["pi"]}


def _work(stage, terminal):
    """A turn with three calls at once, which end out of order. Returns what must come along."""
    slow, quick, missing, done = map(stage.marker, ("slow", "quick", "missing", "DONE"))
    lines = (f"sleep 1; echo {slow} | tr a-z A-Z", f"echo {quick} | tr a-z A-Z", f"ls {missing}")
    calls = map(stage.app.shell_call, lines)
    stage.send(terminal, [Reasoning("All at once."), Text("Looking."), *calls], f"{done}\n")
    terminal.wait_for(done)
    terminal.tree.settle()
    return [*lines, slow.upper(), quick.upper(), f"cannot access '{missing}'", done]


def _compact(stage, terminal):
    usual, stage.model.script = stage.model.script, lambda _: SUMMARY
    write(terminal, "/compact")
    terminal.key("enter")
    if not terminal.poll(lambda text: "compacted" in text.lower(), 60):
        raise Failure("it did not compact")
    terminal.tree.settle()
    stage.model.script = usual


def _go_on(stage, expected):
    environ = {"HOME": str(stage.root / "home"), "PATH": os.environ["PATH"]}
    environ |= {"OPENAI_API_KEY": "x", "ANTHROPIC_API_KEY": "x"}

    def tiller(*words):
        how = {"cwd": stage.folder, "env": environ, "stdin": subprocess.DEVNULL}
        ran = subprocess.run([TILLER, *words], capture_output=True, text=True, check=False, **how)
        if ran.returncode:
            raise Failure(ran.stderr.strip())
        return ran.stderr.splitlines()

    if left_out := tiller("import", stage.app.name)[:-1]:
        raise Failure(" ".join(left_out))
    for wire in WIRES:
        with FakeModel(["Going on."]) as model:
            tiller("-c", "-p", "Go on", "--model", wire, "--base-url", model.url)
        if lost := [text for text in expected if not model.requests[-1].mentions(text)]:
            raise Failure(f"{wire} was not sent {lost}")
    return "goes on"


def _try(stage):
    try:
        stage.reset()
        with stage.opened() as terminal:
            yield _go_on(stage, _work(stage, terminal))
            _compact(stage, terminal)
            yield _go_on(stage, [SUMMARY, *_work(stage, terminal)])
    except Failure as error:
        yield describe(stage, error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--apps", type=names_among(AGENTS), default=[*AGENTS], help=",".join(AGENTS)
    )
    names = parser.parse_args().apps
    isolate()
    stages, columns = {}, []
    for name in names:
        with staged(AGENTS[name]) as stage:
            if not stage.locate():
                sys.exit(f"{name} is on neither PEERS_BIN nor PATH.")
            stages[name] = stage
            columns.append([*_try(stage), "not tried"])
    print(table(names, stages, list(zip(ROWS, *columns, strict=False))))
    sys.exit(any(column[:2] != ["goes on"] * 2 for column in columns))


if __name__ == "__main__":
    main()
