"""From a server's content blocks to text and media that every provider takes."""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress

import mcp_types as types

from engine.errors import TillerError
from engine.extensions.mcp.tool import Refuses
from engine.media import MOST_MEGABYTES, media_type
from engine.protocol.items import AssistantItem, Attachment, Image, Item, TextBlock, UserItem
from engine.tools.attachments import TEXT_CHARS
from engine.tools.tool import Output

Contents = types.TextResourceContents | types.BlobResourceContents
Part = str | Attachment


def tool_output(result: types.CallToolResult, refuses: Refuses) -> Output:
    parts = [_part(block, refuses) for block in result.content]
    data = result.structured_content
    if data is not None and not _repeats(data, parts):
        parts.append(_without_media(json.dumps(data, ensure_ascii=False), result.content))
    text, images, files = _sorted(parts)
    empty = "(see the attached media)" if images or files else "(no output)"
    return Output(text or empty, bool(result.is_error), images, files)


def prompt_items(result: types.GetPromptResult) -> list[Item]:
    items: list[Item] = []
    size = 0
    for message in result.messages:
        text, images, files = _sorted([_part(message.content, lambda _: None)])
        size += len(text)
        if message.role == "user":
            items.append(UserItem(text, images=images, attachments=files))
        elif text:
            items.append(AssistantItem((TextBlock(text),)))
    _check_size(size)
    if not items:
        raise TillerError("The prompt is empty.")
    return items


def resource_attachment(result: types.ReadResourceResult) -> Attachment:
    parts = [_resource(contents, lambda _: None) for contents in result.contents]
    if len(parts) == 1 and isinstance(parts[0], Attachment):
        return parts[0]
    text = "\n".join(
        part if isinstance(part, str) else f"[{part.name} left out: mention it by itself]"
        for part in parts
    )
    _check_size(len(text))
    return Attachment(text=text or "(empty resource)")


def _check_size(characters: int) -> None:
    if characters > TEXT_CHARS:
        raise TillerError(f"Its answer is over the limit of {TEXT_CHARS:,} characters.")


def _repeats(data: object, parts: list[Part]) -> bool:
    """Servers are meant to send structured results as text too, and wrap plain ones in a key."""
    same = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    for part in parts:
        if isinstance(part, str):
            with suppress(ValueError, RecursionError):
                if part in same or json.loads(part) in same:
                    return True
    return False


def _without_media(text: str, blocks: Iterable[types.ContentBlock]) -> str:
    """Some servers repeat their media there, which would fill the context with base64."""
    for block in blocks:
        match block:
            case (
                types.ImageContent(data=encoded)
                | types.AudioContent(data=encoded)
                | types.EmbeddedResource(resource=types.BlobResourceContents(blob=encoded))
            ) if encoded:
                text = text.replace(f'"{encoded}"', '"(media)"')
    return text


def _sorted(parts: Iterable[Part]) -> tuple[str, tuple[Image, ...], tuple[Attachment, ...]]:
    texts, images, files = [], [], []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif part.media_type.startswith("image/"):
            images.append(Image(part.media_type, part.data))
        else:
            files.append(part)
    return "\n".join(texts), tuple(images), tuple(files)


def _part(block: types.ContentBlock, refuses: Refuses) -> Part:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource():
            part = _resource(block.resource, refuses)
            return f"[{block.resource.uri}]\n{part}" if isinstance(part, str) else part
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}] {block.description or ''}".strip()
    return _media(block.type, block.mime_type, block.data, refuses)


def _resource(contents: Contents, refuses: Refuses) -> Part:
    if isinstance(contents, types.TextResourceContents):
        return contents.text
    return _media(str(contents.uri), contents.mime_type or "binary data", contents.blob, refuses)


def _media(name: str, stated: str, encoded: str, refuses: Refuses) -> Part:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[{name} left out: it is not valid base64]"
    kind = media_type(data)
    if kind is None:
        if stated.startswith(("text/", "application/json")):
            return data.decode("utf-8-sig", "replace")
        return f"[{name} left out: {stated} cannot be shown]"
    if len(data) > MOST_MEGABYTES * 1e6:
        return f"[{name} left out: it is over the limit of {MOST_MEGABYTES} MB]"
    if reason := refuses(kind):
        return f"[{name} left out: {reason}]"
    return Attachment(name=name, media_type=kind, data=base64.b64encode(data).decode())
