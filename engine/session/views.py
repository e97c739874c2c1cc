"""What clients are told of the state."""

from msgspec.structs import asdict

from engine.log.loop_state import LoopState
from engine.log.state import title_from
from engine.log.store import TAIL_ITEMS
from engine.protocol.items import Mode
from engine.protocol.loop import SESSION_MODEL, HatChoice, LoopOutcome, LoopView
from engine.protocol.stream import StreamPayload, ToolResultDelta, ToolResultReady, ToolUse
from engine.protocol.views import (
    Activity,
    Conversation,
    PromptRequest,
    Status,
    TranscriptPage,
    View,
)
from engine.session import context
from engine.session.interruptions import awaits_reply
from engine.session.prompts import request_for
from engine.session.session import Session

_UNRECORDED = LoopOutcome("interrupted", "The loop stopped, and its log cannot be written.", 130)


def view(session: Session) -> View:
    modes: tuple[Mode, ...] = ("ask", "edit", "plan")
    launched = session.launch.mode or session.workspace.config.mode
    if launched not in modes:
        modes = (*modes, launched)
    return View(**asdict(session.state.settings), mode=session.state.mode, modes=modes)


def activity(session: Session) -> Activity:
    if session.state.prompts or any(
        each.request.tool or each.request.question for each in session.dialogs.values()
    ):
        return "waiting"
    if session.loop:
        inner = session.loop.digest.activity if session.loop.digest else "tools"
        return "streaming" if inner in ("idle", "waiting") else inner
    if session.compaction:
        return "compacting"
    if session.turn:
        return "tools" if session.state.history.open_calls else "streaming"
    return "tools" if session.user_command else "idle"


def conversation(session: Session) -> Conversation:
    state = session.state
    waiting = state.loop.guidance.values() if session.loop and state.loop else state.queue
    queue = tuple(each for each in waiting if not each.synthetic)
    inner = session.loop.digest if session.loop else None
    return Conversation(
        session_id=session.log.id,
        cwd=str(session.workspace.cwd),
        name=state.name,
        title=state.title,
        view=view(session),
        activity=activity(session),
        interrupted=not session.busy and awaits_reply(session),
        messages=len(state.history.items),
        usage=state.usage,
        cost=state.cost,
        context_tokens=inner.context_tokens if inner else context.tokens_used(session),
        context_window=inner.context_window if inner else context.window(session),
        todos=state.todos,
        queue=queue,
        queued_message=queue[-1].text if queue else None,
        confined=session.workspace.tools.confined,
        jobs=session.workspace.tools.jobs.running,
        driver=session.driver.name if session.driver else None,
        keep_warm=session.keep_warm,
        loop=loop_view(session, state.loop) if state.loop else None,
    )


def loop_view(session: Session, loop: LoopState) -> LoopView:
    spec, driver = loop.spec, session.loop
    return LoopView(
        title=title_from(spec.objective),
        hats=tuple(HatChoice(hat.id, hat.name, hat.description) for hat in spec.hats),
        backend=session.state.settings.model
        if spec.backend in (None, SESSION_MODEL)
        else str(spec.backend),
        iterations=loop.rows,
        iteration=loop.iteration,
        max_iterations=spec.max_iterations,
        cost=loop.cost,
        max_cost_usd=spec.max_cost_usd,
        started_at_ms=loop.started_at_ms,
        max_runtime_seconds=spec.max_runtime_seconds,
        deadline_ms=loop.deadline_ms if driver else None,
        elapsed_ms=0 if driver else loop.elapsed_ms,
        iteration_clock_ms=loop.clock_ms - loop.iteration_ms(loop.clock_ms),
        next_hat=loop.next_hat,
        checking=driver.checking if driver else None,
        outcome=None if driver else loop.outcome or _UNRECORDED,
    )


def status(session: Session) -> Status:
    state = session.state
    return Status(
        session=session.log.id,
        model=state.settings.model,
        lifecycle="live",
        tokens={"input": state.usage.prompt_tokens, "output": state.usage.output_tokens},
        cost=state.cost or 0.0,
        messages=len(state.history.items),
        streaming=bool(session.turn or session.loop),
        auto_turns=session.auto_turns,
        attached=len(session.desk.audience.attached),
        pending_prompts=len(pending_prompts(session)),
        title=state.title,
        cwd=str(session.workspace.cwd),
        activity=activity(session),
    )


def pending_prompts(session: Session) -> tuple[PromptRequest, ...]:
    logged = map(request_for, session.state.prompts.values())
    return (*logged, *(dialog.request for dialog in session.dialogs.values()))


def page(session: Session, items: int = TAIL_ITEMS, before: int | None = None) -> TranscriptPage:
    if session.loop and session.loop.mirror:
        return session.loop.mirror.page(items, before)
    return session.log.page(items, before)


def in_flight(session: Session) -> tuple[StreamPayload, ...]:
    """What a new client must be told to see what the others see, beyond the transcript."""
    if session.loop and session.loop.mirror:
        return session.loop.mirror.in_flight()
    state = session.state
    payloads: list[StreamPayload] = [*session.live.deltas()]
    for call in state.history.open_calls:
        if call.id in state.finished:
            payloads.append(ToolResultReady(state.finished[call.id]))
        elif call.id in state.started:
            payloads.append(ToolUse(call.id, call.name, call.input))
            payloads.append(ToolResultDelta(call.id, session.live.outputs.get(call.id, "")))
    if running := session.user_command:
        payloads.append(ToolUse(running.id, "bash", {"command": running.command}))
        payloads.append(ToolResultDelta(running.id, running.output.outputs.get(running.id, "")))
    return tuple(payloads)
