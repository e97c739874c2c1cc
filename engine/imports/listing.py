"""What lists show of other agents' sessions. Blocking."""

from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from engine.imports.agents import conversation, search
from engine.imports.cleaning import masker_for
from engine.imports.copies import current_copies
from engine.imports.pieces import Found
from engine.imports.records import Losses
from engine.log.listing import PREVIEW_MESSAGES, message_shown
from engine.log.state import title_from
from engine.protocol.entries import ItemAdded

_PREVIEWED_BYTES = 20 << 20
_TITLE_CHARACTERS = 4000  # are masked, before the title is cut from them


class Listed(NamedTuple):
    found: Found
    title: str
    imported_as: str | None  # the session that has all of it


def list_importable(cwd: Path, environ: Mapping[str, str]) -> tuple[list[Listed], list[str]]:
    """Newest first, and what could not be read."""
    sessions, problems = search(cwd, environ)
    if not sessions:
        return [], problems
    mask, copies = masker_for(cwd, environ).mask, current_copies(sessions)
    titles = (title_from(mask(each.title[:_TITLE_CHARACTERS])) for each in sessions)
    return [Listed(f, t, copies.get(f)) for f, t in zip(sessions, titles, strict=True)], problems


def preview(found: Found, environ: Mapping[str, str]) -> list[tuple[str, str]]:
    """The role and text of the last few messages, or of the first if it is too long to read now."""
    last = deque([("user", found.title)], PREVIEW_MESSAGES)
    if found.size <= _PREVIEWED_BYTES:
        items = (p.item for p in conversation(found, Losses()) if isinstance(p, ItemAdded))
        last = deque(filter(None, map(message_shown, items)), PREVIEW_MESSAGES)
    mask = masker_for(Path(found.cwd), environ).mask
    return [(role, mask(text)) for role, text in last]
