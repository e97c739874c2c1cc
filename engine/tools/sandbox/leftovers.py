"""Takes back what confined commands leave for git to run later. Blocking.

A mount guards only a file that exists, and git must be able to rewrite its config. So a
repository's settings are also compared with what they were, whenever a command may have been at
them.
"""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from engine.git import own_folder
from engine.tools.sandbox import checkouts, git_config
from engine.tools.sandbox.layout import Plan
from engine.tools.sandbox.looks import Looks
from engine.tools.sandbox.versions import Version, put_back, version_of, versions_under
from engine.tools.workspace import Workspace, real, within

_REBASE_STEPS = "rebase-merge/git-rebase-todo"
_RUNS_IN_REBASE = re.compile(rb"(?m)^[ \t]*(?:x|exec)[ \t].*")
_CLOCK_LAG = 20_000_000  # nanoseconds, of the times that the kernel gives files
_MOST_SPANS = 1000


def taken_back(workspace: Workspace, path: Path, why: str, kept: Path | None) -> str:
    where = f" What it wrote is kept in {kept}." if kept else ""
    return f"The sandbox took back a change to {workspace.show(path)}: {why}.{where}"


class Leftovers:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.RLock()
        self._running = 0
        self._spans: list[list[int]] = []  # when commands ran, since the last search
        self._tops: set[Path] = set()
        self._searched = False
        self._writable: set[Path] = set()
        self._shielded: set[Path] = set()  # by a mount, from every command that is running
        self._known: dict[Path, Version] = {}
        self._origins: dict[tuple[str, Version], Path] = {}  # of all that was ever the user's
        self._stores: set[Path] = set()
        self._looks: Looks | None = None

    @property
    def search_due(self) -> bool:
        return bool(self._spans)

    @property
    def shielded(self) -> set[Path]:
        return set(self._shielded)

    def begin(self, plan: Plan, shielded: set[Path] | None = None) -> list[str]:
        """Before a command. Gives what was taken back of others that still run.

        A job from another session has the mounts that it began with, which are `shielded`.
        """
        with self._lock:
            notes = self.sweep() if self._running else []
            tops = {*plan.tops, *self._workspace.roots}
            if plan.layout.strict and not self._searched:
                tops |= checkouts.checkouts_in(self._workspace.roots, self._workspace.environ)
                self._searched = True
            self._writable.update(plan.layout.writable)
            if not (tops <= self._tops and self._looks and not self._looks.stale()):
                self._tops |= tops
                self.accept()
            guarded = set(plan.layout.guarded) if shielded is None else shielded
            self._shielded = self._shielded & guarded if self._running else guarded
            self._running += 1
            if plan.layout.strict and not (self._spans and len(self._spans[-1]) == 1):
                self._spans.append([time.time_ns() - _CLOCK_LAG])
            return notes

    def end(self) -> None:
        """Once nothing of a command runs, and it has been swept after."""
        with self._lock:
            self._running -= 1
            if not self._running and self._spans and len(self._spans[-1]) == 1:
                self._spans[-1].append(time.time_ns())
                del self._spans[:-_MOST_SPANS]

    def accept(self) -> None:
        """What is there now is the user's."""
        with self._lock:
            self._known = self._read()
            self._origins |= {(path.name, version): path for path, version in self._known.items()}

    def sweep(self) -> list[str]:
        with self._lock:
            if not (self._running and self._looks and self._looks.stale()):
                return []
            before, now = self._known, self._read()
            changed = [path for path in sorted(now) if now[path] != before.get(path)]
            exposed = [path for path in changed if not within(path, list(self._shielded))]
            self._shielded -= set(changed)  # a file that is replaced loses its mount
            notes = [n for p in exposed if (n := self._vet(p, before.get(p), now[p]))]
            self._known = self._read() if notes else now
            return notes

    def search(self) -> list[str]:
        """Looks through the workspace for repositories that commands have made."""
        with self._lock:
            notes, spans = self.sweep(), self._spans
            if not spans:
                return notes
            self._spans = [[time.time_ns() - _CLOCK_LAG]] if len(spans[-1]) == 1 else []
            tops = checkouts.checkouts_in(self._workspace.roots, self._workspace.environ)
            if new := tops - self._tops:
                old = self._read()
                self._tops |= new
                for path, version in sorted(self._read().items()):
                    theirs = path not in old and self._arrived_during(path, spans)
                    if theirs and (note := self._vet(path, None, version)):
                        notes.append(note)
                self.accept()
            return notes

    def _read(self) -> dict[Path, Version]:
        self._looks = looks = Looks()
        self._stores, places = set(), list[Path]()
        for top in self._tops:
            if looks.exists(top / ".git"):
                own = real(own_folder(top))
                self._stores.update(checkouts.stores_in(_common(own), looks), [own])
            if looks.exists(top / "HEAD") and looks.exists(top / "refs"):
                self._stores.add(top)
        for store in self._stores:
            places += (store / name for name in ("hooks", "commondir", *checkouts.CONFIGS))
            places.append(store / _REBASE_STEPS)
        writable = list(self._writable)
        return versions_under((path for path in places if within(path, writable)), looks)

    def _vet(self, path: Path, old: Version | None, new: Version) -> str | None:
        for why, allowed in self._objections(path, old, new):
            if version_of(path) == new and not self._is_users(path, new):
                return taken_back(self._workspace, path, why, put_back(path, allowed))
        return None

    def _objections(
        self, path: Path, old: Version | None, new: Version
    ) -> Iterator[tuple[str, Version | None]]:
        """Why it cannot stay, with what takes its place."""
        plain, before = new.kind == "file", old.content if old and old.kind == "file" else b""
        in_store = path.parent in self._stores
        if in_store and plain and path.name in checkouts.CONFIGS:
            if (settings := git_config.entries(new.content)) is None:
                yield "git cannot read it", old
                return
            added = settings - (git_config.entries(before) or set())
            if refused := {each for each in added if not self._may_set(path, *each)}:
                keys = ", ".join(sorted({key for key, _ in refused}))
                rest = new._replace(content=git_config.text_of(settings - refused))
                yield f"with {keys}, git may run something outside the sandbox", old or rest
        elif in_store and path.name == "commondir":
            usual = plain and new.content.strip() == b"../.."
            if not (usual and path.parent.parent.name == "worktrees"):
                yield "it would point git at other settings", old
        elif plain and path.match(_REBASE_STEPS):
            if set(_RUNS_IN_REBASE.findall(new.content)) - set(_RUNS_IN_REBASE.findall(before)):
                why = "the rebase would run its exec steps outside the sandbox, so they are off"
                yield why, new._replace(content=_RUNS_IN_REBASE.sub(rb"# \g<0>", new.content))
        elif path.suffix != ".sample":
            yield "git would run it outside the sandbox", old

    def _may_set(self, file: Path, key: str, value: str) -> bool:
        if key == "core.worktree":  # a submodule's
            return "modules" in file.parts and self._workspace.holds(file.parent / value)
        return git_config.is_harmless(key, value)

    def _is_users(self, path: Path, version: Version) -> bool:
        """A repository may have been moved, and Git LFS gives each one the same hooks."""
        origin = self._origins.get((path.name, version)) if version.kind == "file" else None
        return bool(origin and (path.parent.name == "hooks" or not os.path.lexists(origin)))

    def _arrived_during(self, path: Path, spans: list[list[int]]) -> bool:
        """A move changes the time of the folder that was moved, but not of what is in it."""
        roots = self._workspace.roots
        above = (up for up in path.parents if within(up, roots) and up not in roots)
        for each in (path, *above):
            with suppress(OSError):
                at = os.lstat(each).st_ctime_ns
                if any(span[0] <= at and (len(span) == 1 or at <= span[1]) for span in spans):
                    return True
        return False


def _common(own: Path) -> Path:
    return own.parent.parent if own.parent.name == "worktrees" else own
