"""Files as an attached editor holds them, which may not be as they are saved."""

import asyncio
from contextlib import suppress
from pathlib import Path

from engine.protocol.commands import BufferText
from engine.protocol.events import BufferWanted
from engine.session.step import JobGroup

_SECONDS = 5  # An editor may format a file as it saves it.


class Buffers:
    def __init__(self, jobs: JobGroup) -> None:
        self._jobs = jobs
        self._wanted: list[tuple[str, asyncio.Future[str | None]]] = []

    @property
    def offered(self) -> bool:
        return any(each.meta.buffers for each in self._jobs.step.audience.attached.values())

    async def unsaved(self, path: Path, *, save: bool = False) -> str | None:
        """For a job. None if the disk has the file as the editor does, or no editor answers."""
        if not self.offered:
            return None
        self._wanted.append(wanted := (str(path), asyncio.Future[str | None]()))
        self._jobs.report(self._jobs.step.emit, BufferWanted(str(path), save))
        try:
            with suppress(TimeoutError):
                return await asyncio.wait_for(wanted[1], _SECONDS)
            return None
        finally:
            self._wanted.remove(wanted)

    def take(self, answer: BufferText) -> None:
        for path, future in self._wanted:
            if path == answer.path and not future.done():
                future.set_result(answer.text)
