"""Using a skill or a command: what it lends to the turn, and the shell lines in its text."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from engine.protocol.items import ToolResult, ToolUseBlock
from engine.session.history import in_use
from engine.session.session import Session
from engine.session.step import Refused
from engine.tools.output import NO_OUTPUT
from engine.tools.permissions.rules import parse_rule
from engine.tools.workspace import Workspace

if TYPE_CHECKING:
    from engine.extensions.skills import Skill

MAX_SHELL_LINES = 50
RunCall = Callable[[ToolUseBlock], Awaitable[ToolResult]]  # a call that nobody can be asked about


def loaded_by(session: Session, call: ToolUseBlock) -> "Skill | None":
    setup = session.project.setup
    skill = setup and call.name == "load_skill" and setup.prompt_named(str(call.input.get("skill")))
    return skill if skill and skill.model_invocable else None


def begin(session: Session, skill: "Skill", *, agreed: bool) -> None:
    """For a step. The model must not gain permissions by a choice that is its own."""
    in_use.take_on(session, skill)
    if skill.lends and (agreed or _is_allowed(session, skill)):
        session.project.lend(skill.lends)


def _is_allowed(session: Session, skill: "Skill") -> bool:
    workspace = Workspace(session.project.cwd, session.launch.environ, ())
    rules = (parse_rule(text, workspace, deny=False) for text in session.project.permissions.allow)
    names = {skill.name, skill.alias or skill.name}
    return any(rule.covers_subject("load_skill", name) for rule in rules for name in names)


async def render(session: Session, skill: "Skill", arg: str, run: RunCall, *, typed: bool) -> str:
    """For a job. If a line may not run, the user is refused, and the model is told."""
    from engine.extensions.skills import new_call_id

    setup, pieces, texts = session.project.setup, skill.pieces(arg), []
    if sum(bool(piece.shell) for piece in pieces) > MAX_SHELL_LINES:
        raise Refused(f"{skill.path} has over {MAX_SHELL_LINES} shell lines. Use a script.")
    for piece in pieces:
        if not piece.shell:
            texts.append(piece.text)
        elif setup and setup.options.disable_skill_shell_execution:
            texts.append(f"{piece.text} [Not run: the settings forbid it.]")
        else:
            line = piece.shell.replace("${CLAUDE_SESSION_ID}", session.log.id)
            if typed:  # No row of the transcript shows it.
                session.jobs.report(
                    session.notice, f"/{skill.name} needs the output of: {line[:200]}"
                )
            result = await run(ToolUseBlock(new_call_id(), "bash", {"command": line}))
            if result.outcome != "denied":
                texts.append("" if result.content == NO_OUTPUT else result.content)
            elif typed:
                way_out = "Name it under `allowed-tools` in that file, or in an allow rule."
                raise Refused(
                    f"{skill.path} may not run `{line[:200]}`. {result.content} {way_out}"
                )
            else:
                texts.append(f"{piece.text} [Not run. {result.content}]")
    return "".join(texts).replace("${CLAUDE_SESSION_ID}", session.log.id).strip()


def delegation(session: Session, skill: "Skill", text: str) -> ToolUseBlock | None:
    """The call that carries out a skill with `context: fork`. Subagents do not nest."""
    from engine.extensions.skills import new_call_id

    if not skill.agent or session.parent:
        return None
    return ToolUseBlock(new_call_id(), "subagent", {"task": text, "agent": skill.agent})


async def complete(
    session: Session, skill: "Skill", call: ToolUseBlock, result: ToolResult, run: RunCall
) -> ToolResult:
    """For a job. `load_skill` by itself gives the text as it is written."""
    text = await render(session, skill, str(call.input.get("args") or ""), run, typed=False)
    if task := delegation(session, skill, text):
        report = await run(task)
        return replace(result, content=report.content, is_error=report.is_error)
    return replace(result, content=text)
