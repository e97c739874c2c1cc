"""Telling the model where things stand: once in the system prompt, and then by appending."""

from collections.abc import Iterator

import msgspec

from engine.protocol.entries import ItemAdded, SystemReplaced
from engine.protocol.items import Reason, SystemItem, UserItem
from engine.session.history import coaching, facts, system_prompt
from engine.session.history.context import may_use
from engine.session.history.system_prompt import GENERAL, NESTED, digest_of
from engine.session.session import Session

_PLAN_ON = "Plan mode is on. Explore with read-only tools and change nothing."
_PLAN_REPLY = (
    " Settle open choices with ask_user. Your final reply is the plan, which the user will "
    "approve, edit or reject. Head it `# Plan`, and give no other reply that heading."
)
_PLAN_OFF = "Plan mode is off. You may change files and run commands again."


def open_history(session: Session) -> None:
    """With the part of the system prompt that needs no file. `fix_system_prompt` adds the rest."""
    if not session.state.history.items:
        session.record(ItemAdded(SystemItem(system_prompt.method(session))))


def fix_system_prompt(session: Session, *, reload: bool = False) -> None:
    """Log it before a conversation's first request, or when what it is made from changes."""
    state, model = session.state, session.models.current
    appended = state.terms.append_system_prompt or None
    inputs = (bool(model and model.compact), session.settings.system_prompt, appended)
    recipe = msgspec.json.encode(inputs).decode() if any(inputs) else ""
    outdated = recipe != (state.system.recipe if state.system else "")
    if outdated or reload or system_prompt.is_unfinished(session):
        general = session.briefing.instructions or {}
        told = {name: digest_of(text) for name, text in facts.current(session).items()}
        told |= {GENERAL + path: digest_of(text) for path, text in general.items()}
        session.record(SystemReplaced(system_prompt.compose(session), recipe, told))


def tell_news(session: Session) -> None:
    """Before each request. It touches no disk."""
    state = session.state
    told, prompt = session.briefing.told(state), state.system or state.history.items[0]
    if isinstance(prompt, SystemItem) or (isinstance(prompt, SystemReplaced) and not prompt.told):
        told = system_prompt.told_in(prompt.text) | told
    nested, edits = session.briefing.take_news()
    notes = [
        _plan_note(session, told),
        _facts_note(session, told),
        *(_instructions_note(GENERAL, *each, told) for each in _general(session, told).items()),
        *(_instructions_note(NESTED, *each, told) for each in nested.items()),
        *_server_notes(session, told),
        *edits,
        _files_note(session.briefing.files, told),
    ]
    for note in filter(None, notes):
        session.record(ItemAdded(note))


def _plan_note(session: Session, told: dict[str, str]) -> UserItem | None:
    reason: Reason = "plan_on" if session.mode == "plan" else "plan_off"
    if told.get("plan", "plan_off") == reason:
        return None
    text = _PLAN_OFF if reason == "plan_off" else _PLAN_ON + _PLAN_REPLY * (not session.parent)
    return UserItem(text, "system_reminder", reason=reason, told={"plan": reason})


def _facts_note(session: Session, told: dict[str, str]) -> UserItem | None:
    now = facts.current(session)
    if session.mode == "plan":  # which has a note of its own
        now.pop("Mode", None)
    if not (new := {name: text for name, text in now.items() if told.get(name) != digest_of(text)}):
        return None
    heading = f"Update: {', '.join(new).lower()}\n" if len(new) > 1 or "Git status" in new else ""
    digests = {name: digest_of(text) for name, text in new.items()}
    return UserItem(heading + facts.lines(new), "environment", told=digests)


def _files_note(files: tuple[str, ...], told: dict[str, str]) -> UserItem | None:
    if not files or told.get("Files") == (digest := digest_of(text := coaching.files_note(files))):
        return None
    return UserItem(text, "environment", told={"Files": digest})


def _server_notes(session: Session, told: dict[str, str]) -> Iterator[UserItem]:
    """What MCP servers say of how to use them, for those whose tools the model has."""
    servers, model = session.project.mcp, session.models.current
    for label, text in (
        servers.instructions().items() if servers and model and not model.compact else ()
    ):
        topic, digest = f"server:{label}", digest_of(text)
        tools = (
            name
            for name in session.project.tools.registry.names
            if name.startswith(f"mcp__{label}__")
        )
        if text and told.get(topic) != digest and any(may_use(session, name) for name in tools):
            words = f"The MCP server {label} has instructions for its tools.\n{text}"
            yield UserItem(words, "environment", told={topic: digest})


def _general(session: Session, told: dict[str, str]) -> dict[str, str]:
    """With an empty text for a file that has gone."""
    if session.briefing.instructions is None:
        return {}
    gone = {topic.removeprefix(GENERAL): "" for topic in told if topic.startswith(GENERAL)}
    return gone | session.briefing.instructions


def _instructions_note(kind: str, path: str, text: str, told: dict[str, str]) -> UserItem | None:
    before, now = told.get(kind + path, ""), digest_of(text)
    if before == now:
        return None
    if not text:
        words = f"The instructions in {path} no longer apply."
    else:
        news = "have changed, and these replace them" if before else "apply too"
        words = f"The instructions in {path} {news}:\n{system_prompt.section(path, text)}"
    tag = "project_instructions" if kind == GENERAL else "subdir_instructions"
    return UserItem(words, tag, told={kind + path: now})
