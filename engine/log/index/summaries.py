"""What a list shows of each log.

Kept in one file that is replaced whole, apart from the search index, so that it needs no lock and
never waits for indexing.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping
from itertools import islice, takewhile
from pathlib import Path

import msgspec
from msgspec import Struct, field

from engine import paths
from engine.log.codec import decode_entry
from engine.log.index.progress import Progress, open_log
from engine.log.state import title_from
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, Item, UserItem
from engine.protocol.settings import ModelSetting

_EXCERPT_LENGTH = 200
_OPENING_LINES = 100


class Summary(Struct, array_like=True):
    progress: Progress = field(default_factory=Progress)
    parent: str | None = None
    cwd: str | None = None
    model: str = ""
    name: str | None = None
    title: str = ""
    last_reply: str = ""
    has_items: bool = False
    messages: int = 0
    owner: str | None = None
    branch: str = ""


def summarise(logs: Mapping[str, os.stat_result]) -> dict[str, Summary]:
    """By file name. Reads only what was appended since the last call."""
    folder, cached, summaries, changed = paths.sessions_dir(), _load(), {}, False
    for name, stat in logs.items():
        summary = cached.get(name) or Summary()
        if not summary.progress.is_current(stat):
            try:
                with open_log(folder, name) as file:
                    summary = summary if summary.progress.only_grew(file) else Summary()
                    _read(summary.progress.unread(file), summary)
            except OSError:
                continue
            changed = True
        summaries[name] = summary
    if changed or len(summaries) != len(cached):
        with contextlib.suppress(OSError):
            paths.write_private(_cache_path(), msgspec.msgpack.encode(summaries))
    return summaries


def glance(logs: Mapping[str, os.stat_result]) -> dict[str, Summary]:
    """Quick whatever the logs' sizes: what was last known of each, or else what its start says."""
    folder, cached, summaries = paths.sessions_dir(), _load(), {}
    for name, stat in logs.items():
        known = cached.get(name)
        if known and (known.title or known.progress.is_current(stat)):
            summaries[name] = known
            continue
        with contextlib.suppress(OSError), open_log(folder, name) as file:
            summaries[name] = _from_start(file)
    return summaries


def _from_start(lines: Iterable[bytes]) -> Summary:
    summary = Summary()
    entries = filter(None, map(decode_entry, islice(lines, _OPENING_LINES)))
    _read(takewhile(lambda _: not summary.title, entries), summary)
    summary.messages = 0  # not counted
    return summary


def _cache_path() -> Path:
    return paths.cache_dir() / "sessions-1.msgpack"


def _load() -> dict[str, Summary]:
    try:
        return msgspec.msgpack.decode(_cache_path().read_bytes(), type=dict[str, Summary])
    except (OSError, ValueError, RecursionError):
        return {}


def _read(entries: Iterable[e.Entry], summary: Summary) -> None:
    for entry in entries:
        match entry.payload:
            case e.ItemAdded(item=item):
                _count(item, summary)
            case e.HeaderWritten(header):
                summary.parent, summary.cwd = header.parent_session_id, header.cwd
                summary.model, summary.owner = header.model, header.owner_session_id
            case e.Renamed(name):
                summary.name = name
            case e.GitBranchSeen(name):
                summary.branch = name
            case e.SettingSet(ModelSetting(model=model)):
                summary.model = model


def _count(item: Item, summary: Summary) -> None:
    summary.has_items = True
    if isinstance(item, AssistantItem):
        summary.messages += 1
        if opening := item.text.lstrip()[:_EXCERPT_LENGTH]:  # It may hold only tool calls.
            summary.last_reply = " ".join(opening.split())
    elif isinstance(item, UserItem) and item.typed:
        summary.messages += 1
        summary.title = summary.title or title_from(item.text)
