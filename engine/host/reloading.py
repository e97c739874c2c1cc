"""What one generation of the host leaves to the next."""

import asyncio
import time
from dataclasses import replace

from engine.log.store import SessionLog
from engine.protocol import commands as c
from engine.protocol.base import Data
from engine.protocol.events import Event, Reloading
from engine.protocol.views import Status, View
from engine.session.actor import Actor
from engine.session.launch import Launch
from engine.session.lifecycle.parking import Parked
from engine.session.opening import FEATURES, open_stored
from engine.session.step import Step

RETRY_AFTER_MS = 300
CHECKPOINT_TIME = 15  # seconds


class Kept(Data):
    launch: Launch
    parked: tuple[Status, View] | None
    parked_since: float | None = None
    unheard: tuple[Event, ...] = ()


class Manifest(Data):
    """It holds keys, so it travels through a pipe. A newer Tiller must be able to read it."""

    generation: int = 0
    stays: bool = False  # started by hand, so only `stop` ends it
    sessions: tuple[Kept, ...] = ()


def keep(actor: Actor) -> Kept:
    now = actor.current
    if not isinstance(now, Parked):
        return Kept(actor.relaunch(), None)
    unheard = tuple(actor.audience.unheard)
    return Kept(actor.relaunch(), (now.status, now.view), now.since, unheard)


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
    if not (kept.parked and kept.launch.resume):
        return await open_stored(kept.launch)
    step, log = Step(), SessionLog.hold(kept.launch.resume)
    step.audience.hold(kept.unheard)
    launch, since = replace(kept.launch, carry_on=False), kept.parked_since or time.time()
    return Actor(Parked(step, FEATURES, launch, log, *kept.parked, since=since))
