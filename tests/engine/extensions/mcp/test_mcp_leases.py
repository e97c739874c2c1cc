"""Starting, failing and stopping."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest

from engine.extensions.logfile import MAX_BYTES
from engine.paths import PYTHON
from kit.mcp_server import read_journal, settings
from kit.processes import alive
from kit.sessions import until

HOLDER = """
import asyncio, os, pathlib, sys, msgspec
from engine.config.mcp import McpServerConfig
from engine.extensions.mcp.servers import McpServers

async def main():
    servers = McpServers(pathlib.Path.cwd(), os.environ, lambda: None, print)
    servers.configure(msgspec.json.decode(sys.argv[1], type=dict[str, McpServerConfig]))
    await servers.wait_ready(60)
    print("mcp" in sys.modules, flush=True)
    await asyncio.to_thread(input)

asyncio.run(main())
"""


def wrapped(project, **script):
    """Started by a script that leaves a second, detached child holding the pipes."""
    second = "setsid sleep 600" if sys.platform == "linux" else "sleep 600"
    (wrapper := project / "wrap").write_text(f'#!/bin/sh\n{second} &\necho $$ $! >>pids\n"$@"\n')
    wrapper.chmod(0o700)
    inner = settings(journal=project / "journal", **script)
    return {"command": "./wrap", "args": [inner["command"], *inner["args"]]}


def started(project):
    servers = [entry["pid"] for entry in read_journal(project / "journal") if "pid" in entry]
    return servers + (project / "pids").read_text().split()


def received(journal, method):
    return [entry for entry in read_journal(journal) if entry.get("method") == method]


async def test_reconnecting_leaves_no_processes(start, project):
    before = set(psutil.Process().children(recursive=True))
    rig = await start(s=wrapped(project))
    for _ in range(5):
        assert "ready" in str(await rig.servers.command("reconnect s"))
    assert (len(started(project)), sum(map(alive, started(project)))) == (18, 3)
    assert len(rig.changes) == 1 and not rig.notices
    await rig.servers.aclose()
    assert not any(map(alive, started(project)))
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.parametrize("killed", [True, False])
async def test_no_server_outlives_its_process(project, killed):
    entries = json.dumps({"s": wrapped(project, stubborn=True, banner="noise") | {"shared": True}})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PYTHON, "-c", HOLDER, entries], cwd=project, **pipes) as holder:
        assert holder.stdout.readline() == b"True\n"
        family = [each.pid for each in psutil.Process(holder.pid).children(recursive=True)]
        assert len(family) == 4
        if killed:
            holder.kill()
        assert holder.communicate(b"\n") == (b"", b"")
    await until(lambda: not any(map(alive, family)))


@pytest.mark.usefixtures("cold_start")
def test_the_sdk_is_not_imported_without_a_server():
    done = subprocess.run([*PYTHON, "-c", HOLDER, "{}"], input=b"\n", capture_output=True)
    assert done.stdout == b"False\n"


async def test_a_silent_server_holds_up_nothing(start):
    silent = settings(ignore=["tools/list"])
    rig = await start(wait=False, s=settings(), slow=silent, late=silent | {"connect_timeout": 0.3})
    await until(lambda: rig.names() and rig.notices)
    assert (await rig.call("echo")).content == "{}"
    assert "slow: connecting" in str(await rig.servers.command(""))
    await rig.servers.wait_ready(0.01)
    assert rig.notices == [
        "MCP server late: It was not ready within 0.3 s. See /mcp logs late",
        "MCP server slow: Still connecting. Going on without it.",
    ]


async def test_floods_then_death_in_a_call(start, project, home, capfd):
    rig = await start(s=wrapped(project))
    names = rig.names()
    assert (await rig.call("flood", stderr=3_000_000, reply=10**6)).content == "x" * 10**6
    for result in await asyncio.gather(rig.call("hang"), rig.call("die")):
        assert result.is_error and "exited with status 3" in result.content
    assert "dying now" in str(await rig.servers.command("logs s"))
    (log,) = (home / "cache/mcp").iterdir()
    assert log.stat().st_size <= MAX_BYTES and log.stat().st_mode & 0o777 == 0o600
    assert rig.names() == names and len(rig.notices) == 1
    assert (await rig.call("echo")).content.endswith("is gone.]\n{}")
    assert capfd.readouterr() == ("", "")


async def test_an_endless_line_is_refused(start):
    rig = await start(s=settings())
    assert "over 32 MB" in (await rig.call("flood", reply=32_000_001)).content


async def test_cancelling_and_timing_out_reach_the_server(start, project):
    journal = project / "journal"
    rig = await start(
        s=settings(journal=journal), t=settings(journal=journal) | {"call_timeout": 0.1}
    )
    call = asyncio.create_task(rig.call("hang"))
    await until(lambda: received(journal, "tools/call"))
    call.cancel()
    await until(lambda: received(journal, "notifications/cancelled"))
    assert "No answer within 0.1 s" in (await rig.call("hang", server="t")).content
    await until(lambda: len(received(journal, "notifications/cancelled")) == 2)
    assert (await rig.call("echo")).content == "{}"


async def test_an_idle_server_stops_and_starts_again(start):
    rig = await start(s=settings() | {"idle_timeout": 0.1, "call_timeout": 1})
    assert "No answer" in (await rig.call("hang")).content  # a call in flight is not idleness
    first = (await rig.call("pid")).content
    await until(lambda: not alive(first))
    assert "idle" in str(await rig.servers.command(""))
    second, third = await asyncio.gather(rig.call("pid"), rig.call("pid"))
    told, (now,) = sorted((r.content.split("\n") for r in (second, third)), key=len, reverse=True)
    assert "has restarted" in told[0] and first != told[1] == now
    assert len(rig.changes) == 1 and not rig.notices


async def test_a_server_that_a_session_holds_is_never_idle_by_default(start, monkeypatch):
    rig = await start(s=settings() | {"shared": True}, own=settings())
    pids = [(await rig.call("pid", server=name)).content for name in ("s", "own")]
    loop = asyncio.get_running_loop()

    async def an_hour_passes():
        monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 3600)
        await asyncio.sleep(0.001)  # behind every timer that is due

    await an_hour_passes()
    assert [(await rig.call("pid", server=name)).content for name in ("s", "own")] == pids
    await rig.servers.aclose()
    await an_hour_passes()
    await until(lambda: not alive(pids[0]))


async def test_only_shared_servers_outlive_a_session(start):
    entries = {"s": settings() | {"shared": True}, "own": settings()}
    first = await start(**entries)
    shared, own = [(await first.call("pid", server=name)).content for name in entries]
    await first.servers.aclose()
    assert alive(shared) and not alive(own)
    second = await start(**entries)
    assert (await second.call("pid")).content == shared and second.changes


async def test_configure_touches_only_what_changed(start):
    rig = await start(environ={"WHO": "me"}, s=settings(), t=settings(), gone=settings())
    kept, *ended = [(await rig.call("pid", server=name)).content for name in ("s", "t", "gone")]
    rig.configure(s=settings(), t=settings() | {"env": {"NAME": "${WHO}"}})
    await rig.servers.wait_ready(60)
    assert alive(kept) and not any(map(alive, ended))
    assert (await rig.call("env", server="t", name="NAME")).content.endswith("\nme")
    assert not any("gone" in name for name in rig.changes[-1])


@pytest.mark.parametrize("steps", range(0, 40, 4))
async def test_closing_while_starting_leaves_nothing(start, steps):
    before = set(psutil.Process().children(recursive=True))
    rig = await start(wait=False, s=settings())
    await asyncio.sleep(steps / 2000)
    await rig.servers.aclose()
    assert set(psutil.Process().children(recursive=True)) <= before and not rig.notices


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"command": "no-such-program"}, "Install it"),
        ({"command": "npx -y server"}, "arguments in `args`"),
        ({"command": "sh", "cwd": "absent"}, "does not exist"),
        ({"command": "sh", "args": ["-c", "exit 7"]}, "status 7"),
        ({"command": "sh", "args": ["\0"]}, "null byte"),
        ({"command": "${ABSENT}"}, "ABSENT is not set"),
        ({"url": "localhost/mcp"}, "must start with"),
    ],
)
async def test_a_server_that_cannot_start_says_why(start, entry, said):
    (notice,) = (await start(s=entry)).notices
    assert said in notice
