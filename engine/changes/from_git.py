"""The changes of the work tree, the branch or a range, with those inside submodules."""

import asyncio
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from engine.changes.checkout import Checkout, NoRepository
from engine.changes.listing import (
    COUNTED_AT_ONCE,
    MAX_FILE_BYTES,
    TOO_LARGE,
    Listing,
    Pair,
    Side,
    Sides,
    glance,
    on_disk,
)
from engine.errors import TillerError
from engine.protocol.review import SCOPES
from engine.snapshots.versions import printable
from engine.worktrees import places

_SUBMODULE = 0o160000
_TRUNKS = ("origin/HEAD", "main", "master", "origin/main", "origin/master", "trunk", "develop")
_DIFF = ("-z", "-M", "--relative", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
_UNFILTERED = "This repository is not trusted, so its own filters were not run."


async def list_changes(checkout: Checkout, scope: str, *, counted: bool) -> Listing:
    title, base, target = await _ends(checkout, scope)
    listing = Listing(scope, title, live=target is None)
    listing.fill(await _Range(checkout, base, target).pairs(counted=counted))
    ignored = scope == "tree" and not listing.pairs and checkout.prefix
    if ignored and await checkout.ask("check-ignore", "."):
        raise NoRepository
    if target:
        listing.why_fixed = "These changes are commits. Revert in the branch or the work tree."
    elif checkout.unfiltered:
        listing.notes.append(_UNFILTERED)
        listing.why_fixed = f"{_UNFILTERED} Trust it first."
    return listing


async def _ends(checkout: Checkout, scope: str) -> tuple[str, str, str | None]:
    """A title and two revisions, with None for the work tree."""
    if scope == "tree":
        return "Work tree", await checkout.commit("HEAD") or await checkout.empty_tree(), None
    if scope == "branch":
        target = await asyncio.to_thread(places.target_branch, checkout.cwd)
        # What a merge that is under way brings in is not the branch's own work.
        heads = [id for name in ("HEAD", "MERGE_HEAD") if (id := await checkout.commit(name))]
        for trunk in filter(None, (target, *_TRUNKS) if heads else ()):
            if (tip := await checkout.commit(trunk)) and (
                fork := await checkout.ask("merge-base", tip, *heads)
            ):
                return f"Branch, since {trunk.removesuffix('/HEAD')}", fork.decode().strip(), None
        raise TillerError("There is no main branch to compare with. Name one: /diff BRANCH")
    unknown = TillerError(
        f"Git knows no revision or range {scope!r}. /diff takes {', '.join(SCOPES)}, "
        "or what `git diff` does, such as HEAD~2 or main..topic."
    )
    if "\0" in scope or any(word.startswith("-") for word in scope.split()):
        raise unknown
    try:
        ids = (await checkout.ask("rev-parse", *scope.split(), "--")).decode().split()[:-1]
    except TillerError:
        raise unknown from None
    if excluded := [id[1:] for id in ids if id.startswith("^")]:
        return scope, excluded[0], ids[0].removeprefix("^")
    if scope.endswith("^!"):  # the first commit
        return scope, await checkout.empty_tree(), ids[0]
    if len(ids) not in (1, 2):
        raise unknown
    return (scope, ids[0], ids[1]) if ids[1:] else (f"Since {scope}", ids[0], None)


class _Range:
    def __init__(self, checkout: Checkout, base: str, target: str | None, lead: str = "") -> None:
        """`lead` comes before each name, for a submodule."""
        self._git, self._base, self._target, self._lead = checkout, base, target, lead
        self._root = os.path.realpath(bytes(checkout.cwd)).rstrip(b"/") + b"/"

    async def pairs(self, *, counted: bool) -> list[Pair]:
        raw, untracked = await asyncio.gather(self._diff("--raw"), self._untracked())
        found = await asyncio.to_thread(self._parse, raw, untracked)
        modules = [pair for pair in found if _is_module(pair.old) or _is_module(pair.new)]
        if counted or len(found) <= COUNTED_AT_ONCE:
            found = await self._counted(found, {self._root + name for name in untracked})
        for module in modules:
            found = [pair for pair in found if pair is not module]
            found += await self._inside(module, counted=counted)
        return found

    async def read(self, pairs: Sequence[Pair], *, to_write: bool = False) -> list[Sides]:
        stored = [p.old for p in pairs] + [p.new for p in pairs if self._target]
        blobs, filtered = await asyncio.gather(
            self._git.blobs([side.id for side in stored if side and not side.problem]),
            self._filtered(pairs),
        )

        def filled(side: Side | None) -> Side | None:
            if not side or side.problem:
                return side
            if (data := blobs.get(side.id)) is None:
                return side._replace(problem=TOO_LARGE if side.id in blobs else "Git lacks it.")
            return side._replace(data=data)

        def now(pair: Pair) -> Side | None:
            unreadable = pair.new and pair.new.problem
            return filled(pair.new) if self._target or unreadable else on_disk(pair.path)

        news = await asyncio.to_thread(lambda: [now(pair) for pair in pairs])
        read: list[Sides] = []
        for pair, new in zip(pairs, news, strict=True):
            old = filled(pair.old)
            if old and old.data is not None and stat.S_ISREG(old.mode) and not self._target:
                gained_crs = new and b"\r\n" in (new.data or b"") and b"\r\n" not in old.data
                if to_write or gained_crs or self._inner(pair) in filtered:
                    old = await self._checked_out(pair, old)
            read.append((old, new))
        return read

    async def _checked_out(self, pair: Pair, side: Side) -> Side:
        path = os.fsdecode(self._git.prefix + self._inner(pair))
        try:
            data = await self._git.ask("cat-file", "--filters", f"--path={path}", side.id)
        except TillerError as error:
            return side._replace(data=None, problem=str(error))
        if len(data) > MAX_FILE_BYTES:
            return side._replace(data=None, problem=TOO_LARGE)
        return side._replace(data=data)

    async def _filtered(self, pairs: Sequence[Pair]) -> set[bytes]:
        """The files that git stores in another form than they have on disk."""
        names = b"".join(self._inner(pair) + b"\0" for pair in pairs if pair.old)
        if self._target or not names:
            return set()
        asked = ("check-attr", "-z", "--stdin", "filter", "working-tree-encoding", "ident")
        said = (await self._git.ask(*asked, input=names)).split(b"\0")
        values = zip(said[::3], said[2::3], strict=False)
        return {name for name, value in values if value not in (b"unspecified", b"unset")}

    def _inner(self, pair: Pair) -> bytes:
        return (pair.old_path or pair.path).removeprefix(self._root)

    async def _diff(self, form: str) -> Iterator[bytes]:
        # `git diff` would rewrite the index, under its lock, and run the hook for that.
        command = ("diff-tree", "-r") if self._target else ("diff-index",)
        ends = filter(None, (self._base, self._target))
        return iter((await self._git.ask(*command, form, *_DIFF, *ends, "--")).split(b"\0")[:-1])

    async def _untracked(self) -> list[bytes]:
        asked = ("ls-files", "-z", "--others", "--exclude-standard")
        return [] if self._target else (await self._git.ask(*asked)).split(b"\0")[:-1]

    def _pair(self, name: bytes, old: Side | None, new: Side | None) -> Pair:
        path = self._root + name
        if not (self._target or _is_module(new)):
            new = glance(path)
        return Pair(self, self._lead + printable(name), path, old, new)

    def _parse(self, raw: Iterator[bytes], untracked: list[bytes]) -> list[Pair]:
        found: dict[bytes, Pair] = {}
        for record in raw:
            old_mode, new_mode, old_id, new_id, status = record[1:].decode().split()
            was = next(raw) if status[0] == "R" else None
            old = Side(mode, old_id) if (mode := int(old_mode, 8)) else None
            new = Side(mode, new_id) if (mode := int(new_mode, 8)) else None
            name = next(raw)
            pair = found[name] = self._pair(name, old, new)
            if was:
                pair.old_name, pair.old_path = self._lead + printable(was), self._root + was
        for name in untracked:
            pair = found.setdefault(name, self._pair(name, None, None))
            if name.endswith(b"/"):
                pair.new = Side(stat.S_IFDIR, "", problem="A repository of its own.")
        return [found[name] for name in sorted(found)]

    async def _counted(self, pairs: list[Pair], untracked: set[bytes]) -> list[Pair]:
        """Without those that were only touched. The untracked are left to be counted."""
        counts, records = {}, await self._diff("--numstat")
        for record in records:
            added, removed, name = record.split(b"\t", 2)
            name = name or (next(records), next(records))[1]
            counts[self._root + name] = (0, 0) if added == b"-" else (int(added), int(removed))
        for pair in pairs:
            if pair.path not in untracked and any(counts.get(pair.path, ())):
                pair.counts = counts[pair.path]
        return [pair for pair in pairs if pair.path in counts or pair.path in untracked]

    async def _inside(self, module: Pair, *, counted: bool) -> list[Pair]:
        """Its changed files, after a row for the submodule itself if its commit has changed."""
        git = self._git.submodule(Path(os.fsdecode(module.path)))
        was, now = (
            side.id if side and _is_module(side) else "" for side in (module.old, module.new)
        )
        files: list[Pair] = []
        known = False
        if now and os.path.lexists(module.path + b"/.git"):
            now = now if self._target else await git.commit("HEAD")
            base = await git.commit(was) if was else now
            if known := bool(base and await git.commit(now)):
                inner = _Range(git, base, self._target and now, f"{module.name}/")
                files = await inner.pairs(counted=counted)
        if was == now:
            return files
        if was and now:
            lacking = "" if known else " Those commits are not here to compare."
            problem = f"A submodule, moved from {was[:10]} to {now[:10]}.{lacking}"
        else:
            problem = f"A submodule, {'added' if now else 'removed'} at {(was or now)[:10]}."
        module.old, module.new = (
            Side(_SUBMODULE, id, None, problem) if id else None for id in (was, now)
        )
        module.counts = (0, 0)
        return [module, *files]


def _is_module(side: Side | None) -> bool:
    return bool(side and side.mode == _SUBMODULE)
