"""Answers to `query`. Those that take time are jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import assert_never

from engine.log import files
from engine.log.store import SessionLog
from engine.log.tokens import text_tokens
from engine.protocol import queries as q
from engine.protocol.items import SystemItem
from engine.protocol.review import ReviewNotes
from engine.protocol.settings import ModelSetting
from engine.protocol.views import ChildTranscript, Point
from engine.providers.registry import list_models
from engine.session import views
from engine.session.console import extras, jobs
from engine.session.history import compaction, context, looking, system_prompt
from engine.session.history.rewind import preview, read_tree
from engine.session.session import Session
from engine.session.step import Refused
from engine.surrogates import well_formed


def answer(session: Session, query: q.SessionQuery) -> object:
    """The answer, or a function that works it out."""
    match query:
        case q.StatusQuery():
            return views.status(session)
        case q.MessagesQuery():
            return session.state.history.items
        case q.PromptInspectionQuery():
            return _once_read(session, prompt_parts)
        case q.ToolsSchemaQuery():
            return list(context.tool_specs(session))
        case q.ViewQuery():
            return views.view(session)
        case q.ContextAssessmentQuery():
            used, window = context.tokens_used(session), context.window(session)
            return {"tokens": used, "window": window, "compaction_due": compaction.is_due(session)}
        case q.ContextReportQuery():
            return _once_read(session, context.report)
        case q.DisplayTailQuery():
            return session.page(query.items, query.before)
        case q.ModelsQuery():
            config, environ = session.project.config, session.launch.environ
            now = ModelSetting(session.state.settings.model, session.state.settings.base_url)
            return lambda: list_models(config, environ, query.detect, now)
        case q.SubagentRowsQuery():
            return session.running.subagents.rows() if session.running.subagents else ()
        case q.JobsQuery():
            return lambda: jobs.rows(session, query.output_of)
        case q.ChildTranscriptQuery():
            return _child_transcript(session, query)
        case q.CatalogQuery():
            return lambda: extras.catalog(session)
        case q.ExpandQuery():
            return lambda: extras.expand(session, query.name, query.arg)
        case q.TreeQuery():
            return lambda: _points(session, query.last)
        case q.RestorePreviewQuery() | q.RestorePlanQuery():
            return lambda: _restore_plan(session, query)
        case q.ChangesQuery() | q.ComparisonQuery() | q.FindChangeQuery():
            from engine.session.console.review import scopes

            return lambda: scopes.answer(session, query)
        case q.ReviewNotesQuery():
            review = session.state.review
            undoable = review.reverts[-1].what if review.reverts else None
            return ReviewNotes(tuple(review.comments.values()), undoable)
        case q.IterationsQuery():
            return lambda: session.features.loops().reports(session, query.include_content)
        case q.IterationChangesQuery():
            return lambda: session.features.loops().changes(session, query.number)
        case _:
            assert_never(query)


def _once_read(session: Session, answer: Callable[[Session], object]) -> object:
    """Before the first request, the instructions count as they are on disk."""

    async def work() -> object:
        found = await looking.at_instructions(session)()
        await session.jobs.ask(lambda: looking.take(session, found))
        return await session.jobs.ask(lambda: answer(session))

    return work if system_prompt.is_unfinished(session) else answer(session)


async def _points(session: Session, last: int | None) -> list[Point]:
    return [node.point for node in (await read_tree(session, last)).nodes.values()]


async def _restore_plan(
    session: Session, query: q.RestorePreviewQuery | q.RestorePlanQuery
) -> object:
    plan = await preview(session, query.entry_id, after=query.after)
    return plan if isinstance(query, q.RestorePlanQuery) else plan.changes


def prompt_parts(session: Session) -> list[dict[str, object]]:
    first = context.request_items(session)[0]
    parts = system_prompt.parts_of(well_formed(first.text)) if isinstance(first, SystemItem) else []
    return [
        {"source": source, "bytes": len(text.encode()), "tokens": text_tokens(text), "text": text}
        for source, text in parts
    ]


def _child_transcript(
    session: Session, query: q.ChildTranscriptQuery
) -> Callable[[], Awaitable[ChildTranscript]]:
    owner_id, child_id = session.log.id, query.session_id
    subagents = session.running.subagents
    # Later entries would repeat what `replay` holds.
    replay, limit = (subagents and subagents.progress_of(child_id)) or ((), None)

    def read() -> ChildTranscript:
        log = SessionLog.branch(child_id) if files.log_path(child_id).is_file() else None
        if not log or not log.state.header or log.state.header.owner_session_id != owner_id:
            raise Refused(f"This session has no subagent or iteration {child_id}.")
        page = log.page(query.items, total=limit)
        return ChildTranscript(page.start, page.total, page.entries, replay)

    return lambda: asyncio.to_thread(read)
