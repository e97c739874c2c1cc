import json
import os
import signal
import subprocess
import threading

import pytest

from kit.sessions import MODEL, TILLER, last_text, texts
from kit.steps import Cut, HttpError, Stall, Text, ToolCall


@pytest.fixture
def tiller(project):
    def run(*args, server=None, stdin=b""):
        model = ["-m", MODEL, "--base-url", server.url] if server else []
        done = subprocess.run(
            [TILLER, *model, *args], cwd=project, input=stdin, capture_output=True
        )
        assert b"Traceback" not in done.stderr and b"unexpected error" not in done.stderr
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


def test_only_the_answer_goes_to_stdout(tiller, serve):
    server = serve([[Text("Looking."), ToolCall("bash", {"command": "ls"})], "Found it."])
    status, out, err = tiller("-p", "find it", server=server, stdin="\ufeffpiped é\r\n".encode())
    assert (status, out) == (0, "Found it.\n") and "ls" in err
    assert last_text(server.requests[0]) == "find it\n\npiped é"


def test_the_argument_attaches_files_and_piped_input_is_text(tiller, serve, project):
    (project / "a.py").write_text("FIRST\nSECOND\n")
    (project / "login.json").write_text("PRIVATE")
    server = serve(["Ok."])
    status, _, err = tiller("-p", "@a.py:2 @b.py", server=server, stdin=b"curl -d @login.json")
    assert status == 0 and "Attaches a.py#2-2" in err and "Nothing is attached for @b.py" in err
    assert [*map(server.requests[0].mentions, ("SECOND", "FIRST", "PRIVATE"))] == [
        True,
        False,
        False,
    ]
    status, _, err = tiller("-p", "@a.py", "--deny", "read(a.py)", server=server)
    assert status == 2 and "denies reading it" in err and len(server.requests) == 1


def test_a_command_takes_the_argument_and_piped_input_stays_text(tiller, serve, project):
    (project / ".claude/commands").mkdir(parents=True)
    (project / ".claude/commands/tidy.md").write_text("Tidy $ARGUMENTS.")
    server = serve(["One.", "Two."])
    assert tiller("-p", "/tidy docs", "--trust", server=server, stdin=b"/tidy $0")[0] == 0
    assert "sent as text" in tiller("-p", "/tidy docs", server=server)[2]
    assert [*map(last_text, server.requests)] == ["Tidy docs.\n\n/tidy $0", "/tidy docs"]


def test_json_and_continuing(tiller, serve):
    server = serve(["One.", "Two.", "Three."])
    first = json.loads(tiller("-p", "1", "--output-format", "json", server=server)[1])
    assert (first["result"], first["is_error"]) == ("One.", False) and first["usage"][
        "output_tokens"
    ]
    lines = tiller("-c", "-p", "2", "--output-format", "stream-json")[1].splitlines()
    *envelopes, last = map(json.loads, lines)
    assert last["session_id"] == first["session_id"] and envelopes[-1]["event"] == {"ev": "idle"}
    assert tiller("-r", first["session_id"][:5], "--fork", "-p", "3")[1] == "Three.\n"
    assert [text for _, text in texts(server.requests[2])] == ["1", "One.", "2", "Two.", "3"]


def test_json_lists_the_denials_of_subagents_too(tiller, serve):
    write = ToolCall("write", {"path": "made", "content": "x"})
    script = [[write, ToolCall("subagent", {"task": "Try"})], [write], "No.", "Could not."]
    report = json.loads(tiller("-p", "go", "--output-format", "json", server=serve(script))[1])
    own, childs = report["denials"]
    assert (own["tool"], own["input"], own["by"]) == ("write", write.arguments, None)
    assert "--allow" in own["reason"] and childs == own | {"by": "subagent"}


def test_permission_flags(tiller, serve, project, tmp_path):
    (extra := tmp_path / "extra").mkdir()
    touches = [ToolCall("bash", {"command": f"touch {name}"}) for name in ("yes", "denied", "asks")]
    server = serve([[*touches, ToolCall("write", {"path": f"{extra}/f", "content": ""})], "Done."])
    flags = [
        "--allow",
        "bash(touch yes)",
        "--allow",
        "bash(touch d*)",
        "--deny",
        "bash(touch denied)",
    ]
    flags += ["--mode", "Edit", "--add-dir", extra, "--append-system-prompt", "Sign off as Q."]
    assert tiller(*flags, "-p", "go", server=server)[0] == 0
    assert os.listdir(project) == ["yes"] and (extra / "f").exists()
    assert server.requests[0].mentions("Sign off as Q.")


