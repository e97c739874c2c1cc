"""A session's subagents: starting them, following them, and their live rows."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from engine.log import files
from engine.log.replay import read_header
from engine.log.state import title_from
from engine.process.piped import set_within
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.entries import Terms
from engine.protocol.views import SubagentRow
from engine.session.children.child import ChildSession
from engine.session.children.findings import so_far
from engine.session.launch import Limits
from engine.session.session import Session
from engine.session.step import JobGroup
from engine.session.turn import outside
from engine.tools.tool import ToolError

if TYPE_CHECKING:
    from engine.extensions.agents import AgentFile
    from engine.extensions.skills import Skill

MAX_RUNNING = 10
MAX_REMEMBERED = 100
_ROLE = (
    "You are a subagent, given one task by another assistant. It reads only your final reply, "
    "so make that complete."
)


@dataclass(frozen=True)
class Brief:
    agent: str | None = None
    system_prompt: str | None = None
    model: str | None = None
    timeout: int | None = None


@dataclass
class Subagent:
    brief: Brief
    row: SubagentRow
    child: ChildSession | None = None  # None once it has ended
    timers: JobGroup | None = None
    limit: int = 0  # seconds of work
    worked: float = 0  # of those, before `began`
    prompts: set[str] = field(default_factory=set)  # while one is open, its clock stands still
    result: str = ""
    awaited: bool = False  # if not, its end is reported as an outside event
    began: float = 0
    over: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def seconds(self) -> float:
        return self.worked + (0 if self.prompts else asyncio.get_running_loop().time() - self.began)


class Subagents:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._all: dict[str, Subagent] = {}
        self._ticking = False

    @property
    def running(self) -> list[Subagent]:
        return [each for each in self._all.values() if each.row.status == "running"]

    def rows(self) -> tuple[SubagentRow, ...]:
        return tuple(each.row for each in self._all.values())

    def progress_of(self, handle_id: str) -> tuple[tuple[stream.StreamPayload, ...], int] | None:
        child = known.child if (known := self._all.get(handle_id)) else None
        return (child.in_flight(), len(child.state.history.transcript)) if child else None

    def agent_of(self, handle_id: str) -> str | None:
        return known.brief.agent if (known := self._all.get(handle_id)) else None

    async def collect(self, handle_id: str, timeout: float | None) -> Subagent:
        subagent = self.find(handle_id)
        subagent.awaited = True
        await set_within(subagent.over, timeout)
        subagent.awaited = False
        return subagent

    def steer(self, handle_id: str, message: str) -> None:
        subagent = self.find(handle_id)
        if not subagent.child or subagent.row.status != "running":
            raise ToolError("That subagent has ended. Use subagent_resume.")
        subagent.child.send(c.Interject(message))

    def find(self, handle_id: str) -> Subagent:
        if handle_id not in self._all:
            raise ToolError(
                f"No subagent with the handle {handle_id} has run since Tiller started."
            )
        return self._all[handle_id]

    def start(
        self, task: str, brief: Brief, *, awaited: bool, resume: str | None = None
    ) -> Subagent:
        session, settings = self._session, self._session.settings
        if len(self.running) >= MAX_RUNNING:
            raise ToolError(f"{MAX_RUNNING} subagents are running. Collect one first.")
        agent = self._agent_file(brief.agent)
        model = brief.model or agent.model
        if model not in (None, settings.model, agent.model, *settings.worker_models):
            raise ToolError(f"The user has not let subagents use {model}. Leave `model` out.")
        name, skills = agent.name if brief.agent else "subagent", self._skills_of(agent)
        parts = (_ROLE, agent.prompt, *(each.body() for each in skills), brief.system_prompt)
        owners = (agent.owner, *(each.owner for each in skills))
        guards = (*agent.unchecked, *(guard for each in skills for guard in each.unchecked))
        session.project.open_skills(owners)
        child = ChildSession(
            session,
            name,
            lambda event: self._follow(subagent, event),
            resume=resume,
            model=model,
            # One that is resumed has its role and tools in its own log.
            instructions=None if resume else "\n\n".join(filter(None, parts)),
            tools=agent.tools,
            inherits=Terms(unchecked=guards, in_use=owners),
            limits=Limits(max_requests=agent.max_requests, nested=True),
        )
        row = SubagentRow(handle_id=child.id, name=name, task=title_from(task), status="running")
        limit = brief.timeout or settings.subagent_timeout
        subagent = Subagent(brief, row, child, limit=limit, awaited=awaited)
        self._all[child.id] = subagent
        child.send(c.Prompt(task))
        self._start_clock(subagent)
        session.stream(stream.SubagentStart(child.id, row.task))
        self._publish()
        return subagent

    def resume(self, handle_id: str, task: str) -> Subagent:
        known = self._all.get(handle_id)
        if known and known.child:
            raise ToolError("That subagent is still running. Use subagent_steer.")
        path = files.log_path(handle_id)
        header = read_header(path) if path.is_file() else None
        if not header or header.owner_session_id != self._session.log.id:
            raise ToolError(f"This session has no subagent with the handle {handle_id}.")
        return self.start(task, known.brief if known else Brief(), awaited=False, resume=handle_id)

    def cancel_all(self) -> None:
        for subagent in self.running:
            subagent.awaited = True
            self._finish(subagent, "cancelled", "The user cancelled it.")

    def _agent_file(self, name: str | None) -> "AgentFile":
        from engine.extensions.agents import BUILT_IN_AGENTS, PLAIN

        agents = BUILT_IN_AGENTS | (setup.agents if (setup := self._session.project.setup) else {})
        if name and name.lower() not in agents:
            raise ToolError(f"There is no agent {name!r}. Agents: {', '.join(agents)}.")
        return agents[name.lower()] if name else PLAIN

    def _skills_of(self, agent: "AgentFile") -> "list[Skill]":
        setup, skills = self._session.project.setup, []
        for name in agent.skills:
            if setup and (skill := setup.prompt_named(name)):
                skills.append(skill)
            else:
                self._session.jobs.warn_once(f"The agent {agent.name} lacks its skill {name}.")
        return skills

    def _follow(self, subagent: Subagent, event: ev.Event) -> None:
        row = subagent.row
        match event.event if isinstance(event, ev.Stream) else event:
            case ev.Ended():
                subagent.child = None
                subagent.over.set()
            case _ if row.status != "running":
                pass
            case stream.ToolUse(_, name, arguments):
                subject = next((v for v in arguments.values() if isinstance(v, str)), "")
                self._doing(subagent, title_from(f"{name} {subject}"))
            case stream.Text() | stream.Thinking():
                self._doing(subagent, "writing")
            case ev.PromptRaised(request):
                subagent.worked = subagent.seconds
                subagent.prompts.add(request.id)
                if subagent.timers:
                    subagent.timers.close()
                self._doing(subagent, "waiting for you")
            case ev.PromptResolved(prompt_id) if prompt_id in subagent.prompts:
                subagent.prompts.remove(prompt_id)
                if not subagent.prompts:
                    self._start_clock(subagent)
            case ev.ConversationChanged(digest):
                tokens = digest.usage.prompt_tokens + digest.usage.output_tokens
                subagent.row = replace(row, tokens=tokens, cost=digest.cost)
            case ev.SystemNotice(text, "warning"):
                self._session.jobs.warn_once(text)
            case stream.Done(text):
                subagent.result = text
            case ev.Idle():
                self._finish(subagent, "done", subagent.result)
            case stream.Failed(message) | ev.Refusal(reason=message):
                self._finish(subagent, "failed", message)

    def _doing(self, subagent: Subagent, activity: str) -> None:
        if activity != subagent.row.activity:
            subagent.row = replace(subagent.row, activity=activity)
            self._session.stream(stream.SubagentUpdate(subagent.row.handle_id, activity))

    def _start_clock(self, subagent: Subagent) -> None:
        why = f"It was stopped after {subagent.limit} s. subagent_resume lets it go on."
        subagent.began, subagent.timers = (
            asyncio.get_running_loop().time(),
            JobGroup(self._session.step),
        )
        wait = partial(asyncio.sleep, subagent.limit - subagent.worked)
        subagent.timers.start(wait, lambda _: self._finish(subagent, "timeout", why))

    def _finish(self, subagent: Subagent, status: str, result: str) -> None:
        handle_id = subagent.row.handle_id
        if status != "done" and (child := subagent.child):
            result += so_far(child.state.history.items, child.in_flight())
        subagent.row, subagent.result = replace(subagent.row, status=status, activity=""), result
        if subagent.timers and subagent.child:
            subagent.timers.close()
            subagent.child.end()
        self._session.stream(stream.SubagentDone(handle_id, status))
        self._publish()
        if not subagent.awaited:
            text = f"Subagent {handle_id} ended ({status}):\n{result}"
            outside.deliver(self._session, "subagent", text, "subagent_result")

    def _publish(self) -> None:
        for handle_id in [key for key, each in self._all.items() if not each.child][
            :-MAX_REMEMBERED
        ]:
            del self._all[handle_id]
        for each in self.running:
            each.row = replace(each.row, seconds=int(each.seconds))
        self._session.emit(ev.SubagentRows(self.rows()))
        if self.running and not self._ticking:
            self._ticking = True
            self._session.jobs.start(partial(asyncio.sleep, 1), self._tick)

    def _tick(self, _: None) -> None:
        self._ticking = False
        if self.running:
            self._publish()
