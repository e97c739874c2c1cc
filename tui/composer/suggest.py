"""Decides what the popup offers for the text at the caret: commands or files."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from engine.prompt import mentions
from tui.completion import Completion
from tui.composer.buffer import Buffer
from tui.composer.files import FileIndex
from tui.composer.popup import Popup


class Suggestions:
    def __init__(
        self,
        buffer: Buffer,
        complete_command: Callable[[str], Sequence[Completion]],
        on_found: Callable[[], None],
    ) -> None:
        self.popup = Popup()
        self.files = FileIndex(Path())
        self.resources: Mapping[str, str] = {}  # of MCP servers, with their descriptions
        self._buffer, self._complete_command, self._on_found = buffer, complete_command, on_found
        self._offered_for = ("", 0)
        self._completing_command = False
        self._mention: mentions.OpenMention | None = None
        self._listed: mentions.OpenMention | None = None  # the one whose files are shown
        self._accept_when_listed = False
        self._search: asyncio.Task[None] | None = None
        self._reading: asyncio.Task[None] | None = None

    @property
    def active(self) -> bool:
        return bool(self.popup.choices) or self._mention != self._listed

    def set_folder(self, folder: Path) -> None:
        if folder != self.files.root:
            self.files = FileIndex(folder)
            if self._reading:
                self._reading.cancel()
            self._reading = asyncio.create_task(self._read_files()) if self._mention else None

    def update(self) -> None:
        text, caret = self._buffer.text, self._buffer.caret
        if (text, caret) == self._offered_for:
            return
        before, mention = self._mention, mentions.open_mention(text, caret)
        if not mention:
            self.close()
            command = text.startswith("/") and caret == len(text) and text.isprintable()
            self.popup.show(self._complete_command(text) if command else ())
            self._completing_command = command
            return
        if not before:
            self.popup.show()
            if self.files.stale and not (self._reading and not self._reading.done()):
                self._reading = asyncio.create_task(self._read_files())
        self._offered_for, self._mention, self._accept_when_listed = (text, caret), mention, False
        self._start_search()

    def refresh(self) -> None:
        """There is more to offer. A choice that the user has moved to stays where it is."""
        if (self._completing_command or self._mention) and not self.popup.moved:
            self._offered_for, self._listed = ("", -1), None
            self.update()

    def close(self) -> None:
        """Stay closed until the text or the caret changes."""
        self._offered_for = (self._buffer.text, self._buffer.caret)
        self._mention = self._listed = None
        self._accept_when_listed = self._completing_command = False
        self.popup.show()

    def complete(self) -> None:
        """Put the current choice into the text."""
        if self._mention != self._listed:
            self._accept_when_listed = True
        elif choice := self.popup.current:
            if self._mention:
                self._buffer.replace(self._mention.start, self._buffer.caret, "")
                self._buffer.insert(choice.value)
            else:
                wants_space = not choice.runs and not choice.value.endswith(" ")
                self._buffer.set(choice.value + " " * wants_space)

    def confirm(self) -> bool:
        """Take Enter. True if the text is now ready to send."""
        if not (choice := self.popup.current):
            return True
        if self._mention:
            query = self._mention.query
            root = self.files.root
            paths = [query, *(each.path or "" for each in mentions.attachments(f"@{query}", root))]
            whole = query in self.resources or any(mentions.names_file(p, root) for p in paths)
            if whole and not self.popup.moved:
                return True
            self.complete()
            return False
        typed = self._buffer.text.strip().lower()
        in_full = any(other.value.strip().lower() == typed for other in self.popup.choices)
        if not self.popup.moved and (in_full or self._buffer.text.endswith(" ")):
            return True
        self.complete()
        return choice.runs

    async def _read_files(self) -> None:
        await asyncio.to_thread(self.files.read)
        if not self.popup.moved:
            if self._search:
                self._search.cancel()
            self._listed = self._search = None
            self._start_search()

    def _start_search(self) -> None:
        if not self._search or self._search.done():
            self._search = asyncio.create_task(self._list_files())

    async def _list_files(self) -> None:
        while self.files.ready and (mention := self._mention) and mention != self._listed:
            paths = await asyncio.to_thread(self.files.search, mention.query, self.resources)
            if mention == self._mention:
                self._listed = mention
                self.popup.show(
                    [Completion(mentions.completed(p), p, self.resources.get(p, "")) for p in paths]
                )
                if self._accept_when_listed:
                    self.complete()
                self._on_found()
