"""What a list shows of each log.

Kept in one file that is replaced whole, apart from the search index, so that it needs no lock and
never waits for indexing.
"""

import contextlib
import os
from collections import deque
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
from engine.protocol.items import AssistantItem, UserItem
from engine.protocol.settings import ModelSetting

_EXCERPT_LENGTH = 200
_OPENING_LINES = 100
_REPLIES_TRIED = 8  # the latest may hold only tool calls
_DESCRIBING_KINDS = frozenset(("header", "rename", "setting"))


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


# The outline of a line. Decoding this skips over text and images without copying them.
class _Item(Struct, gc=False):
    type: str = ""
    synthetic: str | None = None


class _Payload(Struct, gc=False):
    kind: str
    item: _Item | None = None


class _Line(Struct, gc=False):
    payload: _Payload


_decode_outline = msgspec.json.Decoder(_Line).decode


def summarise(logs: Mapping[str, os.stat_result]) -> dict[str, Summary]:
    """By file name. Reads only what was appended since the last call."""
    folder, cached, summaries, changed = paths.sessions_dir(), _load(), {}, False
    for name, stat in logs.items():
        summary = cached.get(name) or Summary()
        if not summary.progress.is_current(stat):
            try:
                with open_log(folder, name) as file:
                    summary = summary if summary.progress.only_grew(file) else Summary()
                    _read(summary.progress.unread_lines(file), summary)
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
    _read(takewhile(lambda _: not summary.title, islice(lines, _OPENING_LINES)), summary)
    summary.messages = 0  # not counted
    return summary


def _cache_path() -> Path:
    return paths.cache_dir() / "sessions-1.msgpack"


def _load() -> dict[str, Summary]:
    try:
        return msgspec.msgpack.decode(_cache_path().read_bytes(), type=dict[str, Summary])
    except (OSError, ValueError, RecursionError):
        return {}


def _read(lines: Iterable[bytes], summary: Summary) -> None:
    replies: deque[bytes] = deque(maxlen=_REPLIES_TRIED)
    for line in lines:
        if (outline := _outline(line)) is None:
            continue
        if outline.kind == "item" and (item := outline.item):
            summary.has_items = True
            if item.type == "assistant":
                summary.messages += 1
                replies.append(line)
            elif item.type == "user" and item.synthetic in (None, "steer"):
                summary.messages += 1
                if not summary.title:
                    _describe(summary, line)
        elif outline.kind in _DESCRIBING_KINDS:
            _describe(summary, line)
    summary.last_reply = next(filter(None, map(_opening, reversed(replies))), summary.last_reply)


def _outline(line: bytes) -> _Payload | None:
    try:
        return _decode_outline(line).payload
    except (ValueError, RecursionError):
        # The codec forgives more, such as a BOM or half a surrogate pair.
        entry = decode_entry(line)
        return _decode_outline(msgspec.json.encode(entry)).payload if entry else None


def _describe(summary: Summary, line: bytes) -> None:
    entry = decode_entry(line)
    match entry and entry.payload:
        case e.HeaderWritten(header):
            summary.parent, summary.cwd = header.parent_session_id, header.cwd
            summary.model, summary.owner = header.model, header.owner_session_id
        case e.Renamed(name):
            summary.name = name
        case e.SettingSet(ModelSetting(model=model)):
            summary.model = model
        case e.ItemAdded(UserItem(text=text)):
            summary.title = title_from(text)


def _opening(line: bytes) -> str:
    entry = decode_entry(line)
    match entry and entry.payload:
        case e.ItemAdded(AssistantItem() as reply):
            return " ".join(reply.text.lstrip()[:_EXCERPT_LENGTH].split())
    return ""
