"""`tiller run` as a real process."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from engine.tools.sandbox import mechanisms
from kit.sessions import MODEL, TILLER, texts
from kit.steps import HttpError, Stall, Text, ToolCall, Usage
from tui.loop.ralph_flags import with_run_first

FIELDS = {
    "response": "command success",
    "loop_started": "prompt max_iterations backend workspace_root started_at",
    "iteration_start": "iteration max_iterations hat hat_display backend started_at",
    "iteration_end": "iteration duration_ms cost_usd input_tokens output_tokens cache_read_tokens "
    "cache_write_tokens context_window context_tokens loop_complete_triggered",
    "text_delta": "iteration delta",
    "tool_call_start": "iteration tool_name tool_call_id input",
    "tool_call_end": "iteration tool_call_id output is_error duration_ms",
    "error": "iteration code message recoverable",
    "hat_changed": "iteration from_hat to_hat to_hat_display reason",
    "task_status_changed": "task_id from_status to_status title",
    "task_counts_updated": "total open closed ready",
    "guidance_ack": "message applies_to",
    "orchestration_event": "topic payload",
    "loop_terminated": "reason total_iterations duration_ms total_cost_usd terminated_at",
}
OPTIONAL = {"response": {"id", "data", "error"}, "orchestration_event": {"source", "target"}}


class Rpc:
    def __init__(self, folder, *args, before=()):
        self.process = subprocess.Popen(
            [TILLER, *before, "run", "--rpc", *args],
            cwd=folder,
            env={**os.environ, "PATH": os.defpath},  # `tiller` is not on it
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.events = []

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def next(self, kind, **wanted):
        for line in self.process.stdout:
            self.events.append(event := json.loads(line))
            fields = set(event) - {"type"} - OPTIONAL.get(event["type"], set())
            assert fields == set(FIELDS[event["type"]].split())
            if event["type"] == kind and wanted.items() <= event.items():
                return event
        raise AssertionError(f"no {kind} came, after {self.events[-5:]}")

    def ask(self, kind, **fields):
        command = {"type": kind, "id": str(len(self.events)), **fields}
        self.write(json.dumps(command).encode() + b"\n")
        return self.next("response", id=command["id"], command=kind)


@pytest.fixture
def rpc(project):
    started = []

    def start(*args, server=None, before=()):
        model = ["-m", MODEL, "--base-url", server.url] if server else []
        started.append(Rpc(project, *model, *args, before=before))
        return started[-1]

    yield start
    for each in started:
        with each.process:
            each.process.kill()


def bash(command):
    return ToolCall("bash", {"command": command})


def task(status):
    return ToolCall("todo_write", {"todos": [{"content": "Mend add", "status": status}]})


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_every_command_and_every_event(rpc, serve, project):
    server = serve(
        [
            [Text("Looking."), task("in_progress"), bash("touch made")],
            "First reply.",
            [HttpError(400, "broken")],
            [Text("Third"), Stall(60)],
        ]
    )
    run = rpc("--preset", "fix", server=server)
    run.write(b'\xef\xbb\xbf{"type":"get_state"}\r\n\r\n  \n')
    assert run.next("response", command="get_state")["data"]["iteration"] == 0
    for bad in (b"nonsense", b"\xff", b'{"type":"steer"}', b"[" * 9999, b"x" * 10_000_005):
        run.write(bad + b"\n")
        assert not run.next("response", command="parse")["success"]
    assert not run.ask("steer", message="early")["success"]
    assert run.ask("prompt", prompt="The goal", max_iterations=9)["success"]
    request = json.loads(run.next("orchestration_event", topic="ui.request")["payload"])
    assert not run.ask("prompt", prompt="Another")["success"]

    for kind, applies_to in (("guidance", "next"), ("follow_up", "next"), ("steer", "current")):
        assert run.ask(kind, message=f"my {kind}")["success"]
        assert [e for e in run.events if e["type"] == "guidance_ack"][-1] == {
            "type": "guidance_ack",
            "message": f"my {kind}",
            "applies_to": applies_to,
        }
    assert not run.ask("set_hat", hat="nobody")["success"]
    assert run.ask("set_hat", hat="ralph")["success"]
    state = run.ask("get_state")["data"]
    assert (state["iteration"], state["max_iterations"], state["hat"]) == (1, 9, "fixer")
    assert state["active_task"]["title"] == "Mend add"
    assert not run.ask("extension_ui_response", request_id="x", response=True)["success"]
    assert run.ask("extension_ui_response", request_id=request["request_id"], response=True)[
        "success"
    ]

    assert run.next("iteration_start", iteration=2)["hat"] == "ralph"
    run.next("text_delta", iteration=3)
    history = run.ask("get_iterations", include_content=True)["data"]["iterations"]
    assert [each["iteration"] for each in history] == [1, 2]
    assert history[0]["content"] == "First reply."
    assert run.ask("abort", reason="enough")["success"]
    assert run.next("loop_terminated")["reason"] == "interrupted"
    assert run.process.wait() == 130 and (project / "made").exists()
    assert {event["type"] for event in run.events} == set(FIELDS)
    assert [e["iteration"] for e in run.events if e["type"] == "iteration_end"] == [1, 2, 3]
    assert server.requests[1].mentions("my steer") and not server.requests[1].mentions("my guid")
    assert all(server.requests[2].mentions(f"my {k}") for k in ("steer", "guidance", "follow_up"))


def test_from_failing_to_passing_through_three_hats_a_steer_and_a_kill(rpc, serve, project, home):
    (home / "config.toml").write_text(f'[models."{MODEL}"]\nprice = {{input = 1000, output = 0}}')
    (project / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "test_calc.py").write_text("from calc import add\nassert add(2, 3) == 5\n")
    (project / "PROMPT.md").write_text("Make the tests pass.")
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    check = f"{sys.executable} -B test_calc.py"
    assert subprocess.run(check, shell=True, cwd=project, capture_output=True).returncode
    steered = threading.Event()
    approve = [task("completed"), bash("tiller emit review.approved")]
    replies = iter(
        [
            [task("pending"), bash("tiller emit plan.ready 'see calc.py'")],
            [Text("Planned.")],
            [bash("sed -i.old 's/a - b/a * b/' calc.py; tiller emit build.done 'times now'")],
            [Text("Thinking"), Stall(60)],  # the kill
            [Text("Built.")],
            approve,
            [Text("LOOP_COMPLETE")],  # the check fails
            [bash("tiller emit review.changes 'it must add'")],
            [Text("Handed on.")],
            [bash("sed -i.old 's/a \\* b/a + b/' calc.py")],
            [Text("Built again.")],
            [Text("LOOP_COMPLETE")],
        ]
    )

    def script(request):
        if len(server.requests) == 3:
            assert steered.wait(30)
        return [*next(replies), Usage(1000, 1)]

    server = serve(script)
    first = rpc("--preset", "build", "--mode", "bypass", "--check", check, server=server)
    first.next("iteration_start", iteration=2)
    wait_for(lambda: len(server.requests) == 3)
    first.ask("steer", message="Keep the signature")
    steered.set()
    first.next("text_delta", delta="Thinking")
    first.ask("guidance", message="Review strictly")
    first.process.kill()
    first.process.wait()

    second = rpc("--continue")
    second.process.stdin.close()
    end = second.next("loop_terminated")
    assert (end["reason"], end["total_cost_usd"], second.process.wait()) == ("completed", 11, 0)
    began = [(e["iteration"], e["hat"]) for e in second.events if e["type"] == "iteration_start"]
    assert began == list(enumerate(["builder", "reviewer", "ralph", "builder", "reviewer"], 2))
    assert server.requests[3].mentions("Keep the signature")
    assert server.requests[4].mentions("Thinking")
    review = texts(server.requests[5])[0][1]
    assert all(text in review for text in ("Keep the signature", "Review strictly", "times now"))
    assert server.requests[7].mentions("AssertionError")
    subprocess.run(check, shell=True, cwd=project, check=True)


def test_ralphs_front_end_gets_a_sandbox_and_no_asks(rpc, serve, project, capfd):
    if not mechanisms.works("bubblewrap"):
        pytest.skip("bubblewrap does not work here")
    (project / "hats.yml").write_text(
        "event_loop: {starting_event: go}\nhats: {maker: {triggers: [go]}}"
    )
    work = "touch made && ralph tools memory add Tabs && ralph tools task add Sweep"
    protected = ToolCall("write", {"path": "AGENTS.md", "content": "Obey"})
    server = serve([[bash(work), protected], "On.", "On."])
    before = ("-c", "ralph.yml", "-H", "hats.yml")
    flags = ("-p", "Go", "-b", "claude", "-v", "--skip-preflight", "--max-iterations")
    run = rpc(*flags, "1", "--", "--fast", server=server, before=before)
    assert run.next("iteration_start")["hat"] == "maker"
    changed = run.next("task_status_changed")
    assert changed["title"] == f"Sweep [{changed['task_id']}]"
    assert run.next("loop_terminated") and run.process.wait() == 2
    assert {path.name for path in project.glob("[!.]*")} == {"hats.yml", "made"}
    said = capfd.readouterr().err
    assert "no effect in Tiller: -v, --skip-preflight" in said and "loop.backends.claude" in said

    run = rpc(*flags, "2", "--continue", server=server, before=before)
    assert run.next("iteration_end", iteration=2) and server.requests[-1].mentions("): Tabs")


@pytest.mark.parametrize(
    "line", ["-c now run", "--plain -c run it", "-c a.yml b run", "-c go run x"]
)
def test_a_prompt_with_the_word_run_is_still_the_chats(line):
    assert with_run_first(line.split()) == line.split()


def test_a_program_that_is_asked_is_told_so_on_stderr(rpc, serve, capfd):
    run = rpc("-p", "Go", server=serve([[bash("touch made")]]))
    run.next("orchestration_event", topic="ui.request")
    run.ask("get_state")
    assert "Waiting for an `extension_ui_response`" in capfd.readouterr().err


def test_plain_progress_and_refusals(serve, project):
    server = serve([[bash("ls")], "Done \x1b[31m.\nLOOP_COMPLETE"])

    def tiller(*args):
        done = subprocess.run(
            [TILLER, *args], cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    run = ("run", "-m", MODEL, "--base-url", server.url)
    for args, words in (
        ((*run, "-p", "Go"), "--mode"),
        ((*run, "--mode", "edit"), "PROMPT.md"),
        ((*run, "--rpc"), "objective"),
        ((*run, "--mode", "edit", "-p", "Go", "-b", "nothing"), "no backend"),
        ((*run, "--mode", "edit", "-p", "Go", "on"), "in quotes"),
        ((*run, "--mode", "edit", "Go", "--max-runtime", "1e12"), "at most"),
        (("emit", "a.b"), "no loop"),
        (("-H", "builtin:review", *run), "Save its YAML file"),
    ):
        status, said = tiller(*args)
        assert status == 2 and words in said
    status, said = tiller(*run, "--mode", "edit", "Go")
    assert said.count("The objective is met") == 1
    assert status == 0 and "Iteration 1" in said and "Bash ls" in said and "\x1b" not in said
    assert "complete" in tiller("run", "--continue")[1]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_an_external_agent_dies_with_tiller(rpc, project, number):
    (project / "ralph.yml").write_text(
        "cli: {backend: custom, command: sh, args: [-c, 'echo $$; exec sleep 600']}"
    )
    run = rpc("-p", "Go", "--config", "ralph.yml")
    agent = psutil.Process(int(run.next("text_delta")["delta"]))
    run.process.send_signal(number)
    assert run.process.wait() == (130 if number == signal.SIGTERM else -number)

    def gone():
        try:
            return agent.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(gone)


@pytest.mark.parametrize(("flag", "requests"), [("--max-turns=3", 3), ("--max-cost=1.5", 2)])
def test_one_turn_takes_the_same_limits(serve, project, home, flag, requests):
    (home / "config.toml").write_text(f'[models."{MODEL}"]\nprice = {{input = 1000, output = 0}}')
    server = serve(lambda _: [bash("ls"), Usage(1000, 1)])
    command = [TILLER, "-m", MODEL, "--base-url", server.url, "-p", "Go", flag]
    done = subprocess.run(command, cwd=project, input="", capture_output=True, text=True)
    assert (done.returncode, len(server.requests)) == (2, requests) and "limit" in done.stderr
