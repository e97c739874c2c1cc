"""`/trace`: a line per command, event and request, with no text of anyone's in it."""

import contextlib
import time
from pathlib import Path

from engine import paths
from engine.protocol.base import tag_of
from engine.protocol.events import Event, Stream


class Trace:
    def __init__(self) -> None:
        self.path: Path | None = None
        self._began = 0.0

    def start(self, session_id: str) -> Path:
        self._began = time.monotonic()
        self.path = paths.trace_path(session_id)
        paths.make_private(self.path.parent)
        self.path.touch(0o600)
        return self.path

    def stop(self) -> None:
        self.path = None

    def write_event(self, event: Event) -> None:
        if self.path:
            inner = f" {tag_of(event.event)}" if isinstance(event, Stream) else ""
            self.write("event", tag_of(event) + inner)

    def write(self, kind: str, what: str) -> None:
        if self.path:
            with contextlib.suppress(OSError), self.path.open("a") as file:
                file.write(f"{time.monotonic() - self._began:10.4f} {kind:7} {what}\n")
