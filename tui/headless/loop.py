"""Running a loop's session until the loop stops."""

import asyncio
import signal
from argparse import Namespace
from dataclasses import replace
from functools import partial

from engine.client.client import Client
from engine.errors import TillerError, UsageError
from engine.log.store import SessionLocked
from engine.loop.spec import NoObjective, make_spec
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.views import ClientMeta
from engine.session.actor import Actor
from engine.session.opening import open_session
from tui.headless import loop_progress
from tui.headless.loop_rpc import LoopRpc
from tui.headless.stdio import warn
from tui.launching import launch_from

INTERRUPTED = 130


def run_headless(flags: Namespace, first: c.StartLoop | c.ContinueLoop, *, for_ralph: bool) -> int:
    attended = flags.rpc and not for_ralph  # Ralph's front end answers nothing, and names no mode.
    launch = launch_from(flags, interactive=attended)
    try:
        actor = open_session(replace(launch, default_mode="sandbox") if for_ralph else launch)
    except SessionLocked as locked:
        watch = f"tiller attach {locked.session_id}"
        raise UsageError(f"That loop is open in another Tiller. To see it: {watch}") from None
    if not attended and actor.session.mode == "ask":
        actor.session.log.close()
        raise UsageError(
            "Nobody is there to answer what the loop asks. Give --mode sandbox, edit, dontask or "
            "bypass, with --allow for the commands that it needs. `mode` in config.toml works too."
        )
    if flags.worktree is not None:
        warn(f"Working in {actor.session.project.cwd}")
    return asyncio.run(_run(actor, first, rpc=flags.rpc))


async def _run(actor: Actor, first: c.StartLoop | c.ContinueLoop, *, rpc: bool) -> int:
    client = Client(actor.link(ClientMeta("rpc", tail_items=0)))
    end = partial(client.send, c.End())
    server = LoopRpc(client, first.options) if rpc else None
    show = server.show if server else loop_progress.show
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, end)
    status, missed = INTERRUPTED, False

    async def command() -> None:
        try:
            if server and _awaits_objective(actor, first):
                warn("There is no objective yet. Waiting for a `prompt` command.")
            else:
                await client.do(first)
            if server:
                await server.serve()
        except TillerError as error:
            end()
            raise UsageError(str(error)) from None

    running, commanding = asyncio.create_task(actor.run()), asyncio.create_task(command())
    try:
        async for envelope in client.events():
            event, loop = envelope.event, client.conversation.loop
            if missed and isinstance(event, ev.Attached) and loop and loop.outcome:
                event = ev.LoopOver(loop)
            missed = isinstance(event, ev.Lagged)
            show(event)
            if isinstance(event, ev.LoopOver) and event.loop.outcome:
                status = event.loop.outcome.exit_status
                end()
    finally:
        end()
        await running
    if commanding.done():
        commanding.result()
    commanding.cancel()
    return status


def _awaits_objective(actor: Actor, first: c.StartLoop | c.ContinueLoop) -> bool:
    if isinstance(first, c.ContinueLoop) or first.options.prompt_file:
        return False
    workspace = actor.session.project
    try:
        make_spec(workspace.cwd, first.options, workspace.config.loop, trusted=False)
    except UsageError as error:
        return isinstance(error, NoObjective)
    return False
