"""Running a loop's session until the loop stops."""

import asyncio
import gc
import signal
from argparse import Namespace

from engine.errors import TillerError, UsageError
from engine.log.store import SessionLocked
from engine.loop.spec import NoObjective
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.session.actor import Actor
from engine.session.opening import open_session
from tui.launching import launch_from
from tui.loop import progress
from tui.loop.remote import Remote
from tui.loop.rpc import Rpc

INTERRUPTED = 130


def run_headless(flags: Namespace, first: c.StartLoop | c.ContinueLoop) -> int:
    try:
        actor = open_session(launch_from(flags, interactive=flags.rpc))
    except SessionLocked as locked:
        watch = f"tiller attach {locked.session_id}"
        raise UsageError(f"That loop is open in another Tiller. To see it: {watch}") from None
    if not flags.rpc and actor.session.mode == "ask":
        actor.session.log.close()
        raise UsageError(
            "Nobody is there to answer what the loop asks. Give --mode edit, dontask or bypass, "
            "with --allow for the commands that it needs."
        )
    if flags.worktree is not None:
        progress.warn(f"Working in {actor.session.workspace.cwd}")
    return asyncio.run(_run(actor, first, rpc=flags.rpc))


async def _run(actor: Actor, first: c.StartLoop | c.ContinueLoop, *, rpc: bool) -> int:
    remote = Remote(actor)
    server = Rpc(remote, first.options) if rpc else None
    show = server.show if server else progress.show
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, remote.end)
    gc.freeze()
    gc.enable()
    status = INTERRUPTED

    async def command() -> None:
        try:
            try:
                await remote.do(first)
            except NoObjective:
                if not server or first.options.prompt_file:
                    raise
            if server:
                await server.serve()
        except TillerError as error:
            remote.end()
            raise UsageError(str(error)) from None

    running, commanding = asyncio.create_task(actor.run()), asyncio.create_task(command())
    try:
        async for event in remote.events():
            show(event)
            if isinstance(event, ev.LoopOver) and event.loop.outcome:
                status = event.loop.outcome.exit_status
                remote.end()
    finally:
        remote.end()
        await running
    if commanding.done():
        commanding.result()
    commanding.cancel()
    return status
