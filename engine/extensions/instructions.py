"""Instruction files: `AGENTS.md`, or else `CLAUDE.md` with its `@file` imports."""

import codecs
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from engine import paths
from engine.config.consent import Consent
from engine.extensions.files import home_folder, project_folders
from engine.extensions.sharing import why_private
from engine.extensions.trust import is_trusted
from engine.protocol.base import Data
from engine.tools.workspace import real

MAX_CHARS = 100_000
MAX_TOTAL_CHARS = 300_000
MAX_IMPORT_DEPTH = 5
MAX_WARNINGS = 20
_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s\0])+)")


class Instructions(Data):
    path: Path
    text: str


class Bounds(NamedTuple):
    """On what an instruction file may bring in, by an import or by being a link."""

    consent: Consent = Consent()
    objection: Callable[[Path], str | None] = lambda _: None  # that of the permission rules


_DEFAULT_BOUNDS = Bounds()


def instruction_file(folder: Path) -> Path | None:
    return _named(folder, "agents.md", "claude.md") or _named(folder / ".claude", "claude.md")


def load_instructions(
    cwd: Path, environ: Mapping[str, str] | None = None, bounds: Bounds = _DEFAULT_BOUNDS
) -> tuple[list[Instructions], list[str]]:
    """The instructions that apply in a folder, the most general first, and warnings.

    The user's global file is left out unless `environ` says where their home is.
    """
    reader = _Reader(cwd, environ or os.environ, bounds)
    if environ and (path := _global_file(reader.home)):
        reader.add(path, confined=False)
    for folder in reader.folders or [real(cwd)]:
        reader.add_folder(folder)
    return reader.results()


def private_imports(cwd: Path, environ: Mapping[str, str]) -> tuple[list[str], list[Path]]:
    """What a project's instructions need the user's consent for, and the files that ask."""
    reader = _Reader(cwd, environ, None)
    for folder in reader.folders:
        reader.add_folder(folder)
    return reader.withheld, [each.path for each in reader.found]


def subfolder_instructions(
    cwd: Path,
    touched: Path,
    already: Collection[Path],
    environ: Mapping[str, str] = os.environ,
    bounds: Bounds = _DEFAULT_BOUNDS,
) -> tuple[list[Instructions], list[str]]:
    """Those of the folders between `cwd` and a path that a tool has touched."""
    folder, target = real(cwd), real(cwd / touched)
    if folder not in target.parents:
        return [], []
    reader = _Reader(cwd, environ, bounds, already)
    for part in target.relative_to(folder).parts:
        reader.add_folder(folder := folder / part)
    return reader.results()


def memory_paths(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """The files to edit: the project's, nearest first, then the user's. They may not exist yet."""
    home = home_folder(environ)
    folders = project_folders(cwd, home) or [real(cwd)]
    project = list(filter(None, map(instruction_file, reversed(folders))))
    personal = _global_file(home) or paths.config_dir() / "AGENTS.md"
    return list(dict.fromkeys([*(project or [folders[0] / "AGENTS.md"]), personal]))


def _global_file(home: Path) -> Path | None:
    return _named(paths.config_dir(), "agents.md") or _named(home / ".claude", "claude.md")


def _named(folder: Path, *wanted: str) -> Path | None:
    try:
        names = sorted(name for name in os.listdir(folder) if name.lower() in wanted)
    except OSError:
        return None
    return next(filter(os.path.isfile, (folder / n for n in sorted(names, key=str.lower))), None)


@lru_cache(maxsize=64)  # The files are read again for each turn.
def _imports(text: str) -> list[str]:
    """Those outside fences and code spans."""
    if "@" not in text:
        return []
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("zero").enable(["fence", "backticks"]).parse(text)
    prose = ("".join(t.content for t in b.children or () if t.type == "text") for b in blocks)
    names = _IMPORT.findall("\n".join(prose))
    return [name.partition("#")[0].rstrip(".,;:!?)").replace("\\ ", " ") for name in names]


class _Reader:
    """Without `bounds`, it reads as if the user had agreed to nothing."""

    def __init__(
        self,
        cwd: Path,
        environ: Mapping[str, str],
        bounds: Bounds | None,
        already: Collection[Path] = (),
    ) -> None:
        self.home = home_folder(environ)
        self.folders = project_folders(cwd, self.home)
        self.found: list[Instructions] = []
        self.warnings: list[str] = []
        self.withheld: list[str] = []
        self._environ, self._bounds = environ, bounds
        self._seen = set(map(real, already))
        self._room = MAX_TOTAL_CHARS

    def results(self) -> tuple[list[Instructions], list[str]]:
        if (more := len(self.warnings) - MAX_WARNINGS) > 0:
            self.warnings[MAX_WARNINGS:] = [f"And {more:,} more about instruction files."]
        return self.found, self.warnings

    @cached_property
    def _trusted(self) -> bool:
        return is_trusted(self.folders)

    def add_folder(self, folder: Path) -> None:
        for path in filter(None, (instruction_file(folder), _named(folder, "claude.local.md"))):
            self.add(path, confined=bool(self.folders))

    def add(self, path: Path, confined: bool, depth: int = 0) -> None:
        if (target := real(path)) in self._seen:
            return
        self._seen.add(target)
        if (depth or target != path) and (why := self._objection(path, target, confined)):
            self._unseen(target, why)
        elif depth > MAX_IMPORT_DEPTH:
            self._unseen(path, f"imports go only {MAX_IMPORT_DEPTH} deep")
        elif text := self._read(path := target if depth else path):
            self.found.append(Instructions(path, text))
            if path.name.lower() != "agents.md" or depth:
                # Once let in, a file from outside is the user's own, and so are its imports.
                inside = confined and target.is_relative_to(self.folders[0])
                self._add_imports(path, text, inside, depth + 1)

    def _objection(self, path: Path, target: Path, confined: bool) -> str | None:
        if self._bounds and (why := self._bounds.objection(path)):
            return why
        if not confined:
            return None
        if not (why := why_private(target, self.folders[0], self._environ)):
            return None
        wish = f"{target}, for the instructions in {self.folders[0]}"
        if self._bounds and (self._bounds.consent.covers(wish) or self._trusted):
            return None
        self.withheld.append(wish)
        return f"{why}, and this folder is not trusted"

    def _add_imports(self, parent: Path, text: str, confined: bool, depth: int) -> None:
        for name in _imports(text):
            path = self.home / name[2:] if name.startswith("~/") else parent.parent / name
            if os.path.isfile(path):
                self.add(path, confined, depth)
            elif name.lower().endswith(".md"):  # anything else may be a person or a package
                self._unseen(path, f"{parent.name} imports it, but there is no such file")

    def _read(self, path: Path) -> str:
        if not (limit := min(MAX_CHARS, self._room)):
            return self._unseen(path, f"the instructions exceed {MAX_TOTAL_CHARS:,} characters")
        try:
            with path.open("rb") as file:
                start = file.read(4 * limit + 8)  # a character takes four bytes at most
            decoder = codecs.getincrementaldecoder("utf-8-sig")()
            text = re.sub(r"\r\n?", "\n", decoder.decode(start))
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            return self._unseen(path, f"line {line} is not UTF-8 text. Save it as UTF-8")
        except OSError as error:
            return self._unseen(path, str(error.strerror))
        if len(text) > limit:
            self.warnings.append(f"The model sees only the first {limit:,} characters of {path}.")
        self._room -= min(len(text), limit)
        return text[:limit].strip()

    def _unseen(self, path: Path, why: str) -> str:
        self.warnings.append(f"The model does not see {path}: {why}.")
        return ""
