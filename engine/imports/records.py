"""Reading JSON that another program wrote, and keeping count of what could not be used."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import msgspec

from engine.surrogates import well_formed_json
from engine.text import one_line, plural

T = TypeVar("T")

RECORD_MEGABYTES = 32
_RECORD_BYTES = RECORD_MEGABYTES << 20
_TAIL_BYTES = 1 << 16
_NAMED = 5


class Damaged(Exception):
    """A record is not what its type says."""


class Record:
    """A JSON object. A missing field is empty, and one of the wrong type raises `Damaged`."""

    __slots__ = ("fields",)

    def __init__(self, fields: object) -> None:
        if not isinstance(fields, dict):
            raise Damaged
        self.fields: dict[str, Any] = fields

    @classmethod
    def parse(cls, data: object) -> "Record":
        if not isinstance(data, str | bytes):
            raise Damaged
        try:
            try:
                return cls(msgspec.json.decode(data))
            except ValueError:  # JavaScript writes half a surrogate pair where it cuts a text.
                return cls(well_formed_json(json.loads(data)))
        except (ValueError, RecursionError):
            raise Damaged from None

    def __bool__(self) -> bool:
        return bool(self.fields)

    def get(self, name: str) -> Any:
        return self.fields.get(name)

    def text(self, name: str) -> str:
        return self._typed(name, str)

    def number(self, name: str) -> int:
        return self._typed(name, int)

    def part(self, name: str) -> "Record":
        return Record(self._typed(name, dict))

    def maybe(self, name: str) -> "Record":
        """For a field that is an object only some of the time."""
        return Record(value if isinstance(value := self.get(name), dict) else {})

    def parts(self, name: str) -> list["Record"]:
        """A string counts as one block of text, as it does in every model's API."""
        value = self.get(name)
        values = [value] if isinstance(value, str | dict) else self._typed(name, list)
        return [Record({"type": "text", "text": v} if isinstance(v, str) else v) for v in values]

    def texts(self, name: str) -> list[str]:
        return [each.text("text") for each in self.parts(name)]

    def _typed(self, name: str, kind: type[T]) -> T:
        if (value := self.fields.get(name)) is None:
            return kind()
        if not isinstance(value, kind):
            raise Damaged
        return value


class Losses:
    """What an import left out."""

    def __init__(self) -> None:
        self.unknown: Counter[str] = Counter()
        self._places: list[str] = []
        self._damaged = 0
        self._remarks: dict[str, None] = {}

    def skip(self, kind: str) -> None:
        kind = one_line(kind, 40) or "untyped"
        self.unknown[kind if kind in self.unknown or len(self.unknown) < 100 else "others"] += 1

    def remark(self, text: str) -> None:
        self._remarks[text] = None

    @contextmanager
    def at(self, place: object) -> Iterator[None]:
        """Damage ends the block, and is counted."""
        try:
            yield
        except Damaged:
            if str(place) not in self._places:
                self._damaged += 1
                self._places = [*self._places, str(place)][:_NAMED]

    def told(self) -> list[str]:
        lines = list(self._remarks)
        if self._damaged:
            places = ", ".join(self._places) + ", …" * (self._damaged > _NAMED)
            lines.append(f"Skipped {plural(self._damaged, 'damaged record')}: {places}.")
        if self.unknown:
            kinds = ", ".join(sorted(self.unknown)[:_NAMED]) + ", …" * (len(self.unknown) > _NAMED)
            lines.append(f"Skipped {plural(self.unknown.total(), 'unknown record')}: {kinds}.")
        return lines


class Line(NamedTuple):
    """Where a record is. A reader holds these, never the records, so its memory stays small."""

    number: int
    offset: int

    def __str__(self) -> str:
        return f"line {self.number}"


class Lines:
    """A file with one record to a line. It may be growing."""

    def __init__(self, file: BinaryIO, losses: Losses) -> None:
        self._file, self._losses = file, losses

    def __iter__(self) -> Iterator[tuple[Line, Record]]:
        number = offset = 0
        while True:
            self._file.seek(offset)
            if not (data := self._file.readline(_RECORD_BYTES)):
                return
            line, whole = Line(number := number + 1, offset), len(data) < _RECORD_BYTES
            while len(data) == _RECORD_BYTES and not data.endswith(b"\n"):
                data = self._file.readline(_RECORD_BYTES)
            offset, record = self._file.tell(), None
            if not whole:
                self._losses.remark(f"Skipped {line}, which is over {RECORD_MEGABYTES} MB.")
            elif data.strip(b"\xef\xbb\xbf \t\r\n"):
                with self._losses.at(line):
                    record = Record.parse(data)
            if record is not None:
                yield line, record

    def at(self, line: Line) -> Record:
        self._file.seek(line.offset)
        return Record.parse(self._file.readline(_RECORD_BYTES))

    def each(self, visit: Callable[[Line, Record], None]) -> None:
        for line, record in self:
            with self._losses.at(line):
                visit(line, record)

    def last_with(self, word: bytes) -> Iterator[Record]:
        """Those near the end that have this word, the latest first."""
        self._file.seek(max(0, self._file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        for data in reversed(self._file.read(_TAIL_BYTES).split(b"\n")):
            if word in data:
                with self._losses.at("the end"):
                    yield Record.parse(data)


@contextmanager
def open_lines(path: Path, losses: Losses | None = None) -> Iterator[Lines]:
    with path.open("rb") as file:
        yield Lines(file, losses or Losses())


def whole_file(path: Path) -> Record:
    with path.open("rb") as file:
        return Record.parse(file.read(_RECORD_BYTES))


def files_in(folders: Iterable[Path], pattern: str) -> list[Path]:
    return [path for folder in folders for path in folder.glob(pattern) if os.path.isfile(path)]


def folders_named_for(parent: Path, cwd: Path | None) -> list[Path]:
    """Agents spell a path as a folder's name, each in its own way, so this may give too many."""

    def spelt(name: str) -> str:
        return re.sub(r"[^A-Za-z0-9]+", "", name)[:100]

    def fits(name: str) -> bool:  # A long name is cut short.
        return cwd is None or spelt(name) == spelt(str(cwd)) or len(name) > 200

    return [folder for folder in parent.glob("*") if fits(folder.name)]
