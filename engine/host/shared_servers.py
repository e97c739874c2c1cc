"""Telling sessions which of their shared MCP servers are starting."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from engine.extensions.mcp.watchers import WATCHERS
from engine.protocol.commands import HostEvent, LoaderNotice
from engine.protocol.views import Progress
from engine.session.actor import Actor
from engine.session.session import Session

if TYPE_CHECKING:
    from engine.extensions.mcp.lease import Lease


@contextlib.contextmanager
def reporting_to(actors: Iterable[Actor]) -> Iterator[None]:
    """`actors` is read anew each time."""
    starting: set[Lease] = set()
    told: dict[Actor, str] = {}

    def changed(lease: "Lease") -> None:
        (starting.add if lease.state == "connecting" else starting.discard)(lease)
        before = told.copy()
        told.clear()
        for actor in actors:
            servers = actor.current.project.mcp if isinstance(actor.current, Session) else None
            if labels := sorted(each.label for each in starting if servers in each.holders):
                told[actor] = f"Starting shared MCP servers: {', '.join(labels)}"
            if (text := told.get(actor, "")) != before.get(actor, ""):
                actor.send(HostEvent(LoaderNotice(Progress(text))))

    WATCHERS.append(changed)
    try:
        yield
    finally:
        WATCHERS.remove(changed)
