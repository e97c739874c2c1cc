"""The one way to a tool, whoever calls it: the model, a plugin, the loop or the user."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from engine.log.files import new_id
from engine.protocol.items import ToolUseBlock
from engine.session.history import context, unchecked
from engine.session.history.snapshots import recorded
from engine.session.session import Session
from engine.tools.seen import Seen
from engine.tools.verdicts import Finished, Reject, RunOptions, Verdict

_CANNOT_REWRITE = "A hook rewrites this change, which it cannot do in a patch. Use edit or write."


async def review(
    session: Session, call: ToolUseBlock, *, hooked: bool = True
) -> tuple[ToolUseBlock, Verdict]:
    """For a job. Gives the call as hooks have left it, and whether it may run."""
    project, state, must_ask = session.project, session.state, None
    await session.setup.settled()
    call = project.tools.registry.understood(call)
    equivalents = project.tools.equivalents(call)
    for each in (call, *equivalents):
        if not context.may_use(session, each.name):
            return call, Reject(f"You do not have the tool {each.name}.", denied=False)
    for each in (*equivalents, call) if hooked else ():
        if hooks := project.hooked("pre_tool", each.name):
            said = await hooks.pre_tool(each)
            if said.deny:
                return call, Reject(f"Denied by a hook: {said.deny}")
            if each is call and said.input is not None:
                call = replace(call, input=said.input)
            elif said.input not in (None, each.input):
                return call, Reject(_CANNOT_REWRITE, denied=False)
            must_ask = said.ask or must_ask
    for each in (call, *equivalents):
        must_ask = unchecked.why_ask(session, each.name) if must_ask is None else must_ask
    if session.buffers.offered and session.mode != "plan" and project.tools.mutates(call):
        for path in dict.fromkeys(project.tools.touched(call)):  # or the editor's text would clash
            if await session.buffers.unsaved(path, save=True) is not None:
                return call, Reject(f"{path} has unsaved changes. Ask the user to save it.", False)
    seen = Seen(state.history.items, state.finished.values())
    return call, await project.tools.review(call, session.mode, must_ask=must_ask, seen=seen)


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
    unchecked.note_call(session, call)

    async def run() -> Finished:
        may_use = partial(context.may_use, session)
        unsaved = session.buffers.unsaved if session.buffers.offered else None
        finished = await tools.run(call, replace(options, may_use=may_use, unsaved=unsaved))
        result = finished.result
        for each in (call, *filter(leaves_a_file, tools.equivalents(call))):
            hooks = session.project.hooked("post_tool", each.name)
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
