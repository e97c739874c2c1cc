"""Finding set-up files, which may be anything in a folder that nobody has vetted."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from engine.config.files import BadFile
from engine.paths import stamp
from engine.tools.workspace import real

MAX_ENTRIES = 20_000
_GENERATED = {".git", "__pycache__", "node_modules", ".venv", ".DS_Store"}


def home_folder(environ: Mapping[str, str]) -> Path:
    return real(Path(environ.get("HOME") or Path.home()))


def project_folders(cwd: Path, home: Path) -> list[Path]:
    """From the repository's root down to `cwd`. The home folder is never a project."""
    cwd = real(cwd)
    upwards = []
    for folder in (cwd, *cwd.parents):
        if folder == home:
            break
        upwards.append(folder)
        if os.path.exists(f"{folder}/.git"):
            return upwards[::-1]
    return upwards[:1]


class Watch:
    """Remembers each path as it was before it was read, to tell later whether any has changed."""

    def __init__(self) -> None:
        self._stamps: dict[Path, object] = {}

    def exists(self, path: Path) -> bool:
        return self._stamps.setdefault(path, stamp(path)) is not None

    def changed(self) -> bool:
        return any(stamp(path) != before for path, before in self._stamps.items())

    def children(self, folder: Path) -> list[Path]:
        try:
            names = os.listdir(folder) if self.exists(folder) else []
        except (NotADirectoryError, FileNotFoundError):
            return []
        except OSError as error:
            raise BadFile(f"{folder} cannot be read: {error.strerror}.") from None
        return [folder / name for name in sorted(names) if name not in _GENERATED]

    def walk(self, top: Path, skip: Path | None = None) -> Iterator[Path]:
        """The files below a folder, through links."""
        pending: list[tuple[Path, tuple[Path, ...]]] = [(top, ())]
        count = 0
        while pending:
            folder, above = pending.pop()
            inside = [] if folder == skip else self.children(folder)
            if not inside or (target := real(folder)) in above:
                continue
            for path in inside:
                if (count := count + 1) > MAX_ENTRIES:
                    raise BadFile(f"{top} holds over {MAX_ENTRIES:,} files. Move some out.")
                if os.path.isdir(path):
                    pending.append((path, (*above, target)))
                elif os.path.isfile(path):
                    yield path
