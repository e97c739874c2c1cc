"""A short call on another session, by a terminal that stays with its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from engine.client.client import Client
from engine.errors import TillerError
from engine.host import calling, directory, starting
from engine.host.handshake import Respond, Stop
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.views import AttachMode, ClientMeta, Snapshot
from engine.session.launch import Launch

PATIENCE = 15  # seconds
_FIND_TIME = 2  # for a session that is on its way to the host
_TAIL = 60  # entries


class Visit(Client):
    snapshot: Snapshot

    def __init__(self, link: calling.SocketLink) -> None:
        super().__init__(link)
        self._socket = link.name

    async def answer(self, prompt_id: str, value: str) -> None:
        """Returns once that is on disk. Attaching to do it would lift a hang-up's limits."""
        async with _in_time():
            await calling.ask(self._socket, Respond(self.conversation.session_id, prompt_id, value))
            await self.until(lambda: prompt_id not in self.prompts)
        if prompt_id in self.prompts:
            raise TillerError("That session moved or ended before it took the answer. Try again.")

    async def listen(self) -> None:
        async for _ in self.events():
            pass

    def _attach(self, client: int, snapshot: Snapshot) -> None:
        super()._attach(client, snapshot)
        self.snapshot = snapshot

    def _error_for(self, refusal: ev.Refusal) -> TillerError:
        instead = self.why_read_only if refusal.code == "not_owner" else ""
        return TillerError(instead or refusal.reason, refusal.code)


@contextlib.asynccontextmanager
async def visit(
    session: str | Launch, mode: AttachMode = "observe", *, seen: bool = False
) -> AsyncIterator[Visit]:
    """A live session, or one that the host opens. `seen`: the user is shown what it has done."""
    session_id = session if isinstance(session, str) else await starting.open_in_host(session)
    if not (name := await directory.locate(session_id, _FIND_TIME)):
        raise TillerError("That session is not live any more. /resume opens it.")
    async with _in_time():
        link = await calling.join(name, session_id)
    guest = Visit(link)
    listening = asyncio.create_task(guest.listen())
    try:
        guest.send(c.Attach(ClientMeta("attach" if seen else "server", tail_items=_TAIL), mode))
        async with _in_time():
            await guest.until(lambda: guest.client)
        if not guest.client:
            raise TillerError("That session has just moved or ended. Try again.")
        yield guest
    finally:
        listening.cancel()
        link.close()


async def set_to_work(session: str | Launch, message: c.Submit) -> None:
    """Returns once the message is on disk."""
    async with visit(session, "mirror") as guest:
        await guest.do(message)


async def stop(session_id: str) -> None:
    """If it is live."""
    if name := await directory.locate(session_id):
        async with _in_time():
            with contextlib.suppress(TillerError):  # It has just ended by itself.
                await calling.ask(name, Stop(session_id))


@contextlib.asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE):
            yield
    except TimeoutError:
        raise TillerError("That session does not reply. Is its terminal suspended?") from None
