"""Real chats in real terminals: sharing a session, detaching, and hanging up."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.host import sockets
from engine.tools.sandbox import mechanisms
from kit.hosting import eventually, gate, gone, hosted, open_in_host
from kit.serving import server_in, visit
from kit.sessions import MODEL, last_text
from kit.steps import Stall, Text, ToolCall, Usage

PARTIAL = [Text("So far"), Stall(60)]
NOT_MINE = "Another terminal has the input"
PRICE = f'[models."{MODEL}"]\nprice = {{ input = 10, output = 0 }}\n'


def bash(command):
    return ToolCall("bash", {"command": command})


def listening():
    return eventually(lambda: list(sockets.folder().glob("chat-*.sock")))


def the_hosted_one(**status):
    found = eventually(
        lambda: [each for each in (hosted() or {}).values() if status.items() <= each.items()]
    )
    return found[0]["session"]


def test_three_terminals_share_a_session_that_runs_in_the_first(tiller, serve, project):
    server = serve([PARTIAL, [bash("touch made")], "It is made.", "Still here."])
    first = tiller.window(server, "go")
    first.shows("So far")
    first.enter("queued words")
    listening()
    observer = tiller.window(None, "attach", "--observe")
    taker = tiller.window(None, "attach", "--takeover")
    for window in (observer, taker):
        window.shows("So far", "queued words")
    first.shows(NOT_MINE)

    taker.key("esc")
    taker.shows("Interrupted")
    taker.key("enter")  # The queued words came back to its prompt.
    for window in (first, observer, taker):
        window.shows("touch made")
    first.shows("Allow once")
    first.press_until("y", (project / "made").exists)
    for window in (first, observer, taker):
        window.shows("It is made.")
        assert "Allow once" not in window.text()
    assert hosted() is None

    first.enter("/quit")
    first.shows("tiller attach")
    taker.enter("and now?")
    observer.shows("It is made.", "Still here.")
    assert the_hosted_one(attached=2) and len(server.requests) == 4


def test_continue_and_resume_attach_to_a_live_session(tiller, serve, home):
    owner = tiller.rpc(server := serve(["One.", "Two."]))
    owner.send("submit", text="go")
    owner.next("idle")
    windows = [tiller.window(None, "-c"), tiller.window(None, "--resume", owner.id[:6].upper())]
    for window in windows:
        window.shows("One.", NOT_MINE)
    owner.send("submit", text="again")
    for window in windows:
        window.shows("Two.")
    assert len(list(home.glob("sessions/*.jsonl"))) == 1 and len(server.requests) == 2


def test_detach_during_a_tool_and_find_the_next_prompt_waiting(tiller, serve, project):
    server = serve([[bash(gate("a"))], [Text("Now this."), bash("echo b >> ran")], "All done."])
    first = tiller.window(server, "go")
    first.shows("Allow once")
    first.press_until("y", (project / "a.began").exists)
    first.enter("/detach")
    first.shows("background")
    (project / "a").touch()
    first.wait_exit()
    session = the_hosted_one(pending_prompts=1, attached=0)
    assert first.exit_status == 0 and f"tiller attach {session}" in first.text()
    assert tiller.run("send", session, "meanwhile").returncode == 0

    second = tiller.window(None, "attach")
    second.shows("Now this.", "echo b >> ran", "Allow once")
    second.press_until("y", lambda: len(server.requests) == 3)
    second.shows("All done.")
    assert (project / "ran").read_text() == "a\nb\n"
    assert server.requests[2].mentions("meanwhile") and not server.requests[2].mentions("nterrupt")
    assert "terminal closed" not in second.text()


def test_an_unknown_session_fails_before_the_screen_is_taken(tiller):
    window = tiller.window(None, "attach", "nonesuch")
    window.wait_exit()
    assert window.exit_status == 2 and b"nonesuch" in window.raw_output
    assert b"\x1b[?1049h" not in window.raw_output and window.modes == window.initial_modes


@pytest.mark.parametrize(
    ("setting", "limits", "cause", "requests", "flags"),
    [
        ("hangup_dollars = 0.015", "30 minutes and $0.015", "cost limit", 3, ()),
        ("hangup_minutes = 0.00001", "minutes and $5", "time limit", 1, ("--plain",)),
    ],
)
def test_a_turn_outlives_a_hang_up_within_limits_and_the_next_start_says_so(
    tiller, serve, home, project, setting, limits, cause, requests, flags
):
    (home / "config.toml").write_text(f"[host]\n{setting}\n{PRICE}")
    calls = iter([bash(gate("a"))])
    server = serve(lambda _: [next(calls, ToolCall("glob", {"pattern": "*"})), Usage(1000, 1)])
    window = tiller.window(server, "--mode", "bypass", *flags, "go")
    eventually((project / "a.began").exists)
    chat = window.hang_up()
    eventually(lambda: list(sockets.folder().glob("*.note")))
    (project / "a").touch()
    session = the_hosted_one(activity="idle")
    eventually(lambda: gone(chat.pid))
    assert len(server.requests) == requests and (project / "ran").read_text() == "a\n"

    tiller.window(server).shows("A terminal closed", limits, f"tiller attach {session}")
    assert not list(sockets.folder().glob("*.note"))
    back = tiller.join(session)
    assert cause in json.dumps(back.snapshot["display_tail"])
    back.send("continue")
    back.next("tool_result")  # Attaching has lifted the limits.


def test_a_terminal_that_hung_up_does_not_hold_the_input_through_a_long_step(
    tiller, serve, project
):
    server = serve([[bash(gate("a"))], "Steered."])
    window = tiller.window(server, "--mode", "bypass", "go")
    eventually((project / "a.began").exists)
    listening()
    window.hang_up()
    eventually(lambda: hosted() is not None)
    back = tiller.window(None, "attach")
    back.shows("Enter to steer")
    back.enter("and then this")
    back.shows("to edit the queue")
    (project / "a").touch()
    back.shows("Steered.")
    assert server.requests[1].mentions("and then this")


def test_a_server_that_is_kept_on_quitting_answers_through_a_reload_until_it_is_stopped(
    tiller, serve, project
):
    command, port = server_in(project)
    start = ToolCall("bash", {"command": command, "background": True})
    server, confined = serve([[start], "Started."]), mechanisms.complete()
    window = tiller.window(server, "--mode", "sandbox" if confined else "bypass", "go")
    window.shows("Started.", "1 job")
    with ThreadPoolExecutor(1) as browser:
        first_visit = browser.submit(eventually, lambda: visit(port))
        if confined:
            window.shows(f"Open port {port}")
            window.press_until("y", first_visit.done)
        pid = first_visit.result()
    window.enter("/quit")
    window.shows("1 job still running", f"port {port}")
    window.press_until("2", lambda: "still running" not in window.text())
    window.wait_exit()
    window.shows("The session goes on, with 1 job")
    assert visit(port) == pid
    assert tiller.run("host", "reload").returncode == 0
    assert visit(port) == pid

    line = tiller.window(None, "--plain", "-c")
    line.shows("Started.")
    line.enter("/jobs")
    line.shows("active", str(port))
    line.enter("/quit")
    line.shows("Stop it and quit")
    line.press_until("1\r", lambda: gone(pid))
    line.wait_exit()


def test_config_makes_a_hang_up_end_the_turn(tiller, serve, home):
    (home / "config.toml").write_text("[host]\nsurvive_hangup = false\n")
    (window := tiller.window(server := serve([PARTIAL]), "go")).shows("So far")
    chat = window.hang_up()
    eventually(lambda: gone(chat.pid) and server.requests[0].disconnected)
    assert hosted() is None and not list(sockets.folder().glob("*"))
    assert "So far" in json.dumps(tiller.rpc(None, "-c").snapshot["display_tail"])


def test_only_the_last_terminal_to_hang_up_on_a_hosted_turn_limits_it(tiller, serve, home, project):
    (home / "config.toml").write_text("[host]\nhangup_minutes = 0.00001\n")
    tiller.host()
    server = serve([[bash(gate("a"))], [bash(gate("b"))], "Never asked for."])
    session = open_in_host(server, project, mode="bypass", keep_warm=True)
    (watcher := tiller.join(session, "observe")).send("outside_event", text="go")
    windows = [tiller.window(None, "attach", session) for _ in range(2)]
    for window, name in zip(windows, "ab", strict=True):
        for each in windows:
            each.shows("a.began")
        eventually((project / f"{name}.began").exists)
        window.hang_up()
        watcher.next("client_left")
        (project / name).touch()
    assert "time limit" in watcher.next("error")["message"]
    assert len(server.requests) == 2 and "go" in last_text(server.requests[0])
    tiller.window(None, "-c").shows("A terminal closed while this session was at work")
