"""Drives a real session through its commands and events."""

import asyncio
import os
import shutil
from itertools import chain, count, pairwise, repeat
from pathlib import Path

from engine.log import files
from engine.log.replay import Lineage
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.items import UserItem
from engine.protocol.queries import StatusQuery
from engine.protocol.views import ClientMeta
from engine.providers.reminders import marked
from engine.session.actor import LocalLink
from engine.session.audience import HOST, Subscriber
from engine.session.launch import Launch
from engine.session.opening import open_session
from kit.forking import TILLER as TILLER

MODEL = "openai-chat/fake-model"
WIRES = [MODEL, "openai/fake-model", "anthropic/fake-model"]
PATIENCE = 30
_ids = count(1)


def pauses():
    """Between looks at a condition. The longer it has been, the less is lost by looking rarely."""
    return (min(0.003 * 1.3**looks, 0.03) for looks in chain(range(10), repeat(10)))


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        for pause in pauses():
            if value := condition():
                break
            await asyncio.sleep(pause)
    return value


async def learnt(session):
    await until(lambda: session.actor.session.project.follows_files)
    await session.actor.session.project.files.plan([])


def as_host(actor):
    """A link that sends as the host does, and overhears all without counting as a client."""
    listener, deliver = Subscriber(HOST), actor.audience.deliver

    def overheard(envelope, only):
        deliver(envelope, only)
        if only in (None, HOST):
            listener.deliver(envelope)

    actor.audience.deliver = overheard
    return LocalLink(actor, listener)


def texts(request):
    """The role and text of each message in a Chat Completions request, after the system's."""
    return [(m["role"], m.get("content") or "") for m in request.body["messages"][1:]]


def last_text(request):
    return texts(request)[-1][1]


def reminder(text):
    """As it is sent."""
    return marked(UserItem(text, "system_reminder")).text


def summarising(request):
    return request.mentions("Write the summary of")


def assert_each_extends_the_last(requests):
    for earlier, later in pairwise(requests):
        assert later.raw.startswith(earlier.raw.removesuffix(b"]}")) and not later.problems


class Driver:
    def __init__(self, server, **launch):
        keys = {"OPENAI_API_KEY": "test-key", "ANTHROPIC_API_KEY": "test-key"}
        defaults = {"model": MODEL, "base_url": server.url, "environ": {**os.environ, **keys}}
        self.server, self.launch = server, Launch(**defaults | launch)
        self.events, self.envelopes = [], []
        self._seen = 0
        self._news = asyncio.Event()

    async def start(self):
        self.actor = open_session(self.launch)
        self.link = self.actor.link(ClientMeta("test"))
        self._tasks = [asyncio.create_task(self.link.run()), asyncio.create_task(self._listen())]
        self.snapshot = (await self.next(ev.Attached)).snapshot
        return self

    async def _listen(self):
        async for envelope in self.link:
            event = envelope.event
            self.envelopes.append(envelope)
            self.events.append(event.event if isinstance(event, ev.Stream) else event)
            self._news.set()

    async def _heard(self, find):
        async with asyncio.timeout(PATIENCE):
            while not (found := find()):
                self._news.clear()
                await self._news.wait()
        return found[0]

    @property
    def id(self):
        return self.actor.session.log.id

    @property
    def state(self):
        return self.actor.session.state

    @property
    def items(self):
        return self.state.history.items

    @property
    def requests(self):
        return self.server.requests

    def entries(self, kind=object):
        payloads = (entry.payload for entry, _ in Lineage(self.id).entries())
        return [payload for payload in payloads if isinstance(payload, kind)]

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def send(self, *commands):
        for command in commands:
            self.link.send(command)

    async def next(self, kind, where=lambda _: True):
        """The next such event after the one that was last waited for."""

        def find():
            for index in range(self._seen, len(self.events)):
                if isinstance(event := self.events[index], kind) and where(event):
                    self._seen = index + 1
                    return [event]

        return await self._heard(find)

    def skip(self):
        """`next` then finds only what is yet to come."""
        self._seen = len(self.events)

    async def do(self, *commands):
        """Send, and wait until the session is idle again."""
        self.skip()
        self.send(*commands)
        await self.next(ev.Idle)

    async def say(self, text):
        await self.do(c.Submit(text))

    async def query(self, query):
        return await self._result(lambda number: c.Query(number, query))

    async def run(self, name, arg=""):
        return await self._result(lambda number: c.EngineCommand(number, name, arg))

    async def settle(self, *commands):
        """Send, and wait until the session has dealt with them."""
        self.send(*commands)
        await self.query(StatusQuery())

    async def _result(self, make):
        self.send(make(number := next(_ids)))
        found = await self._heard(lambda: [e for e in self.all(ev.QueryResult) if e.id == number])
        return found.value

    async def end(self):
        if not self._tasks[0].done():
            self.actor.send(c.End())
            await asyncio.gather(*self._tasks)

    async def crash(self):
        """Leave on disk what a kill at this instant would have left."""
        folder = files.log_path(self.id).parent
        kept = shutil.copytree(folder, folder.with_name("at-the-kill"))
        await self.end()
        shutil.rmtree(folder)
        Path(kept).rename(folder)
