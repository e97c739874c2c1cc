"""Turns any list of items into a history that every wire accepts. The log is never changed.

A repair depends only on what comes before the next reply, so a longer history starts with the same
messages. An item that needs no repair is passed on as the same object.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from engine.protocol.base import Data
from engine.protocol.items import (
    AssistantItem,
    Block,
    Item,
    SystemItem,
    TextBlock,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
    UserItem,
)
from engine.providers.reminders import marked, with_reminders_marked
from engine.providers.search import CALL, RESULT, is_paused, repair_searches, search_kind
from engine.surrogates import encode_json

Message = UserItem | AssistantItem | ToolResultsItem

LEGAL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_STRICT_ID = re.compile(r"[A-Za-z0-9]{9}")  # Mistral takes no other
_LEGAL_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
CONTINUE = marked(UserItem("Continue.", "system_reminder"))
_BRIDGE = AssistantItem((TextBlock("Noted."),))
_NO_RESULT = "This call was interrupted, and its outcome is unknown."


class Rules(Data):
    """What a request demands beyond the rules of every wire."""

    has_tools: bool = True
    media_in_results: bool = True
    strict_alternation: bool = False
    searcher: str | None = None  # the provider, if its web search is on offer


class Repairer:
    """Keeps what it made of the history up to the last reply, so a request costs its new items."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._seen: list[Item] = []  # through the reply before which the messages are settled
        self._settled: list[Message] = []
        self._taken: set[str] = set()  # their calls' ids

    def repair(self, items: Sequence[Item]) -> tuple[str, list[Message]]:
        """The system text, and messages from the user's side to the user's side or a pause."""
        items = list(items)
        start = next(
            (n for n, it in enumerate(items) if not isinstance(it, SystemItem)), len(items)
        )
        system = [item.text for item in items[:start] if isinstance(item, SystemItem)]
        if items[: len(self._seen)] != self._seen:
            self._seen, self._settled, self._taken = [], [], set()
        start = len(self._seen) - 1 if self._seen else start
        if (cut := _last_cut(items, start)) > start:
            self._settled += self._messages(items[start:cut], self._taken)
            self._seen, start = items[: cut + 1], cut
        messages = [*self._settled, *self._messages(items[start:], set(self._taken))]
        return "\n\n".join(text for text in system if not is_blank(text)), messages

    def _messages(self, items: Sequence[Item], taken: set[str]) -> list[Message]:
        rules = self.rules
        ids = _STRICT_ID if rules.strict_alternation else LEGAL_ID
        messages = _pair_calls(_drop_empty(repair_searches(items, rules.searcher)), taken, ids)
        messages = with_reminders_marked(messages)
        if not rules.has_tools:
            messages = map(_calls_as_text, messages)
        messages = _move_media(messages, only_failed=rules.media_in_results)
        messages = _prompt_every_reply(messages, prompted=bool(self._settled))
        return list(_alternate(messages) if rules.strict_alternation else messages)


def _last_cut(items: Sequence[Item], start: int) -> int:
    """A reply before which nothing depends on what follows: it is sent, and no search spans it."""
    cut = None
    for at in range(len(items) - 1, start - 1, -1):
        if isinstance(reply := items[at], AssistantItem):
            searches = any(map(search_kind, reply.blocks))
            if cut and not searches:
                return cut
            cut = at if not searches and any(map(_is_output, reply.blocks)) else None
    return cut or start


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def _drop_empty(items: Iterable[Item]) -> Iterator[Message]:
    for item in items:
        match item:
            case SystemItem() if not is_blank(item.text):
                yield UserItem(item.text)
            case UserItem() if not is_blank(item.text) or item.images or item.attachments:
                yield item
            case ToolResultsItem():
                yield item
            case AssistantItem():
                blocks = [b for b in item.blocks if not isinstance(b, TextBlock) or _is_output(b)]
                # Reasoning is valid only with the output that it led to.
                while blocks and not _is_output(blocks[-1]):
                    blocks.pop()
                if blocks:
                    yield _with_blocks(item, blocks)


def _is_output(block: Block) -> bool:
    if isinstance(block, TextBlock):
        return not is_blank(block.text)
    return isinstance(block, ToolUseBlock) or search_kind(block) in (CALL, RESULT)


