"""From the state to a request, and how much of the window that fills."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial

import msgspec

from engine.log.tokens import item_tokens, text_tokens, tool_tokens
from engine.protocol.entries import ItemAdded, SystemReplaced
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
from engine.session.history import system_prompt
from engine.session.history.unchecked import why_ask
from engine.session.parts.secrets import masked_text
from engine.session.session import Session
from engine.tools.builtin.tool_search import GO_BETWEENS
from engine.tools.permissions.rules import SEARCH_TOOL, whole_tool_rules
from engine.tools.registry import Taker

INSTRUCTION_TAGS = ("project_instructions", "subdir_instructions", "memory", "environment")
_TODO_MARKS = {"pending": "[ ]", "in_progress": "[~]", "completed": "[x]"}
_PLAN_ON = (
    "Plan mode is on. Explore with read-only tools and change nothing. Settle open choices with "
    "ask_user. Your final reply is the plan, which the user will approve, edit or reject."
)
_PLAN_OFF = "Plan mode is off. You may change files and run commands again."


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


def _compact(session: Session) -> bool:
    return bool(session.models.current and session.models.current.compact)


def _fresh_system(session: Session) -> str:
    from engine.extensions.instructions import load_instructions
    from engine.session.history.imports import bounds_of

    cwd, environ = session.project.cwd, session.launch.environ
    instructions, warnings = load_instructions(cwd, environ, bounds_of(session))
    for warning in warnings:
        session.jobs.warn_once(warning)
    text = system_prompt.compose(
        session.project.cwd,
        instructions,
        compact=_compact(session),
        custom=session.state.settings.system_prompt or "",
        appended=session.state.terms.append_system_prompt,
    )
    return masked_text(text, session.project.tools.masker)


def fix_system_prompt(session: Session, *, reload: bool = False) -> None:
    """Log the system prompt when a conversation begins, or when what it is made from changes."""
    state = session.state
    appended = state.terms.append_system_prompt or None
    inputs = (_compact(session), state.settings.system_prompt, appended)
    recipe = msgspec.json.encode(inputs).decode() if any(inputs) else ""
    outdated = recipe != (state.system.recipe if state.system else "")
    if state.history.items and not outdated and not reload:
        return
    text = _fresh_system(session)
    if outdated or state.history.items or state.system:
        session.record(SystemReplaced(text, recipe))
    if not state.history.items:
        session.record(ItemAdded(SystemItem(text)))


def tell_mode(session: Session) -> None:
    """Append a reminder if plan mode has been switched since the model last heard."""
    reasons = (i.reason for i in reversed(session.state.history.items) if isinstance(i, UserItem))
    told = next((each for each in reasons if each in ("plan_on", "plan_off")), "plan_off")
    if session.mode == "plan" and told == "plan_off":
        session.record(reminder(_PLAN_ON, reason="plan_on"))
    elif session.mode != "plan" and told == "plan_on":
        session.record(reminder(_PLAN_OFF, reason="plan_off"))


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


def request_items(session: Session) -> list[Item]:
    state = session.state
    items = fit_to_send(session, state.history.items)
    if not items:
        return [_system_item(_fresh_system(session))]
    for at, todos in sorted(state.history.reminders.items(), reverse=True):
        if todos:
            items.insert(max(at, isinstance(items[0], SystemItem)), _todo_reminder(todos))
    if state.system:
        items[: isinstance(items[0], SystemItem)] = [_system_item(state.system.text)]
    return items


def may_use(session: Session, tool: str) -> bool:
    """Subagents do not nest, and a named agent has only the tools that its file lists."""
    if tool in GO_BETWEENS:  # They find and call only what the agent has.
        return True
    tool = "edit" if tool == "apply_patch" else tool
    nests = session.parent and tool.startswith("subagent")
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
    hooked = session.project.hooked("pre_tool", SEARCH_TOOL) or why_ask(session, SEARCH_TOOL)
    return named(rules.allow) or not hooked


def tool_specs(session: Session, model: Model | None = None) -> Sequence[ToolSpec]:
    model = model or session.models.current
    settings = session.running.turn.settings if session.running.turn else session.state.settings
    taker = Taker(settings, partial(may_use, session), patches=bool(model and model.patches))
    return session.project.tools.specs(bool(model and model.compact), taker)


def build_request(session: Session, model: Model, settings: Settings) -> Request:
    return Request(
        request_items(session),
        tool_specs(session, model),
        cache_key=session.log.id,
        reasoning=settings.reasoning_level,
        retries=settings.api_retries,
        may_search=may_search(session),
        on_http=partial(session.step.trace.write, "http"),
    )


def warm(session: Session) -> None:
    """Let the model read the history while the user types."""
    model = session.models.current
    if model and not (session.running.busy or session.models.loading or model.pending_download()):
        request = build_request(session, model, session.state.settings)
        session.jobs.start(partial(model.warm, request))


def window(session: Session) -> int:
    model = session.running.turn.model if session.running.turn else session.models.current
    known = model.context_window if model else DEFAULT_CONTEXT_WINDOW
    return session.state.settings.context_window or known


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
    return ContextReport(window(session), parts)
