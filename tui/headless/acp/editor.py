"""One session's line to the editor: updates in order, choices, and its buffers."""

import asyncio
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from acp import Client, RequestError, schema
from pydantic import ValidationError

from tui.headless.acp.content import Json

_GONE_WRONG = (RequestError, ValidationError, ConnectionError)


class Option(NamedTuple):
    value: str
    label: str
    kind: Any = "allow_once"


class Editor:
    def __init__(self, connection: Client, offers: schema.ClientCapabilities) -> None:
        self.session_id = ""
        self.knows_session = asyncio.Event()  # Nothing may be sent before it does.
        self._connection = connection
        self._files = offers.fs or schema.FileSystemCapabilities()
        self.takes_forms = bool(offers.elicitation and offers.elicitation.form is not None)
        self._updates: asyncio.Queue[Any] = asyncio.Queue()

    @property
    def has_buffers(self) -> bool:
        return bool(self._files.read_text_file)

    def send(self, update: Json) -> None:
        self._updates.put_nowait(update)

    async def run(self) -> None:
        await self.knows_session.wait()
        while True:
            update = await self._updates.get()
            try:
                with suppress(ConnectionError):
                    await self._connection.session_update(session_id=self.session_id, update=update)
            finally:
                self._updates.task_done()

    async def flushed(self) -> None:
        await self.knows_session.wait()
        await self._updates.join()

    async def choose(self, call: Json, options: Sequence[Option]) -> str | None:
        """The protocol's one way to ask that every editor has. Only an offered answer counts."""
        await self.flushed()
        offered = [schema.PermissionOption(option_id=v, name=n, kind=k) for v, n, k in options]
        try:
            answer = await self._connection.request_permission(
                session_id=self.session_id,
                tool_call=schema.ToolCallUpdate.model_validate(call),
                options=offered,
            )
        except _GONE_WRONG:
            return None
        chosen = getattr(answer.outcome, "option_id", None)
        return chosen if chosen in [option.value for option in options] else None

    async def words(self, question: str) -> str | None:
        await self.flushed()
        form = {
            "type": "object",
            "properties": {"answer": {"type": "string"}},
            "required": ["answer"],
        }
        mode = schema.ElicitationFormSessionMode.model_validate(
            {"sessionId": self.session_id, "requestedSchema": form}
        )
        with suppress(*_GONE_WRONG):
            answer = await self._connection.create_elicitation(message=question, mode=mode)
            return str((getattr(answer, "content", None) or {}).get("answer", "")) or None
        return None

    async def unsaved(self, path: str, *, save: bool) -> str | None:
        """The file's text in the editor, if that is not what is on disk. `save` has it saved."""
        with suppress(*_GONE_WRONG, OSError):
            answer = await self._connection.read_text_file(session_id=self.session_id, path=path)
            held = await asyncio.to_thread(_unless_on_disk, Path(path), answer.content)
            if held is None or not (save and self._files.write_text_file):
                return held
            await self._connection.write_text_file(
                session_id=self.session_id, path=path, content=held
            )
        return None


def _unless_on_disk(path: Path, held: str) -> str | None:
    """Editors drop a BOM and unify line ends, and Neovim leaves out the last line's end.

    Text in another encoding cannot be compared.
    """
    if not os.path.isfile(path):
        return held or None
    try:
        saved = path.read_text("utf-8-sig")
    except UnicodeError:
        return None
    plain = re.sub(r"\r\n?", "\n", held.removeprefix("\ufeff"))
    if saved in (plain, f"{plain}\n"):
        return None
    lacks_end = held and saved.endswith("\n") and not plain.endswith("\n")
    return held + ("\r\n" if "\r\n" in held else "\n") if lacks_end else held
