"""Finds the project's files by a few letters of their path. It blocks: call it in a thread."""

import os
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

MAX_FILES = 200_000
MAX_MATCHES = 50
_STALE_AFTER = 5.0
_SLICE = 2000  # rapidfuzz holds the GIL, so it gets a little at a time


class FileIndex:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries: tuple[list[str], list[str], list[str]] = ([], [], [])
        self._read_at: float | None = None

    @property
    def ready(self) -> bool:
        return self._read_at is not None

    @property
    def stale(self) -> bool:
        return self._read_at is None or time.monotonic() - self._read_at > _STALE_AFTER

    def read(self) -> None:
        from engine.tools.walk import project_files

        found = set(islice(project_files(self.root), MAX_FILES))
        folders = {path.rpartition("/")[0] for path in found}
        while folders := folders - {""}:
            found.update(f"{folder}/" for folder in folders)
            folders = {folder.rpartition("/")[0] for folder in folders}
        # Shallow and short first, so that a search can stop at its first matches.
        ranked: dict[tuple[int, int], list[str]] = {}
        for path in found:
            ranked.setdefault((path.count("/", 0, -1), len(path)), []).append(path)
        paths = [path for rank in sorted(ranked) for path in sorted(ranked[rank])]
        lowered = [path.lower() for path in paths]
        names = [path[path.rfind("/", 0, -1) + 1 :] for path in lowered]
        self._entries, self._read_at = (paths, lowered, names), time.monotonic()

    def search(self, query: str, resources: Iterable[str] = ()) -> list[str]:
        """The best matches first, with MCP resources ahead of any near misses."""
        needle, paths = query.lower(), self._paths(query)
        named = [name for name in resources if needle in name.lower()][:MAX_MATCHES]
        return sorted(paths + named, key=lambda each: needle not in each.lower())

    def _paths(self, query: str) -> list[str]:
        """Folders end in a slash."""
        if query.startswith(("/", "~/", "./", "../")):
            return self._list_folder(query)
        paths, lowered, names = self._entries
        found: dict[str, None] = {}
        for index in _matches(query.lower(), lowered, names):
            if paths[index] != query or not query.endswith("/"):
                found[paths[index]] = None
            if len(found) == MAX_MATCHES:
                break
        # The index has nothing of what is in a link or an ignored folder, nor an untracked link.
        folder = query.rpartition("/")[0]
        if folder and f"{folder}/" not in paths and (inside := self._list_folder(query)):
            return inside
        known = (f"{p.rstrip('/')}/" if os.path.isdir(self.root / p) else p for p in found)
        links = self._list_folder(query, only_links=True) if query else []
        return list(dict.fromkeys([*links, *known]))

    def _list_folder(self, query: str, *, only_links: bool = False) -> list[str]:
        start = query.rpartition("/")[2]
        folder = query.removesuffix(start)
        try:
            with os.scandir(self.root / os.path.expanduser(folder)) as entries:
                return sorted(
                    f"{folder}{entry.name}{'/' * os.path.isdir(entry)}"
                    for entry in islice(entries, MAX_FILES)
                    if entry.name.lower().startswith(start.lower())
                    and (start or not entry.name.startswith("."))
                    and (entry.is_symlink() or not only_links)
                )[:MAX_MATCHES]
        except (OSError, ValueError):
            return []


def _matches(query: str, paths: list[str], names: list[str]) -> Iterator[int]:
    containing = [index for index, path in enumerate(paths) if query in path]
    yield from (index for index in containing if names[index].startswith(query))
    yield from (index for index in containing if query in names[index])
    yield from containing
    if not containing:
        yield from _scattered(query, paths, names)


def _scattered(query: str, paths: list[str], names: list[str]) -> list[int]:
    """Paths with the query's letters in order. A longer query may have one wrong."""
    from rapidfuzz import fuzz, process
    from rapidfuzz.distance import LCSseq

    by_letters: dict[float, list[int]] = {}
    for start in range(0, len(paths), _SLICE):
        for _, letters, index in process.extract(
            query,
            paths[start : start + _SLICE],
            scorer=LCSseq.similarity,
            score_cutoff=len(query) - (len(query) > 4),
            limit=None,
        ):
            by_letters.setdefault(letters, []).append(start + index)
    best = by_letters[max(by_letters)][:5000] if by_letters else []
    return sorted(
        best, key=lambda at: -fuzz.ratio(query, names[at]) - fuzz.partial_ratio(query, paths[at])
    )
