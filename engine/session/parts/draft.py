"""The unsent text, kept beside the log."""

import asyncio
import contextlib
from collections.abc import Iterator

from engine import paths
from engine.log import files
from engine.log.store import LogUnwritable, SessionLog
from engine.prompt.marks import plain
from engine.prompt.returning import as_written
from engine.protocol.events import Dequeued
from engine.protocol.items import QueuedMessage, UserItem
from engine.session.step import JobGroup


class SavedDraft:
    """Without `has_prompt`, nobody types to this session, and what is given back is not kept."""

    def __init__(self, log: SessionLog, jobs: JobGroup, *, has_prompt: bool) -> None:
        self._log, self._jobs, self._has_prompt = log, jobs, has_prompt
        self._path, self.text = files.draft_path(log.id), ""
        with contextlib.suppress(OSError):
            self.text = self._path.read_bytes().decode(errors="replace")

    def save(self, text: str) -> None:
        if text == self.text or self._log.read_only:
            return
        self.text = text
        if text:
            with self._warning():
                self._log.materialise()
                self._log.with_next_sync(self._write_aside)
        else:  # It may have become a message, which is not safe before then.
            self._jobs.step.once_durable(self._remove)

    def give_back(self, *messages: UserItem | QueuedMessage) -> None:
        """Return messages to the prompt. They are in the draft before the log lets go of them."""
        written = "\n".join(
            as_written(m.text, m.attachments, len(m.images) if type(m) is UserItem else 0)
            for m in messages
        )
        if self._has_prompt and written and not self._log.read_only:
            self.text = "\n".join(filter(None, (written, self.text)))
            with self._warning():
                self._log.materialise()
                self._write()
        text = plain(written)
        self._jobs.step.emit(Dequeued(text, None if written == text else written))

    def _write(self) -> None:
        paths.write_private(self._path, self.text.encode(errors="replace"), sync=True)

    async def _write_aside(self) -> None:
        """The keyboard does not wait for the disk."""
        with self._warning():
            await asyncio.to_thread(self._write)

    def _remove(self) -> None:
        if not self.text:
            with self._warning():
                self._path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except (OSError, LogUnwritable):
            folder = self._path.parent
            self._jobs.warn_later(f"Cannot keep your draft in {folder}. Is it full, or read-only?")
