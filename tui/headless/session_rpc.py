"""`tiller rpc`: a session's commands on stdin and its events on stdout."""

import asyncio
import signal

from msgspec.structs import replace

from engine.client.client import Client
from engine.client.link import answered_id
from engine.host import wire
from engine.host.chat import ChatLink
from engine.protocol import commands as c
from engine.protocol import events as ev
from tui.headless.stdio import read_stdin, write_json


class SessionRpc:
    """Passes lines between a program and a session. When stdin closes, its work is finished first.

    To know when that is, a command without an id is lent one, which the program never sees.
    """

    def __init__(self, link: ChatLink) -> None:
        self._link, self._client = link, Client(link, hears_others=True)
        self._unanswered: list[c.Command] = []
        self._lent: set[int] = set()
        self._status = 0

    async def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._quit, 128 + number)
        running, reading = asyncio.create_task(self._link.run()), asyncio.create_task(self._read())
        try:
            async for envelope in self._client.events():
                if event := self._for_the_program(envelope.event):
                    await asyncio.to_thread(write_json, replace(envelope, event=event))
        except OSError:  # The reader has gone.
            self._quit(1)
        finally:
            reading.cancel()
        await running
        return self._status

    def _quit(self, status: int) -> None:
        self._status = status
        self._link.quit()

    async def _read(self) -> None:
        await self._client.until(lambda: self._client.client)
        async for line in wire.lines(read_stdin, wire.MAX_COMMAND_BYTES):
            if isinstance(command := wire.decode_command(line), ev.ProtocolError):
                self._link.tell(command)
            else:
                self._send(command)
            await asyncio.sleep(0)
        await self._wind_down()

    def _send(self, command: c.Command) -> None:
        if command.id is None:
            self._lent.add(id := self._client.new_id())
            command = replace(command, id=id)
        self._unanswered.append(command)
        self._client.send(command)

    def _for_the_program(self, event: ev.Event) -> ev.Event | None:
        id = answered_id(event, self._client.client)
        if answered := next((each for each in self._unanswered if each.id == id), None):
            self._unanswered.remove(answered)
        if id not in self._lent:
            return event
        self._lent.remove(id)
        return replace(event, id=None) if isinstance(event, ev.Refusal) else None

    async def _wind_down(self) -> None:
        """Prompts are dismissed, unless the session goes on elsewhere for another to answer."""
        while (prompts := await self._next_pause()) and not self._link.remote:
            self._send(c.Answer(prompts.pop(), None))
        self._link.quit()

    async def _next_pause(self) -> set[str]:
        """Wait until nothing more happens without the program. Returns the open prompts."""
        client = self._client

        def paused() -> bool:
            if client.behind or any(isinstance(e, c.Answer | c.Cancel) for e in self._unanswered):
                return False  # Fewer prompts may be open than it seems.
            working = client.busy or client.conversation.driver or self._unanswered
            return bool(client.prompts) or not working

        await client.until(paused)
        return client.prompts
