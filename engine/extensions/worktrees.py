"""A linked worktree has the set-up of its main checkout too, much of which git does not carry."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from engine.config.hooks import FoundHook
from engine.git import main_checkout


def counterparts(folders: Sequence[Path]) -> dict[Path, Path]:
    """For a project's folders from its root down, those in the main checkout. Else empty."""
    if not folders or not os.path.isfile(folders[0] / ".git"):
        return {}
    main = main_checkout(folders[0])
    if not main or main == Path.home().resolve():  # The home folder is never a project.
        return {}
    return {folder: main / folder.relative_to(folders[0]) for folder in folders}


def placed(hook: FoundHook, folder: Path, main: Path) -> FoundHook:
    """A hook works on the worktree's files, unless its script is only in the main checkout."""
    if hook.folder not in (str(folder), str(main)):
        return hook
    line = re.sub(r"""\$\{?(?:CLAUDE|TILLER)_PROJECT_DIR\}?["']?/""", " ", hook.command)
    names = re.findall(r"[^\s;&|<>()='\"]+", line)
    missing = any(os.path.isfile(main / n) and not os.path.isfile(folder / n) for n in names)
    return replace(hook, folder=str(main if missing else folder))
