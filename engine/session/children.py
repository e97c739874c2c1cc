"""A session that works for another: a subagent, or a loop's iteration.

It has its own log and actor. It shares its parent's tools, rules and mode, raises its prompts in
the parent, and adds its cost and file changes to the parent's log.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from engine.log.store import open_log
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.entries import SettingSet
from engine.protocol.settings import ReasoningLevel
from engine.protocol.stream import UsageReport
from engine.protocol.views import ClientMeta, PromptRequest
from engine.session import loading
from engine.session.actor import Actor
from engine.session.jobs import Desk
from engine.session.launch import Limits
from engine.session.session import Dialog, Session


class Child:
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
        limits: Limits | None = None,
        carry_on: bool = False,
    ) -> None:
        self._parent, self._label, self._on_event = parent, label, on_event
        settings = parent.state.settings
        name = model or settings.model
        same_provider = name.partition("/")[0] == settings.model.partition("/")[0]
        terms = parent.state.terms
        appended = "\n\n".join(filter(None, (terms.append_system_prompt, instructions)))
        launch = replace(
            parent.launch,
            cwd=parent.workspace.cwd,
            model=name,
            base_url=settings.base_url if same_provider else None,
            mode=None,
            deny=terms.deny,
            append_system_prompt=None if resume and instructions is None else appended,
            tools=tools,
            inherits=None,
            limits=replace(limits or Limits(), lasting=False),
            carry_on=carry_on,
        )
        log = open_log(resume)
        self.session = loading.make_session(Desk(), launch, log, parent.open_models, parent=parent)
        if settings.reasoning_level != self.session.state.settings.reasoning_level:
            log.append(SettingSet(ReasoningLevel(settings.reasoning_level)), lazily=True)
        self._link = Actor(self.session).link(ClientMeta("server"))
        self._ended = asyncio.Event()
        parent.children.add(self._ended)
        parent.desk.effects.append(self._begin)

    @property
    def id(self) -> str:
        return self.session.log.id

    def send(self, command: c.Command) -> None:
        self._link.send(command)

    def end(self) -> None:
        """Cancels whatever it is doing."""
        if self.session.busy:
            self.send(c.Cancel())
        self.send(c.End())

    def _begin(self) -> None:
        self._parent.desk.spawn(self._run())

    async def _run(self) -> None:
        try:
            await asyncio.gather(self._link.run(), self._listen())
        finally:
            self._ended.set()
            self._parent.jobs.report(self._parent.children.discard, self._ended)

    async def _listen(self) -> None:
        async for envelope in self._link:
            self._parent.jobs.report(self._relay, envelope.event)

    def _relay(self, event: ev.Event) -> None:
        parent = self._parent
        match event:
            case ev.Attached(_, snapshot):
                for request in snapshot.pending_prompts:
                    self._raise(request)
            case ev.PromptRaised(request):
                self._raise(request)
            case ev.PromptResolved(prompt_id) if parent.dialogs.pop(prompt_id, None):
                parent.emit(event)
            case ev.Stream(UsageReport()):
                parent.emit(event)
        self._on_event(event)

    def _raise(self, request: PromptRequest) -> None:
        request = msgspec.structs.replace(
            request, title=f"{request.title} ({self._label})", asker=self._label
        )
        self._parent.dialogs[request.id] = Dialog(request, partial(self._answer, request.id))
        self._parent.emit(ev.PromptRaised(request))
        self._parent.notify("blocked", request.prompt)

    def _answer(self, prompt_id: str, value: str | None) -> None:
        self.send(c.Answer(prompt_id, value))
