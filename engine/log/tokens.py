"""Token estimates, for what no server has counted yet."""

from collections.abc import Iterable

from engine.protocol.items import (
    AssistantItem,
    Attachment,
    Image,
    Item,
    SystemItem,
    TextBlock,
    ToolResultsItem,
    ToolSpec,
    ToolUseBlock,
    UserItem,
)
from engine.surrogates import encode_json

CHARS_PER_TOKEN = 4
_PER_MESSAGE = 4
_PER_MEDIUM = 1500


def text_tokens(text: str) -> int:
    # Scripts outside ASCII take more tokens per character, about as they take more bytes.
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size // CHARS_PER_TOKEN


def _media_tokens(images: Iterable[Image], attachments: Iterable[Attachment]) -> int:
    files = sum(_PER_MEDIUM if each.data else text_tokens(each.text) for each in attachments)
    return files + sum(_PER_MEDIUM for _ in images)


def item_tokens(item: Item) -> int:
    total = _PER_MESSAGE
    if isinstance(item, UserItem | SystemItem):
        total += text_tokens(item.text)
    if isinstance(item, UserItem) and (item.images or item.attachments):
        total += _media_tokens(item.images, item.attachments)
    elif isinstance(item, AssistantItem):
        for block in item.blocks:
            if isinstance(block, TextBlock):
                total += text_tokens(block.text)
            elif isinstance(block, ToolUseBlock):
                total += _PER_MESSAGE + text_tokens(str(block.input))
    elif isinstance(item, ToolResultsItem):
        for result in item.results:
            total += text_tokens(result.content) + _media_tokens(result.images, result.attachments)
    return total


def tool_tokens(tools: Iterable[ToolSpec]) -> int:
    return sum(len(encode_json(tool)) for tool in tools) // CHARS_PER_TOKEN
