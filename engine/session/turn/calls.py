"""The tool calls of one reply: each is reviewed, perhaps put to the user, and run once."""

from functools import partial

from msgspec.structs import asdict, replace

from engine.faults import explain
from engine.log.files import new_id
from engine.protocol import entries as e
from engine.protocol.events import CallDenied
from engine.protocol.items import Question, ToolResult, ToolResultsItem, ToolUseBlock
from engine.protocol.stream import ToolResultDelta, ToolResultReady, ToolUse
from engine.session.history import searching, unfinished
from engine.session.parts.prompts import call_behind
from engine.session.parts.running import Turn
from engine.session.session import Session
from engine.session.turn import pipeline, queue
from engine.tools.verdicts import Allow, Ask, Finished, Reject, RunOptions, Verdict

MAX_AT_ONCE = 10
NOBODY_TO_ASK = "Denied: this needs the user's permission, and nobody is there to give it."
NOBODY_TO_ANSWER = "Nobody is there to answer. State the assumption you make, and proceed on it."
SKIPPED = "Not run: the user sent a message first. Read it, and call again only if that still fits."


def advance_calls(session: Session, turn: Turn) -> None:
    """Start whichever calls may start: in order, and reads together."""
    state, tools = session.state, session.project.tools
    if any(each.urgent for each in queue.due_steers(session)) and _skip_unbegun(session, turn):
        return
    asked = {call_behind(entry) for entry in state.prompts.values()}
    left = [call for call in state.history.open_calls if call.id not in state.finished]
    if not left:
        _commit_results(session, {})
    for number, call in enumerate(left[:MAX_AT_ONCE]):
        if number and not (tools.concurrent(call) and tools.concurrent(left[number - 1])):
            return
        if call.id not in turn.calls and call.id not in asked:
            _review(session, turn, call)


def _skip_unbegun(session: Session, turn: Turn) -> bool:
    """True if that has left no call open."""
    state = session.state
    begun = {*state.started, *state.finished}
    unbegun = [call for call in state.history.open_calls if call.id not in begun]
    for prompt_id, entry in list(state.prompts.items()):
        if call_behind(entry) in [call.id for call in unbegun]:
            unfinished.close_prompt(session, prompt_id)
    for call in unbegun:
        turn.approved.pop(call.id, None)
        finish(session, turn, ToolResult(call.id, SKIPPED, True, outcome="cancelled"))
    return not state.history.open_calls


def approve(turn: Turn, call: ToolUseBlock, ask: e.AskRaised) -> None:
    turn.approved[call.id] = ask


def _review(session: Session, turn: Turn, call: ToolUseBlock) -> None:
    """Also after a yes: a deny rule or mode that came in while the ask was open still counts."""
    ask, call = turn.approved.pop(call.id, None), session.project.tools.registry.understood(call)
    asked = replace(call, input=ask.input) if ask and ask.input is not None else call

    def reviewed(review: tuple[ToolUseBlock, Verdict]) -> None:
        if call.id not in turn.calls:  # A steer has come first.
            return
        if ask and not isinstance(review[1], Reject):
            _run(session, turn, asked, ask.basis, approved=True)
        else:
            _reviewed(session, turn, call, review)

    def broke(error: Exception) -> None:
        if call.id in turn.calls:
            _broke(session, turn, call, error)

    turn.calls.add(call.id)
    review = partial(pipeline.review, session, asked, hooked=not ask)
    turn.jobs.start(review, reviewed, broke)


def finish(session: Session, turn: Turn, result: ToolResult) -> None:
    turn.calls.discard(result.tool_use_id)
    session.stream(ToolResultReady(result))
    if result.outcome == "denied":
        _tell_denial(session, result)
    done = {*session.state.finished, result.tool_use_id}
    if all(call.id in done for call in session.state.history.open_calls):
        _commit_results(session, {result.tool_use_id: result})
    else:
        session.record(e.ToolFinished(result))


def _tell_denial(session: Session, result: ToolResult) -> None:
    call = next(each for each in session.state.history.open_calls if each.id == result.tool_use_id)
    reason = session.project.tools.masker.mask(result.content)
    session.emit(CallDenied(call.name, call.input, reason))


def _commit_results(session: Session, last: dict[str, ToolResult]) -> None:
    results = session.state.finished | last
    ordered = tuple(results[call.id] for call in session.state.history.open_calls)
    session.record(e.ItemAdded(ToolResultsItem(ordered)))
    session.streamed.restart()


def _broke(session: Session, turn: Turn, call: ToolUseBlock, error: Exception) -> None:
    finish(session, turn, ToolResult(call.id, explain(error), is_error=True))


def _reviewed(
    session: Session, turn: Turn, original: ToolUseBlock, review: tuple[ToolUseBlock, Verdict]
) -> None:
    (call, verdict), attended = review, session.launch.interactive
    match verdict:
        case Allow():
            _run(session, turn, call, verdict.basis, approved=False)
        case Reject():
            outcome = "denied" if verdict.denied else None
            finish(session, turn, ToolResult(call.id, verdict.reason, True, outcome=outcome))
        case Ask() if attended:
            turn.calls.discard(call.id)
            rewritten = None if call is original else call.input
            about = {**asdict(verdict), "tool_use_id": call.id, "tool": call.name}
            session.record(e.AskRaised(id=new_id(), input=rewritten, **about))
        case Ask():
            # No flag settles what a hook, an ask rule or a protected path asks.
            why = "They can allow it with --mode or --allow." if verdict.rules else verdict.why
            text = f"{NOBODY_TO_ASK} {why}"
            finish(session, turn, ToolResult(call.id, text, True, outcome="denied"))
        case Question() if attended:
            turn.calls.discard(call.id)
            session.record(e.QuestionRaised(new_id(), verdict, call.id))
        case Question():
            finish(session, turn, ToolResult(call.id, NOBODY_TO_ANSWER))


def _run(
    session: Session, turn: Turn, call: ToolUseBlock, basis: str | None, *, approved: bool
) -> None:
    def show(text: str) -> None:
        turn.jobs.report(session.streamed.add, [ToolResultDelta(call.id, text)])

    def ran(finished: Finished) -> None:
        if finished.todos is not None:
            session.record(e.TodosSet(finished.todos, by_tool=True))
        finish(session, turn, finished.result)

    refuses = turn.model.refuses if turn.model else lambda _: None
    past = partial(searching.past_items, session)
    plain = bool(turn.model and turn.model.compact)
    options = RunOptions(
        turn.settings, show, approved, basis, refuses, past_items=past, plain=plain
    )
    run = pipeline.prepare(session, call, options, turn.changes)
    session.record(e.ToolStarted(call.id))
    session.stream(ToolUse(call.id, call.name, call.input))
    turn.jobs.start(run, ran, partial(_broke, session, turn, call))
