"""What clients are told of the state."""

from msgspec.structs import asdict

from engine.log.loop_state import LoopState
from engine.log.state import title_from
from engine.protocol.loop import SESSION_MODEL, HatChoice, LoopOutcome, LoopView
from engine.protocol.stream import Failed, StreamPayload, ToolResultReady, ToolUse
from engine.protocol.views import (
    Activity,
    Conversation,
    PromptRequest,
    Status,
    View,
)
from engine.session.history import context
from engine.session.history.unfinished import awaits_reply
from engine.session.parts.modes import cycled
from engine.session.parts.prompts import request_for
from engine.session.parts.running import Work
from engine.session.session import Session

_ACTIVITIES: dict[Work, Activity] = {
    "summary": "compacting",
    "rewind": "rewinding",
    "command": "tools",
}
_UNRECORDED = LoopOutcome("interrupted", "The loop stopped, and its log cannot be written.", 130)


def view(session: Session) -> View:
    modes = cycled(session.launch, session.project, session.state)
    return View(**asdict(session.settings), mode=session.state.mode, modes=modes)


def activity(session: Session) -> Activity:
    running = session.running
    if session.state.prompts or any(r.tool or r.question for r in session.dialogs.requests):
        return "waiting"
    if running.loop:
        inner = running.loop.digest.activity if running.loop.digest else "tools"
        return "streaming" if inner in ("idle", "waiting") else inner
    if running.now[:1] == ["turn"]:
        return "tools" if session.state.history.open_calls else "streaming"
    return next((_ACTIVITIES[work] for work in running.now if work in _ACTIVITIES), "idle")


def conversation(session: Session) -> Conversation:
    state = session.state
    waiting = state.loop.guidance.values() if session.running.loop and state.loop else state.queue
    queue = tuple(each for each in waiting if not each.synthetic)
    inner = session.running.loop.digest if session.running.loop else None
    return Conversation(
        session_id=session.log.id,
        cwd=str(session.project.cwd),
        name=state.name,
        title=state.title,
        view=view(session),
        activity=activity(session),
        interrupted=not session.running.busy and awaits_reply(session),
        messages=len(state.history.items),
        usage=state.usage,
        cost=state.cost,
        context_tokens=inner.context_tokens if inner else context.tokens_used(session),
        context_window=inner.context_window if inner else context.window(session),
        window_guessed=inner.window_guessed if inner else context.window_guessed(session),
        todos=state.todos,
        queue=queue,
        queued_message=queue[-1].text if queue else None,
        confined=session.project.tools.sandbox.confined,
        jobs=session.project.tools.jobs.running,
        repeats=len(state.repeats),
        driver=session.running.driver.name if session.running.driver else None,
        keep_warm=session.step.audience.warm,
        loop=loop_view(session, state.loop) if state.loop else None,
    )


def loop_view(session: Session, loop: LoopState) -> LoopView:
    spec, driver = loop.spec, session.running.loop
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
    state, outcome = session.state, session.running.outcome
    return Status(
        session=session.log.id,
        model=state.settings.model,
        lifecycle="live",
        tokens={"input": state.usage.prompt_tokens, "output": state.usage.output_tokens},
        cost=state.cost or 0.0,
        messages=len(state.history.items),
        streaming=bool(session.running.turn or session.running.loop),
        auto_turns=session.budget.auto_turns,
        attached=len(session.step.audience.attached),
        pending_prompts=len(pending_prompts(session)),
        title=state.title,
        cwd=str(session.project.cwd),
        activity=activity(session),
        working=bool(session.running.now),
        unread=session.step.audience.unread,
        jobs=session.project.tools.jobs.running,
        failure=outcome.message if isinstance(outcome, Failed) else "",
        branch=state.git_branch,
    )


def pending_prompts(session: Session) -> tuple[PromptRequest, ...]:
    logged = map(request_for, session.state.prompts.values())
    return (*logged, *session.dialogs.requests)


def in_flight(session: Session) -> tuple[StreamPayload, ...]:
    """What a new client must be told to see what the others see, beyond the transcript."""
    if session.running.loop and session.running.loop.mirror:
        return session.running.loop.mirror.in_flight()
    state = session.state
    payloads: list[StreamPayload] = [*session.streamed.live.deltas()]
    for call in state.history.open_calls:
        if call.id in state.finished:
            payloads.append(ToolResultReady(state.finished[call.id]))
        elif call.id in state.started:
            payloads += session.streamed.live.under_way(ToolUse(call.id, call.name, call.input))
    if running := session.running.command:
        call_made = ToolUse(running.id, "bash", {"command": running.command})
        payloads += running.output.under_way(call_made)
    return tuple(payloads)
