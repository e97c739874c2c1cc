"""The unsent text, kept beside the log."""

import contextlib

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
            self._write()
        else:  # It may have become a message, which is not safe before then.
            self._jobs.step.once_durable(self._write)

    def give_back(self, *messages: UserItem | QueuedMessage) -> None:
        """Return messages to the prompt. They are in the draft before the log lets go of them."""
        written = "\n".join(
            as_written(m.text, m.attachments, len(m.images) if type(m) is UserItem else 0)
            for m in messages
        )
        if self._has_prompt:
            self.save("\n".join(filter(None, (written, self.text))))
        text = plain(written)
        self._jobs.step.emit(Dequeued(text, None if written == text else written))

    def _write(self) -> None:
        try:
            if self.text:
                self._log.materialise()
                paths.write_private(self._path, self.text.encode(errors="replace"))
            else:
                self._path.unlink(missing_ok=True)
        except (OSError, LogUnwritable):
            folder = self._path.parent
            self._jobs.warn_later(f"Cannot keep your draft in {folder}. Is it full, or read-only?")
