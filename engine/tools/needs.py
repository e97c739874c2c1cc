"""What a call would do, in the terms that permissions judge."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

# How much of a folder's text a command shows: none, that of files not ignored, or all. Or that of
# its repository's files, as they are tracked now or ever were.
Depth = Literal["itself", "project", "all", "tracked", "history"]

_QUOTED_CHARS = 56


class Reads(Struct, frozen=True):
    path: Path
    depth: Depth = "itself"
    by_command: bool = False  # by a command that needs approval anyway: only deny rules apply


class Writes(Struct, frozen=True):
    path: Path
    by_command: bool = False  # read off a command's arguments; the command is judged as well
    whole: bool = False  # if it is a folder, with all that is in it
    removes: bool = False


class Runs(Struct, frozen=True):
    """One command of a shell line. A word that is only known once it runs is None."""

    words: tuple[str | None, ...]
    text: str
    read_only: bool = False
    wrapper: bool = False  # only runs another command, which is judged by itself
    assigns: tuple[str, ...] = ()  # NAME=value words before it that may change what it does
    git_folders: frozenset[Path] = frozenset()  # where it may look for a repository, if it is git
    links: tuple[tuple[Path, Path], ...] = ()  # those that it may make, with where each leads

    @property
    def quoted(self) -> str:
        """Enough to tell which command is meant. Cut between words, so a secret can be masked."""
        first, *words = self.text.partition("\n")[0].split(" ")
        while words and len(first) + len(words[0]) < _QUOTED_CHARS:
            first += f" {words.pop(0)}"
        return f"`{first}{' …' * (first != self.text)}`"


class Unclear(Struct, frozen=True):
    """A part of a shell line whose effect cannot be told beforehand."""

    why: str
    files_only: bool = False  # the commands are known, but not the files


class Uses(Struct, frozen=True):
    """A tool with effects that Tiller cannot see. Rules match `subject`, such as a domain."""

    subject: str = ""
    read_only: bool = False  # it still asks, but plan mode lets it
    asks: bool = True  # if not, only deny and ask rules apply


class Confirm(Struct, frozen=True):
    """A human's yes, which no rule or mode can stand in for."""

    why: str


class Beyond(Struct, frozen=True):
    """More than a confined command has: the network, or a run outside the sandbox."""

    reach: Literal["network", "outside"]
    why: str


class Wider(Struct, frozen=True):
    """Typing into a shell that was given more than `sandbox` mode gives. Only that mode asks."""

    why: str


Need = Reads | Writes | Runs | Unclear | Uses | Confirm | Beyond | Wider


def only_reads(need: Need) -> bool:
    harmless = isinstance(need, Runs) and (need.read_only or need.wrapper)
    return harmless or isinstance(need, Reads | Wider)
