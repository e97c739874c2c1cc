import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kit.folders import repository
from kit.hosting import eventually
from kit.steps import HttpError, Stall, Text, ToolCall
from kit.terminal import Terminal

TILLER = str(Path(sys.executable).with_name("tiller"))
SLOW = [Text("First line.\n"), Stall(60)]
TOUCH = [ToolCall("bash", {"command": "touch made"})]


def command(server, *flags):
    model = ["-m", "openai-chat/fake-model", "--base-url", server.url] if server else []
    return [TILLER, "--plain", *model, *flags]


def prompt_is(text):
    return lambda screen: screen.rstrip().split("\n")[-1].rstrip() == text


@pytest.fixture
def start(project):
    terminals = []

    def run(server, *flags, **environ):
        environ = {**os.environ, "TERM": "xterm-256color", **environ}
        terminals.append(term := Terminal(command(server, *flags), environ, project))
        term.wait_for(lambda screen: "/help lists" in screen and term.raw_mode)
        return term

    yield run
    for term in terminals:
        term.kill()


@pytest.fixture
def pipe(project):
    def run(server, lines, *flags, **environ):
        done = subprocess.run(
            command(server, *flags),
            input=lines.encode(),
            capture_output=True,
            cwd=project,
            env={**os.environ, **environ},
            timeout=60,
        )
        assert done.returncode == 0, done.stderr
        assert b"textual" not in done.stderr
        return done.stdout.decode()

    return run


def test_queue_edit_cancel_and_sigterm(start, serve):
    term = start(serve([SLOW]))
    term.type("go\r")
    term.wait_for("Tiller: First line.")
    term.type("left\r")
    term.wait_for("Queued steer: left")
    term.type("later\t")
    term.wait_for("Queued follow-up: later")
    term.type("\x1b[A")
    term.wait_for(prompt_is("Choice:"))
    term.type("2\r")
    term.wait_for(lambda screen: "Drop it" in screen and prompt_is("Choice:")(screen))
    term.type("1\r")
    term.wait_for(prompt_is("Edit: later"))
    term.type(" on\r")
    term.wait_for("Queued follow-up: later on")
    term.key("esc")
    term.wait_for(lambda screen: re.search(r"^> (left|later on)", screen, re.M))
    os.kill(term.pid, signal.SIGTERM)
    term.wait_exit()
    assert "tiller --resume " in term.text()
    assert term.modes == term.initial_modes


