"""A session as one file to read, share or open elsewhere, with secrets masked."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Literal

from engine.errors import TillerError
from engine.log.replay import Lineage
from engine.masking import Masker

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


def _masker(lineage: Lineage, environ: Mapping[str, str]) -> Masker:
    """The log may hold a value from before it was known to be a secret."""
    folder = lineage.header.cwd if lineage.header else None
    masker = Masker(environ, [Path(folder)] if folder else [])
    masker.look()
    return masker
