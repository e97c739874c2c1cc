"""The installed command in a real pseudo-terminal. It guards our use of Textual internals."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from engine.paths import PYTHON
from kit.hosting import held_back
from kit.steps import Stall, Text, ToolCall
from kit.terminal import Terminal

TILLER = str(Path(sys.executable).with_name("tiller"))
READY = "Ask anything"
# What is switched on, and what must follow it.
UNDONE_BY = {
    **{f"[?{mode}h": f"[?{mode}l" for mode in (1049, 1000, 1002, 1006, 1004, 2004)},
    "[?25l": "[?25h",
    "[?7l": "[?7h",
    "[>5u": "[<u",
    "[>4;1m": "[>4m",
    "[22;0t": "[23;0t",
}
COUNTING_RENDERS = """
import sys, tiller_launcher
from tui.transcript.messages import Reply
noted, lines = open(sys.argv.pop(1), "ab", buffering=0), Reply.lines
Reply.lines = lambda self, *args: noted.write(self.text.encode()) and lines(self, *args)
tiller_launcher.main()
"""
BARE_APP = """
import sys, time
from tui.terminal.early import EarlyPrompt
with EarlyPrompt() as early:
    print("starting", flush=True)
    while sys.argv[1] == "slow":
        time.sleep(0.05)
    from textual.app import App
    from tui.terminal.driver import TillerDriver, driver_of
    class Bare(App):
        def on_ready(self):
            driver_of(self).take_over(early, None)
            driver_of(self).set_title("a\\x07\\x1b[2Jb")
            driver_of(self).notify("c\\x1b]52;c;AA\\x07d")
        def on_key(self):
            raise RuntimeError("a fault")
    Bare(driver_class=TillerDriver).run()
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def assert_restored(terminal):
    terminal.wait_exit()
    output = terminal.raw_output.decode(errors="replace")
    for on, off in UNDONE_BY.items():
        assert output.rfind(f"\x1b{on}") <= output.rfind(f"\x1b{off}"), on
    assert terminal.modes == terminal.initial_modes


def prompts(model):
    messages = model.requests[-1].body["messages"] if model.requests else []
    contents = [message["content"] for message in messages if message["role"] == "user"]
    return [c if isinstance(c, str) else "".join(p.get("text", "") for p in c) for c in contents]


@pytest.fixture
def model(serve):
    return serve(lambda request: f"Reply {len(request.body['messages']) // 2}.")


@pytest.fixture
def command(model):
    return [TILLER, "-m", "openai-chat/fake-model", "--base-url", model.url]


@pytest.fixture
def start(command, project):
    terminals = []

    def run(argv=command, ready=READY, **env):
        outside = ("TMUX", "DISPLAY", "WAYLAND_DISPLAY", "VISUAL", "TERM_PROGRAM", "SSH_")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(outside)}
        terminals.append(Terminal(argv, {**inherited, "TERM": "xterm-256color", **env}, project))
        terminals[-1].wait_for(ready)
        return terminals[-1]

    yield run
    for terminal in terminals:
        terminal.kill()


def test_pastes_keep_their_lines_with_any_ending_with_or_without_markers(start, model):
    terminal = start()
    cases = [(ending, marked) for ending in ("\n", "\r\n", "\r") for marked in (True, False)]
    for number, (ending, marked) in enumerate(cases, 1):
        text = ending.join(["one", "\ttwo", f"three{number}"])
        if marked:
            terminal.type(f"\x1b[200~{text}\x1b[201~\r")
        else:
            terminal.type(text)
            terminal.wait_for(f"three{number}")
            time.sleep(0.1)  # the pause is the input
            terminal.key("enter")
        terminal.wait_for(f"Reply {number}.")
    assert prompts(model) == [f"one\n\ttwo\nthree{number}" for number in range(1, 7)]


def test_folded_pastes_arrive_whole_after_recall_and_through_the_queue(start, serve):
    model = serve([[Text("Working."), Stall(60)], "Done."])
    terminal = start([TILLER, "-m", "openai-chat/fake-model", "--base-url", model.url])
    blocks = ["first\n" * 3000, "second " * 3000 + "end"]
    terminal.type("go\r")
    terminal.wait_for("Working.")
    for block in blocks:
        terminal.paste(block)
    terminal.wait_for("[Pasted 3,000 lines][Pasted 21,003 characters]")
    terminal.type("\x03\x1b[A\t")  # clear, recall, queue
    terminal.wait_for("Follow-up")
    terminal.key("esc")
    terminal.wait_for("❯ [Pasted 3,001 lines]")
    terminal.key("enter")
    terminal.wait_for("Done.")
    assert prompts(model)[-1].endswith("".join(blocks))


