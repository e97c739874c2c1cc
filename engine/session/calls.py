"""The tool calls of one reply: each is reviewed, perhaps put to the user, and run once."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from engine.faults import explain
from engine.log.files import new_id
from engine.protocol import entries as e
from engine.protocol.items import Question, ToolResult, ToolResultsItem, ToolUseBlock
from engine.protocol.stream import ToolResultDelta, ToolResultReady, ToolUse
from engine.session import context, setup
from engine.session.prompts import call_behind
from engine.session.session import Session, Turn
from engine.session.snapshots import recorded
from engine.tools.seen import Seen
from engine.tools.verdicts import Allow, Ask, Finished, Reject, RunOptions, Verdict

MAX_AT_ONCE = 10
NOBODY_TO_ASK = "Denied: this needs the user's permission, and nobody is there to give it."
NOBODY_TO_ANSWER = "Nobody is there to answer. State the assumption you make, and proceed on it."


def advance_calls(session: Session, turn: Turn) -> None:
    """Start whichever calls may start: in order, and reads together."""
    state, tools = session.state, session.workspace.tools
    asked = {call_behind(entry) for entry in state.prompts.values()}
    left = [call for call in state.history.open_calls if call.id not in state.finished]
    if not left:
        _commit_results(session, {})
    for number, call in enumerate(left[:MAX_AT_ONCE]):
        if number and not (tools.concurrent(call) and tools.concurrent(left[number - 1])):
            return
        if call.id not in turn.calls and call.id not in asked:
            setup.refresh(session)
            if setup.must_wait(session):
                return
            if ask := turn.approved.pop(call.id, None):
                _review_again(session, turn, call, ask)
            else:
                _review(session, turn, call)


def _seen(session: Session) -> Seen:
    return Seen(session.state.history.items, session.state.finished.values())


def _review_again(session: Session, turn: Turn, call: ToolUseBlock, ask: e.AskRaised) -> None:
    """A deny rule or mode that came in while the ask was open still counts."""
    if ask.input is not None:
        call = replace(call, input=ask.input)

    async def review() -> Verdict:
        return await session.workspace.tools.review(call, session.mode, seen=_seen(session))

    def reviewed(verdict: Verdict) -> None:
        if isinstance(verdict, Reject):
            _reviewed(session, turn, call, (call, verdict))
        else:
            _prepare(session, turn, call, ask.basis, approved=True)

    turn.calls.add(call.id)
    turn.jobs.start(review, reviewed, partial(_broke, session, turn, call))


def finish(session: Session, turn: Turn, result: ToolResult) -> None:
    turn.calls.discard(result.tool_use_id)
    session.stream(ToolResultReady(result))
    done = {*session.state.finished, result.tool_use_id}
    if all(call.id in done for call in session.state.history.open_calls):
        _commit_results(session, {result.tool_use_id: result})
    else:
        session.record(e.ToolFinished(result))


def _commit_results(session: Session, last: dict[str, ToolResult]) -> None:
    results = session.state.finished | last
    ordered = tuple(results[call.id] for call in session.state.history.open_calls)
    session.record(e.ItemAdded(ToolResultsItem(ordered)))
    session.reset_live()


def _broke(session: Session, turn: Turn, call: ToolUseBlock, error: Exception) -> None:
    finish(session, turn, ToolResult(call.id, explain(error), is_error=True))


def _review(session: Session, turn: Turn, call: ToolUseBlock) -> None:
    workspace = session.workspace

    async def review() -> tuple[ToolUseBlock, Verdict]:
        checked, must_ask = call, None
        if not context.may_use(session, call.name):
            return call, Reject(f"You do not have the tool {call.name}.", denied=False)
        if hooks := workspace.hooked("pre_tool", call.name):
            said = await hooks.pre_tool(call)
            if said.deny:
                return call, Reject(f"Denied by a hook: {said.deny}")
            checked = call if said.input is None else replace(call, input=said.input)
            must_ask = said.ask
        tools, seen = workspace.tools, _seen(session)
        return checked, await tools.review(checked, session.mode, must_ask=must_ask, seen=seen)

    turn.calls.add(call.id)
    broke = partial(_broke, session, turn, call)
    turn.jobs.start(review, partial(_reviewed, session, turn, call), broke)


def _reviewed(
    session: Session, turn: Turn, original: ToolUseBlock, review: tuple[ToolUseBlock, Verdict]
) -> None:
    (call, verdict), attended = review, session.launch.interactive
    match verdict:
        case Allow():
            _prepare(session, turn, call, verdict.basis, approved=False)
        case Reject():
            outcome = "denied" if verdict.denied else None
            finish(session, turn, ToolResult(call.id, verdict.reason, True, outcome=outcome))
        case Ask() if attended:
            turn.calls.discard(call.id)
            session.record(_raised(call, verdict, rewritten=call is not original))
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


def _raised(call: ToolUseBlock, ask: Ask, *, rewritten: bool) -> e.AskRaised:
    return e.AskRaised(
        id=new_id(),
        summary=ask.summary,
        protected_why=ask.protected_why,
        tool_use_id=call.id,
        tool=call.name,
        why=ask.why,
        command=ask.command,
        diff=ask.diff,
        rules=ask.rules,
        basis=ask.basis,
        input=call.input if rewritten else None,
    )


def _prepare(
    session: Session, turn: Turn, call: ToolUseBlock, basis: str | None, *, approved: bool
) -> None:
    def show(text: str) -> None:
        turn.jobs.report(session.stream_live, [ToolResultDelta(call.id, text)])

    tools, refuses = session.workspace.tools, turn.model.refuses if turn.model else lambda _: None

    async def run() -> Finished:
        finished = await tools.run(call, RunOptions(turn.settings, show, approved, basis, refuses))
        hooks = session.workspace.hooked("post_tool", call.name)
        if hooks and (content := await hooks.post_tool(call, finished.result)) is not None:
            result = finished.result
            withheld = not result.diff and result.content not in content  # what was read
            result = replace(result, content=content, seen=None if withheld else result.seen)
            return Finished(result, finished.todos)
        return finished

    _run(session, turn, call, recorded(session, call, run) if tools.mutates(call) else run)


def _run(
    session: Session, turn: Turn, call: ToolUseBlock, run: Callable[[], Awaitable[Finished]]
) -> None:
    def ran(finished: Finished) -> None:
        if finished.todos is not None:
            session.record(e.TodosSet(finished.todos, by_tool=True))
        finish(session, turn, finished.result)

    session.record(e.ToolStarted(call.id))
    session.stream(ToolUse(call.id, call.name, call.input))
    turn.jobs.start(run, ran, partial(_broke, session, turn, call))
