"""The one way to a tool, whoever calls it: the model, a plugin, the loop or the user."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from engine.config.hooks import HookEvent
from engine.log.files import new_id
from engine.protocol.items import Question, ToolResult, ToolUseBlock
from engine.session.history import context
from engine.session.history.in_use import hooks_for, why_ask
from engine.session.history.snapshots import recorded
from engine.session.session import Session
from engine.session.turn import skill_use
from engine.tools.seen import Seen
from engine.tools.verdicts import Ask, Finished, Reject, RunOptions, Verdict

_CANNOT_REWRITE = "A hook rewrites this change, which it cannot do in a patch. Use edit or write."


async def review(
    session: Session, call: ToolUseBlock, *, hooked: bool = True
) -> tuple[ToolUseBlock, Verdict]:
    """For a job. Gives the call as hooks have left it, and whether it may run."""
    project, state, must_ask = session.project, session.state, None
    allowed: list[str] = []
    await session.setup.settled()
    if (turn := session.running.turn) and turn.halted:
        return call, Reject("Not run: a hook has ended the turn.", denied=False)
    call = project.tools.registry.understood(call)
    equivalents = project.tools.equivalents(call)
    for each in (call, *equivalents):
        if not context.may_use(session, each.name):
            return call, Reject(f"You do not have the tool {each.name}.", denied=False)
    for each in (*equivalents, call) if hooked else ():
        if hooks := hooks_for(session, "pre_tool", each.name, allowed.append):
            said = await hooks.pre_tool(each)
            if said.deny:
                return call, Reject(f"Denied by a hook: {said.deny}")
            if each is call and said.input is not None:
                call = replace(call, input=said.input)
            elif said.input not in (None, each.input):
                return call, Reject(_CANNOT_REWRITE, denied=False)
            must_ask = said.ask or must_ask
    for each in (call, *equivalents):
        must_ask = why_ask(session, each.name) if must_ask is None else must_ask
    if session.buffers.offered and session.mode != "plan" and project.tools.mutates(call):
        for path in dict.fromkeys(project.tools.touched(call)):  # or the editor's text would clash
            if await session.buffers.unsaved(path, save=True) is not None:
                return call, Reject(f"{path} has unsaved changes. Ask the user to save it.", False)
    seen = Seen(state.history.items, state.finished.values())
    verdict = await project.tools.review(call, session.mode, must_ask=must_ask, seen=seen)
    if hooked and isinstance(verdict, Ask):
        for each in (call, *equivalents):
            hooks = hooks_for(session, "permission_request", each.name, allowed.append)
            if hooks and (why := await hooks.permission_request(each)):
                return call, Reject(f"Denied by a hook: {why}")
        for remark in allowed[:1]:
            session.jobs.warn_later(remark)
    return call, verdict


async def run_aside(session: Session, call: ToolUseBlock, *, agreed: bool = False) -> ToolResult:
    """For a job: a call that is not in the history, so nobody can be asked about it.

    `agreed` is the user's yes. Rules and hooks can deny it all the same.
    """
    call, verdict = await review(session, call)
    if isinstance(verdict, Reject | Question):
        why = getattr(verdict, "reason", "It needs an answer.")
        return ToolResult(call.id, why, True, outcome="denied")
    if isinstance(verdict, Ask) and not agreed:
        return ToolResult(call.id, verdict.why, True, outcome="denied")
    basis = None if agreed else verdict.basis
    options = RunOptions(session.settings, lambda _: None, agreed, basis)
    run = await session.jobs.ask(lambda: prepare(session, call, options))
    return (await run()).result


def prepare(
    session: Session, call: ToolUseBlock, options: RunOptions, records: dict[str, str] | None = None
) -> Callable[[], Awaitable[Finished]]:
    """For a step. Gives the job that runs the call.

    A command that the user wrote is theirs: no hook hears of it, and no rewind undoes it.
    `records` gains the id of the record of what the call changes, with the call's.
    """
    tools = session.project.tools
    root = session.parent or session
    watched = root.launch.interactive and not root.running.loop
    options = replace(options, strict=session.mode == "sandbox", watched=watched)
    if options.by_user:
        return partial(tools.run, call, options)
    if skill := skill_use.loaded_by(session, call):
        skill_use.begin(session, skill, agreed=options.approved)

    async def run() -> Finished:
        may_use = partial(context.may_use, session)
        unsaved = session.buffers.unsaved if session.buffers.offered else None
        finished = await tools.run(call, replace(options, may_use=may_use, unsaved=unsaved))
        result = finished.result
        if skill and not result.is_error:
            result = await skill_use.complete(
                session, skill, call, result, partial(run_aside, session)
            )
        event: HookEvent = "post_tool_failure" if result.is_error else "post_tool"
        for each in (call, *filter(leaves_a_file, tools.equivalents(call))):
            hooks = hooks_for(session, event, each.name)
            if hooks and (content := await hooks.post_tool(each, result)) is not None:
                withheld = not result.diff and result.content not in content  # what was read
                result = replace(result, content=content, seen=None if withheld else result.seen)
        return Finished(result, finished.todos)

    def leaves_a_file(change: ToolUseBlock) -> bool:
        return any(path.exists() for path in tools.touched(change))

    if not tools.mutates(call):
        return run
    id = new_id()
    if records is not None:
        records[id] = call.id
    return recorded(session, call, run, by_user=options.by_user, id=id)