def test_awkward_bytes_arrive_once_and_in_order(start, model):
    terminal = start()
    terminal.type(b"abc\x7f\x7fxy\x80\x1b[32u\x1b[57358u\x1b[0;;20320:22909u")
    terminal.wait_for("❯ axy 你好")
    row = next(n for n, line in enumerate(terminal.text().split("\n"), 1) if "axy" in line)
    terminal.wait_for(lambda _: terminal.cursor == (row, 12))
    terminal.type("\x1b[13;2u1\x1b[27;2;13~2\x1b\r3\x1b[13u")
    terminal.wait_for("Reply 1.")
    assert prompts(model) == ["axy 你好\n1\n2\n3"]


@pytest.mark.usefixtures("cold_start")
def test_typing_before_the_first_frame_is_kept_with_its_enter(start, model):
    terminal = start(ready="")
    until(lambda: terminal.raw_mode)
    terminal.type("early\r")
    terminal.wait_for("❯ early")
    time.sleep(0.1)  # the pause is the input
    terminal.type("later")
    terminal.wait_for(lambda screen: "Reply 1." in screen and "❯ later" in screen)
    assert prompts(model) == ["early"]


def test_early_typing_does_not_answer_an_ask_that_was_waiting(start, serve, tmp_path):
    made = tmp_path / "made"
    model = serve([[ToolCall("bash", {"command": f"touch {made}"})], "Done."])
    command = [TILLER, "-m", "openai-chat/fake-model", "--base-url", model.url, "--mode", "ask"]
    start([*command, "go"], "Allow once").kill()
    terminal = start(held_back([*command, "-c"], fifo := tmp_path / "go on"), "❯")
    terminal.type("you there?")
    terminal.wait_for("❯ you there?")
    fifo.write_text("")
    terminal.wait_for(lambda screen: "Tab adds a reason" in screen or "Done." in screen)
    assert "❯ you there?" in terminal.text() and not made.exists()
    terminal.type("y")
    terminal.wait_for("Done.")


def test_the_early_prompt_echoes_where_the_app_will_and_loses_no_paste(
    start, command, model, tmp_path
):
    start().kill()
    terminal = start(held_back(command, fifo := tmp_path / "go on"), "❯")
    terminal.type("early wordz\x7fs é")
    terminal.wait_for("❯ early words é")
    early, sent = terminal.text().split("\n"), len(terminal.raw_output)
    terminal.paste(" and\ra paste")
    assert b"48;2;18;22;28" in terminal.raw_output  # the theme of the start before
    fifo.write_text("")
    terminal.wait_for("a paste")
    assert READY.encode() not in terminal.raw_output[sent:]
    terminal.wait_for(lambda now: now.split("\n")[-4:-1:2] == [early[-3] + " and", early[-2]])
    terminal.key("enter")
    terminal.wait_for("Reply 1.")
    assert prompts(model) == ["early words é and\na paste"]


def test_continuing_draws_the_tail_once_and_redraw_sends_it_again(start, command, tmp_path):
    first = start([*command, "Hello"], "Reply 1.")
    first.key("ctrl+d")
    first.wait_exit()
    renders = tmp_path / "renders"
    terminal = start([*PYTHON, "-c", COUNTING_RENDERS, str(renders), *command[1:], "-c"])
    assert terminal.raw_output.count(b"Reply 1.") == 1 and renders.read_text() == "Reply 1."
    assert terminal.raw_output.index(b"Reply 1.") < terminal.raw_output.index(b"\x1b[?1004h")
    terminal.type("\x0c")
    until(lambda: terminal.raw_output.count(b"Reply 1.") == 2)


def test_the_keyboard_protocols_can_be_switched_off(start):
    assert b"\x1b[>" not in start(TEXTUAL_DISABLE_KITTY_KEY="1").raw_output


def test_it_follows_a_resize(start):
    terminal = start()
    terminal.resize(50, 20)
    terminal.wait_for(lambda screen: any(READY in line for line in screen.split("\n")[:20]))


