"""Reading a session back: its ancestors first, then itself, past any damage."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from engine.log import files
from engine.log.codec import decode_entry
from engine.log.state import State, apply
from engine.protocol.entries import FORMAT_VERSION, Entry, Header, HeaderWritten, Unknown

OFFSET_BITS = 48  # a place is the number of a file in the lineage, then an offset into it


def read_header(path: Path) -> Header | None:
    with path.open("rb") as file:
        first = next(filter(_has_text, file), b"")
    entry = decode_entry(first)
    return entry.payload.header if entry and isinstance(entry.payload, HeaderWritten) else None


class Lineage:
    """A session's log and those it was forked from. `warnings` fills as entries are read."""

    def __init__(self, session_id: str) -> None:
        self.warnings: list[str] = []
        self.header = read_header(own := files.log_path(session_id))
        self.paths = [own]
        self._tips: list[str | None] = [None]
        seen, header = {session_id}, self.header
        while header and (parent := header.parent_session_id):
            if parent in seen:
                self.warnings.append(
                    f"Its ancestors form a cycle at {parent}, which was cut there."
                )
                break
            seen.add(parent)
            places = [] if "/" in parent else [files.log_path(parent), files.ancestor_path(parent)]
            if not (path := next((each for each in places if each.is_file()), None)):
                self.warnings.append(f"Its ancestor {parent} is missing, so history starts later.")
                break
            self.paths.insert(0, path)
            self._tips.insert(0, header.parent_tip_entry_id)
            header = read_header(path)

    @property
    def newer_format(self) -> bool:
        return self.header is not None and self.header.format_version > FORMAT_VERSION

    def entries(self) -> Iterator[tuple[Entry, int]]:
        """Every good entry, with its place."""
        for number, (path, tip) in enumerate(zip(self.paths, self._tips, strict=True)):
            yield from self._read(path, tip, number << OFFSET_BITS)

    def replay(self, through: str | None = None) -> State:
        state = State()
        for entry, place in self.entries():
            apply(state, entry, place)
            if entry.id == through:
                break
        return state

    def catch_up(self, state: State, offset: int) -> None:
        """Apply the session's own entries from this offset on."""
        place = (len(self.paths) - 1 << OFFSET_BITS) + offset
        for entry, at in self._read(self.paths[-1], None, place, state.leaf):
            apply(state, entry, at)

    def _read(
        self, path: Path, tip: str | None, place: int, previous: str | None = None
    ) -> Iterator[tuple[Entry, int]]:
        damaged: list[int] = []
        unchained: list[int] = []
        unknown: Counter[str] = Counter()
        with path.open("rb", buffering=1 << 20) as file:
            file.seek(place % (1 << OFFSET_BITS))
            # Binary lines end at LF alone. Text mode would also split at U+2028 and the like.
            for number, line in enumerate(file, 1):
                if entry := decode_entry(line):
                    after_damage = damaged[-1:] == [number - 1]
                    if previous and entry.parent_id != previous and not after_damage:
                        unchained.append(number)
                    if isinstance(entry.payload, Unknown):
                        unknown[entry.payload.name] += 1
                    yield entry, place
                    if (previous := entry.id) == tip:
                        break
                elif _has_text(line):
                    damaged.append(number)
                place += len(line)
        if damaged:
            self.warnings.append(f"Skipped damaged {_lines(damaged)} of {path.name}.")
        if unchained:
            self.warnings.append(
                f"The chain of entries breaks at {_lines(unchained)} of {path.name}."
            )
        if unknown:
            kinds = ", ".join(sorted(unknown)[:5])
            count = "1 entry" if unknown.total() == 1 else f"{unknown.total()} entries"
            self.warnings.append(f"Skipped {count} of unknown kind ({kinds}) in {path.name}.")
        if tip and previous != tip:
            self.warnings.append(f"The fork point {tip} is not in {path.name}; all of it was read.")


def _lines(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}"


def _has_text(line: bytes) -> bool:
    return bool(line.decode("utf-8-sig", "replace").strip())


def lines_at(logs: Sequence[Path], places: Iterable[int]) -> Iterator[bytes]:
    """`logs` are those of a lineage, oldest first."""
    for number, group in groupby(places, key=lambda place: place >> OFFSET_BITS):
        path = logs[number]
        # An ancestor may have been deleted since the lineage was read.
        with (path if path.exists() else files.ancestor_path(path.stem)).open("rb") as file:
            for place in group:
                file.seek(place - (number << OFFSET_BITS))
                yield file.readline()