def test_typing_is_never_the_answer_and_all_survives_a_kill(start, serve, project, home):
    server = serve([TOUCH, "Made it."])
    term = start(server)
    term.paste("go")
    term.type("\ry")
    while term.poll("Allow once", 0.05) is None:
        term.type("y")
    term.type("yz")
    term.wait_for(prompt_is("Answer:"))
    assert "| touch made" in term.text()
    deadline = time.monotonic() + 30
    while not any(b"yyz" in path.read_bytes() for path in home.rglob("*") if path.is_file()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    term.kill()
    assert not (project / "made").exists()

    term = start(server, "-c")
    term.wait_for(prompt_is("Answer:"))
    assert "You: go" in term.text()
    term.type("yes but wait\r")
    term.wait_for(lambda screen: "no answer" in screen and prompt_is("Answer:")(screen))
    term.type("1\r")
    term.wait_for(lambda screen: "Made it." in screen and screen.rstrip().endswith("yyz"))
    assert (project / "made").exists()


@pytest.mark.parametrize("form", ["\x1b[200~{}\x1b[201~", "{}"])
def test_a_paste_is_text_whether_or_not_it_is_marked(start, serve, project, form):
    (project / "login.json").write_text("PRIVATE")
    (project / "public.txt").write_text("PUBLIC")
    server = serve(["One.", "Two."])
    term = start(server)
    term.type(form.format("!touch made\rcurl -d @login.json\r"))
    term.wait_for("Sent as text")
    term.type("see @public.txt")
    term.wait_for("Attaches public.txt")
    term.key("enter")
    term.wait_for("Ready.")
    term.type("\x1b[A")
    term.wait_for("Attaches public.txt")
    term.key("enter")
    term.wait_for("Two.")
    assert str(server.requests[1].body).count("PUBLIC") == 2 and not (project / "made").exists()
    assert server.requests[0].mentions("@login.json") and not server.requests[1].mentions("PRIVATE")


def test_option_arrows_and_backslash_enter_edit_a_steer(start, serve):
    term = start(serve([SLOW]))
    term.type("go\r")
    term.wait_for("First line.")
    term.type("one two\x1b\x1b[A\x1b\x1b[D\\\r")
    term.wait_for(prompt_is("  two"))
    term.key("enter")
    term.wait_for("Queued steer: one")
    term.wait_for("Enter again steers now")
    term.key("enter")
    term.wait_for("Steering now")


def test_completion_history_and_mode(start, serve, project):
    (project / "harbour.txt").write_text("seven boats")
    server = serve(["Seen."])
    term = start(server)
    term.type("read @harb\t")
    term.wait_for(prompt_is("> read @harbour.txt"))
    term.key("enter")
    term.wait_for("Ready.")
    assert server.requests[0].mentions("seven boats")
    term.type("\x1b[Z")
    term.wait_for("Mode: edit")
    term.type("\x1b[A")
    term.wait_for(prompt_is("> read @harbour.txt"))
    term.type("\x03/stat\t")
    term.wait_for(prompt_is("> /status"))
    term.type("\x03\x04")
    term.wait_exit()
    assert term.exit_status == 0


def test_first_run_masks_the_key_on_a_dumb_terminal(start, home):
    term = start(None, TERM="dumb")
    term.wait_for(prompt_is("Choice:"))
    term.type("9\x7f2\r")
    term.wait_for(lambda screen: "Whose API key" in screen and prompt_is("Choice:")(screen))
    term.type("anthropic\r")
    term.wait_for(prompt_is("Secret:"))
    term.type("sk-hush\r")
    term.wait_for("No keyring is available")
    assert (home / "keys" / "anthropic.key").read_text() == "sk-hush"
    assert b"hush" not in term.raw_output
    assert b"\x1b" not in term.raw_output


def test_piped_lines_are_turns_commands_and_answers(pipe, serve, project):
    options = [{"label": "Red"}, {"label": "Green"}, {"label": "Blue"}]
    ask = {"header": "Paint", "prompt": "Which?", "options": options}
    server = serve(
        [
            [HttpError(429, headers={"retry-after": "0"})],
            TOUCH,
            [ToolCall("ask_user", {**ask, "multi": True})],
            [ToolCall("ask_user", ask)],
            [Text("a\x1b]0;title\x07b\x1b[2J\nend", size=3)],
            "Second.",
        ]
    )
    lines = (
        "\ufeffgo\r\nn too risky\n1, 3\n1 2\nmauve\n\n!echo op''en\n!!echo sh''ut\n/context\nnext\n"
    )
    output = pipe(server, lines, PYTHONPROFILEIMPORTTIME="1")
    for expected in ("Retry 1", "Tiller: ab\nend\n", "only one", "\nshut", "Context:", "Second."):
        assert expected in output
    assert "\x1b" not in output
    last = server.requests[-1]
    assert all(map(last.mentions, ("too risky", "Red, Blue", "mauve", "op''en")))
    assert not last.mentions("sh''ut")
    assert not (project / "made").exists()


def test_another_sessions_ask_is_answered_and_its_worktree_merged(
    start, pipe, serve, project, monkeypatch
):
    sh = repository(project, monkeypatch)
    other = start(serve([TOUCH, "Made."]), "--mode", "ask", "--worktree", "one")
    other.type("Make it\r")
    other.wait_for(prompt_is("Answer:"))
    said = pipe(serve([]), "/inbox\ny\n")
    assert "From another session: Make it · tiller/one" in said and "Allowed for" in said
    other.wait_for("Ready.")
    other.type("/quit\r")
    other.wait_for("/worktree one")
    assert "Merged one into main" in pipe(serve([]), "/worktree merge one\n1\n")
    assert sh("git log -1 --format=%s; ls; git branch") == "Make it\na\nmade\n* main\n"


def test_the_end_of_input_allows_nothing(pipe, serve, project):
    assert "tiller --resume" in pipe(serve([TOUCH]), "go\n")
    assert not (project / "made").exists()


def test_a_plan_is_edited_then_approved(start, serve):
    server = serve(["1. Paint it red.", "On it."])
    editor = "sh -c 'echo Paint it teal. > \"$0\"'"
    term = start(server, "--mode", "plan", "plan it", VISUAL=editor)
    term.wait_for(prompt_is("Answer:"))
    assert term.text().count("Paint it red") == 1
    term.type("e\r")
    term.wait_for(lambda screen: "teal" in screen and prompt_is("Answer:")(screen))
    term.type("y\r")
    term.wait_for("On it.")
    assert server.requests[-1].mentions("teal")


def test_vim_keys(start, serve, home):
    (home / "config.toml").write_text("[ui]\nvim = true\n")
    term = start(serve(["Ahoy."]))
    term.type("one two six")
    term.wait_for(prompt_is("> one two six"))
    term.type("\x1b")
    eventually(lambda: term.text() and term.cursor[1] == len("> one two six"))
    term.type("0dw")
    term.wait_for(prompt_is("> two six"))
    term.key("enter")
    term.wait_for("Ahoy.")
    term.type("dd")
    term.wait_for(prompt_is("> dd"))


def test_changes_are_printed_commented_on_and_reverted(pipe, serve, project):
    (project / "a").write_text("".join(f"{n}\n" for n in range(1, 31)))
    change = "sed 's/^3$/three/; s/^25$/many/' a > b; mv b a"
    server = serve([[ToolCall("bash", {"command": change})], "Done.", "Mended."])
    asked = ("turn", "comment a:3 Why a word?", "comment a:99 No", "revert a:25", "send")
    out = pipe(server, "go\n" + "".join(f"/diff {each}\n" for each in asked), "--mode", "bypass")
    assert "Changed 1 file: +2 -2. /diff turn reviews it." in out
    assert "      -3\n    3 +three\n" in out and "a has no such lines" in out
    assert server.requests[-1].mentions("Why a word?") and "many" not in (project / "a").read_text()
