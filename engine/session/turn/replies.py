"""Asking the model, and taking its reply."""

import asyncio
from functools import partial

from msgspec.structs import replace

from engine.errors import TillerError
from engine.log.tokens import item_tokens, tool_tokens
from engine.protocol.entries import ItemAdded, UsageCounted
from engine.protocol.items import Usage
from engine.protocol.stream import UsageReport
from engine.providers.model import ContextOverflow, Model, Reply, reply_cost
from engine.session.history import coaching, compaction, context
from engine.session.parts.running import Turn
from engine.session.session import Session
from engine.session.turn import endings, interruptions

_REQUEST_IS_OUT = 0.05  # seconds; from then on, the time is the model's
_USUAL_REPLY_TOKENS = 4000
_SMALLEST_TRIMMED = 3000  # tokens; below this, estimates are too rough to tell


def request_reply(session: Session, turn: Turn) -> None:
    model = turn.model or session.models.require()

    def discarded(usage: Usage) -> None:
        counted = UsageCounted(usage, model.cost(usage), aside=True)
        turn.jobs.report(partial(compaction.count_usage, session), counted)

    request = context.build_request(session, model, turn.settings)
    request = coaching.guided(session, replace(request, on_discarded=discarded))

    if session.state.history.token_offset is None:
        session.models.note_tools(tool_tokens(request.tools))
    turn.requests, turn.paused = turn.requests + 1, False
    session.budget.count_request()
    likely = Usage(context.tokens_used(session), _USUAL_REPLY_TOKENS)

    async def complete() -> Reply:
        async with session.budget.asking(lambda: model.cost(likely) or 0):
            await model.prepare(session.models.report_progress)
            reply = await model.complete(request, partial(turn.jobs.report, session.streamed.add))
            session.budget.spend(reply_cost(model, reply))
        return reply

    def failed(error: Exception) -> None:
        if not isinstance(error, ContextOverflow):
            interruptions.fail_turn(session, error)
        elif advice := compaction.after_overflow(session, turn, error):
            _cannot_fit(session, error, advice)

    taken = turn.until(partial(_take_reply, session, turn, model))
    turn.jobs.start(complete, taken, turn.until(failed))
    first_awaited = turn.requests == 1 and session.launch.interactive
    if first_awaited and any(tool.name == "bash" for tool in request.tools):
        # If that fails, so does the command, which says why.
        turn.jobs.start(partial(_ready_for_commands, session, model), failed=lambda _: None)


async def _ready_for_commands(session: Session, model: Model) -> None:
    await model.prepare(lambda _: None)
    await asyncio.sleep(_REQUEST_IS_OUT)
    await session.project.tools.ready_for_commands(strict=session.mode == "sandbox")


def _cannot_fit(session: Session, error: ContextOverflow, advice: str) -> None:
    """Messages that are most of the request would make every later one fail too."""
    history = session.state.history
    start = context.unanswered_from(history.items)
    if 2 * sum(map(item_tokens, history.items[start:])) > history.estimated_tokens:
        way_out = "Shorten it, or save it as a file and ask the model to read that."
        interruptions.withdraw(session, start, f"{error} That message was not sent. {way_out}")
    else:
        interruptions.fail_turn(session, TillerError(f"{error} {advice}"))


def _take_reply(session: Session, turn: Turn, model: Model, reply: Reply) -> None:
    _notice_trimming(session, model, reply.usage)
    if not (void := endings.is_void(reply)):
        session.record(ItemAdded(reply.item))
    session.streamed.restart()
    cost = reply_cost(model, reply)
    session.record(UsageCounted(reply.usage, cost, aside=void))
    session.stream(UsageReport(reply.usage, cost))
    turn.replies, turn.paused = turn.replies + 1, reply.stop == "pause"
    endings.follow_up(session, turn, reply)


def _notice_trimming(session: Session, model: Model, usage: Usage) -> None:
    sent = session.state.history.estimated_tokens
    if sent > _SMALLEST_TRIMMED and 0 < usage.prompt_tokens < sent / 2:
        session.jobs.warn_once(
            f"Tiller sent about {sent:,} tokens, but the server counted {usage.prompt_tokens:,}: "
            "it seems to trim the prompt to a smaller context window. Raise the server's window "
            "(Ollama: OLLAMA_CONTEXT_LENGTH; llama.cpp: --ctx-size), or set `context_window` "
            f'under [models."{model.name}"] in config.toml so that Tiller compacts in time.',
            topic="trimmed",
        )