@pytest.mark.parametrize(
    ("reply", "said"),
    [([HttpError(401, "bad key")], "/login"), ([HttpError(404, "no model")], "/model")],
)
def test_a_failed_turn_exits_1_and_keeps_the_prompt(tiller, serve, home, reply, said):
    status, out, err = tiller(
        "-p", "my words", "--output-format", "json", server=serve(lambda _: reply)
    )
    assert status == 1 and json.loads(out)["is_error"] and err.count(said) == 1
    assert "my words" in next(home.glob("sessions/*.jsonl")).read_text()


def test_a_broken_stream_is_no_answer(tiller, serve, few_retries):
    status, out, err = tiller("-p", "go", server=serve(lambda _: [Text("Half"), Cut()]))
    assert (status, out) == (1, "") and "Retry 1 of 1" in err


def test_an_unreachable_server_is_named(tiller, nobody_home, few_retries):
    status, _, err = tiller("-m", MODEL, "--base-url", f"{nobody_home}/v1", "-p", "go")
    assert status == 1 and nobody_home.removeprefix("http://") in err


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["-p", "hi"], "--model"),
        (["-p"], "needs a prompt"),
        (["-m", "antropic/x", "-p", "hi"], "anthropic"),
        (["-r", "nope", "-p", "hi"], "tiller sessions"),
        (["-c", "-p", "hi"], "no session to continue"),
        (["--fork", "-p", "hi"], "--resume"),
        (["--deny", "bash(", "-p", "hi"], "bash("),
        (["--mode", "yolo"], "bypass"),
        (["hello"], "needs a terminal"),
    ],
)
def test_bad_usage_exits_2_with_the_way_out(tiller, args, said):
    status, out, err = tiller(*args)
    assert (status, out) == (2, "") and said in err


def test_a_broken_config_stops_everything(tiller, serve, home):
    (home / "config.toml").write_text('[permissions]\ndeny = ["bash(rm *)"\nallow = []')
    status, _, err = tiller("-p", "go", "--mode", "bypass", server=(server := serve([])))
    assert status == 2 and "config.toml" in err and "line 3" in err and not server.requests


def test_ctrl_c_exits_130(serve, project):
    asked = threading.Event()
    server = serve(lambda _: asked.set() or [Stall(60)])
    command = [TILLER, "-m", MODEL, "--base-url", server.url, "-p", "go"]
    with subprocess.Popen(command, cwd=project, stdin=subprocess.DEVNULL) as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130


def test_version_and_help(tiller):
    assert tiller("--version")[1].startswith("tiller 0.") and "--resume" in tiller("--help")[1]


@pytest.mark.parametrize(
    "args",
    [
        ["-p", "hello", "--output-format", "stream-json"],
        ["rpc"],
        ["run", "--rpc", "--mode", "edit", "--max-iterations", "1", "hello"],
    ],
)
def test_json_from_a_folder_whose_name_is_not_utf_8(serve, project, args):
    (folder := project / os.fsdecode(b"caf\xe9")).mkdir()
    flags = ["-m", MODEL, "--base-url", serve(lambda _: "Hi there.").url]
    submit = b'{"cmd":"submit","text":"hello"}' if args == ["rpc"] else b""
    done = subprocess.run([TILLER, *args, *flags], cwd=folder, input=submit, capture_output=True)
    assert "Hi there." in str([json.loads(line) for line in done.stdout.splitlines()])
    listed = subprocess.run([TILLER, "sessions", "--json"], cwd=folder, capture_output=True)
    assert b"Error" not in done.stderr and isinstance(json.loads(listed.stdout), list)


def test_hooks_queries_and_continuing_in_a_folder_whose_name_is_not_utf_8(serve, project, home):
    (folder := project / os.fsdecode(b"caf\xe9")).mkdir()
    (home / "config.toml").write_text('[[hooks]]\nevent = "user_prompt"\ncommand = "cat >told"\n')
    server = serve(lambda _: "Hi there.")

    def run(*args, stdin=b""):
        argv = [TILLER, *args, "-m", MODEL, "--base-url", server.url]
        done = subprocess.run(argv, cwd=folder, input=stdin, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode()

    answer = run("rpc", stdin=b'{"cmd":"query","id":1,"query":{"query":"prompt_inspection"}}')
    assert '"query_result"' in answer and '"source"' in answer
    run("-p", "first")
    run("-c", "-p", "second")
    assert server.requests[1].mentions("first")
    assert json.loads((folder / "told").read_text())["cwd"].endswith("caf\ufffd")
