"""Spawn to echo with five MCP servers and 100 skills, against an empty set-up."""

import os
import statistics
import tempfile
from pathlib import Path

from bench.stage import await_echo
from kit import mcp_server
from kit.fake_model import FakeModel
from kit.sessions import MODEL, TILLER
from kit.terminal import Terminal

RUNS = 21


def _furnish(home):
    for number in range(100):
        (folder := home / "skills" / f"skill-{number}").mkdir(parents=True)
        head = f"---\nname: skill-{number}\ndescription: Does chore {number} with care.\n---\n"
        (folder / "SKILL.md").write_text(head + "Take the next step.\n" * 100)
    (home / "config.toml").write_text("".join(mcp_server.toml(f"s{n}") for n in range(5)))


def main():
    with tempfile.TemporaryDirectory() as folder, FakeModel(lambda _: "Fine.") as server:
        _furnish(Path(folder, "full"))
        os.mkdir(project := f"{folder}/project")

        def start(name, *flags):
            env = {"PATH": os.environ["PATH"], "HOME": folder, "TILLER_HOME": f"{folder}/{name}"}
            return Terminal([TILLER, "-m", MODEL, "--base-url", server.url, *flags], env, project)

        with start("full", "-p", "Is it all there?") as terminal:
            terminal.wait_exit()
        if not all(map(server.requests[0].mentions, ("mcp__s0__", "mcp__s4__", "skill-99"))):
            raise SystemExit("The set-up did not load.")
        times = {"empty": [], "full": []}
        for name in list(times) * RUNS:
            with start(name) as terminal:
                times[name].append((await_echo(terminal) - terminal.spawned_at) * 1000)
    empty, full = map(statistics.median, times.values())
    print("| | Empty | Five servers, 100 skills | Ratio |\n|---|--:|--:|--:|")
    print(f"| Spawn to echo | {empty:.0f} ms | {full:.0f} ms | {full / empty:.2f} |")


if __name__ == "__main__":
    main()
