"""`search_history`: the model's way back to what a summary has replaced."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from engine.protocol.entries import ItemAdded
from engine.protocol.items import AssistantItem, Item, ToolResultsItem, UserItem
from engine.session.history import context
from engine.session.session import Session
from engine.tools.needs import Need, Uses
from engine.tools.tool import Arguments, Context, Output, Tool, ToolError
from engine.tools.verdicts import RunOptions

_MOST_HITS = 15
_MARGIN = 200  # characters on each side of a hit
_BATCH = 200  # entries in memory at once


class Search(Arguments):
    query: Annotated[str, Meta(max_length=500)]
    message: Annotated[int, Meta(ge=0)] | None = None


class SearchHistory(Tool[Search]):
    name, arguments, concurrent = context.HISTORY_TOOL, Search, True
    description = (
        "Search this conversation, with all that was summarised, for the messages and results that "
        "hold every word of query. To see one whole, give its number as message."
    )
    brief = "Search the earlier conversation for words."

    def needs(self, args: Search, context: Context) -> Sequence[Need]:
        return [Uses(read_only=True, asks=False)]

    async def run(self, args: Search, context: Context, options: RunOptions) -> Output:
        if args.message is not None:
            return Output(await asyncio.to_thread(_whole, options, args.message))
        if not (words := args.query.replace('"', " ").split()):
            raise ToolError("Give query the words to look for.")
        return Output(await asyncio.to_thread(_search, options, words))


def past_items(session: Session) -> Iterator[tuple[int, Item]]:
    """The branch's items from the log, numbered, the latest first. Blocking."""
    places = session.state.history.transcript[:]
    for end in range(len(places), 0, -_BATCH):
        entries = session.log.read(places[max(end - _BATCH, 0) : end])
        for number, entry in zip(range(end - 1, -1, -1), reversed(entries), strict=False):
            if isinstance(entry.payload, ItemAdded):  # and so no private command or side question
                yield number, context.fit_to_send(session, [entry.payload.item])[0]


def _passages(options: RunOptions) -> Iterator[tuple[int, str, str]]:
    """Number, source and text. Earlier searches would only repeat what they found."""
    results: list[tuple[int, str, str]] = []
    for number, item in options.past_items():
        if isinstance(item, UserItem):
            text = "\n".join([item.text, *(each.text for each in item.attachments)])
            yield number, "the user" if item.typed else "Tiller", text
        elif isinstance(item, ToolResultsItem):
            results = [(number, each.tool_use_id, each.content) for each in item.results]
        elif isinstance(item, AssistantItem):
            calls = {call.id: call for call in item.calls if call.name != context.HISTORY_TOOL}
            for at, id, text in results:
                if id in calls:
                    yield at, f"the result of {calls[id].name}", text
            made = (f"{c.name} {msgspec.json.encode(c.input).decode()}" for c in calls.values())
            yield number, "you", "\n".join([item.text, *made]).strip()
            results = []


def _whole(options: RunOptions, wanted: int) -> str:
    parts = [f"From {who}:\n{text}" for number, who, text in _passages(options) if number == wanted]
    if not parts:
        raise ToolError(f"There is no message {wanted}. A search gives the numbers.")
    return "\n\n".join(parts)


def _search(options: RunOptions, words: Sequence[str]) -> str:
    patterns = [re.compile(re.escape(word), re.IGNORECASE) for word in words]
    phrase = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
    rarest = max(patterns, key=lambda each: len(each.pattern))
    hits, most = list[str](), 0
    for number, who, text in _passages(options):
        count = sum(bool(pattern.search(text)) for pattern in patterns)
        if count > most:  # With no message that holds them all, the nearest is better than nothing.
            hits, most = [], count
        if count and count == most:
            found = phrase.search(text) or rarest.search(text)
            found = found or next(filter(None, (each.search(text) for each in patterns)))
            start, end = max(found.start() - _MARGIN, 0), found.end() + _MARGIN
            excerpt = "…" * bool(start) + text[start:end] + "…" * (end < len(text))
            hits.append(f"[message {number}, from {who}]\n{excerpt}")
    if not hits:
        return "No message holds any of those words."
    notes = [f"No message holds all the words. These hold {most}."] * (most < len(words))
    if len(hits) > _MOST_HITS:
        notes.append(f"{len(hits):,} match; here are the first and last. Add a word for fewer.")
        hits = hits[: _MOST_HITS // 2] + hits[-_MOST_HITS // 2 :]
    return "\n\n".join([*notes, *reversed(hits)])
