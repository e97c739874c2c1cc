"""What `edit` and `write` share: a file's text, exact to the byte, and its replacement."""

import asyncio
import os
import re
import stat
import threading
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from engine.masking import find_mask
from engine.tools.needs import Need, Writes
from engine.tools.reading import open_regular
from engine.tools.tool import Arguments, Context, Output, PathName, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions
from engine.tools.workspace import real

FILE_BYTES = 20_000_000
BOM = "\ufeff"
_ONE_AT_A_TIME = threading.Lock()  # sessions share files, and a cancelled call's thread runs on


class FileArguments(Arguments):
    path: PathName


F = TypeVar("F", bound=FileArguments)


class FileChanger(Tool[F]):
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
        name, old = context.workspace.show(path), _load(path)
        verb = "Create" if old is None else self.name.capitalize()
        diff = _diff(name, old, self.change(args, old))
        return Preview(f"{verb} {name}", diff=diff, basis=_digest(old))

    async def run(self, args: F, context: Context, options: RunOptions) -> Output:
        return await asyncio.to_thread(self._apply, args, context, options.basis)

    def _apply(self, args: F, context: Context, basis: str | None) -> Output:
        (path,) = self.targets(args, context)
        name = context.workspace.show(path)
        with _ONE_AT_A_TIME:
            old = _load(path)
            stale = basis not in (None, _digest(old))
            if stale and not self.survives_changes(args):
                raise ToolError(f"{name} changed after this call was reviewed. Read it again.")
            new = self.change(args, old)
            _replace(path, new.encode(errors="surrogateescape"))
        note = " It had changed since this call was reviewed; those changes were kept." * stale
        done = "Created" if old is None else "Updated"
        return Output(f"{done} {name}.{note}", diff=_diff(name, old, new))


def refuse_masks(text: str) -> None:
    if mask := find_mask(text):
        raise ToolError(
            f"The new text holds {mask}, which stands for a secret that you cannot see. "
            "Writing it would destroy the real value. Use edit on the text around it."
        )


def with_ending(text: str, ending: str) -> str:
    return re.sub(r"\r?\n", ending, text)


def _load(path: Path) -> str | None:
    try:
        file = open_regular(path)
    except FileNotFoundError:
        return None
    with file:
        if os.fstat(file.fileno()).st_size > FILE_BYTES:
            raise ToolError(f"{path.name} is over the limit of 20 MB. Change it with bash.")
        return file.read().decode(errors="surrogateescape")


def _digest(text: str | None) -> str:
    from hashlib import sha256

    return "absent" if text is None else sha256(text.encode(errors="surrogateescape")).hexdigest()


def _replace(path: Path, data: bytes) -> None:
    before = path.stat() if path.exists() else None
    if before and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".tiller-{os.urandom(4).hex()}.tmp")
    try:
        with scratch.open("xb") as file:
            if before:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _diff(name: str, old: str | None, new: str) -> str:
    from engine.line_diff import hunks

    was = "/dev/null" if old is None else f"a/{name}"
    text = f"--- {was}\n+++ b/{name}\n{hunks(old or '', new)}"
    text = text.replace("\r\n", "\n").replace(BOM, "")
    return text.encode(errors="surrogateescape").decode(errors="replace")
