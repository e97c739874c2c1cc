"""The client over a real session."""

import asyncio
from itertools import pairwise

import pytest

from engine.client.client import Client
from engine.errors import TillerError
from engine.host.chat import ChatLink
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.queries import StatusQuery
from engine.protocol.views import ClientMeta, Status
from engine.session.handle import UNREAD_EVENTS, SessionHandle
from engine.session.launch import Launch
from engine.session.opening import open_session
from kit.sessions import PATIENCE


@pytest.fixture
async def linked(project):
    """An actor, and a client of it that nothing reads yet."""
    actor = open_session(Launch(cwd=project))
    link = ChatLink(actor, ClientMeta("test"))
    running = asyncio.create_task(link.run())
    async with asyncio.timeout(PATIENCE):
        yield actor, Client(link)
    link.quit()
    await running


def read(client):
    async def collect():
        return [envelope.event async for envelope in client.events()]

    return asyncio.create_task(collect())


async def test_each_request_gets_its_own_answer_until_the_session_ends(linked):
    _, client = linked
    reading = read(client)
    blank, named, nothing, absent, status = await asyncio.gather(
        client.do(c.Rename(" ")),
        client.do(c.Rename("kept")),
        client.do(c.Continue()),
        client.resume("fork-ideas"),
        client.query(StatusQuery(), Status),
        return_exceptions=True,
    )
    assert "1 to 64" in str(blank) and named is None and status.title == "kept"
    assert (nothing.code, absent.code) == ("nothing_to_continue", "no_such_session")
    client.send(c.End())
    late = asyncio.create_task(client.do(c.Rename("late")))
    answers = ev.Refusal | ev.CommandDone | ev.QueryResult
    assert not [event for event in await reading if isinstance(event, answers)]
    for request in (late, client.do(c.Save())):
        with pytest.raises(TillerError) as raised:
            await request
        assert raised.value.code == "ended"


@pytest.mark.parametrize("missed", [1200, 12_000])
async def test_a_client_that_fell_behind_gets_its_answer_and_catches_up(linked, missed):
    actor, client = linked
    await asyncio.sleep(0)  # The link attaches.
    for text in (told := [*map(str, range(missed))]):
        actor.announce(ev.SystemNotice(text))
    renaming = asyncio.create_task(client.do(c.Rename("meanwhile")))
    while actor.status().title != "meanwhile":
        await asyncio.sleep(0)
    reading = read(client)
    await renaming
    await client.until(lambda: not client.behind)
    assert client.conversation.name == "meanwhile"
    client.send(c.End())
    seen = await reading
    if [event.text for event in seen if isinstance(event, ev.SystemNotice)] != told:
        assert (ev.Lagged, ev.Attached) in pairwise(map(type, seen))


async def test_a_handle_whose_events_are_not_read_still_gets_answers(project):
    async with await SessionHandle.open(cwd=project) as handle:
        await asyncio.gather(*(handle.rename(f"n{n}") for n in range(UNREAD_EVENTS + 50)))
    events = [envelope.event async for envelope in handle.events]
    assert [type(event) for event in events[-2:]] == [ev.Lagged, ev.Ended]
    assert len(events) == UNREAD_EVENTS + 2