def test_an_outside_editor_gets_the_terminal_and_the_text(start, tmp_path):
    editor = tmp_path / "my editor"
    editor.write_text('#!/bin/sh\necho Editing; read more; echo " $more" >> "$1"\n')
    editor.chmod(0o755)
    terminal = start(EDITOR=shlex.quote(str(editor)))
    terminal.type("draft\x07\x07")
    terminal.wait_for("Editing")
    assert terminal.modes == terminal.initial_modes
    terminal.type("\x03")  # meant for the editor
    terminal.wait_for(lambda screen: "error." in screen and "❯ draft" in screen)
    terminal.type("\x07")
    terminal.wait_for("Editing")
    terminal.type("and more\r")
    terminal.wait_for("❯ draft and more")


def test_a_missing_editor_is_named(start):
    terminal = start(EDITOR="no-such-editor")
    terminal.type("draft\x07")
    terminal.wait_for(lambda screen: "no-such-editor" in screen and "❯ draft" in screen)
    terminal.wait_for("$EDITOR")


def test_suspending_returns_to_the_shell_and_fg_comes_back(start, command):
    terminal = start(["bash", "--norc", "-i"], ready="shell>", PS1="shell>", HISTFILE="")
    terminal.type(f"{shlex.join(command)}\r")
    terminal.wait_for(READY)
    terminal.type("draft\x1a")
    terminal.wait_for("Stopped")
    terminal.type("fg\r")
    terminal.wait_for("❯ draft")
    terminal.type("!")
    terminal.wait_for("❯ draft!")


@pytest.mark.parametrize("ending", ["quit", signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_every_ending_restores_the_terminal(start, ending):
    terminal = start()
    assert all(f"\x1b{on}".encode() in terminal.raw_output for on in UNDONE_BY)
    if ending == "quit":
        terminal.key("ctrl+d")
    else:
        os.kill(terminal.pid, ending)
    assert_restored(terminal)
    assert terminal.exit_status == (0 if ending == "quit" else 128 + ending)


@pytest.mark.usefixtures("cold_start")
def test_ctrl_c_during_start_up_restores_the_terminal(start):
    terminal = start(ready="")
    until(lambda: terminal.raw_mode)
    terminal.type("\x03\x03")  # twice, in case the app is already up
    assert_restored(terminal)
    assert "Traceback" not in terminal.text()


def test_sigterm_during_start_up_restores_the_terminal(start):
    terminal = start([*PYTHON, "-c", BARE_APP, "slow"], ready="starting")
    os.kill(terminal.pid, signal.SIGTERM)
    assert_restored(terminal)


def test_titles_stay_text_and_an_exception_restores_the_terminal(start):
    argv = [*PYTHON, "-c", BARE_APP, "quick"]
    terminal = start(argv, ready="starting", TERM_PROGRAM="WezTerm")
    until(lambda: b"\x1b]2;ab\x07\x1b]9;Tiller: cd\x07" in terminal.raw_output)
    terminal.type("x")
    assert_restored(terminal)
    assert b"a fault" in terminal.raw_output


def test_it_exits_when_the_terminal_goes_away_without_a_signal(command, project):
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, cwd=project, start_new_session=True, **streams) as process:
        try:
            os.close(theirs)
            output = b""
            while b"anything" not in output:
                output += os.read(ours, 65536)
            os.close(ours)
            process.wait(60)
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_thread_wakes_at_rest(start):
    process = psutil.Process(start().pid)

    def wake_ups():
        return [psutil.Process(thread.id).num_ctx_switches() for thread in process.threads()]

    def sleeps_for_a_second():
        before = wake_ups()
        time.sleep(1)
        return wake_ups() == before

    until(sleeps_for_a_second)


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
@pytest.mark.parametrize("extended", ["on", "off"])
def test_new_lines_and_copying_inside_tmux(start, command, model, tmp_path, extended):
    config = tmp_path / "tmux.conf"
    config.write_text(f"set -s extended-keys {extended}\nset -as terminal-features '*:extkeys'\n")
    tmux = ["tmux", "-u", "-L", f"tiller-test-{os.getpid()}-{extended}"]
    try:
        terminal = start([*tmux, "-f", str(config), "new-session", shlex.join(command)])
        terminal.type("one\x1b[13;2u" if extended == "on" else "one\n")
        terminal.wait_for("❯ one")
        terminal.type("two\r")
        terminal.wait_for("Reply 1.")
        assert prompts(model) == ["one\ntwo"]
        terminal.type("/copy\r")
        terminal.wait_for("tmux's buffer")
        assert subprocess.check_output([*tmux, "show-buffer"]) == b"Reply 1."
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)
