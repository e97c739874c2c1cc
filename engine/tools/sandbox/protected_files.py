"""Takes back what one command does to the protected files that no mount guards. Blocking."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from engine.process.git import INERT, OFFLINE, Git
from engine.tools.sandbox.layout import Plan
from engine.tools.sandbox.leftovers import taken_back
from engine.tools.sandbox.looks import Looks
from engine.tools.sandbox.versions import Version, put_back, versions_under
from engine.tools.workspace import Workspace


class ProtectedFiles:
    """Made before the command. `with_git` lets it check out what the repository holds now."""

    def __init__(self, workspace: Workspace, plan: Plan, with_git: bool) -> None:
        self._workspace, self._looks = workspace, Looks()
        guarded = set(plan.layout.guarded)
        self._places = [path for path in plan.protected if path not in guarded]
        self._before = versions_under(self._places, self._looks)
        self._absent = [path for path in self._places if not self._looks.exists(path)]
        self._tips = {top: self._tips_of(top) for top in plan.tops if with_git}

    def sweep(self) -> list[str]:
        if not self._looks.stale():
            return []
        before, now, notes = self._before, versions_under(self._places, Looks()), []
        changed = [path for path in {*now, *before} if now.get(path) != before.get(path)]
        # What is new goes first: it may be a link in the place of a folder.
        for path in sorted(changed, key=lambda path: (path in before, path)):
            old = before.get(path)
            if not (old and old.kind == "other") and not self._is_gits(path, old, now.get(path)):
                notes.append(
                    taken_back(self._workspace, path, "it is protected", put_back(path, old))
                )
        for place in self._absent if notes else ():
            for folder, _, _ in os.walk(place, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
        return notes

    def _git(self, top: Path) -> Git:
        return Git(top, {**self._workspace.environ, **OFFLINE}, (*INERT, "--literal-pathspecs"))

    def _tips_of(self, top: Path) -> bytes:
        return self._git(top).run("rev-list", "--no-walk", "--all", "--reflog").stdout

    def _is_gits(self, path: Path, old: Version | None, new: Version | None) -> bool:
        """Whether git had this version before, or now keeps the one that is gone."""
        top = max((top for top in self._tips if path.is_relative_to(top)), default=None)
        if not (top and (version := new or old)):
            return False
        if not (tips := self._tips[top] if new else self._tips_of(top)):
            return False
        asked = ("--stdin", "--format=", "--raw", "--no-abbrev", "--full-history", "-m", "--root")
        history = self._git(top).run(
            "log", "--no-show-signature", *asked, "--", str(path), input=tips
        )
        for text in {version.content, version.content.replace(b"\r\n", b"\n")}:
            blob = b"blob %d\0%s" % (len(text), text)
            names = (hashlib.new(kind, blob).hexdigest().encode() for kind in ("sha1", "sha256"))
            if any(name in history.stdout for name in names):
                return True
        return False
