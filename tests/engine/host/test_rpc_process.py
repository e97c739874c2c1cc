"""`tiller rpc` as a real process."""

import codecs
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import jsonschema
import psutil
import pytest

from engine.host.wire import MAX_COMMAND_BYTES
from kit import mcp_server
from kit.hosting import eventually, gate, gone, hosted, model_flags
from kit.sessions import MODEL, TILLER, last_text, texts
from kit.steps import ToolCall

ROOT = Path(__file__).parents[3]
TOUCH = [ToolCall("bash", {"command": "touch made"})]


@pytest.fixture
def on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(TILLER).parent}{os.pathsep}{os.environ['PATH']}")


def test_bad_lines_get_errors_and_the_session_lives(tiller, serve):
    rpc = tiller.rpc(server := serve(["Fine."]))
    huge = b'{"cmd":"submit","text":"' + b"x" * MAX_COMMAND_BYTES + b'"}'
    for line in (b"nonsense", b"\xff\x00", b'{"cmd":"park"}', b'{"cmd":"host_event"}', huge):
        rpc.write(line + b"\n")
        rpc.next("protocol_error")
    rpc.send("checkpoint", reason="reload")
    assert "Only the host" in rpc.next("refused")["reason"]
    rpc.write(b"\n \r\n" + codecs.BOM_UTF8 + b'{"cmd":"submit","text":"one\\u2028line"}\r\n')
    assert rpc.next("done")["text"] == "Fine."
    rpc.send("end")
    assert rpc.rest()[-1] == {"ev": "ended", "reason": "client_quit"} and rpc.process.wait() == 0
    assert len(rpc.all("protocol_error")) == 5 and rpc.process.stderr.read() == b""
    assert [last_text(request) for request in server.requests] == ["one\u2028line"]


def test_piped_commands_finish_in_order_and_fit_the_schema(tiller, serve, project):
    commands = [
        {"cmd": "submit", "text": "first"},
        {"cmd": "follow_up", "text": "second"},
        {"cmd": "query", "id": 7, "query": {"query": "view"}},
    ]
    flags = model_flags(server := serve([TOUCH, "Declined.", "Second.", "Third."]))
    done = tiller.run("rpc", *flags, input="\n".join(map(json.dumps, commands)))
    envelopes = [json.loads(line) for line in done.stdout.splitlines()]
    for name, lines in (("commands", commands), ("events", envelopes)):
        schema = json.loads((ROOT / "docs/reference/schema" / f"{name}.json").read_text())
        for line in lines:
            jsonschema.Draft202012Validator(schema).validate(line)
    assert done.returncode == 0 and envelopes[-1]["event"]["ev"] == "ended"
    assert [each["seq"] for each in envelopes] == list(range(1, len(envelopes) + 1))
    assert [e["event"]["id"] for e in envelopes if e["event"]["ev"] == "query_result"] == [7]
    assert last_text(server.requests[-1]) == "second" and not (project / "made").exists()

    again = tiller.rpc(None, "-c", "--mode", "plan")
    assert again.id == envelopes[0]["session_id"] and again.snapshot["view"]["mode"] == "plan"
    again.send("submit", text="third")
    again.next("done")
    assert ("assistant", "Second.") in texts(server.requests[-1])


def test_a_secret_answer_is_nowhere_but_in_the_key_store(tiller, serve, home):
    rpc, secret = tiller.rpc(serve(["Fine."])), "sk-very-secret-0123456789"
    rpc.send("engine_command", id=1, name="trace", arg="on")
    rpc.send("submit", text="private words")
    rpc.next("idle")
    rpc.send("engine_command", id=2, name="login", arg="openai")
    rpc.send("answer", prompt_id=rpc.next("prompt")["request"]["id"], value=secret)
    rpc.next("system_notice")
    rpc.send("resync")
    rpc.writer.close()
    assert secret not in str(rpc.rest()) and secret not in str(rpc.events)
    files = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    (trace,) = (data for path, data in files.items() if "trace" in str(path.relative_to(home)))
    assert b"submit" in trace and b"private words" not in trace
    holders = [path for path, data in files.items() if secret.encode() in data]
    assert [path.parent for path in holders] == [home / "keys"]


@pytest.mark.parametrize("way", ["end", "SIGTERM", "SIGKILL", "reader gone"])
def test_no_child_outlives_it(tiller, serve, home, project, way):
    (home / "config.toml").write_text(mcp_server.toml("mock"))
    rpc = tiller.rpc(serve([[ToolCall("bash", {"command": gate("a")})]]), "--mode", "bypass")
    rpc.send("submit", text="go")
    eventually((project / "a.began").exists)
    children = psutil.Process(rpc.process.pid).children(recursive=True)
    if way == "end":
        rpc.send("end")
    elif way == "reader gone":
        rpc.reader.close()
        rpc.send("resync")
    else:
        rpc.process.send_signal(getattr(signal, way))
    assert rpc.process.wait() == {"end": 0, "SIGTERM": 143, "SIGKILL": -9, "reader gone": 1}[way]
    assert len(children) >= 2 and eventually(lambda: all(gone(each.pid) for each in children))
    assert hosted() is None and rpc.process.stderr.read() == b""


def test_the_example_client_runs(serve, project, on_path):
    flags = model_flags(server := serve([TOUCH, "It steers."]))
    command = [sys.executable, ROOT / "examples" / "rpc_client.py", "What is it?", *flags]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "It steers.\n", "")
    assert "nobody is here" in last_text(server.requests[1])


def test_the_manuals_first_command_runs(serve, home, project, on_path):
    url = serve(["It steers."]).url
    config = f'model = "{MODEL}"\n[providers.openai-chat]\nbase_url = "{url}"\n'
    (home / "config.toml").write_text(config)
    command = re.search(
        r"```sh\n(.*?)```", (ROOT / "docs/reference/protocol.md").read_text(), re.S
    )[1]
    done = subprocess.run(command, shell=True, cwd=project, capture_output=True, text=True)
    assert done.returncode == 0 and '"type":"done","text":"It steers."' in done.stdout
