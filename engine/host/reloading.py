"""What one generation of the host leaves to the next."""

import asyncio

from engine.log.store import open_log
from engine.protocol import commands as c
from engine.protocol.base import Data
from engine.protocol.events import Reloading
from engine.protocol.views import Status, View
from engine.session.actor import Actor
from engine.session.jobs import Desk
from engine.session.launch import Launch
from engine.session.opening import open_stored
from engine.session.parking import Parked

RETRY_AFTER_MS = 300
CHECKPOINT_TIME = 15  # seconds


class Kept(Data):
    launch: Launch
    auto_turns: int
    parked: tuple[Status, View] | None


class Manifest(Data):
    """It holds keys, so it travels through a pipe. A newer Tiller must be able to read it."""

    generation: int = 0
    stays: bool = False  # started by hand, so only `stop` ends it
    sessions: tuple[Kept, ...] = ()


def keep(actor: Actor) -> Kept:
    now = actor.current
    parked = (now.status, now.view) if isinstance(now, Parked) else None
    return Kept(actor.relaunch(), now.auto_turns, parked)


async def checkpoint(actor: Actor, generation: int) -> Kept | None:
    actor.announce(Reloading(generation, RETRY_AFTER_MS))
    actor.send(c.Checkpoint("reload"))
    actor.send(c.HandOver())
    try:
        await asyncio.wait_for(actor.finished.wait(), CHECKPOINT_TIME)
    except TimeoutError:
        return keep(actor)  # Its log is as good as after a kill.
    return keep(actor) if actor.end_reason == "handed_over" else None


async def restore(kept: Kept) -> Actor:
    if kept.parked:
        log = await asyncio.to_thread(open_log, kept.launch.resume)
        log.forget()
        actor = Actor(Parked(Desk(), kept.launch, log, *kept.parked))
    else:
        actor = await open_stored(kept.launch)
    actor.current.auto_turns = kept.auto_turns
    return actor
