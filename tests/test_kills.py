import os

import pytest

from bench import job_kills
from bench.kills import SCENES, kill_once
from engine.log import files
from kit.sessions import MODEL, TILLER, last_text
from kit.steps import ToolCall
from kit.terminal import Terminal


@pytest.mark.parametrize("seed", range(len(SCENES) + 1))
def test_a_kill_at_a_random_instant_loses_nothing(seed):
    assert kill_once(seed)[0] == []


@pytest.mark.parametrize("seed", range(2))
def test_a_kill_of_a_terminal_or_the_host_leaves_no_job_and_loses_no_work(seed):
    assert job_kills.kill_once(seed)[0] == []


def test_the_prompt_and_the_draft_are_back_after_a_kill(serve, project, home):
    server = serve([[ToolCall("bash", {"command": "touch GUARDED"})], "ALLDONE"])
    command = [TILLER, "-m", MODEL, "--base-url", server.url]
    with Terminal(command, os.environ, project) as terminal:
        terminal.wait_for(lambda _: terminal.raw_mode)
        terminal.type("\x1b[200~go\x1b[201~\r\x1b[200~DRAFT\x1b[201~")
        terminal.wait_for(lambda screen: "GUARDED" in screen and "Allow once" in screen)
        session_id = next(home.glob("sessions/*.jsonl")).stem
        while not files.draft_path(session_id).exists():
            terminal.poll("\0", 0.05)
    with Terminal([TILLER, "-c"], os.environ, project) as terminal:
        terminal.wait_for(lambda screen: "GUARDED" in screen and "Allow once" in screen)
        while not terminal.poll("ALLDONE", 1):  # A prompt takes keys only after a pause.
            terminal.type("y")
        terminal.wait_for("DRAFT")
    assert (project / "GUARDED").exists() and "denied" not in last_text(server.requests[1])