def _with_blocks(item: AssistantItem, blocks: Iterable[Block]) -> AssistantItem:
    new = tuple(blocks)
    return item if new == item.blocks else replace(item, blocks=new)


def _pair_calls(
    messages: Iterable[Message], taken: set[str], form: re.Pattern[str]
) -> Iterator[Message]:
    """Give each call a legal id of its own and exactly one result, straight after it."""
    calls: list[tuple[str, str]] = []  # each open call's id in the log, and in the request
    results: list[ToolResult] = []
    held: list[UserItem] = []
    for message in (*messages, None):
        if isinstance(message, ToolResultsItem):
            results += message.results
        elif isinstance(message, UserItem):
            held.append(message)
        else:
            if calls:
                yield ToolResultsItem(tuple(_take_result(results, *ids) for ids in calls))
            yield from held
            calls, results, held = [], [], []
            if message is not None:
                legal = _with_blocks(
                    message, (_legal(block, taken, form) for block in message.blocks)
                )
                calls = [(a.id, b.id) for a, b in zip(message.calls, legal.calls, strict=True)]
                yield legal


def _legal(block: Block, taken: set[str], form: re.Pattern[str]) -> Block:
    if not isinstance(block, ToolUseBlock):
        return block
    number = len(taken)
    while block.id in taken or not form.fullmatch(block.id):
        block = replace(block, id=f"call{number:05}")
        number += 1
    taken.add(block.id)
    if not _LEGAL_NAME.fullmatch(block.name):
        block = replace(block, name=re.sub(r"[^A-Za-z0-9_-]", "_", block.name)[:64] or "unnamed")
    return block


def _take_result(results: list[ToolResult], logged_id: str, sent_id: str) -> ToolResult:
    for index, result in enumerate(results):
        if result.tool_use_id == logged_id:
            del results[index]
            if is_blank(result.content):
                result = replace(result, content="(no text)")
            return result if logged_id == sent_id else replace(result, tool_use_id=sent_id)
    return ToolResult(sent_id, _NO_RESULT, is_error=True)


def _calls_as_text(message: Message) -> Message:
    """Some servers refuse calls in the history of a request that defines no tools."""
    if isinstance(message, ToolResultsItem):
        text = "\n\n".join(f"[Tool result]\n{result.content}" for result in message.results)
        return _with_media_of(message, text)
    if isinstance(message, AssistantItem) and message.calls:
        calls = (f"[Called {c.name} with {encode_json(c.input).decode()}]" for c in message.calls)
        return AssistantItem((TextBlock("\n".join((message.text, *calls)).lstrip()),))
    return message


def _with_media_of(item: ToolResultsItem, text: str) -> UserItem:
    return UserItem(
        text,
        images=tuple(image for result in item.results for image in result.images),
        attachments=tuple(file for result in item.results for file in result.attachments),
    )


def _move_media(messages: Iterable[Message], *, only_failed: bool) -> Iterator[Message]:
    """Even where a result may hold media, one that is an error may not."""
    for message in messages:
        if isinstance(message, ToolResultsItem) and any(
            (result.images or result.attachments) and (result.is_error or not only_failed)
            for result in message.results
        ):
            yield ToolResultsItem(
                tuple(replace(result, images=(), attachments=()) for result in message.results)
            )
            yield _with_media_of(message, "The files from the tool results above:")
        else:
            yield message


def _prompt_every_reply(messages: Iterable[Message], *, prompted: bool) -> Iterator[Message]:
    for message in messages:
        is_reply = isinstance(message, AssistantItem)
        if is_reply and not prompted:
            yield CONTINUE
        yield message
        prompted = not is_reply or is_paused(message)
    if not prompted:
        yield CONTINUE


def _alternate(messages: Iterable[Message]) -> Iterator[Message]:
    out: list[Message] = []
    for message in messages:
        if out and isinstance(message, UserItem):
            if isinstance(last := out[-1], UserItem):
                out.pop()
                message = UserItem(
                    f"{last.text}\n\n{message.text}",
                    images=last.images + message.images,
                    attachments=last.attachments + message.attachments,
                )
            elif isinstance(last, ToolResultsItem):
                out.append(_BRIDGE)
        out.append(message)
    return iter(out)
