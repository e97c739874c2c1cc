"""A client of a session in this process, which can wait for each command's outcome."""

import asyncio
from collections.abc import AsyncIterator
from itertools import count

from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.queries import SessionQuery
from engine.protocol.views import ClientMeta, Conversation
from engine.session.actor import Actor

_OVER = "The loop has ended."


class Remote:
    def __init__(self, actor: Actor) -> None:
        self._actor, self._link = actor, actor.link(ClientMeta("rpc", tail_items=0))
        self._query_ids = count(1)
        self._replies: dict[int, asyncio.Future[object]] = {}
        self.conversation = Conversation(session_id=actor.id, cwd="")
        self.prompts: set[str] = set()  # the ids of those that are open
        self.ending = False

    async def do(self, command: c.Command) -> None:
        """Returns once it is durable. Raises TillerError if it was refused."""
        self._require_open()
        done = asyncio.Future[None]()
        self._actor.send(command, self._link.client.id, done)
        await done

    async def query(self, query: SessionQuery) -> object:
        self._require_open()
        reply = self._replies[query_id := next(self._query_ids)] = asyncio.Future[object]()
        self.send(c.Query(query_id, query))
        return await reply

    def send(self, command: c.Command) -> None:
        self._link.send(command)

    def end(self) -> None:
        if not self.ending:
            self.ending = True
            self.send(c.End())

    async def events(self) -> AsyncIterator[ev.Event]:
        async for envelope in self._link:
            match event := envelope.event:
                case ev.Attached(_, snapshot):
                    self.conversation = snapshot.conversation
                case ev.ConversationChanged(digest):
                    self.conversation = digest
                case ev.PromptRaised(request):
                    self.prompts.add(request.id)
                case ev.PromptResolved(prompt_id):
                    self.prompts.discard(prompt_id)
                case ev.QueryResult(query_id, value) if query_id in self._replies:
                    self._replies.pop(query_id).set_result(value)
            yield event
        for reply in self._replies.values():
            reply.set_exception(TillerError(_OVER))

    def _require_open(self) -> None:
        if self.ending:
            raise TillerError(_OVER)
