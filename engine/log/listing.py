"""Finding stored sessions. Everything here blocks, and is safe from any thread or process."""

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from engine.log import files
from engine.log.codec import decode_entry
from engine.log.index.progress import stored_logs
from engine.log.index.summaries import Summary, glance, summarise
from engine.log.replay import Lineage
from engine.protocol.entries import BranchMoved, ItemAdded
from engine.protocol.items import AssistantItem, Item, UserItem
from engine.protocol.views import SessionRow

PREVIEW_MESSAGES = 6
_PREVIEW_LENGTH = 2000
_TAIL_SIZES = (1 << 16, 1 << 20, 1 << 24)


def list_sessions(cwd: Path | None = None, *, roughly: bool = False) -> list[SessionRow]:
    """Newest first. With `cwd`, only the sessions of that folder.

    `roughly` reads no log beyond its first prompt, so a name or a count may be old or missing.
    """
    logs = stored_logs(".jsonl", ".ancestor")
    summaries, rows = (glance if roughly else summarise)(logs), []
    for name in sorted(summaries, key=lambda name: (logs[name].st_mtime_ns, name), reverse=True):
        id, _, suffix = name.rpartition(".")
        own = summaries[name]
        if suffix != "jsonl" or own.owner or (cwd is not None and own.cwd != str(cwd)):
            continue
        if own.has_items or own.name or own.parent or files.draft_path(id).exists():
            row = SessionRow(
                id=id,
                name=own.name,
                cwd=own.cwd,
                title=own.name or own.title or _inherited_title(own, summaries),
                model=own.model,
                branch=own.branch or _inherited_branch(own, summaries),
                updated_at_ms=logs[name].st_mtime_ns // 1_000_000,
                messages=own.messages,
                excerpt=own.last_reply,
            )
            rows.append(row)
    return rows


def search_sessions(query: str, cwd: Path | None = None) -> list[SessionRow]:
    """Those with a word that starts with each word of the query, newest first."""
    if not query.strip():
        return list_sessions(cwd)
    from engine.log.index import fulltext

    excerpts = fulltext.search(query)
    return [
        replace(row, excerpt=excerpt)
        for row in list_sessions(cwd)
        if (excerpt := excerpts.get(f"{row.id}.jsonl"))
    ]


def session_preview(id: str) -> list[tuple[str, str]]:
    """The role and text of the last few messages, oldest first."""
    try:
        for size in _TAIL_SIZES:
            if len(messages := _messages(_tail_backwards(id, size))) == PREVIEW_MESSAGES:
                break
        # Straight after a fork or a rewind, only a replay can tell which messages came last.
        return messages or _messages(reversed(Lineage(id).replay().history.items))
    except OSError:
        return []


def _inherited_title(fork: Summary, summaries: Mapping[str, Summary]) -> str:
    return next(filter(None, (each.name or each.title for each in _ancestors(fork, summaries))), "")


def _inherited_branch(fork: Summary, summaries: Mapping[str, Summary]) -> str:
    return next(filter(None, (each.branch for each in _ancestors(fork, summaries))), "")


def _ancestors(fork: Summary, summaries: Mapping[str, Summary]) -> Iterator[Summary]:
    seen = set()
    while (id := fork.parent) and id not in seen:
        seen.add(id)
        yield (fork := summaries.get(f"{id}.jsonl") or summaries.get(f"{id}.ancestor") or Summary())


def _tail_backwards(id: str, size: int) -> Iterator[Item]:
    with files.log_path(id).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        lines = file.readlines()
    for entry in filter(None, map(decode_entry, reversed(lines))):
        if isinstance(entry.payload, BranchMoved):
            return
        if isinstance(entry.payload, ItemAdded):
            yield entry.payload.item


def message_shown(item: Item) -> tuple[str, str] | None:
    if isinstance(item, UserItem) and item.typed:
        return "user", item.text[:_PREVIEW_LENGTH]
    if isinstance(item, AssistantItem) and item.text.strip():
        return "assistant", item.text[:_PREVIEW_LENGTH]
    return None


def _messages(newest_first: Iterator[Item]) -> list[tuple[str, str]]:
    return list(islice(filter(None, map(message_shown, newest_first)), PREVIEW_MESSAGES))[::-1]
