"""What a session needs of the loop, which is the layer above and fills this in."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import NamedTuple

from engine.log.loop_state import LoopState
from engine.protocol import commands as c
from engine.protocol.loop import FileDiff, IterationReport
from engine.session.session import Session

LoopCommand = c.StartLoop | c.ContinueLoop | c.ChooseHat | c.RollBackIteration


class Loops(NamedTuple):
    obey: Callable[[Session, LoopCommand], Awaitable[None]]
    recover: Callable[[Session, LoopState], None]  # one that ran when the log was last written
    reports: Callable[[Session, bool], Awaitable[list[IterationReport]]]
    changes: Callable[[Session, int], Awaitable[list[FileDiff]]]


def loops() -> Loops:
    """Loaded at first use, as a plugin would be: most sessions never meet a loop."""
    found: Loops = import_module("engine.loop.commands").LOOPS
    return found
