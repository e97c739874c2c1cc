"""The jobs panel, and what becomes of jobs on switching and quitting."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from kit.processes import alive
from kit.screens import chatting, pin_surroundings
from kit.serving import server_in, visit
from kit.sessions import Driver
from kit.steps import ToolCall


@pytest.fixture
def serving(monkeypatch, home, project, serve):
    """A chat whose model has started a server. Gives it, the port and the server's process."""
    pin_surroundings(monkeypatch, home, project, config="[sandbox]\nenabled = false")
    command, port = server_in(project)

    @asynccontextmanager
    async def start():
        server = serve([[ToolCall("bash", {"command": command, "background": True})], "It is up."])
        async with chatting(project, server, mode="bypass", size=(80, 24)) as chat:
            await chat.ask("Serve it", "It is up.")
            await chat.until(lambda: visit(port))
            yield chat, port, visit(port)

    return start


async def test_the_panel_shows_ports_and_new_output_and_stops_a_job(serving):
    async with serving() as (chat, port, pid):
        await chat.send("/jobs")
        await chat.dialog(f"port {port}")
        await chat.until(lambda: chat.text.count("visited") == 2)
        await asyncio.to_thread(visit, port)
        await chat.until(lambda: chat.text.count("visited") == 3)
        await chat.press("ctrl+x")
        await chat.see("0 of 1 running", "stopped")
        await chat.until(lambda: not alive(pid))


async def test_quitting_lists_the_job_and_can_stay_or_stop_it(serving):
    async with serving() as (chat, port, pid):
        await chat.send("/quit")
        await chat.dialog("1 job still running")
        await chat.see(f"port {port}")
        await chat.press("escape")
        await chat.gone("still running")
        assert visit(port) == pid and not chat.app.controller.leaving.is_set()
        await chat.press("ctrl+d")
        await chat.dialog("Stop it and quit")
        await chat.press("enter")
        await chat.until(lambda: chat.app.controller.leaving.is_set() and not alive(pid))


async def test_a_job_lives_on_in_a_session_that_was_left_until_the_chat_ends(
    serving, serve, project
):
    other = await Driver(serve(["Long ago."]), cwd=project).start()
    await other.say("hello")
    await other.end()
    async with serving() as (chat, port, pid):
        link, first = chat.app.session.link, chat.app.session.conversation.session_id
        for session, words in ((other.id, "Long ago."), (first, "1 job"), (other.id, "Long ago.")):
            await link.switch(session)
            await chat.see(words)
            assert visit(port) == pid
        await chat.send("/jobs")
        await chat.see("Running in sessions that you left")
        await chat.send("/quit")
        await chat.dialog("another session")
        await chat.press("enter")
        await chat.until(lambda: not alive(pid))
