"""What handlers work on: the log, and an owner for each part of the live state."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec

from engine.errors import TillerError
from engine.faults import explain
from engine.log.loop_state import LoopState
from engine.log.state import SHOWN, State
from engine.log.store import TAIL_ITEMS, SessionLog
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol.events import PromptRaised, PromptResolved, QueryResult
from engine.protocol.items import Mode
from engine.protocol.loop import FileDiff, IterationReport
from engine.protocol.settings import Settings
from engine.protocol.stream import MessageHistory
from engine.protocol.views import CommandResult, TranscriptPage
from engine.session.launch import Launch, Limits
from engine.session.parts.alarm import Alarm
from engine.session.parts.briefing import Briefing
from engine.session.parts.budget import Budget
from engine.session.parts.buffers import Buffers
from engine.session.parts.dialogs import Dialogs
from engine.session.parts.draft import SavedDraft
from engine.session.parts.git_status import GitStatus
from engine.session.parts.live import Streamed
from engine.session.parts.models import Models
from engine.session.parts.project import Project
from engine.session.parts.prompts import request_for
from engine.session.parts.running import Running
from engine.session.parts.secrets import masked_entry
from engine.session.parts.settings import in_force
from engine.session.parts.setup import SetupLoader
from engine.session.step import Handling, JobGroup, Step
from engine.tools.tool import Tool

LoopCommand = c.StartLoop | c.ContinueLoop | c.ChooseHat | c.RollBackIteration


class Loops(NamedTuple):
    obey: Callable[["Session", LoopCommand], Handling[None]]
    recover: Callable[["Session", LoopState], None]  # one that ran when the log was last written
    reports: Callable[["Session", bool], Awaitable[list[IterationReport]]]
    changes: Callable[["Session", int], Awaitable[list[FileDiff]]]


class Features(NamedTuple):
    """What is built on sessions, and so is passed in from above."""

    loops: Callable[[], Loops]  # imported at first use: most sessions never meet one
    own_tools: Callable[["Session"], list[Tool[Any]]]
    start_driver: Callable[["Session", c.DriverStart], None]


class Session:
    """No attribute is ever assigned again. A child shares its parent's project and set-up."""

    def __init__(
        self,
        step: Step,
        launch: Launch,
        log: SessionLog,
        features: Features,
        project: Project,
        limits: Limits,
        parent: "Session | None" = None,
    ) -> None:
        self.step, self.launch, self.log = step, launch, log
        self.features, self.project, self.parent = features, project, parent
        self.jobs = jobs = JobGroup(step)
        self.emit, self.stream, self.notice = step.emit, step.stream, step.notice
        self.running = Running(log.state.todos)
        self.streamed = Streamed(log, step)
        self.dialogs = Dialogs(step)
        self.alarm = Alarm(jobs)
        self.buffers: Buffers = parent.buffers if parent else Buffers(jobs)
        self.draft = SavedDraft(log, jobs, has_prompt=launch.interactive and not parent)
        self.budget: Budget = Budget(limits, parent.budget if parent else None)
        self.models: Models = Models(
            jobs, launch, project, self.dialogs, self.running, parent.models if parent else None
        )
        self.setup: SetupLoader = (
            parent.setup if parent else SetupLoader(jobs, launch, log, project, self.dialogs)
        )
        self.briefing: Briefing = Briefing(
            parent.briefing.git if parent else GitStatus(step, project.cwd, launch.environ)
        )

    @property
    def state(self) -> State:
        return self.log.state

    @property
    def settings(self) -> Settings:
        """Those in force. `state.settings` has only what was set in this session."""
        parents = self.parent.settings if self.parent else None
        return in_force(self.state, self.project.config, parents)

    @property
    def mode(self) -> Mode:
        return (self.parent or self).state.mode

    def record(self, payload: e.Payload) -> None:
        """Append an entry, masked. Clients hear of it once it is durable."""
        entry = self.log.append(masked_entry(payload, self.project.tools.masker))
        if isinstance(payload, SHOWN):
            self.stream(MessageHistory((entry,)))
        elif isinstance(payload, e.AskRaised | e.QuestionRaised):
            self.emit(PromptRaised(request := request_for(entry)))
            self.notify("blocked", request.prompt)
        elif isinstance(payload, e.AskResolved | e.QuestionResolved):
            self.emit(PromptResolved(payload.id))
        elif isinstance(payload, e.UsageCounted) and self.parent:
            aside = msgspec.structs.replace(payload, aside=True)
            self.parent.jobs.report(self.parent.record, aside)

    def page(self, items: int = TAIL_ITEMS, before: int | None = None) -> TranscriptPage:
        """Of the transcript that clients see."""
        loop = self.running.loop
        return (loop.mirror if loop and loop.mirror else self.log).page(items, before)

    def reply(self, client: int, query_id: int, value: object) -> None:
        """`value` is the answer, an error, or a function that works the answer out as a job."""
        if callable(value):
            later = partial(self.reply, client, query_id)
            return self.jobs.start(value, later, later)
        if isinstance(value, Exception):
            code = value.code if isinstance(value, TillerError) else None
            value = CommandResult("error", explain(value), code)
        self.emit(QueryResult(query_id, msgspec.to_builtins(value), client))

    def checkpoint_if_due(self) -> None:
        if save := self.log.checkpoint():
            self.jobs.start(lambda: asyncio.to_thread(save))

    def notify(self, kind: str, detail: str) -> None:
        if not self.parent and (hooks := self.project.hooks):
            self.step.once_durable(lambda: hooks.notify(kind, detail))
