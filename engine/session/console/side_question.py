"""`/btw`: a question about the conversation that stays out of it."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from engine.faults import explain
from engine.protocol.entries import Noted, UsageCounted
from engine.protocol.events import LoaderProgress
from engine.protocol.items import Attachment
from engine.protocol.views import CommandResult, Progress
from engine.providers.model import Reply, reply_cost
from engine.session.history import context
from engine.session.history.compaction import count_usage
from engine.session.session import Session
from engine.session.step import Refused
from engine.session.turn import messages, queue

_FRAME = "A side question. Answer it briefly from what you know already, with no tool calls:"


def ask(session: Session, question: str, attachments: Sequence[Attachment] = ()) -> CommandResult:
    if not question:
        raise Refused("Put a question after /btw.")
    if reached := session.budget.exhausted():
        raise reached
    model = session.models.require()
    # The same tools and history as the turn's own request, so that it reads from the same cache.
    usual = context.build_request(session, model, session.settings)
    settled = usual.items[:-1] if session.state.history.open_calls else usual.items

    async def complete() -> Reply:
        files = tuple([await messages.read_attachment(session, each) for each in attachments])
        asked = queue.user_item(f"{_FRAME}\n\n{question}", None, files)
        masker = session.project.tools.masker
        await asyncio.to_thread(masker.look)
        request = replace(usual, items=[*settled, masker.mask_all(asked)])
        await model.prepare(session.models.report_progress)
        return await model.complete(request, lambda _: None)

    def answered(reply: Reply) -> None:
        session.emit(LoaderProgress(Progress("")))
        count_usage(session, UsageCounted(reply.usage, reply_cost(model, reply), aside=True))
        text = reply.item.text or "The model needs tools for that. Ask it as a message."
        session.record(Noted(f"btw: {question}", text, markdown=True))

    def failed(error: Exception) -> None:
        session.emit(LoaderProgress(Progress("")))
        session.notice(explain(error), "error")

    session.emit(LoaderProgress(Progress("Asking on the side")))
    session.jobs.start(complete, answered, failed)
    return CommandResult("none")
