"""What `edit` and `write` share: a file's text, exact to the byte, and its replacement."""

import asyncio
import io
import threading
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from engine.decoding import (
    BOM,
    UTF8,
    EncodingName,
    as_shown,
    codec_for,
    decode_exactly,
    encode,
    is_utf8,
)
from engine.masking import find_mask
from engine.protocol.items import FileSeen
from engine.tools.needs import Need, Writes
from engine.tools.reading import read_whole
from engine.tools.seen import digest, name_of
from engine.tools.tool import Arguments, Context, Output, PathName, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions
from engine.tools.workspace import SCRATCHPAD_VARIABLE, real

_ONE_AT_A_TIME = threading.Lock()  # sessions share files, and a cancelled call's thread runs on


class FileArguments(Arguments, kw_only=True):
    path: PathName
    encoding: EncodingName = ""


class _Change(NamedTuple):
    old: str | None
    new: str
    data: bytes


F = TypeVar("F", bound=FileArguments)


class FileChanger(Tool[F]):
    replaces_all = False  # so the model must have seen the file, and knows it afterwards

    @abstractmethod
    def change(self, args: F, old: str | None) -> str:
        """The new text. `old` is None if there is no such file."""

    def survives_changes(self, args: F) -> bool:
        """Whether the call still does just what was approved, if the file has changed since."""
        return False

    def needs(self, args: F, context: Context) -> Sequence[Need]:
        return [Writes(context.workspace.locate(args.path))]

    def targets(self, args: F, context: Context) -> list[Path]:
        return [real(context.workspace.locate(args.path))]

    def preview(self, args: F, context: Context) -> Preview:
        (path,) = self.targets(args, context)
        name, data = context.workspace.show(path), _load(path)
        # A loop's scratchpad is the model's own, and comes to it in each prompt.
        is_notes = str(path) == context.workspace.environ.get(SCRATCHPAD_VARIABLE)
        if self.replaces_all and data and not is_notes:
            known_as = name_of(path, context.workspace)
            if objection := context.seen.objection(known_as, digest(data)):
                raise ToolError(objection)
        change = self._work_out(args, name, data)
        verb = "Create" if data is None else self.name.capitalize()
        return Preview(f"{verb} {name}", diff=_diff(name, change), basis=_version(data))

    async def run(self, args: F, context: Context, options: RunOptions) -> Output:
        return await asyncio.to_thread(self._apply, args, context, options.basis)

    def _apply(self, args: F, context: Context, basis: str | None) -> Output:
        from engine.writing import write_file

        (path,) = self.targets(args, context)
        name = context.workspace.show(path)
        with _ONE_AT_A_TIME:
            data = _load(path)
            stale = basis not in (None, version := _version(data))
            if stale and not self.survives_changes(args):
                raise ToolError(f"{name} changed after this call was reviewed. Read it again.")
            change = self._work_out(args, name, data)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, io.BytesIO(change.data))
        note = " It had changed since this call was reviewed; those changes were kept." * stale
        done = "Created" if data is None else "Updated"
        edit_of = None if self.replaces_all else version
        seen = FileSeen(name_of(path, context.workspace), digest(change.data), edit_of=edit_of)
        return Output(f"{done} {name}.{note}", diff=_diff(name, change), seen=seen)

    def _work_out(self, args: F, name: str, data: bytes | None) -> _Change:
        codec = codec_for(data or b"", args.encoding)
        if data and codec != codec_for(data) == UTF8 and is_utf8(decode_exactly(data, UTF8, name)):
            raise ToolError(f"{name} is in UTF-8, not {codec}. Leave `encoding` out.")
        old = None if data is None else decode_exactly(data, codec, name)
        new = self.change(args, old)
        return _Change(old, new, encode(new, codec, name))


def refuse_masks(text: str) -> None:
    if mask := find_mask(text):
        raise ToolError(
            f"The new text holds {mask}, which stands for a secret that you cannot see. "
            "Writing it would destroy the real value. Use edit on the text around it."
        )


def _load(path: Path) -> bytes | None:
    try:
        data = read_whole(path)
    except FileNotFoundError:
        return None
    if data is None:
        raise ToolError(f"{path.name} is over the limit of 20 MB. Change it with bash.")
    return data


def _version(data: bytes | None) -> str:
    return "absent" if data is None else digest(data)


def _diff(name: str, change: _Change) -> str:
    from engine.line_diff import hunks

    was = "/dev/null" if change.old is None else f"a/{name}"
    text = f"--- {was}\n+++ b/{name}\n{hunks(change.old or '', change.new)}"
    return as_shown(text.replace("\r\n", "\n").replace(BOM, ""))
