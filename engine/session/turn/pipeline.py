"""The one way to a tool, whoever calls it: the model, a plugin, the loop or the user."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from engine.protocol.items import ToolUseBlock
from engine.session.history import context, unchecked
from engine.session.history.snapshots import recorded
from engine.session.session import Session
from engine.tools.seen import Seen
from engine.tools.verdicts import Finished, Reject, RunOptions, Verdict


async def review(
    session: Session, call: ToolUseBlock, *, hooked: bool = True
) -> tuple[ToolUseBlock, Verdict]:
    """For a job. Gives the call as hooks have left it, and whether it may run."""
    project, state, must_ask = session.project, session.state, None
    await session.setup.settled()
    if not context.may_use(session, call.name):
        return call, Reject(f"You do not have the tool {call.name}.", denied=False)
    if hooked and (hooks := project.hooked("pre_tool", call.name)):
        said = await hooks.pre_tool(call)
        if said.deny:
            return call, Reject(f"Denied by a hook: {said.deny}")
        call, must_ask = call if said.input is None else replace(call, input=said.input), said.ask
    must_ask = unchecked.why_ask(session, call.name) if must_ask is None else must_ask
    seen = Seen(state.history.items, state.finished.values())
    return call, await project.tools.review(call, session.mode, must_ask=must_ask, seen=seen)


def prepare(
    session: Session, call: ToolUseBlock, options: RunOptions
) -> Callable[[], Awaitable[Finished]]:
    """For a step. Gives the job that runs the call.

    A command that the user wrote is theirs: no hook hears of it, and no rewind undoes it.
    """
    tools = session.project.tools
    if options.by_user:
        return partial(tools.run, call, options)
    unchecked.note_call(session, call)

    async def run() -> Finished:
        finished = await tools.run(call, options)
        hooks = session.project.hooked("post_tool", call.name)
        if hooks and (content := await hooks.post_tool(call, finished.result)) is not None:
            result = finished.result
            withheld = not result.diff and result.content not in content  # what was read
            result = replace(result, content=content, seen=None if withheld else result.seen)
            return Finished(result, finished.todos)
        return finished

    return recorded(session, call, run) if tools.mutates(call) else run
