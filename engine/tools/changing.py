"""What the tools that change files share: a file's text, exact to the byte, and its replacement."""

import asyncio
import io
import threading
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from engine.decoding import (
    BOM,
    NAME_THE_ENCODING,
    UNDECODABLE,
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

ONE_AT_A_TIME = threading.Lock()  # sessions share files, and a cancelled call's thread runs on


class FileArguments(Arguments, kw_only=True):
    path: PathName
    encoding: EncodingName = ""


class _Change(NamedTuple):
    old: str | None
    new: str
    data: bytes


class NotThere(ToolError):
    """The file is missing, or `wanted` is not in its `text`."""

    def __init__(self, said: str, wanted: str = "", text: str | None = None) -> None:
        super().__init__(said)
        self._wanted, self._text = wanted, text

    def explained(self, name: str, context: Context) -> ToolError:
        from engine.tools.misses import nearest_text, no_such_path

        if self._text is None:
            return no_such_path(name, context, str(self))
        path = context.workspace.locate(name)
        return ToolError(f"{self} {nearest_text(self._wanted, self._text, path, context)}")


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
        name, data = context.workspace.show(path), load(path)
        if self.replaces_all:
            require_seen(path, data, context)
        change = self._work_out(args, name, data, context)
        verb = "Create" if data is None else self.name.capitalize()
        diff = unified_diff(name, change.old, change.new)
        return Preview(f"{verb} {name}", diff=diff, basis=version(data))

    async def run(self, args: F, context: Context, options: RunOptions) -> Output:
        return await asyncio.to_thread(self._apply, args, context, options.basis)

    def _apply(self, args: F, context: Context, basis: str | None) -> Output:
        from engine.tools.syntax import breakage
        from engine.writing import make_folder, write_file

        (path,) = self.targets(args, context)
        name = context.workspace.show(path)
        with ONE_AT_A_TIME:
            data = load(path)
            stale = basis not in (None, found := version(data))
            if stale and not self.survives_changes(args):
                raise ToolError(f"{name} changed after this call was reviewed. Read it again.")
            change = self._work_out(args, name, data, context)
            make_folder(path.parent)
            write_file(path, io.BytesIO(change.data))
        note = " It had changed since this call was reviewed; those changes were kept." * stale
        note += breakage(name, change.old, change.new)
        done = "Created" if data is None else "Updated"
        edit_of = None if self.replaces_all else found
        seen = FileSeen(name_of(path, context.workspace), digest(change.data), edit_of=edit_of)
        diff = unified_diff(name, change.old, change.new)
        return Output(f"{done} {name}.{note}", diff=diff, seen=seen)

    def _work_out(self, args: F, name: str, data: bytes | None, context: Context) -> _Change:
        codec = codec_for(data or b"", args.encoding)
        if data and codec != codec_for(data) == UTF8 and is_utf8(decode_exactly(data, UTF8, name)):
            raise ToolError(f"{name} is in UTF-8, not {codec}. Leave `encoding` out.")
        old = None if data is None else decode_exactly(data, codec, name)
        try:
            new = self.change(args, old)
        except NotThere as miss:
            raise miss.explained(args.path, context) from None
        return _Change(old, new, encode(new, codec, name))


def require_seen(path: Path, data: bytes | None, context: Context) -> None:
    """Before all of a file is replaced."""
    # A loop's scratchpad is the model's own, and comes to it in each prompt.
    if not data or str(path) == context.workspace.environ.get(SCRATCHPAD_VARIABLE):
        return
    if objection := context.seen.objection(name_of(path, context.workspace), digest(data)):
        raise ToolError(objection)


def refuse_to_ruin(text: str, new: str) -> None:
    """Before `new` goes into a text that has stray bytes."""
    if UNDECODABLE in new:
        raise ToolError(
            "This file is not UTF-8, and the edit would ruin the characters shown as "
            f"{UNDECODABLE}. {NAME_THE_ENCODING}"
        )
    if not new.isascii() and not is_utf8(text):
        raise ToolError(
            f"This file is not UTF-8, and the new text would mix that in. {NAME_THE_ENCODING}"
        )


def refuse_masks(text: str) -> None:
    if mask := find_mask(text):
        raise ToolError(
            f"The new text holds {mask}, which stands for a secret that you cannot see. "
            "Writing it would destroy the real value. Use edit on the text around it."
        )


def load(path: Path) -> bytes | None:
    try:
        data = read_whole(path)
    except FileNotFoundError:
        return None
    if data is None:
        raise ToolError(f"{path.name} is over the limit of 20 MB. Change it with bash.")
    return data


def version(data: bytes | None) -> str:
    return "absent" if data is None else digest(data)


def unified_diff(name: str, old: str | None, new: str | None) -> str:
    from engine.line_diff import hunks

    was = "/dev/null" if old is None else f"a/{name}"
    now = "/dev/null" if new is None else f"b/{name}"
    text = f"--- {was}\n+++ {now}\n{hunks(old or '', new or '')}"
    return as_shown(text.replace("\r\n", "\n").replace(BOM, ""))
