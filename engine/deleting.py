"""Deleting a session from every place that holds its words or files. Blocking."""

import contextlib
import os
import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engine import paths
from engine.errors import TillerError
from engine.log import deletion, files
from engine.log.codec import decode_entry
from engine.log.deletion import Remains
from engine.log.index import fulltext
from engine.log.index.progress import stored_logs
from engine.log.index.summaries import summarise
from engine.prompt import history
from engine.prompt.marks import plain
from engine.protocol import entries as e
from engine.protocol.items import UserItem
from engine.snapshots import pruning

# Files in the cache whose names do not say whose they are: pasted images, and 0.1.0's output.
_CACHED = re.compile(r"/(clipboard/[0-9a-f]{8}\.png|output/(?:job-|page-)?[0-9a-f]{12}\.\w{3})")


@dataclass
class _Traces:
    """What the logs lead to."""

    typed: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)
    cached: set[str] = field(default_factory=set)
    loops: list[Path] = field(default_factory=list)

    def read(self, log: Remains) -> None:
        for line, needed in log.lines():
            if not needed:
                self.cached.update(_CACHED.findall(line.decode(errors="replace")))
            if not (entry := decode_entry(line)):
                continue
            self.typed.update(text.strip() for text in _typed(entry.payload))
            match entry.payload:
                case e.FilesSaved(change=change, snapshot=snapshot) if not needed:
                    self.changes |= {change, snapshot}
                case e.LoopStarted() if log.header and log.header.cwd:
                    self.loops.append(paths.loop_dir(Path(log.header.cwd), entry.id))
                    self.loops.append(Path(os.path.realpath(paths.loop_spares(entry.id))))

    def holds_prompt(self, written: str) -> bool:
        text = plain(written).strip()
        if text in self.typed or (text[:1] == "!" and text.lstrip("!").strip() in self.typed):
            return True
        argument = "".join(text.split(maxsplit=1)[1:]) if text[:1] == "/" else ""
        return bool(argument) and any(argument in each for each in self.typed)


def delete_session(id: str) -> None:
    """What its forks inherit stays, until the last of them is deleted."""
    try:
        with paths.locked(paths.data_dir() / "deleting.lock"):
            deletion.retire(id)
            remains = deletion.find_remains()
            _forget(remains)
            for log in remains:  # Last, since they say what else there is to delete.
                log.trim()
        summarise(stored_logs(".jsonl", ".ancestor"))
        fulltext.forget_deleted()
    except (OSError, sqlite3.Error) as error:
        name, why = getattr(error, "filename", None), getattr(error, "strerror", None)
        raise TillerError(f"Cannot delete {name or f'all of {id}'}: {why or error}.") from None


def _forget(remains: Sequence[Remains]) -> None:
    traces = _Traces()
    for log in remains:
        traces.read(log)
    unsent = history.forget({log.id for log in remains}, traces.holds_prompt)
    for log in remains:
        with contextlib.suppress(FileNotFoundError):
            unsent.append(files.draft_path(log.id).read_text(errors="replace"))
        saved = paths.cache_dir().glob(f"output/{paths.output_prefix(log.id)}*")
        _remove(path for path in saved if not log.names(path.name))
    traces.cached.update(name for text in unsent for name in _CACHED.findall(plain(text)))
    _remove(paths.cache_dir() / name for name in traces.cached)
    for log in remains:
        _remove(files.sidecars(log.id))
    for folder in traces.loops:
        if folder.is_dir() and os.path.realpath(folder) == str(folder):  # Commands can write there.
            shutil.rmtree(folder)
    pruning.forget([log.id for log in remains if not log.needed], traces.changes)


def _remove(doomed: Iterable[Path]) -> None:
    for path in doomed:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def _typed(payload: e.Payload) -> Iterator[str]:
    match payload:
        case e.ItemAdded(UserItem() as item) if item.typed:
            yield item.text
        case e.MessageQueued(message) | e.LoopGuided(message):
            yield message.text
        case e.UserShellSet(str(text)) | e.Renamed(text) | e.Noted(text):
            yield text
        case e.CommentSet(comment):
            yield comment.text
        case e.LoopStarted(spec):
            yield spec.objective
