"""Once a skill, command or agent is in use, calls ask in place of its front matter's guards."""

from collections.abc import Sequence

from msgspec.structs import replace

from engine.protocol.entries import Unchecked
from engine.protocol.items import ToolUseBlock
from engine.session.session import Session


def take_on(session: Session, guards: Sequence[Unchecked]) -> None:
    terms = session.state.terms
    if new := [each for each in guards if each not in terms.unchecked]:
        session.log.append(replace(terms, unchecked=(*terms.unchecked, *new)), lazily=True)


def note_call(session: Session, call: ToolUseBlock) -> None:
    if call.name == "load_skill" and (setup := session.project.setup):
        from engine.extensions.skills import SkillArguments

        if skill := setup.skills.get(SkillArguments(str(call.input.get("skill"))).name):
            take_on(session, skill.unchecked)


def why_ask(session: Session, tool: str) -> str | None:
    for guard in session.state.terms.unchecked:
        from engine.extensions.claude.calls import matches

        if matches(guard.matcher, tool):
            way_out = "" if session.parent else f" `/permissions forget {guard.owner}` ends that."
            return f"Tiller cannot apply the {guard.what} of {guard.owner}, so this asks.{way_out}"
    return why_ask(session.parent, tool) if session.parent else None
