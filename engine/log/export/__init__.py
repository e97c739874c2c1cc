"""A session as one file to read, share or open elsewhere, with secrets masked."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Literal

from engine.errors import TillerError
from engine.log.replay import Lineage
from engine.masking import Masker
from engine.paths import private_opener, write_private

Format = Literal["md", "html", "jsonl"]
# Each has a `render`, and is imported only when chosen: two of them load a Markdown parser.
WRITERS: dict[Format, str] = {"md": "markdown", "html": "page", "jsonl": "flat_log"}


def export_session(session_id: str, format: Format, environ: Mapping[str, str]) -> str:
    writer = import_module(f"{__name__}.{WRITERS[format]}")
    try:
        lineage = Lineage(session_id)
        text: str = writer.render(lineage, _masker(lineage, environ))
    except OSError as error:
        raise TillerError(f"Cannot read session {session_id}: {error.strerror}.") from None
    return text


def format_named(word: str) -> Format | None:
    """By its name, or by a file's ending."""
    word = word.lower().removeprefix(".").replace("markdown", "md")
    return next((format for format in WRITERS if format == word), None)


def save(path: Path, text: str, how: Literal["xb", "wb", "replace"]) -> None:
    """A file that the user named may be their work, which `xb` leaves alone."""
    try:
        if how == "replace":
            return write_private(path, text.encode())
        with open(path, how, opener=private_opener) as file:
            file.write(text.encode())
    except OSError as error:
        raise TillerError(f"Cannot write {path}: {error.strerror}. Give another path.") from None


def _masker(lineage: Lineage, environ: Mapping[str, str]) -> Masker:
    """The log may hold a value from before it was known to be a secret."""
    folder = lineage.header.cwd if lineage.header else None
    masker = Masker(environ, [Path(folder)] if folder else [])
    masker.look()
    return masker
