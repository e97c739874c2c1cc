"""What neither a rewind nor git's reflog could undo, as far as a line's words show it. Blocking."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path

from engine.tools.needs import Confirm, Need, Runs, Writes
from engine.tools.sandbox import checkouts
from engine.tools.shell.git_lines import GitLine, git_line
from engine.tools.workspace import Workspace, real

# Snapshots keep no larger file.
LARGEST_KEPT = 100_000_000
LARGEST_IGNORED_KEPT = 1_000_000


def losses(needs: Sequence[Need], workspace: Workspace) -> Iterator[Confirm]:
    runs = (need.words for need in needs if isinstance(need, Runs))
    fed_to_rm = any(words[0] == "xargs" and "rm" in words for words in runs)
    for need in needs:
        lost: Iterator[Path] = iter(())
        if isinstance(need, Writes) and need.removes:
            path = real(need.path.parent) / need.path.name
            lost = _unkept(Path(os.path.normpath(path)), workspace)
        elif isinstance(need, Runs) and (line := git_line(need.words)):
            if what := _lost_in_git(line):
                yield Confirm(f"{need.quoted} {what}, which nothing can undo.")
            lost = _cleaned(line, min(need.git_folders, default=workspace.cwd), workspace)
        elif isinstance(need, Runs) and need.words[0] == "find":
            deletes = "-delete" in need.words or _runs_rm(need.words) or fed_to_rm
            lost = _found_and_deleted(need.words, workspace) if deletes else lost
        if path_lost := next(lost, None):
            kind = "git's history" if ".git" in path_lost.parts else "not kept by snapshots"
            name = workspace.show(path_lost)
            yield Confirm(f"It deletes {name}, which is {kind}: no rewind brings it back.")


def _lost_in_git(line: GitLine) -> str | None:
    match line.command, *line.operands()[:1]:
        case "stash", "drop" | "clear":
            return "drops stashed work"
        case "reflog", "expire" | "delete" | "drop":
            return "erases the reflog"
        case ("prune" | "filter-repo", *_) if not line.has("-n|--dry-run|--analyze"):
            return "deletes commits for good"
        case ("gc", *_) if line.has("--prune=(?!never).*"):
            return "deletes commits for good"
        case "update-ref", "refs/stash" if line.has("-d"):
            return "drops stashed work"
    return None


def _cleaned(line: GitLine, folder: Path, workspace: Workspace) -> Iterator[Path]:
    if line.command == "clean" and not line.has(r"-\w*n\w*|--dry-run"):
        for name in line.operands("-e|--exclude") or ["."]:
            path = Path(os.path.normpath(folder / (name or ".")))
            if line.has(r"-\w*[xX]\w*"):
                yield from _ignored(path, workspace)
            if line.has(r"-\w*f\w*f\w*"):  # Forced twice, it deletes other repositories too.
                new = checkouts.said(
                    folder,
                    workspace.environ,
                    "ls-files",
                    "-oz",
                    "--exclude-standard",
                    "--",
                    str(path),
                )
                stores = (folder / each / ".git" for each in new.split("\0") if each.endswith("/"))
                yield from filter(Path.is_dir, stores)


def _runs_rm(words: Sequence[str | None]) -> bool:
    return any(a in ("-exec", "-execdir") and b == "rm" for a, b in pairwise(words))


def _found_and_deleted(words: Sequence[str | None], workspace: Workspace) -> Iterator[Path]:
    names = [b or "*" for a, b in pairwise(words) if a in ("-name", "-iname")]
    if "-empty" in words:
        return
    starts = list(takewhile(lambda w: not (w or "").startswith(("-", "(", "!")), words[1:]))
    for start in filter(None, starts or ["."]):
        for path in _unkept(top := real(workspace.locate(start)), workspace):
            # `rm -r` takes all that is in a folder that was found.
            parts = [path.name] if "-delete" in words else path.relative_to(top.parent).parts
            if not names or any(fnmatch(part, name) for part in parts for name in names):
                yield path


def _unkept(path: Path, workspace: Workspace) -> Iterator[Path]:
    root = next((root for root in workspace.roots if path.is_relative_to(root)), None)
    if not (root and os.path.lexists(path)) or path.is_symlink() or _is_rebuilt(path, root):
        return
    if ".git" in path.relative_to(root).parts and path.suffix != ".lock":
        yield path
    if not path.is_dir():
        yield from _users([path], LARGEST_KEPT, workspace)
        return
    entries = [Path(entry.path) for entry in checkouts.walk(path)]
    yield from (entry for entry in entries if entry.name == ".git" and entry.is_dir())
    followed = root == workspace.cwd != workspace.home
    yield from _users(entries, LARGEST_KEPT if followed else 0, workspace)
    yield from _ignored(path, workspace)


def _ignored(folder: Path, workspace: Workspace) -> Iterator[Path]:
    """Snapshots do not look inside an ignored folder."""
    if not folder.is_dir():
        return
    said = partial(checkouts.said, folder, workspace.environ)
    if said("check-ignore", "."):
        names = ["."]
    else:
        names = said("ls-files", "-oiz", "--exclude-standard", "--directory").split("\0")[:-1]
    for path in (folder / name for name in names):
        if _is_rebuilt(path, folder.parent):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _users([Path(entry.path) for entry in checkouts.walk(path)], 0, workspace)
        else:
            yield from _users([path], LARGEST_IGNORED_KEPT, workspace)


def _is_rebuilt(path: Path, root: Path) -> bool:
    parts = path.relative_to(root).parts
    return any(part in checkouts.REBUILT or part.endswith(".egg-info") for part in parts)


def _users(paths: Sequence[Path], larger_than: int, workspace: Workspace) -> Iterator[Path]:
    """The files among these that were there before the session."""
    for path in paths:
        with suppress(OSError):
            status = path.lstat()
            if status.st_size > larger_than and status.st_mtime < workspace.opened:
                yield from [path] * path.is_file()
