"""The tools through which the model uses subagents."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from engine.protocol.settings import Settings
from engine.session.children.subagents import Brief, Subagent, Subagents
from engine.session.session import Session
from engine.tools.needs import Need, Uses
from engine.tools.tool import Arguments, Context, Output, Tool
from engine.tools.verdicts import RunOptions

A = TypeVar("A")
Words = Annotated[str, Meta(min_length=1)]
Seconds = Annotated[int, Meta(ge=1, le=86_400)]


class Task(Arguments):
    task: Words
    agent: str | None = None
    system_prompt: str | None = None
    model: str | None = None
    timeout: Seconds | None = None


class Handle(Arguments):
    handle_id: Words


class Message(Handle):
    message: Words


class Wait(Handle):
    timeout: Seconds | None = None


def _report(subagent: Subagent) -> Output:
    row = subagent.row
    if row.status == "running":
        return Output(f"{row.handle_id} is running, for {row.seconds} s: {row.activity}")
    heading = f"[{row.status}; handle_id: {row.handle_id}]"
    return Output(f"{heading}\n{subagent.result}", is_error=row.status != "done")


class _SubagentTool(Tool[A]):
    """None needs permission: each call that the subagent makes is checked by itself."""

    concurrent = True

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def unlisted(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if (setup := self._session.project.setup) and setup.agents else ("agent",)

    @property
    def _subagents(self) -> Subagents:
        if not isinstance(subagents := self._session.running.subagents, Subagents):
            self._session.running.employ(subagents := Subagents(self._session))
        return subagents

    def needs(self, args: A, context: Context) -> Sequence[Need]:
        """Rules name an agent, as in `subagent(critic)`."""
        agent = args.agent if isinstance(args, Task) else None
        unnamed = "general-purpose" if isinstance(args, Task) else ""
        return [Uses((agent or unnamed).lower(), read_only=True, asks=False)]

    async def _start(self, args: Task, *, awaited: bool) -> Subagent:
        brief = Brief(args.agent, args.system_prompt, args.model, args.timeout)
        return await self._session.jobs.ask(
            lambda: self._subagents.start(args.task, brief, awaited=awaited)
        )


class RunSubagent(_SubagentTool[Task]):
    name, arguments = "subagent", Task

    def describe(self, settings: Settings) -> str:
        agents = setup.agents.values() if (setup := self._session.project.setup) else ()
        return (
            "Give a self-contained task to a subagent with a fresh context, and wait for its "
            "report. It sees none of this conversation. Several calls run in parallel. "
            f"It is stopped after timeout seconds, by default {settings.subagent_timeout}."
        ) + "".join(f"\nagent {each.name}: {each.description[:300]}" for each in agents)

    async def run(self, args: Task, context: Context, options: RunOptions) -> Output:
        subagent = await self._start(args, awaited=True)
        await subagent.over.wait()
        return _report(subagent)


class StartSubagent(_SubagentTool[Task]):
    name, arguments = "subagent_start", Task
    description = "As subagent, but return a handle_id at once. You are told when it ends."

    async def run(self, args: Task, context: Context, options: RunOptions) -> Output:
        return Output(f"handle_id: {(await self._start(args, awaited=False)).row.handle_id}")


class SubagentStatus(_SubagentTool[Handle]):
    name, arguments = "subagent_status", Handle
    description = "What a subagent is doing."

    async def run(self, args: Handle, context: Context, options: RunOptions) -> Output:
        return _report(self._subagents.find(args.handle_id))


class SteerSubagent(_SubagentTool[Message]):
    name, arguments = "subagent_steer", Message
    description = "Send a message to a running subagent."

    async def run(self, args: Message, context: Context, options: RunOptions) -> Output:
        await self._session.jobs.ask(lambda: self._subagents.steer(args.handle_id, args.message))
        return Output("Sent.")


class CollectSubagent(_SubagentTool[Wait]):
    name, arguments = "subagent_collect", Wait
    description = "Wait for a subagent's report, until it ends or for timeout seconds."

    async def run(self, args: Wait, context: Context, options: RunOptions) -> Output:
        return _report(await self._subagents.collect(args.handle_id, args.timeout))


class ResumeSubagent(_SubagentTool[Message]):
    name, arguments = "subagent_resume", Message
    description = "Give an ended subagent more work, with its context intact."

    def needs(self, args: Message, context: Context) -> Sequence[Need]:
        agent = self._subagents.agent_of(args.handle_id)
        return [Uses((agent or "").lower(), read_only=True, asks=False)]

    async def run(self, args: Message, context: Context, options: RunOptions) -> Output:
        await self._session.jobs.ask(lambda: self._subagents.resume(args.handle_id, args.message))
        return Output(f"Resumed. handle_id: {args.handle_id}")


def subagent_tools(session: Session) -> list[Tool[Any]]:
    kinds = (RunSubagent, StartSubagent, SubagentStatus, SteerSubagent, CollectSubagent)
    return [kind(session) for kind in (*kinds, ResumeSubagent)]
