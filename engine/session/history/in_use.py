"""What a skill, command or agent brings while it is in use: its hooks, and calls that ask."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from engine.config.hooks import HookEvent
from engine.session.parts.running import Turn
from engine.session.session import Session

if TYPE_CHECKING:
    from engine.extensions.hooks import Hooks
    from engine.extensions.skills import Skill


def take_on(session: Session, skill: "Skill") -> None:
    """For the rest of the session."""
    terms = session.state.terms
    session.project.open_skills([skill.owner])
    new = replace(
        terms,
        unchecked=tuple(dict.fromkeys((*terms.unchecked, *skill.unchecked))),
        in_use=tuple(dict.fromkeys((*terms.in_use, skill.owner))),
    )
    if new != terms:
        session.log.append(new, lazily=True)


def agent_of(session: Session) -> str | None:
    """None unless it is a subagent."""
    owners = (each.partition(":") for each in session.state.terms.in_use)
    return next((name for kind, _, name in owners if kind == "agent"), None)


def _owners(session: Session) -> set[str]:
    return {*session.state.terms.in_use, *(_owners(session.parent) if session.parent else ())}


def hooks_for(
    session: Session,
    event: HookEvent,
    subject: str | None = None,
    allowed: Callable[[str], None] = lambda _: None,
) -> "Hooks | None":
    """None if no hook wants to hear of it."""
    if not session.project.hooks:
        return None
    from engine.extensions.hooks import Caller

    turn, agent = session.running.turn, agent_of(session)

    def to_turn(method: Callable[[Turn, str], None], text: str) -> None:
        if turn:
            turn.jobs.report(partial(method, turn), text)

    fields = {"agent_id": session.log.id, "agent_type": agent} if agent else {}
    halt, tell = partial(to_turn, Turn.halt), partial(to_turn, Turn.note)
    caller = Caller(session.mode, _owners(session), fields, halt, tell, allowed)
    hooks = session.project.hooks.on_behalf_of(caller)
    return hooks if hooks.wants(event, subject) else None


def why_ask(session: Session, tool: str) -> str | None:
    for guard in session.state.terms.unchecked:
        from engine.extensions.claude.calls import matches
        from engine.extensions.front_guards import HOOK

        if matches(guard.matcher, tool) and not (
            guard.what == HOOK and _runs(session, guard.owner)
        ):
            way_out = "" if session.parent else f" `/permissions forget {guard.owner}` ends that."
            return f"Tiller cannot apply the {guard.what} of {guard.owner}, so this asks.{way_out}"
    return why_ask(session.parent, tool) if session.parent else None


def _runs(session: Session, name: str) -> bool:
    """Whether its hooks do. Its file may have gone, or changed and lost the user's trust."""
    setup = session.project.setup
    named = (setup.prompts.get(name), setup.agents.get(name)) if setup else ()
    return any(each and each.hooks and each.owner in session.state.terms.in_use for each in named)
