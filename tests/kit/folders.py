"""A folder whose changes are recorded and undone as a session does it."""

import os
import subprocess
from pathlib import Path

from engine.log.files import new_id
from engine.snapshots.history import FileHistory

GIT = "git -c user.name=a -c user.email=a@b -c protocol.file.allow=always"
COMMIT = f"git add -A && {GIT} commit -qm next"
# Packed, and with an index that is newer than its files, so that they are borrowed.
PACK = "git gc -q && touch .git/index -d tomorrow"


def contents(root):
    """All but the repository's own files."""

    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.is_dir() or path.read_bytes(), path.stat().st_mode)

    found = ((path.relative_to(root), path) for path in root.rglob("*"))
    return {str(name): describe(path) for name, path in found if ".git" not in name.parts}


class Recorder:
    def __init__(self, root):
        self.root, self.id, self.warnings = root, new_id(), []
        self.history = FileHistory(root, [self.id])

    def sh(self, script):
        return subprocess.check_output(["bash", "-ec", script], cwd=self.root, text=True)

    def recording(self, id, *named, whole=True):
        paths = [Path(self.root, name) for name in named]
        return self.history.recording(id, paths, whole=whole, warn=self.warnings.append)

    async def command(self, script, *named, whole=True):
        async with self.recording(id := new_id(), *named, whole=whole):
            self.sh(script)
        await self.history.changed_paths([])  # the model takes a moment to go on
        return (id, None)

    async def edit(self, script, *named):
        return await self.command(script, *named, whole=False)

    async def planned(self, *changes):
        """What would happen to each path."""
        plan = await self.history.plan(changes)
        found = {each.path: "stays" for each in plan.left}
        for each in plan.changes:
            action = f"from {each.moved_from}" if each.moved_from else each.action
            found[each.path] = f"ask, {action}" if each.edited_by_user else action
        return found

    async def undo(self, *changes, overwrite=False):
        """Returns the change that the restore itself is."""
        await self.history.prepare(id := new_id(), changes, overwrite=overwrite)
        self.restored = await self.history.restore(id)
        return (id, None)


def repository(folder, monkeypatch):
    """Commits a file `a` on `main`. Returns a shell for that folder, or another."""
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{name}", "a@b")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def sh(script, cwd=folder):
        return subprocess.check_output(["sh", "-ec", script], cwd=cwd, text=True)

    sh("git init -q; git checkout -qb main; echo one > a; git add a; git commit -qm first")
    return sh
