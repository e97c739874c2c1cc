"""`remember`: the model's way to leave a note for later sessions."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from engine.session.history.context import NOTES_TOOL
from engine.tools.needs import Need, Uses
from engine.tools.tool import Arguments, Context, Output, Tool
from engine.tools.verdicts import RunOptions


class Note(Arguments):
    note: str = ""
    replaces: str = ""


class Remember(Tool[Note]):
    name, arguments = NOTES_TOOL, Note
    description = (
        "Keep a one-line note for later sessions in this repository: a lasting fact or wish that "
        "its files don't show. replaces drops the note that holds those words."
    )
    aliases: ClassVar = {"fact": "note", "text": "note", "content": "note"}

    def needs(self, args: Note, context: Context) -> Sequence[Need]:
        return [Uses(asks=False)]

    async def run(self, args: Note, context: Context, options: RunOptions) -> Output:
        from engine.extensions.notes import change

        note = context.masker.mask(args.note)
        return Output(await asyncio.to_thread(change, context.workspace.cwd, note, args.replaces))
