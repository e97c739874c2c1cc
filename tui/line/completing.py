"""Tab completion without a popup: the matches are printed, and each Tab takes the next."""

import asyncio
from pathlib import Path

from prompt_toolkit.document import Document

from engine.prompt import mentions
from tui.commands import dispatch
from tui.completion import Completion
from tui.composer.files import FileIndex
from tui.line.frontend import LineFrontend
from tui.line.menus import numbered
from tui.line.terminal import TerminalConsole
from tui.plaintext import one_line

_LISTED = 10


class Completer:
    def __init__(self, ui: LineFrontend, console: TerminalConsole) -> None:
        self._ui = ui
        self._buffer = console.message
        self._files = FileIndex(Path())
        self._offered: list[Document] = []

    @property
    def applies(self) -> bool:
        """Whether the caret is in a command or in a file's name."""
        before = self._buffer.document.text_before_cursor
        command = before.startswith("/") and dispatch.complete(before, self._ui.session.catalog)
        return bool(self._cycling or command or mentions.open_mention(before, len(before)))

    async def complete(self) -> None:
        typed = self._buffer.document
        if self._cycling:
            following = (self._offered.index(typed) + 1) % len(self._offered)
            self._buffer.document = self._offered[following]
            return
        found = await self._matches(typed.text_before_cursor)
        if self._buffer.document != typed:
            return
        self._offered = [
            Document(each.value + typed.text_after_cursor, len(each.value)) for each in found
        ]
        if len(found) != 1:
            rows = [": ".join(filter(None, (each.label, each.description))) for each in found]
            self._ui.say(numbered([*map(one_line, rows[:_LISTED])]) or "Nothing matches.")
        if len(found) > _LISTED:
            self._ui.say(f"  and {len(found) - _LISTED} more")
        if found:
            self._buffer.document = self._offered[0]

    @property
    def _cycling(self) -> bool:
        return len(self._offered) > 1 and self._buffer.document in self._offered

    async def _matches(self, before: str) -> list[Completion]:
        if not (mention := mentions.open_mention(before, len(before))):
            return dispatch.complete(before, self._ui.session.catalog)
        return [
            Completion(before[: mention.start] + mentions.completed(path), path)
            for path in await asyncio.to_thread(self._search, mention.query)
        ]

    def _search(self, query: str) -> list[str]:
        if (cwd := Path(self._ui.session.conversation.cwd)) != self._files.root:
            self._files = FileIndex(cwd)
        if self._files.stale:
            self._files.read()
        return self._files.search(query, self._ui.session.catalog.resources)
