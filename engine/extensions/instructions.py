"""Instruction files: `AGENTS.md`, `CLAUDE.md` with its `@file` imports, and `.claude/rules`."""

import codecs
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from engine import paths
from engine.config.consent import Consent
from engine.config.files import BadFile
from engine.extensions import instruction_text
from engine.extensions.claude import places
from engine.extensions.claude.options import Options
from engine.extensions.files import Watch, home_folder, project_folders
from engine.extensions.front_matter import parse_document, read_document
from engine.extensions.sharing import why_private
from engine.extensions.trust import is_trusted
from engine.protocol.base import Data
from engine.tools.workspace import real

MAX_CHARS = 100_000
MAX_TOTAL_CHARS = 300_000
MAX_IMPORT_DEPTH = 5
MAX_WARNINGS = 20
_NAMES = ("agents.md", "claude.md", "claude.local.md")


class Instructions(Data):
    path: Path
    text: str


class Bounds(NamedTuple):
    """On what an instruction file may bring in, by an import or by being a link."""

    consent: Consent = Consent()
    objection: Callable[[Path], str | None] = lambda _: None  # that of the permission rules
    options: Options = Options()  # of Claude Code's settings


_DEFAULT_BOUNDS = Bounds()


def instruction_file(folder: Path) -> Path | None:
    """The one to edit."""
    return _named(folder, "agents.md", "claude.md") or _named(folder / ".claude", "claude.md")


def is_instruction_file(path: Path) -> bool:
    """As against one that is only imported."""
    return path.name.lower() in _NAMES or any(up.name == "rules" for up in path.parents)


def load_instructions(
    cwd: Path, environ: Mapping[str, str] | None = None, bounds: Bounds = _DEFAULT_BOUNDS
) -> tuple[list[Instructions], list[str]]:
    """The instructions that apply in a folder, the most general first, and warnings.

    The user's global file is left out unless `environ` says where their home is.
    """
    reader = _Reader(cwd, environ or os.environ, bounds)
    if environ:
        reader.add_own()
    reader.add_ancestors()
    for folder in reader.folders or [real(cwd)]:
        reader.add_folder(folder)
    if environ:
        reader.add_style()
    return reader.results()


def private_imports(cwd: Path, environ: Mapping[str, str]) -> tuple[list[str], list[Path]]:
    """What a project's instructions need the user's consent for, and the files that ask."""
    reader = _Reader(cwd, environ, None)
    reader.add_ancestors()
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
    """Those of the folders between `cwd` and a path that a tool has touched, and the rules whose
    `paths` cover it. A rule's own path brings that rule."""
    folder, target = real(cwd), real(cwd / touched)
    reader = _Reader(cwd, environ, bounds, already, cwd / touched)
    reader.add_rules(reader.claude / "rules", folder, confined=False)
    for above in reader.folders:
        reader.add_rules(above / ".claude/rules", above, confined=True)
    for part in target.relative_to(folder).parts if folder in target.parents else ():
        reader.add_folder(folder := folder / part)
    return reader.results()


def memory_paths(cwd: Path, environ: Mapping[str, str]) -> list[Path]:
    """The files to edit: the project's, nearest first, then the user's. They may not exist yet."""
    folders = project_folders(cwd, home_folder(environ)) or [real(cwd)]
    project = list(filter(None, map(instruction_file, reversed(folders))))
    personal = _global_file(environ) or paths.config_dir() / "AGENTS.md"
    return list(dict.fromkeys([*(project or [folders[0] / "AGENTS.md"]), personal]))


def _global_file(environ: Mapping[str, str]) -> Path | None:
    theirs = places.claude_home(environ)
    return _named(paths.config_dir(), "agents.md") or _named(theirs, "claude.md")


def _named(folder: Path, *wanted: str) -> Path | None:
    return next(filter(None, map(_files_in(folder).get, wanted)), None)


def _files_in(folder: Path) -> dict[str, Path]:
    """The instruction files, by their names in lower case."""
    try:
        names = sorted((n for n in os.listdir(folder) if n.lower() in _NAMES), reverse=True)
    except OSError:
        return {}
    return {name.lower(): folder / name for name in names if os.path.isfile(folder / name)}


def _is_style(path: Path, wanted: str) -> bool:
    try:
        return wanted.lower() in (path.stem.lower(), read_document(path).text("name").lower())
    except BadFile:
        return False


