"""A session that works for another: a subagent, or a loop's iteration.

It has its own log and actor. It shares its parent's tools, rules and mode, raises its prompts in
the parent, and adds its cost and file changes to the parent's log.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from engine.client.client import Client
from engine.log.state import State
from engine.log.store import open_log
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.entries import SettingSet, Terms
from engine.protocol.settings import ReasoningLevel
from engine.protocol.stream import Done, Failed, StreamPayload, UsageReport
from engine.protocol.views import ClientMeta, PromptRequest, TranscriptPage
from engine.session import views
from engine.session.actor import Actor
from engine.session.launch import Limits
from engine.session.lifecycle import loading
from engine.session.session import Session
from engine.session.step import Step


class ChildSession:
    """`on_event` hears each of its events, as a step of the parent's actor."""

    def __init__(
        self,
        parent: Session,
        label: str,
        on_event: Callable[[ev.Event], object],
        *,
        resume: str | None = None,
        model: str | None = None,
        instructions: str | None = None,
        tools: Sequence[str] | None = None,
        inherits: Terms | None = None,
        limits: Limits | None = None,
        carry_on: bool = False,
        chases_todos: bool = True,
    ) -> None:
        self._parent, self._label, self._on_event = parent, label, on_event
        settings = parent.state.settings
        name = model or settings.model
        same_provider = name.partition("/")[0] == settings.model.partition("/")[0]
        terms = parent.state.terms
        appended = "\n\n".join(filter(None, (terms.append_system_prompt, instructions)))
        launch = replace(
            parent.launch,
            cwd=parent.project.cwd,
            model=name,
            base_url=settings.base_url if same_provider else None,
            mode=None,
            deny=terms.deny,
            append_system_prompt=None if resume and instructions is None else appended,
            tools=tools,
            inherits=inherits or Terms(),
            limits=replace(limits or Limits(), lasting=False),
            carry_on=carry_on,
            chases_todos=chases_todos,
        )
        log = open_log(resume)
        session = loading.make_session(Step(), launch, log, parent.features, parent=parent)
        loading.begin(session, None)
        if "reasoning_level" in parent.state.chosen:
            log.append(SettingSet(ReasoningLevel(settings.reasoning_level)), lazily=True)
        self._actor, self.id = Actor(session), log.id
        self._link = self._actor.link(ClientMeta("server"))
        self._task: asyncio.Task[None] | None = None
        self.ended = asyncio.Event()
        parent.running.add_child(self)
        parent.step.once_durable(self._begin)

    @property
    def state(self) -> State:
        """To read. It may be ahead of the events that the parent has heard."""
        return self._actor.session.state

    @property
    def in_turn(self) -> bool:
        return self._actor.session.running.busy

    @property
    def outcome(self) -> Done | Failed | None:
        return self._actor.session.running.outcome

    def page(self, items: int, before: int | None, total: int) -> TranscriptPage:
        return self._actor.session.log.page(items, before, total)

    def in_flight(self) -> tuple[StreamPayload, ...]:
        return views.in_flight(self._actor.session)

    def send(self, command: c.Command) -> None:
        """It goes out once what led to it is on the parent's disk."""
        self._parent.step.once_durable(partial(self._link.send, command))

    def end(self) -> None:
        """Cancels whatever it is doing."""
        if self.in_turn:
            self.send(c.Cancel())
        self.send(c.End())

    def abort(self) -> None:
        """Its parent is stopping, and waits for nothing."""
        if self._task:
            self._link.send(c.Cancel())
            self._link.send(c.End())
        else:
            self._actor.session.log.close()

    def _begin(self) -> None:
        self._task = self._parent.step.spawn(self._run())

    async def _run(self) -> None:
        try:
            await asyncio.gather(self._link.run(), self._listen())
        finally:
            self._parent.jobs.report(self._parent.running.remove_child, self)
            self.ended.set()

    async def _listen(self) -> None:
        async for envelope in Client(self._link).events():
            self._parent.jobs.report(self._relay, envelope.event)

    def _relay(self, event: ev.Event) -> None:
        parent = self._parent
        match event:
            case ev.Attached(_, snapshot):
                for request in snapshot.pending_prompts:
                    self._raise(request)
            case ev.PromptRaised(request):
                self._raise(request)
            case ev.PromptResolved(prompt_id):
                parent.dialogs.withdraw(prompt_id)
            case ev.Stream(UsageReport()):
                parent.emit(event)
            case ev.CallDenied():
                parent.emit(msgspec.structs.replace(event, by=self._label))
        self._on_event(event)

    def _raise(self, request: PromptRequest) -> None:
        request = msgspec.structs.replace(
            request, title=f"{request.title} ({self._label})", asker=self._label
        )
        self._parent.dialogs.show(request, partial(self._answer, request.id))
        self._parent.notify("blocked", request.prompt)

    def _answer(self, prompt_id: str, value: str | None) -> None:
        self.send(c.Answer(prompt_id, value))
