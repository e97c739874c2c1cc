"""Works out what a patch does to each file, then does all of it or none."""

import io
import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from engine.decoding import STRAY_BYTE, UTF8, codec_for, decode_exactly, encode
from engine.tools.changing import load, refuse_masks, refuse_to_ruin
from engine.tools.misses import nearest_text, no_such_path
from engine.tools.patch.hunks import Miss, apply_hunks
from engine.tools.patch.language import Hunk, Operation
from engine.tools.tool import Context, ToolError
from engine.tools.workspace import real


class File(Struct):
    """None stands for no file. A link that is removed holds where it leads."""

    old: bytes | None
    new: bytes | None
    is_link: bool = False
    source: Path | None = None  # the file that `new` is an edit of
    mode: int | None = None  # that of a file which was moved here


def entry(path: Path) -> Path:
    """The path in a real folder: a link itself, rather than what it leads to."""
    return real(path.parent) / path.name


class Plan:
    """Blocking. Each operation sees what those before it have done."""

    def __init__(self, operations: Sequence[Operation], folder: Path, context: Context) -> None:
        self.files: dict[Path, File] = {}
        self._folder, self._context = folder, context
        for operation in operations:
            match operation.kind:
                case "Add":
                    self._add(operation)
                case "Delete":
                    self._delete(operation.path)
                case _:
                    self._update(operation)

    def carry_out(self) -> None:
        undo: list[Callable[[], object]] = []
        try:
            set_aside = self._change(undo)
        except OSError as error:
            why = f"{error.strerror}: {self._shown(error.filename or '.')}."
            stuck = [str(failure) for step in reversed(undo) if (failure := _failure_of(step))]
            if stuck:
                raise ToolError(
                    f"{why} Part of the patch could not be undone: {stuck[0]}"
                ) from None
            raise ToolError(f"No file was changed. {why}") from None
        for path in set_aside:
            path.unlink()

    def _change(self, undo: list[Callable[[], object]]) -> list[Path]:
        """Files to remove are only renamed, so that they can come back with all that they had."""
        from engine.writing import make_folder, sync_names, write_file

        set_aside = []
        for path, file in self.files.items():
            if file.old is not None and (file.new is None or file.is_link):
                set_aside.append(path.rename(path.with_name(f".tiller-{os.urandom(6).hex()}.tmp")))
                undo.append(partial(set_aside[-1].rename, path))
        for path, file in self.files.items():
            if file.new is None or (file.new == file.old and not file.is_link):
                continue
            for folder in [up for up in reversed(path.parents) if not up.is_dir()]:
                make_folder(folder)
                undo.append(folder.rmdir)
            if file.old is None or file.is_link:
                write_file(path, io.BytesIO(file.new), mode=file.mode)
                undo.append(path.unlink)
            else:
                write_file(path, io.BytesIO(file.new))
                undo.append(partial(write_file, path, io.BytesIO(file.old)))
        sync_names(set_aside)
        return set_aside

    def _open(self, name: str, *, follow: bool = True) -> tuple[Path, File]:
        path = entry(self._folder / name)
        if follow and path not in self.files:
            path = real(path)
        if path not in self.files:
            is_link, data = path.is_symlink(), None
            with suppress(NotADirectoryError):
                data = os.readlink(bytes(path)) if is_link else load(path)
            self.files[path] = File(data, data, is_link, source=path)
        return path, self.files[path]

    def _add(self, operation: Operation) -> None:
        _, file = self._open(operation.path)
        old = (file.old or b"").decode(UTF8, "surrogateescape")
        (hunk,) = self._unmasked(operation.hunks, old)
        text = "".join(f"{line}\n" for line in hunk.side("+"))
        if codec_for(file.old or b"") == UTF8 and STRAY_BYTE.search(old):
            refuse_to_ruin(old, text)
        file.new, file.source = encode(text, UTF8, operation.path), None

    def _delete(self, name: str) -> None:
        _, file = self._open(name, follow=False)
        if file.new is None:
            raise no_such_path(self._shown(name), self._context)
        file.new, file.source = None, None

    def _update(self, operation: Operation) -> None:
        name = self._shown(operation.path)
        path, file = self._open(operation.path)
        if file.new is None:
            raise no_such_path(name, self._context, "`*** Add File:` creates one.")
        old = decode_exactly(file.new, codec := codec_for(file.new), name)
        hunks = self._unmasked(operation.hunks, old)
        if STRAY_BYTE.search(old):
            added = (line for hunk in hunks for sign, line in hunk.lines if sign == "+")
            refuse_to_ruin(old, "".join(added))
        try:
            new = encode(apply_hunks(old, hunks), codec, name)
        except Miss as miss:
            number = next(at for at, hunk in enumerate(hunks, 1) if hunk is miss.hunk)
            why = self._explain(miss, old, path)
            raise ToolError(f"No file was changed. Hunk {number} of {name} {why}") from None
        goal, moved = self._open(operation.moved_to) if operation.moved_to else (path, file)
        if goal != path:
            with suppress(OSError):
                moved.mode = file.mode or stat.S_IMODE(path.stat().st_mode)
            moved.source = file.source
            self._delete(operation.path)
        moved.new = new

    def _explain(self, miss: Miss, text: str, path: Path) -> str:
        hunk = miss.hunk
        if list(miss.lines) == [hunk.place] and miss.elsewhere is None:
            if miss.lines[0].startswith("-") and miss.lines[0].count("@@"):
                return "has line numbers. After @@ comes nothing, or a line of the file."
            near = nearest_text(miss.lines[0], text, path, self._context)
            return f"has an @@ line that is no whole line of the file. {near}"
        if miss.elsewhere is None:
            near = nearest_text("\n".join(miss.lines), text, path, self._context)
            return f"does not match. {near}"
        if hunk.at_end:
            return "is not at the end of the file. Leave out `*** End of File`."
        return (
            f"matches at line {miss.elsewhere + 1}, but must come after its @@ line and after the "
            "hunk before it. Give hunks in order, without overlap, and do not repeat the @@ line."
        )

    def _unmasked(self, hunks: Sequence[Hunk], held: str) -> list[Hunk]:
        """A mask that was written as it is would destroy the value that it stands for."""

        def restored(sign: str, line: str) -> tuple[str, str]:
            line = self._context.masker.restore(line, held) if "«" in line else line
            if sign == "+":
                refuse_masks(line)
            return sign, line

        return [
            structs.replace(
                hunk,
                place=hunk.place and restored(" ", hunk.place)[1],
                lines=[restored(*line) for line in hunk.lines],
            )
            for hunk in hunks
        ]

    def _shown(self, name: str) -> str:
        return self._context.workspace.show(self._folder / name)


def _failure_of(step: Callable[[], object]) -> OSError | None:
    try:
        step()
    except OSError as error:
        return error
    return None
