"""The host as a real process: what it keeps, and how it stops, reloads and dies."""

import contextlib
import json
import os
import signal
from contextlib import closing

import psutil

from engine.log import files
from kit import mcp_server
from kit.hosting import ask, dial, eventually, gate, gone, greet, hosted, open_in_host
from kit.processes import command_of
from kit.sessions import MODEL, last_text, texts
from kit.steps import Stall, Text, ToolCall

PARTIAL = [Text("So far"), Stall(60)]
STARTING = "Starting shared MCP servers: db"


def said(snapshot):
    return json.dumps([snapshot["display_tail"], snapshot["replay"]])


def talk_and_leave(tiller, session):
    peer = tiller.join(session)
    peer.send("submit", text="hello")
    peer.next("idle")
    peer.close()
    return session


def wait_parked(session):
    return eventually(lambda: hosted()[session]["lifecycle"] == "parked")


def test_each_session_keeps_its_folder_environment_and_keys(
    tiller, serve, tmp_path, home, monkeypatch
):
    with monkeypatch.context() as only_for_the_host:
        only_for_the_host.setenv("OF_THE_HOST", "leaked")
        tiller.host(park_after=0.01)
    look = {"command": 'echo "$WHO:$OF_THE_HOST:$PWD" >> seen'}
    servers = {}
    for who in ("ann", "bob"):
        (folder := tmp_path.resolve() / who).mkdir()
        server = serve(lambda r: "Done." if texts(r)[-1][0] == "tool" else [ToolCall("bash", look)])
        environ = {"WHO": who, "OPENAI_API_KEY": f"key-of-{who}"}
        session = open_in_host(server, folder, environ, mode="bypass")
        servers[who] = server, talk_and_leave(tiller, session), folder
    wait_parked(servers["ann"][1])
    assert tiller.run("host", "reload").stdout == "Reloaded the host, with 2 sessions.\n"
    for who, (server, session, folder) in servers.items():
        talk_and_leave(tiller, session)
        assert (folder / "seen").read_text() == f"{who}::{folder}\n" * 2
        assert {r.headers["authorization"] for r in server.requests} == {f"Bearer key-of-{who}"}
    assert not any(b"key-of" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_parking_stops_processes_and_send_wakes_within_the_cap(tiller, serve, home, project):
    (home / "config.toml").write_text("max_auto_turns = 1\n" + mcp_server.toml("mock"))
    host = psutil.Process(tiller.host(park_after=0.01).pid)
    server = serve(lambda _: "Noted.")
    peer = tiller.join(session := open_in_host(server, project))
    eventually(lambda: any("mcp_server" in command_of(each) for each in host.children()))
    peer.send("submit", text="hello")
    peer.next("idle")
    peer.close()
    wait_parked(session)
    eventually(lambda: not host.children())
    assert "parked" in tiller.run("host", "status").stdout

    sent = tiller.run("send", session, "The build is green")
    assert (sent.returncode, sent.stdout) == (0, f"Delivered to session {session}.\n")
    eventually(lambda: "The build is green" in last_text(server.requests[-1]))
    wait_parked(session)
    assert "No turn starts" in tiller.run("send", session, "Now it is red").stderr
    assert "Now it is red" in said(tiller.join(session).snapshot) and len(server.requests) == 2


def test_an_idle_live_session_holds_no_process(tiller, serve, home, project):
    hook = '[[hooks]]\nevent = "post_tool"\ncommand = "touch hooked"\n'
    (home / "config.toml").write_text(f"sandbox.enabled = false\n{hook}")  # it stands for a minute
    host = psutil.Process(tiller.host().pid)
    server = serve([[ToolCall("bash", {"command": "true"})], "Done."])
    (peer := tiller.join(open_in_host(server, project, mode="bypass"))).send("submit", text="go")
    peer.next("idle")
    assert (project / "hooked").exists() and eventually(lambda: not host.children())


def test_a_reload_during_a_stream(tiller, serve, project):
    host = tiller.host(park_after=0.01)
    parked = talk_and_leave(tiller, open_in_host(serve(["Hello."]), project))
    server = serve([PARTIAL, "And the rest."])
    busy = open_in_host(server, project, keep_warm=True)
    (first := tiller.join(busy)).send("submit", text="go")
    first.next("text")
    mirror, owner = tiller.rpc(None, "-r", busy), tiller.rpc(None, "-r", busy)
    wait_parked(parked)

    assert ask("reload")["generation"] == 0
    for client in (mirror, owner):
        assert client.next("reloading")["generation"] == 1
        assert "So far" in said(client.next("attached")["snapshot"])
    assert first.rest()[-1] == {"ev": "ended", "reason": "handed_over"}
    owner.send("continue")
    assert mirror.next("done")["text"] == "And the rest."
    assert server.requests[1].mentions("interrupted: restart")
    status = json.loads(tiller.run("host", "status", "--json").stdout)
    assert status["host"] == {"pid": host.pid, "generation": 1}
    lifecycles = [(each["session"], each["lifecycle"]) for each in status["sessions"]]
    assert lifecycles == [(parked, "parked"), (busy, "live")]


def test_parked_sessions_keep_prompts_and_environment_through_a_reload(tiller, serve, project):
    host = tiller.host(park_after=0.01)
    witness = tiller.join(open_in_host(stopped := serve([PARTIAL, "Unasked."]), project))
    witness.send("submit", text="go")
    witness.next("text")
    witness.send("cancel")
    server = serve([[ToolCall("bash", {"command": "echo $WHO > seen"})], "Done."])
    peer = tiller.join(asking := open_in_host(server, project, {"WHO": "ann"}, mode="ask"))
    peer.send("submit", text="go")
    peer.next("prompt")
    peer.close()
    wait_parked(asking)
    assert witness.query("status")["lifecycle"] == "live" and ask("list")["generation"] == 0
    witness.close()
    wait_parked(witness.id)
    ask("reload")

    def reloaded():
        reply = ask("list")  # No caller is turned away meanwhile.
        assert len(reply["sessions"]) == 2 and reply["pid"] == host.pid
        return reply["generation"] == 1

    eventually(reloaded)
    assert {status["lifecycle"] for status in hosted().values()} == {"parked"}
    (prompt,) = (peer := tiller.join(asking)).snapshot["pending_prompts"]
    peer.send("answer", prompt_id=prompt["id"], value="y")
    peer.next("done")
    assert (project / "seen").read_text() == "ann\n"
    assert tiller.join(witness.id).query("status")["activity"] == "idle"
    assert len(stopped.requests) == 1


def test_a_signal_during_a_reload_stops_the_host(tiller, serve, project):
    host = tiller.host()
    talk_and_leave(tiller, open_in_host(serve(["Hi."]), project))
    with contextlib.closing(dial()):  # A silent caller draws the reload out.
        ask("reload")
        host.terminate()
    eventually(lambda: gone(host.pid))


def test_a_session_that_cannot_wake_does_not_hold_up_the_hosts_reload(tiller, serve, project):
    tiller.host(park_after=0.01)
    with closing(dial()) as caller:
        wait_parked(session := talk_and_leave(tiller, open_in_host(serve(["Hi."]), project)))
        files.log_path(session).rename(project / "moved")
        files.log_path(session).mkdir()
        greet(caller, "join", session=session)
        caller.send("attach", client={"kind": "test"}, mode="mirror")
        assert "Cannot read" in caller.next("attach_refused")["message"]
    ask("reload")
    eventually(lambda: ask("list")["generation"])
    assert hosted() == {}


def test_a_reload_is_declined_while_the_config_is_broken(tiller, serve, home, project):
    tiller.host()
    peer = tiller.join(open_in_host(serve([]), project))
    (home / "config.toml").write_text("model = [")
    done = tiller.run("host", "reload")
    assert done.returncode == 1 and "Nothing was reloaded" in done.stderr
    assert peer.query("status")["lifecycle"] == "live"


def test_a_stopped_client_holds_up_nobody_and_catches_up(tiller, serve, project):
    tiller.host()
    session = open_in_host(serve([PARTIAL, "Meanwhile."]), project, keep_warm=True)
    (owner := tiller.join(session)).send("submit", text="go")
    owner.next("text")
    frozen = tiller.rpc(None, "-r", session)
    owner = tiller.join(session, "takeover")

    def flood():
        frozen.process.send_signal(signal.SIGSTOP)
        for number in range(300):  # enough to fill the socket, and then the buffer behind it
            for _ in range(4):
                owner.send("keep_warm")
            owner.send("query", id=number, query={"query": "tools_schema"})
            owner.next("query_result", id=number)

    flood()
    owner.send("follow_up", text="queued")
    owner.send("resync")
    seen_by_owner = owner.next("attached")["snapshot"]
    frozen.process.send_signal(signal.SIGCONT)
    assert frozen.next("conversation")["digest"]["queue"]
    assert len(frozen.all("system_notice")) == len(owner.all("system_notice")) == 1200
    assert not owner.all("lagged")
    frozen.send("resync")
    assert frozen.next("attached")["snapshot"] == seen_by_owner and "So far" in said(seen_by_owner)

    # Frozen through a reload, it never hears of it.
    flood()
    ask("reload")
    assert eventually(hosted)
    frozen.process.send_signal(signal.SIGCONT)
    assert "So far" in said(frozen.next("attached")["snapshot"]) and not frozen.all("reloading")


def test_a_killed_host_loses_nothing_and_leaves_nothing(tiller, serve, project):
    host = tiller.host()
    streaming = tiller.join(open_in_host(serve([PARTIAL]), project))
    streaming.send("submit", text="go")
    streaming.next("text")
    streaming.send("follow_up", text="queued words")
    asking = tiller.join(open_in_host(serve([[ToolCall("bash", {"command": "touch x"})]]), project))
    asking.send("submit", text="go")
    request = asking.next("prompt")["request"]
    server = serve([[ToolCall("bash", {"command": gate("a")})]])
    tiller.join(open_in_host(server, project, mode="bypass")).send("submit", text="go")
    eventually((project / "a.began").exists)
    watcher = tiller.rpc(None, "-r", streaming.id)
    children = psutil.Process(host.pid).children(recursive=True)

    host.kill()
    assert watcher.process.wait() == 1
    assert f"tiller --resume {streaming.id}" in watcher.process.stderr.read().decode()
    assert children and eventually(lambda: all(gone(each.pid) for each in children))
    resumed = tiller.rpc(None, "-r", streaming.id).snapshot
    assert "So far" in said(resumed) and "queued words" in str(resumed)

    # The dead host's socket is still there, and a new host takes its place.
    assert "not running" in tiller.run("host", "status").stdout
    assert tiller.run("send", asking.id, "anyone there?").returncode == 0
    assert tiller.join(asking.id).snapshot["pending_prompts"] == [request]
    assert len(server.requests) == 1 and not (project / "ran").exists()


def test_stop_saves_and_tells_clients(tiller, serve, project):
    host = tiller.host()
    peers = [tiller.join(open_in_host(serve([PARTIAL]), project)) for _ in range(2)]
    for peer in peers:
        peer.send("submit", text="go")
        peer.next("text")
    assert "running already" in tiller.run("host").stderr
    assert tiller.run("host", "stop", peers[0].id).returncode == 0
    assert list(hosted()) == [peers[1].id]
    assert tiller.run("host", "stop").stdout == "Stopped the host, and saved 1 session.\n"
    assert host.wait() == 0
    for peer in peers:
        assert peer.rest()[-1] == {"ev": "ended", "reason": "host_shutdown"}
        assert "So far" in str(peer.all("message_history"))


def test_it_starts_on_demand_under_a_long_path_and_exits_when_empty(
    tiller, serve, home, monkeypatch
):
    monkeypatch.setenv("TILLER_HOME", str(home := home / ("long " * 30) / ("é" * 60)))
    umask = os.umask(0)
    try:
        rpc = tiller.rpc(serve(["Here.", "There."]))
    finally:
        os.umask(umask)
    rpc.send("submit", text="go")
    rpc.next("idle")
    rpc.send("hand_over")
    rpc.next("attached")
    rpc.send("submit", text="again")
    assert rpc.next("done")["text"] == "There." and list(hosted()) == [rpc.id]
    eventually(lambda: len(list((home / "run").glob("*.sock"))) == 2)
    assert not any(path.stat().st_mode & 0o077 for path in (home / "run", *home.glob("run/*")))
    assert not (home / "host.log").stat().st_mode & 0o077

    pid = ask("list")["pid"]
    rpc.send("end")
    assert rpc.process.wait() == 0
    eventually(lambda: gone(pid))
    assert not list(home.glob("run/*.sock")) and not (home / "host.log").read_text()


def test_send_opens_a_stored_session_with_its_rules(tiller, serve, project):
    server = serve(["Hello.", [ToolCall("bash", {"command": "touch made"})], "Oh."])
    flags = ("-m", MODEL, "--base-url", server.url, "--mode", "bypass", "--deny", "bash(touch *)")
    first = tiller.run(*flags, "--output-format", "json", "-p", "Hi")
    tiller.run("send", json.loads(first.stdout)["session_id"], "The build is green")
    eventually(lambda: len(server.requests) == 3)
    assert "Denied by the rule" in last_text(server.requests[2]) and not (project / "made").exists()


def test_sessions_hear_of_their_shared_servers_start(tiller, serve, home, project):
    wait = json.dumps(["-c", "until [ -e go ]; do sleep 0.02; done"])
    (home / "config.toml").write_text(f'[mcp.db]\ncommand = "sh"\nargs = {wait}\nshared = true\n')
    tiller.host()
    peers = [tiller.join(open_in_host(serve([]), project, keep_warm=True)) for _ in range(2)]
    (project / "go").touch()
    for peer in peers:
        peer.next("system_notice")
    (project / "go").unlink()
    peers[0].send("engine_command", id=1, name="mcp", arg="reconnect db")
    for peer in peers:
        peer.next("loader_progress", event={"text": STARTING, "done": None, "total": None})
    (project / "go").touch()
    assert [peer.next("loader_progress")["event"]["text"] for peer in peers] == ["", ""]