class _Reader:
    """Without `bounds`, it reads as if the user had agreed to nothing."""

    def __init__(
        self,
        cwd: Path,
        environ: Mapping[str, str],
        bounds: Bounds | None,
        already: Collection[Path] = (),
        touched: Path | None = None,
    ) -> None:
        self.home, self.claude = home_folder(environ), places.claude_home(environ)
        self._touched, self._options = touched, bounds.options if bounds else Options()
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

    def add_own(self) -> None:
        """The administrator's, and the user's."""
        self._add_all((_named(places.MANAGED, "claude.md"), _global_file(self._environ)), False)
        self.add_rules(self.claude / "rules", self.home, confined=False)

    def add_ancestors(self) -> None:
        """Claude Code's files above the project, but none that another user has put there."""
        for folder in reversed(self.folders[0].parents if self.folders else ()):
            names = map(_files_in(folder).get, ("claude.md", "claude.local.md"))
            hidden = None if folder == self.home else _named(folder / ".claude", "claude.md")
            for path in filter(None, (hidden, *names)):
                if path.lstat().st_uid in (0, os.getuid()):
                    self.add(path, confined=True)
                else:
                    self._unseen(path, "it belongs to another user")

    def add_folder(self, folder: Path) -> None:
        # `CLAUDE.md` comes first, so that an `AGENTS.md` that it imports counts as imported.
        hidden = None if folder == self.home else _named(folder / ".claude", "claude.md")
        files = _files_in(folder)
        self._add_all((files.get("claude.md"), hidden, files.get("agents.md")), bool(self.folders))
        self.add_rules(folder / ".claude/rules", folder, confined=bool(self.folders))
        self._add_all([files.get("claude.local.md")], bool(self.folders))

    def add_rules(self, top: Path, base: Path, *, confined: bool) -> None:
        """Their `paths` start at `base`."""
        for path in self._documents(top):
            self.add(path, confined, base=base)

    def add_style(self) -> None:
        wanted, tops = self._options.output_style, [f / ".claude" for f in reversed(self.folders)]
        if wanted and wanted.lower() != "default":
            styles = (
                p for top in (*tops, self.claude) for p in self._documents(top / "output-styles")
            )
            if path := next((each for each in styles if _is_style(each, wanted)), None):
                self.add(path, not path.is_relative_to(self.claude), base=path.parent)
            else:
                self.warnings.append(f"The output style {wanted} is not applied: it has no file.")
        if language := self._options.language:
            self.found.append(Instructions(Path("settings.json"), f"Reply in {language}."))

    def add(self, path: Path, confined: bool, depth: int = 0, base: Path | None = None) -> None:
        """With a `base`, it may have front matter."""
        if (target := real(path)) in self._seen or self._is_excluded(path):
            return
        self._seen.add(target)
        if (depth or target != path) and (why := self._objection(path, target, confined)):
            self._unseen(target, why)
        elif depth > MAX_IMPORT_DEPTH:
            self._unseen(path, f"imports go only {MAX_IMPORT_DEPTH} deep")
        elif text := self._read(path := target if depth else path, base):
            claudes = path.name.lower() != "agents.md" or depth
            text = instruction_text.without_comments(text) if claudes else text
            if text and not self._is_copy(path, text):
                self.found.append(Instructions(path, text))
            if claudes:
                # Once let in, a file from outside is the user's own, and so are its imports.
                inside = confined and (not depth or target.is_relative_to(self.folders[0]))
                self._add_imports(path, text, inside, depth + 1)

    def _add_all(self, found: Iterable[Path | None], confined: bool) -> None:
        for path in filter(None, found):
            self.add(path, confined)

    def _documents(self, top: Path) -> list[Path]:
        try:
            return sorted(path for path in Watch().walk(top) if path.suffix.lower() == ".md")
        except BadFile as error:
            self.warnings.append(f"Skipped: {error}")
            return []

    def _is_copy(self, path: Path, text: str) -> bool:
        """Many projects keep the same text under both names."""
        return path.name.lower() == "agents.md" and any(each.text == text for each in self.found)

    def _is_excluded(self, path: Path) -> bool:
        patterns = [] if path.is_relative_to(places.MANAGED) else self._options.claude_md_excludes
        return any(instruction_text.is_like(str(path), pattern) for pattern in patterns)

    def _applying(self, path: Path, text: str, base: Path) -> str:
        """The body of a rule, unless it is about other files."""
        rule, touched = parse_document(path, text), self._touched
        if not self._bounds or touched == path or not instruction_text.patterns_of(rule):
            return rule.body
        names = {Path(os.path.normpath(touched)), real(touched)} if touched else ()
        inside = (str(name.relative_to(base)) for name in names if name.is_relative_to(base))
        return rule.body if any(instruction_text.covers(rule, name) for name in inside) else ""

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
        for name in instruction_text.imports(text):
            path = self.home / name[2:] if name.startswith("~/") else parent.parent / name
            if os.path.isfile(path):
                self.add(path, confined, depth)
            elif name.lower().endswith(".md"):  # anything else may be a person or a package
                self._unseen(path, f"{parent.name} imports it, but there is no such file")

    def _read(self, path: Path, base: Path | None) -> str:
        if not (limit := min(MAX_CHARS, self._room)):
            return self._unseen(path, f"the instructions exceed {MAX_TOTAL_CHARS:,} characters")
        try:
            with path.open("rb") as file:
                start = file.read(4 * limit + 8)  # a character takes four bytes at most
            decoder = codecs.getincrementaldecoder("utf-8-sig")()
            text = re.sub(r"\r\n?", "\n", decoder.decode(start))
            text = self._applying(path, text, base) if base else text
        except BadFile as error:
            return self._unseen(path, str(error).removeprefix(str(path)).strip(",:. "))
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
