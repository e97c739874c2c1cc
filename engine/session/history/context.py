"""From the state to a request, and how much of the window that fills."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from engine.log.tokens import item_tokens, text_tokens, tool_tokens
from engine.protocol.entries import ItemAdded
from engine.protocol.items import (
    AssistantItem,
    Item,
    Reason,
    SystemItem,
    Todo,
    ToolResultsItem,
    ToolSpec,
    UserItem,
)
from engine.protocol.settings import Settings
from engine.protocol.views import ContextReport
from engine.providers.model import DEFAULT_CONTEXT_WINDOW, Model, Request
from engine.session.history import looking, system_prompt
from engine.session.history.in_use import hooks_for, why_ask
from engine.session.session import Session
from engine.tools.builtin.tool_search import GO_BETWEENS
from engine.tools.permissions.rules import SEARCH_TOOL, whole_tool_rules
from engine.tools.registry import Taker

INSTRUCTION_TAGS = ("project_instructions", "subdir_instructions", "memory", "environment")
HISTORY_TOOL = "search_history"
NOTES_TOOL = "remember"
_TODO_MARKS = {"pending": "[ ]", "in_progress": "[~]", "completed": "[x]"}


def reminder(
    text: str, synthetic: str = "system_reminder", reason: Reason | None = None
) -> ItemAdded:
    return ItemAdded(UserItem(text, synthetic, reason=reason))


def unanswered_from(items: Sequence[Item]) -> int:
    """Where the messages begin that the model has yet to see."""
    start = len(items)
    while start and isinstance(items[start - 1], UserItem):
        start -= 1
    return next(
        (at for at in range(start, len(items)) if getattr(items[at], "typed", False)), len(items)
    )


def todo_lines(todos: Sequence[Todo]) -> str:
    return "\n".join(f"{_TODO_MARKS[todo.status]} {todo.content}" for todo in todos)


# Providers keep each item's bytes by its identity, so derived items must be the same objects.
@lru_cache(maxsize=256)
def _todo_reminder(todos: tuple[Todo, ...]) -> UserItem:
    return UserItem(f"<todos>\n{todo_lines(todos)}\n</todos>", synthetic="todos")


_system_item = lru_cache(maxsize=16)(SystemItem)


def fit_to_send(session: Session, items: Sequence[Item]) -> list[Item]:
    """Entries are masked as they are logged, except by 0.1.0. Replies may be signed."""
    if session.state.masked:
        return list(items)
    masker = session.project.tools.masker
    return [item if isinstance(item, AssistantItem) else masker.mask_all(item) for item in items]


def request_items(session: Session, count: int | None = None) -> list[Item]:
    """Of the first `count` items of the history, or of all."""
    state = session.state
    items = fit_to_send(session, state.history.items[:count])
    if system_prompt.is_unfinished(session):
        return [_system_item(system_prompt.compose(session)), *items[1:]]
    for at, todos in sorted(state.history.reminders.items(), reverse=True):
        if todos and (count is None or at <= count):
            items.insert(max(at, isinstance(items[0], SystemItem)), _todo_reminder(todos))
    if state.system:
        items[: isinstance(items[0], SystemItem)] = [_system_item(state.system.text)]
    return items


def may_use(session: Session, tool: str) -> bool:
    """Subagents do not nest, and a named agent has only the tools that its file lists."""
    if tool in GO_BETWEENS:  # They find and call only what the agent has.
        return True
    tool = "edit" if tool == "apply_patch" else tool
    # A note must show in the transcript that the user reads.
    nests = session.parent and (tool.startswith("subagent") or tool == NOTES_TOOL)
    if nests or (allowed := session.state.terms.tools) is None:
        return not nests
    barred = whole_tool_rules(each[1:] for each in allowed if each.startswith("!"))
    listed = any(fnmatchcase(tool, each) for each in allowed)
    return listed and not any(rule.names(tool) for rule in barred)


def may_search(session: Session) -> bool:
    """A provider's search is over before Tiller hears of it, so any guard of it withholds it."""
    rules = session.project.permissions

    def named(texts: Sequence[str]) -> bool:
        return any(rule.names(SEARCH_TOOL) for rule in whole_tool_rules(texts))

    if named((*rules.deny, *rules.ask)) or not may_use(session, SEARCH_TOOL):
        return False
    hooked = hooks_for(session, "pre_tool", SEARCH_TOOL) or why_ask(session, SEARCH_TOOL)
    return named(rules.allow) or not hooked


def tool_specs(session: Session, model: Model | None = None) -> Sequence[ToolSpec]:
    def offered(tool: str) -> bool:
        # That one costs nothing until there is a summary, which has spoilt the cache anyway.
        return may_use(session, tool) and (tool != HISTORY_TOOL or _is_summarised(session))

    model = model or session.models.current
    settings = session.running.turn.settings if session.running.turn else session.settings
    taker = Taker(settings, offered, patches=bool(model and model.patches))
    return session.project.tools.registry.specs(bool(model and model.compact), taker)


def leads(item: Item) -> bool:
    """No summary replaces such items at the start of the history."""
    instructs = isinstance(item, UserItem) and item.synthetic in INSTRUCTION_TAGS
    return instructs or isinstance(item, SystemItem)


def _is_summarised(session: Session) -> bool:
    first = next((item for item in session.state.history.items if not leads(item)), None)
    return isinstance(first, UserItem) and first.synthetic == "compaction_summary"


def build_request(
    session: Session, model: Model, settings: Settings, count: int | None = None
) -> Request:
    return Request(
        request_items(session, count),
        tool_specs(session, model),
        cache_key=session.log.id,
        reasoning=settings.reasoning_level,
        retries=settings.api_retries,
        may_search=may_search(session),
        on_http=partial(session.step.trace.write, "http"),
    )


def warm(session: Session) -> None:
    """Let the model read the history while the user types."""

    def read() -> None:
        model, busy = session.models.current, session.running.busy or session.models.loading
        if model and not (busy or model.pending_download()):
            session.jobs.start(partial(model.warm, build_request(session, model, session.settings)))

    if not session.running.busy:
        looking.ahead(session, read)


def window(session: Session) -> int:
    model = session.running.turn.model if session.running.turn else session.models.current
    known = model.context_window if model else DEFAULT_CONTEXT_WINDOW
    return session.settings.context_window or known


def window_guessed(session: Session) -> bool:
    model = session.running.turn.model if session.running.turn else session.models.current
    return not (session.settings.context_window or (model and model.knows_window))


def tokens_used(session: Session) -> int:
    history = session.state.history
    if history.token_offset is not None:
        return history.estimated_tokens + history.token_offset
    return history.estimated_tokens + session.models.tool_tokens if history.items else 0


def report(session: Session) -> ContextReport:
    parts = dict.fromkeys(("system", "tools", "instructions", "messages", "tool_results"), 0)
    parts["tools"] = tool_tokens(tool_specs(session))
    for item in request_items(session):
        if isinstance(item, SystemItem):
            for source, text in system_prompt.parts_of(item.text):
                parts["system" if source == "system" else "instructions"] += text_tokens(text)
        elif isinstance(item, UserItem) and item.synthetic in INSTRUCTION_TAGS:
            parts["instructions"] += item_tokens(item)
        else:
            part = "tool_results" if isinstance(item, ToolResultsItem) else "messages"
            parts[part] += item_tokens(item)
    if session.state.history.token_offset is not None:
        scale = tokens_used(session) / sum(parts.values())
        parts = {name: round(tokens * scale) for name, tokens in parts.items()}
    return ContextReport(window(session), parts, window_guessed(session))
