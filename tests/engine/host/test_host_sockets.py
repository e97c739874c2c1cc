"""Who may use a socket, and what becomes of callers that get it wrong."""

import asyncio
import contextlib
import json
import os
import subprocess

import pytest

from engine.errors import TillerError
from engine.host import calling, directory, handshake, sockets
from engine.host.server import Server

NAME = "chat-1-test.sock"


@pytest.fixture
async def listening():
    server = Server(list)
    await server.start(sockets.listen(NAME))
    yield
    await server.close()


async def reply_to(line):
    with sockets.address(NAME) as address:
        reader, writer = await asyncio.open_unix_connection(address)
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        writer.write(line + b"\n")
        return await reader.read()


async def test_both_ends_turn_away_another_user(listening, monkeypatch):
    request = b'{"protocol":1,"request":"list"}'
    assert json.loads(await reply_to(request))["pid"] == os.getpid()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert not await reply_to(request)
    with pytest.raises(calling.Unreachable, match="another user"):
        await calling.ask(NAME, handshake.ListSessions())


def test_a_folder_left_open_is_closed_again():
    sockets.private_folder().chmod(0o777)
    sockets.listen(NAME).close()
    assert sockets.folder().stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("line", "says"),
    [
        (b'{"protocol":2,"request":"join","shape":"new"}', "run `tiller host reload`"),
        (b'{"protocol":2,"request":"reload"}', "Ask the host"),
        (b'{"protocol":1,"request":"join","session":"x"}', "`tiller host status`"),
        (b'{"protocol":1,"request":"join"}', "must be a request"),
        (b'{"cmd":"save"}', "must be a request"),
        (b"\xff", "must be a request"),
    ],
)
async def test_a_wrong_request_is_told_what_to_do(listening, line, says):
    assert says in json.loads(await reply_to(line))["error"]


async def test_looking_for_a_session_reports_another_version(listening, monkeypatch):
    monkeypatch.setattr(handshake, "PROTOCOL", 2)
    with pytest.raises(TillerError, match="speaks protocol 1, and the running Tiller speaks 2"):
        await directory.locate("any", patience=0.01)


async def test_stale_sockets_are_swept_and_silent_ones_reported(monkeypatch):
    monkeypatch.setattr(directory, "REPLY_TIME", 0.05)
    with subprocess.Popen(["true"]) as dead:
        sockets.listen(f"chat-{dead.pid}-dead.sock").close()
    sockets.listen(refusing := sockets.chat_name()).close()
    with sockets.listen("chat-3-stopped.sock"):
        found = await directory.survey()
    assert "suspended" in found.problems[0] and len(found.problems) == 1
    assert {path.name for path in sockets.folder().iterdir()} == {"chat-3-stopped.sock", refusing}


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (("attach", "nonesuch"), "nonesuch"),
        (("attach",), "No session is live"),
        (("send", "nonesuch", "hello"), "nonesuch"),
        (("send", "nonesuch", " "), "blank"),
        (("host", "stop", "nonesuch"), "nonesuch"),
    ],
)
def test_a_session_that_is_not_there_fails_plainly_and_starts_no_host(tiller, args, says):
    done = tiller.run(*args)
    assert (done.returncode, done.stdout) == (2, "") and says in done.stderr
    assert not sockets.folder().exists()
