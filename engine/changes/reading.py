"""Going through the contents of a whole list, a few files at a time."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from itertools import groupby
from typing import TypeVar

from engine.changes.comparing import Compared
from engine.changes.listing import Listing, Pair, Sides, git_mode
from engine.decoding import as_shown
from engine.line_diff import hunks

T = TypeVar("T")

MAX_PATCH_CHARS = 2_000_000
_BATCH = 50


async def each_compared(
    pairs: Iterable[Pair], work: Callable[[Pair, Compared], T]
) -> AsyncIterator[tuple[Pair, T]]:
    """`work` runs in a thread."""

    def through(batch: list[Pair], read: list[Sides]) -> list[tuple[Pair, T]]:
        both = zip(batch, read, strict=True)
        return [(pair, work(pair, Compared(pair.name, *sides))) for pair, sides in both]

    for source, group in groupby(pairs, key=lambda pair: pair.source):
        waiting = list(group)
        for start in range(0, len(waiting), _BATCH):
            batch = waiting[start : start + _BATCH]
            for result in await asyncio.to_thread(through, batch, await source.read(batch)):
                yield result


async def count(listing: Listing) -> None:
    """Also drops the files that turn out to be as they were."""

    def counts(pair: Pair, compared: Compared) -> tuple[int, int] | None:
        return compared.shown().counts if compared.differs or pair.old_name else None

    async for pair, found in each_compared(listing.uncounted, counts):
        pair.counts = found
    listing.pairs = {name: pair for name, pair in listing.pairs.items() if pair.counts}
    listing.counted = True


async def search(listing: Listing, text: str) -> list[str]:
    found = each_compared(listing.pairs.values(), lambda _, each: each.mentions(text.lower()))
    return [pair.name async for pair, mentions in found if mentions]


async def patch(listing: Listing) -> str:
    """A unified diff of it all."""
    text = ""
    async for _, part in each_compared(listing.pairs.values(), _patch_of):
        if len(text := text + part) > MAX_PATCH_CHARS:
            return text[:MAX_PATCH_CHARS] + "\n\\ The rest is not shown\n"
    return text and text + "".join(f"\\ {note}\n" for note in listing.notes)


def _patch_of(pair: Pair, compared: Compared) -> str:
    if not (compared.differs or pair.old_name):
        return ""
    old, new, was = compared.old, compared.new, pair.old_name or pair.name
    head = [f"diff --git a/{was} b/{pair.name}"]
    if pair.old_name:
        head += [f"rename from {was}", f"rename to {pair.name}"]
    elif only := (None if old and new else old or new):
        head.append(f"{'new' if new else 'deleted'} file mode {git_mode(only):06o}")
    head += [f"{remark.removesuffix('.')}: {pair.name}" for remark in compared.remarks]
    if body := as_shown(hunks(*compared.texts)):
        head.append(f"--- a/{was}" if old else "--- /dev/null")
        head.append(f"+++ b/{pair.name}" if new else "+++ /dev/null")
    return "\n".join([*head, body])
