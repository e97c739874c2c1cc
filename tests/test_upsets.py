"""What happens around a running Tiller: a dead link, a closed window, Ctrl+Z, an upgrade."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import termios
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import engine
from engine import paths
from engine.process import clock
from kit.hosting import Peer, Processes, eventually, gate, gone, model_flags
from kit.sessions import last_text
from kit.steps import Stall, Text, ToolCall

screens = pytest.mark.parametrize("flags", [(), ("--plain",)], ids=["full", "line"])


@pytest.fixture
def tiller(project, serve):
    with Processes(project) as processes:
        yield processes


def bash(command, **more):
    return ToolCall("bash", {"command": command, **more})


@contextmanager
def not_reading(window):
    """Every write to the terminal blocks, as it does once a dead link's buffers are full."""
    terminal = os.open(os.readlink(f"/proc/{window.pid}/fd/0"), os.O_WRONLY | os.O_NOCTTY)
    termios.tcflow(terminal, termios.TCOOFF)
    try:
        yield
    finally:
        termios.tcflow(terminal, termios.TCOON)
        os.close(terminal)


@screens
def test_a_terminal_that_stops_reading_stalls_only_its_own_drawing(tiller, serve, project, flags):
    # Enough screens of different rows that the full screen holds its drawing back.
    long = "\n\n".join(f"**{n}** `{n}` *{n}* " * 5 for n in range(600))
    reply = [Text(long, size=1500, rate=40), bash("touch went-on")]
    server = serve([[bash(gate("a"))], reply, "The end.", "Heard you."])
    stalled = tiller.window(server, "--mode", "bypass", *flags, "go")
    eventually((project / "a.began").exists)
    with not_reading(stalled):
        (project / "a").touch()
        eventually((project / "went-on").exists)
        taker = tiller.window(None, "attach", "--takeover", "--plain")
        taker.shows("The end.")
        taker.enter("hello")
        taker.shows("Heard you.")
        assert b"The end." not in stalled.raw_output
    stalled.shows("The end.", "Heard you.", "Another terminal has the input")


@screens
@pytest.mark.parametrize("survives", ["false", "true"])
def test_closing_the_window_mid_turn_is_no_error(tiller, serve, home, flags, survives):
    (home / "config.toml").write_text(f"[host]\nsurvive_hangup = {survives}\n")
    reply = [Text("So far\n"), Text("and on\n" * 2000, rate=200), Stall(60)]
    if survives == "true":  # It moves to the host once the reply has ended.
        reply = [Text("and on\n" * 100, size=7, rate=100)]
    window = tiller.window(serve([reply]), *flags, "go")
    eventually(lambda: b"and on" in window.raw_output)
    chat = window.hang_up()
    eventually(lambda: gone(chat.pid))
    assert not (home / "errors.log").exists(), (home / "errors.log").read_text()


@pytest.mark.parametrize("slow", ["command", "hook"])
def test_time_spent_suspended_counts_against_no_timeout(tiller, serve, project, home, slow):
    line = f"{gate('a')}; sleep 2.1; touch outlasted; {gate('b')}"
    if slow == "hook":
        hook = f'[[hooks]]\nevent = "pre_tool"\ntimeout = 2\ncommand = {json.dumps(line)}\n'
        (home / "config.toml").write_text(hook)
    call = bash(f"{line if slow == 'command' else 'true'}; echo $((6 * 7))", timeout=2)
    rpc = tiller.rpc(server := serve([[call], "Done."]), "--mode", "bypass")
    rpc.send("submit", text="go")
    eventually((project / "a.began").exists)
    rpc.process.send_signal(signal.SIGSTOP)
    (project / "a").touch()
    eventually((project / "outlasted").exists)
    rpc.process.send_signal(signal.SIGCONT)
    rpc.query("status")
    assert "took over" not in str(rpc.events)
    (project / "b").touch()
    rpc.next("idle")
    assert last_text(server.requests[1]).strip() == "42"


async def test_no_timeout_passes_while_the_news_of_a_suspension_is_on_its_way(monkeypatch):
    clock.leave_out_suspensions()
    waking = SimpleNamespace(
        monotonic=lambda: time.monotonic() + 600,
        sleep=lambda _: signal.raise_signal(signal.SIGCONT),
    )
    async with asyncio.timeout(60) as limit:
        with monkeypatch.context() as patch:
            patch.setattr(clock, "time", waking)
            assert asyncio.get_running_loop().time() < limit.when()
    signal.raise_signal(signal.SIGCONT)  # The clock goes on from the real time.


@pytest.mark.usefixtures("cold_start")
def test_an_upgrade_under_a_running_session_says_to_restart(serve, project, tmp_path, home):
    site = tmp_path / "site"
    for package in ("engine", "tui", "themes"):
        shutil.copytree(Path(engine.__file__).parents[1] / package, site / package)
    start = f"import sys; sys.path[:0] = [{str(site)!r}]; import tui.cli as c; c.main(sys.argv[1:])"
    argv = [*paths.PYTHON, "-c", start, "rpc", *model_flags(serve(["One.", "Two."]))]
    with subprocess.Popen(argv, cwd=project, stdin=-1, stdout=-1) as process:
        rpc = Peer(process.stdout, process.stdin)
        rpc.send("submit", text="go")
        rpc.next("idle")
        (site / "engine/version.py").write_text('__version__ = "9"\n')
        (site / "engine/log/export/__init__.py").write_text("from engine.paths import newer\n")
        rpc.send("engine_command", id=1, name="export", arg="")
        while "upgraded" not in str(event := rpc.read()):
            assert event and "unexpected" not in str(event)
        assert "tiller -c" in str(event)
        rpc.send("submit", text="again")
        rpc.next("idle")
        assert "Two." in str(rpc.events) and not (home / "errors.log").exists()
