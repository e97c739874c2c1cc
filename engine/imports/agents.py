"""The agents whose sessions can be imported, and finding those sessions. All of it blocks."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from engine.errors import TillerError, UsageError
from engine.imports.assembling import assembled
from engine.imports.pieces import Found, Piece, is_same_folder
from engine.imports.records import Losses
from engine.protocol.entries import Payload

AGENTS = {
    "claude": "Claude Code",
    "codex": "Codex",
    "pi": "pi",
    "opencode": "opencode",
    "gemini": "Gemini CLI",
}


class Reader(Protocol):
    def find(self, cwd: Path | None, environ: Mapping[str, str]) -> Iterator[Found]:
        """At least the sessions of that folder. With None, those of every folder."""

    def read(self, found: Found, losses: Losses) -> Iterator[Piece]: ...


def _reader(agent: str) -> Reader:
    return cast(Reader, import_module(f"engine.imports.readers.{agent}"))


class Search(NamedTuple):
    sessions: list[Found]  # newest first
    problems: list[str]


def search(cwd: Path | None, environ: Mapping[str, str], agents: Iterable[str] = AGENTS) -> Search:
    """One agent's unreadable store does not hide the others'."""
    cwd, every, problems = cwd and cwd.resolve(), list[Found](), []
    for agent in agents:
        try:
            every += (f for f in _reader(agent).find(cwd, environ) if is_same_folder(f.cwd, cwd))
        except (TillerError, OSError) as error:
            problems.append(str(error))
    latest = {(f.agent, f.id): f for f in sorted(every, key=lambda f: f.updated_at_ms)}
    return Search(sorted(latest.values(), key=lambda f: -f.updated_at_ms), problems)


def find_one(agent: str, query: str, cwd: Path, environ: Mapping[str, str]) -> Found:
    """By the start of its id, here or else in any folder. Without one, this folder's latest."""
    name, wanted = AGENTS[agent], query.strip().casefold()
    for folder in (cwd, None) if wanted else (cwd,):
        sessions, problems = search(folder, environ, [agent])
        if problems:
            raise TillerError(problems[0])
        fitting = [each for each in sessions if each.id.casefold().startswith(wanted)]
        fitting = [each for each in fitting if each.id.casefold() == wanted] or fitting
        if wanted and len(fitting) > 1:
            some = ", ".join(each.id for each in fitting[:5])
            raise UsageError(
                f"{query!r} fits {len(fitting)} sessions: {some}. Give more of the id."
            )
        if fitting:
            return fitting[0]
    missing = f"whose id starts with {query!r}" if wanted else f"in {cwd}"
    raise UsageError(
        f"{name} has no session {missing} that can be read. `tiller import` lists this folder's.",
        "no_such_session",
    )


def conversation(found: Found, losses: Losses) -> Iterator[Payload]:
    """As entries, not yet masked."""
    try:
        yield from assembled(_reader(found.agent).read(found, losses), losses)
    except OSError as error:
        raise TillerError(
            f"Cannot read {error.filename or found.path}: {error.strerror}."
        ) from None
