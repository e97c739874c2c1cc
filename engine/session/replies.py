"""Asking the model, and taking its reply."""

from functools import partial

from engine.log.tokens import tool_tokens
from engine.protocol.entries import ItemAdded, UsageCounted
from engine.protocol.items import Usage
from engine.protocol.stream import Notice, UsageReport
from engine.providers.model import ContextOverflow, Model, Reply, reply_cost
from engine.session import compaction, context, interruptions, models
from engine.session.session import Session, Turn

_STOPS = {
    "length": "The reply was cut off at the model's output limit.",
    "refusal": "The model declined to go on.",
}
_SMALLEST_TRIMMED = 3000  # tokens; below this, estimates are too rough to tell


def request_reply(session: Session, turn: Turn) -> None:
    model = turn.model or models.require_model(session)
    request = context.build_request(session, model, turn.settings)

    if session.state.history.token_offset is None:
        session.tool_tokens = tool_tokens(request.tools)
    turn.requests += 1
    session.workspace.budget.count_request(session, turn)

    async def complete() -> Reply:
        await model.prepare(models.progress_reporter(session))
        return await model.complete(request, partial(turn.jobs.report, session.stream_live))

    def failed(error: Exception) -> None:
        turn.waiting = False
        if isinstance(error, ContextOverflow):
            compaction.after_overflow(session, turn, error)
        else:
            interruptions.fail_turn(session, error)

    turn.waiting, turn.paused = True, False
    turn.jobs.start(complete, partial(_take_reply, session, turn, model), failed)


def _take_reply(session: Session, turn: Turn, model: Model, reply: Reply) -> None:
    _notice_trimming(session, model, reply.usage)
    session.record(ItemAdded(reply.item))
    session.reset_live()
    cost = reply_cost(model, reply)
    session.workspace.budget.count_usage(session, UsageCounted(reply.usage, cost))
    session.stream(UsageReport(reply.usage, cost))
    turn.waiting, turn.paused, turn.compactions = False, reply.stop == "pause", 0
    if reply.stop in _STOPS:
        session.stream(Notice(_STOPS[reply.stop]))


def _notice_trimming(session: Session, model: Model, usage: Usage) -> None:
    sent = session.state.history.estimated_tokens
    if sent > _SMALLEST_TRIMMED and 0 < usage.prompt_tokens < sent / 2:
        session.warn_once(
            f"Tiller sent about {sent:,} tokens, but the server counted {usage.prompt_tokens:,}: "
            "it seems to trim the prompt to a smaller context window. Raise the server's window "
            "(Ollama: OLLAMA_CONTEXT_LENGTH; llama.cpp: --ctx-size), or set `context_window` "
            f'under [models."{model.name}"] in config.toml so that Tiller compacts in time.',
            topic="trimmed",
        )
