"""The parts of the Language Server Protocol's messages that Tiller reads."""

import os
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes, urlsplit

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=0, le=2**32)]


class Shape(Struct, rename="camel"):
    pass


class Fault(Shape):
    code: int = 0
    message: str = "no reason given"


class Message(Shape):
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: Fault | None = None


class Commands(Shape):
    commands: list[str] = []


class Capabilities(Shape):
    diagnostic_provider: Any = None
    execute_command_provider: Commands | None = None


class Initialized(Shape):
    capabilities: Capabilities


class Registration(Shape):
    id: str
    method: str


class Registrations(Shape):
    registrations: list[Registration] = []
    unregisterations: list[Registration] = []  # as the protocol spells it


class Section(Shape):
    section: str | None = None


class Sections(Shape):
    items: list[Section]


class Status(Shape):
    """rust-analyzer's word on whether it has loaded the project."""

    quiescent: bool = True


class Position(Shape):
    line: Count
    character: Count = 0


class Range(Shape):
    start: Position


class Markup(Shape):
    value: str


class Diagnostic(Shape):
    range: Range
    message: str | Markup
    severity: int | None = None

    @property
    def gist(self) -> str:
        """Without the notes that follow an empty line."""
        text = self.message if isinstance(self.message, str) else self.message.value
        return text.strip().partition("\n\n")[0]


class Published(Shape):
    uri: str
    diagnostics: list[Diagnostic] | None
    version: int | None = None


class Pulled(Shape):
    items: list[Diagnostic] | None


class TsPlace(Shape):
    line: Annotated[int, Meta(ge=1, le=2**32)] = 1


class TsDiagnostic(Shape):
    text: str
    start: TsPlace = field(default_factory=TsPlace)
    category: str = "error"


class TsResponse(Shape):
    body: list[TsDiagnostic] | None = None


class Location(Shape):
    uri: str
    range: Range | None = None


class Symbol(Shape):
    """Of a file's outline, with a range of its own, or of a search, with a location."""

    name: str
    kind: int = 0
    location: Location | None = None
    selection_range: Range | None = None
    children: "list[Symbol] | None" = None


def path_of(uri: str) -> Path | None:
    """Servers differ in which characters they escape, so their URIs cannot be compared."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None
    name = os.fsdecode(unquote_to_bytes(parts.path))
    return Path(name) if parts.scheme == "file" and name[:1] == "/" and "\0" not in name else None
