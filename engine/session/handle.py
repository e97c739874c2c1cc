"""SessionHandle: a session for Python programs. docs/reference/python-api.md is its manual."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec

from engine.client.client import Client
from engine.client.queue import EventQueue
from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol.events import Envelope
from engine.protocol.items import Attachment, Item, Mode, Todo
from engine.protocol.views import ClientMeta
from engine.session.actor import Actor
from engine.session.launch import Launch
from engine.session.opening import open_session

DEFAULT_GRACE = 2.0
UNREAD_EVENTS = 1024


@dataclass(frozen=True)
class Head:
    """The session as far as it is on disk."""

    items: tuple[Item, ...]
    todos: tuple[Todo, ...]
    leaf: str | None  # the id of the last entry
    epoch: int  # rises when the history is compacted or rewound
    _next: "asyncio.Future[Head]" = field(
        default_factory=asyncio.Future, repr=False, compare=False, init=False
    )

    async def changed(self) -> "Head":
        """Wait for the head that follows this one."""
        return await asyncio.shield(self._next)


async def drain_hooks(actor: Actor, grace: float = DEFAULT_GRACE) -> None:
    if hooks := actor.session.project.hooks:
        await hooks.drain(grace)


class SessionHandle:
    """Coroutines return once what they did is on disk, and raise TillerError if it is refused."""

    def __init__(self, launch: Launch, keep_items: int | None = None) -> None:
        """Use `open`."""
        self._launch = launch
        self._actor = open_session(launch, keep_items)
        self._client = Client(self._actor.link(ClientMeta("server", tail_items=0)))
        self._events = EventQueue(UNREAD_EVENTS)
        self._head = self._read_head()
        self._actor.on_commit.append(self._advance_head)
        self._running = asyncio.gather(self._actor.run(), self._listen())

    @classmethod
    async def open(
        cls,
        *,
        model: str | None = None,
        base_url: str | None = None,
        cwd: str | os.PathLike[str] = ".",
        mode: Mode | None = None,
        resume: str | None = None,
        fork: bool = False,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        add_dirs: Sequence[str | os.PathLike[str]] = (),
        append_system_prompt: str | None = None,
        interactive: bool = False,
        trust: bool = False,
    ) -> Self:
        """Start a session, or resume one. The arguments mean what the command's flags do."""
        launch = Launch(
            model=model,
            base_url=base_url,
            cwd=Path(cwd).resolve(),
            mode=mode,
            resume=resume,
            fork=fork,
            allow=allow,
            deny=deny,
            add_dirs=[Path(folder).resolve() for folder in add_dirs],
            append_system_prompt=append_system_prompt,
            interactive=interactive,
            trust=trust,
        )
        return await cls(launch)._attached()

    @property
    def id(self) -> str:
        return self._actor.id

    @property
    def events(self) -> AsyncIterator[Envelope]:
        """One stream for the session's life: a new loop goes on where the last one stopped."""
        return self._events

    def head(self) -> Head:
        return self._head

    async def prompt(self, text: str, attachments: Sequence[Attachment] = ()) -> None:
        """Start a turn, or queue one if the session is busy."""
        await self._client.do(c.Prompt(text, attachments=tuple(attachments)))

    async def prompt_tagged(self, text: str, synthetic: str) -> None:
        """As `prompt`, recording that a program wrote the text, and why."""
        await self._client.do(c.Prompt(text, synthetic))

    async def steer(self, text: str) -> None:
        """Join the running turn after its current step. When idle, append and start nothing."""
        await self._client.do(c.Interject(text))

    async def answer(self, prompt_id: str, value: str | None) -> None:
        """Answer a `prompt` event. Only an `interactive` session raises them."""
        await self._client.do(c.Answer(prompt_id, value))

    async def rename(self, name: str) -> None:
        await self._client.do(c.Rename(name))

    async def set_mode(self, mode: str) -> None:
        await self._client.do(c.SetMode(mode))

    async def set_todos(self, items: Iterable[Todo]) -> None:
        try:
            todos = msgspec.convert(msgspec.to_builtins(list(items)), tuple[Todo, ...])
        except (TypeError, msgspec.ValidationError) as error:
            raise TillerError(f"That is not a list of todos: {error}.") from None
        await self._client.do(c.SetTodos(todos))

    async def continue_turn(self) -> bool:
        """Run a turn without a new prompt. False if the history does not wait for a reply."""
        try:
            await self._client.do(c.Continue())
        except TillerError as error:
            if error.code != "nothing_to_continue":
                raise
            return False
        return True

    def interrupt(self) -> None:
        """Cancel the turn or its compaction at once. Queued prompts still run."""
        self._client.send(c.Cancel())

    async def fork(self, keep_items: int | None = None) -> Self:
        """A new session that starts from the head, or from its first `keep_items` items."""
        await self._client.do(c.Save())
        launch = replace(self._launch, resume=self.id, fork=True, mode=None)
        return await type(self)(launch, keep_items)._attached()

    async def drain_notifications(self, grace: float = DEFAULT_GRACE) -> None:
        """Wait at most `grace` seconds for notification hooks."""
        await drain_hooks(self._actor, grace)

    async def finish(self, grace: float = DEFAULT_GRACE) -> None:
        """Cancel what runs and close the session. Hooks delay this by twice `grace` at most."""
        await self.drain_notifications(grace)
        self._client.send(c.End(grace=grace))
        await self._running

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.finish()

    async def _attached(self) -> Self:
        """Nothing is published before what opening the session wrote is on disk."""
        await self._client.until(lambda: self._client.client)
        if not self._client.client:
            await self._running
            raise TillerError("The session ended before it had opened.", "ended")
        return self

    async def _listen(self) -> None:
        """Answers must arrive whether or not the program reads `events`."""
        try:
            async for envelope in self._client.events():
                self._events.put_or_lag(envelope)
        finally:
            self._events.close()

    def _read_head(self) -> Head:
        state = self._actor.session.state
        return Head(tuple(state.history.items), state.todos, state.leaf, state.history.epoch)

    def _advance_head(self) -> None:
        if self._actor.session.state.leaf != self._head.leaf:
            earlier, self._head = self._head, self._read_head()
            earlier._next.set_result(self._head)
