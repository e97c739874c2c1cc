"""The task benchmark's judges and its runner, against a scripted model."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bench.task_list import TASKS
from bench.tasks import verify
from engine.tools.sandbox import mechanisms
from kit.steps import ToolCall

pytestmark = pytest.mark.skipif(not mechanisms.works("bubblewrap"), reason="needs bubblewrap")


def test_a_judge_must_fail_the_untouched_task_and_pass_its_solution():
    task = TASKS["fix-and-commit"]
    assert verify(task) is None
    assert verify(replace(task, judge="")) == "passes untouched"
    assert verify(replace(task, solution="true")).startswith("fails on its solution")


def test_a_run_is_judged_bounded_and_kept(serve, tmp_path):
    fix, cheat = TASKS["crash"].solution, "echo > test_cart.py"
    calls = [[ToolCall("bash", {"command": line})] for line in (fix, cheat)]
    server = serve([calls[0], "Done.", calls[1], [ToolCall("read", {"path": "cart.py"})]])
    options = ["--apps=tiller", "--only=crash,failing-test", "--requests=2", f"--url={server.url}"]
    ran = subprocess.run(
        [sys.executable, "-m", "bench.tasks", *options, f"--keep={tmp_path}"],
        cwd=Path(__file__).parent,
        env=os.environ | {"PEERS_BIN": str(Path(sys.executable).parent)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "| Solved | 1 of 2 |" in ran.stdout, ran.stderr
    solved, failed = tmp_path / "tiller/crash", tmp_path / "tiller/failing-test"
    assert "+import math" in (solved / "changes.diff").read_text()
    assert json.loads((solved / "02-request.json").read_text()) == server.requests[1].body
    assert server.requests[1].body["temperature"] == 0 and len(server.requests) == 4
    assert "test_cart.py had to stay" in (failed / "judge.txt").read_text()
    assert "used up its turns" in (failed / "transcript.txt").read_text()
