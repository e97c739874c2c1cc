"""Plans, outcomes and diffs, as users are shown them."""

import os
from collections.abc import Iterable
from typing import Literal

from engine.line_diff import hunks
from engine.protocol.views import FileChange, FileLeft, RestorePlan
from engine.snapshots.contents import Contents
from engine.snapshots.folder import Folder
from engine.snapshots.planning import Plan
from engine.snapshots.repository import git_state
from engine.snapshots.undo import Undo
from engine.snapshots.versions import Version, lineage, parent, printable

MOST_FILES = 200
_LARGEST_FILE = 200_000
_LINE_LENGTH = 500
_PREVIEW_LINES = 400


def label(root: bytes, path: bytes, version: Version | None = None) -> str:
    name = printable(path.removeprefix(root + b"/"))
    return name + "/" if version and version.is_folder else name


def listed(undos: dict[bytes, Undo]) -> Iterable[tuple[bytes, Undo]]:
    """Without what goes without saying: a moved folder's entries, and the folders around files."""
    holding = {up for path in undos for up in lineage(parent(path))}
    for path, undo in undos.items():
        above = undos.get(parent(path))
        if undo.source:
            carried = above and above.source == parent(undo.source)
            if not (carried and os.path.basename(path) == os.path.basename(undo.source)):
                yield path, undo
        elif undo.target or not undo.moved:
            only_side = None if undo.target and undo.now else undo.target or undo.now
            if not (only_side and only_side.is_folder and path in holding):
                yield path, undo


def describe(folder: Folder, plan: Plan, *, diffs: bool = True) -> RestorePlan:
    changes, left, root = list[FileChange](), [], folder.root
    for path, undo in listed(plan.undos):
        name = label(root, path, undo.target or undo.now)
        if undo.obstacle:
            left.append(FileLeft(name, undo.obstacle))
            continue
        source = label(root, undo.source, undo.target) if undo.source else None
        diff = ""
        if source:
            diff = f"{name} was moved to {source}\n"
        elif diffs and len(changes) < MOST_FILES:
            diff = compare(folder.store.contents, name, undo.now, undo.target, _PREVIEW_LINES)
        changes.append(FileChange(name, _action(undo), diff, bool(undo.doubt), undo.doubt, source))
    return RestorePlan(tuple(changes), tuple(left), _caveats(plan), _scope(folder, plan))


def _action(undo: Undo) -> Literal["restore", "create", "delete"]:
    if undo.target is None:
        return "delete"
    return "restore" if undo.now else "create"


def _caveats(plan: Plan) -> tuple[str, ...]:
    notes = []
    if count := plan.unrecorded:
        calls = "1 call" if count == 1 else f"{count:,} calls"
        notes.append(f"What {calls} changed may stay: it was not recorded, or has been pruned.")
    if plan.git_changed:
        notes.append(
            "Commands wrote to git's index or HEAD. Those stay as they are, so check `git status`."
        )
    return tuple(notes)


def _scope(folder: Folder, plan: Plan) -> str:
    if not plan.commands:
        return ""
    nested = any(path.endswith(b"/.git") for path in folder.watcher.skipped)
    has_git = nested or git_state(folder.root) is not None
    git = "git's index and HEAD, " if has_git and not plan.git_changed else ""
    return f"Not rewound: {git}ignored folders, other places."


def compare(
    contents: Contents, name: str, old: Version | None, new: Version | None, most_lines: int
) -> str:
    """A unified diff, or why there is none."""
    sides = [side for side in (old, new) if side]
    if old and new and old.oid == new.oid and old.kept:
        return f"Only the mode or the owner of {name} differs\n"
    if all(side.is_folder for side in sides):
        return ""
    if any(not side.is_folder and (side.size > _LARGEST_FILE or not side.kept) for side in sides):
        return f"{name} is too large to compare, or was not kept\n"
    try:
        before, after = (_read(contents, side) for side in (old, new))
    except OSError as error:
        return f"Cannot compare {name}: {error.strerror}\n"
    if b"\0" in before or b"\0" in after:
        return f"Binary file {name} differs\n"
    if not (body := hunks(before.decode(errors="replace"), after.decode(errors="replace"))):
        return ""
    was, will_be = f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null"
    *lines, rest = f"--- {was}\n+++ {will_be}\n{body}".split("\n", most_lines)
    shown = "".join(f"{line[:_LINE_LENGTH]}\n" for line in lines)
    return shown + ("\\ The rest is not shown\n" if rest else "")


def _read(contents: Contents, version: Version | None) -> bytes:
    if not (version and version.oid):
        return b""
    with contents.open(version.oid) as file:
        return file.read()
