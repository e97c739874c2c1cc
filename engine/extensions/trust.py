"""Whether the user has seen, and agreed to, a project's set-up as it now is."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from engine import paths
from engine.config.choices import choices_path, load_choices, save_choice
from engine.config.files import BadFile
from engine.extensions.files import Watch
from engine.extensions.layer import Layer
from engine.extensions.settings import FileSettings
from engine.extensions.worktrees import counterparts
from engine.protocol.base import Data
from engine.tools.workspace import Workspace, real

MAX_BYTES = 200_000_000
SETTINGS_FILES = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
    ".tiller/config.toml",
)
_PROMPT_FOLDERS = ("skills", "commands", "agents")
# Hooks keep logs and notes nearby. Writing those must not withdraw the trust.
_LOGS = (".log", ".jsonl", ".db", ".sqlite", ".lock", ".pid", ".tmp", ".swp")
_NOTES = (".json", ".txt", ".md", ".csv")
_INSTALLED = {"node_modules", ".venv", "venv", "target"}

Standing = Literal["trusted", "reworded", "changed", "new"]  # reworded: only prompts have changed


class TrustRequest(Data):
    summary: str  # plain text: what would run or apply
    digest: str  # for `grant_trust`
    changed: bool  # an earlier state of these files was trusted
    imports: bool = False  # the instructions would bring in more


def covered_files(folders: Sequence[Path], watch: Watch) -> list[Path]:
    """Every file whose change asks again. A worktree's faithful copies count as the originals."""
    own = _existing(folders, watch)
    if not (mains := counterparts(folders)):
        return own
    main = mains[folders[0]]
    apart = [path for path in own if not _same(path, main / path.relative_to(folders[0]))]
    return _existing(list(mains.values()), watch) + apart


def _same(one: Path, other: Path) -> bool:
    try:
        size = one.stat().st_size
        alike = one.is_file() and other.is_file() and size == other.stat().st_size
        return alike and size <= MAX_BYTES and one.read_bytes() == other.read_bytes()
    except OSError:
        return False


def _existing(folders: Sequence[Path], watch: Watch) -> list[Path]:
    found = (path for folder in folders for path in _candidates(folder, watch))
    return sorted({path for path in found if watch.exists(path)})


def _candidates(folder: Path, watch: Watch) -> Iterator[Path]:
    yield from (folder / name for name in SETTINGS_FILES)
    yield from watch.walk(folder / ".agents/skills")
    for top in (folder / ".claude", folder / ".tiller"):
        for path in watch.walk(top, skip=top / "worktrees"):
            if _matters(path.relative_to(top)):
                yield path
    yield from _scripts(folder, watch)


def _scripts(folder: Path, watch: Watch) -> Iterator[Path]:
    """The project's own that its settings run, wherever they are. Installed ones are left out."""
    layer = Layer(Workspace(folder, os.environ, ()), watch)
    layer.add_project_settings(folder)
    layer.add_project_prompts(folder)
    files = (*layer.settings.values(), *(FileSettings(hooks=[*p.hooks]) for p in layer.prompts))
    for name in {name for found in files for name in found.scripts()}:
        path = Path(os.path.normpath(folder / name))
        inside = path.is_relative_to(folder) and os.path.isfile(path)
        if inside and _INSTALLED.isdisjoint(path.relative_to(folder).parts):
            yield path


def _matters(path: Path) -> bool:
    section, suffix = path.parts[0].lower(), path.suffix.lower()
    if suffix in _NOTES:
        is_manifest = path.name.lower() in ("plugin.json", "skill.md")
        return is_manifest or section in (*_PROMPT_FOLDERS, "hooks")
    return suffix not in _LOGS


def _is_prompt(path: Path) -> bool:
    tops = (".claude", ".tiller", ".agents")
    # The last such folder counts, since the project itself may be inside one.
    section = next((up.name for up in path.parents if up.parent.name in tops), "")
    return path.suffix.lower() == ".md" and section.lower() in _PROMPT_FOLDERS


def digest_of(files: Sequence[Path]) -> str:
    """Two words: that of all the files, and that of those which are not just prompts."""
    import hashlib

    whole, runnable, size = hashlib.sha256(), hashlib.sha256(), 0
    for path in files:
        try:
            if not path.is_file():
                raise BadFile(f"{path} is not a file.")
            if (size := size + path.stat().st_size) > MAX_BYTES:
                raise BadFile(f"{path} takes the set-up over {MAX_BYTES:,} bytes. Move it out.")
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise BadFile(f"{path} cannot be read: {error.strerror}.") from None
        whole.update(os.fsencode(path) + b"\0" + content)
        if not _is_prompt(path):
            runnable.update(os.fsencode(path) + b"\0" + content)
    return f"{whole.hexdigest()} {runnable.hexdigest()}"


def standing(
    folders: Sequence[Path], digest: str | None, watch: Watch, accepted: str | None = None
) -> Standing:
    """`accepted` is a digest that holds for one session alone."""
    watch.exists(choices_path())
    granted = load_choices().get("trusted", {})
    # A digest covers absolute paths, so it holds from any subfolder and for no other project.
    known = {word for each in (*granted.values(), accepted or "") for word in str(each).split()}
    whole, _, runnable = (digest or "").partition(" ")
    if whole in {str(each).partition(" ")[0] for each in (*granted.values(), accepted) if each}:
        return "trusted"
    if not accepted and not any(_holds(folders, Path(key)) for key in granted):
        return "new"
    return "reworded" if runnable in known else "changed"


def _holds(folders: Sequence[Path], place: Path) -> bool:
    """Whether trust given in `place` was about this project, in any folder or checkout of it."""
    roots = (*folders[:1], *list(counterparts(folders).values())[:1])
    if any(place.is_relative_to(_key(real(paths.worktrees_of(root)))) for root in roots):
        return True
    return any(
        place.is_relative_to(_key(root))
        if os.path.exists(root / ".git")
        else place == Path(_key(root))
        for root in roots
    )


def last_granted(folders: Sequence[Path]) -> tuple[Path, str] | None:
    """The nearest of these folders in which trust was given, and the digest."""
    granted, mains = load_choices().get("trusted", {}), counterparts(folders)
    for folder in reversed(folders):
        if digest := granted.get(_key(folder)) or granted.get(_key(mains.get(folder, folder))):
            return folder, str(digest)
    return None


def is_trusted(folders: Sequence[Path]) -> bool:
    watch = Watch()
    try:
        return standing(folders, digest_of(covered_files(folders, watch)), watch) == "trusted"
    except BadFile:
        return False


def grant_trust(cwd: Path, digest: str) -> None:
    save_choice("trusted", _key(real(cwd)), value=digest)


def _key(folder: Path) -> str:
    return os.fsencode(folder).decode(errors="backslashreplace")
