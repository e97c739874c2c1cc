"""What a project asks for beyond its set-up files. The user's consent is to each by itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from engine import repository
from engine.config.choices import choices_path
from engine.extensions.files import Watch
from engine.extensions.instructions import private_imports
from engine.tools.workspace import Workspace


class Wishes(NamedTuple):
    git: list[str]
    imports: list[str]

    @property
    def all(self) -> list[str]:
        return self.git + self.imports


def find_wishes(workspace: Workspace, folders: Sequence[Path], watch: Watch) -> Wishes:
    for path in (choices_path(), *(folder / ".git/config" for folder in folders[:1])):
        watch.exists(path)
    of_git = repository.wishes(workspace.cwd, workspace.environ)
    imports, importers = private_imports(workspace.cwd, workspace.environ)
    for path in (*importers, *(wish.file for wish in of_git)):
        watch.exists(path)
    return Wishes(list(map(str, of_git)), imports)
