"""Tiller scales what it reads, but a history may hold images from elsewhere."""

import asyncio
import base64
from collections.abc import Iterable, Iterator, Sequence

from engine.media import fitted
from engine.protocol.items import Attachment, Item, ToolResult, ToolResultsItem, UserItem


class Pictures:
    """Scales each image once. That can take a second, so it is done ahead, in a thread."""

    def __init__(self) -> None:
        self._smaller: dict[int, tuple[str, str] | None] = {}  # by the hash of the data
        self._seen: Sequence[Item] = ()

    async def scale_ahead(self, items: Sequence[Item]) -> None:
        seen = len(self._seen)
        start = seen if 0 < seen <= len(items) and items[seen - 1] is self._seen[-1] else 0
        for file in files_in(items[start:]):
            if _is_image(file) and hash(file.data) not in self._smaller:
                await asyncio.to_thread(self.fitted, file)
        self._seen = tuple(items)

    def fitted(self, file: Attachment) -> Attachment:
        if not _is_image(file):
            return file
        if (key := hash(file.data)) not in self._smaller:
            self._smaller[key] = _scaled(file)
        smaller = self._smaller[key]
        return Attachment(file.name, *smaller) if smaller else file


def _is_image(file: Attachment) -> bool:
    return bool(file.data) and file.media_type.lower().startswith("image/")


def _scaled(file: Attachment) -> tuple[str, str] | None:
    try:
        data = base64.b64decode(file.data)
    except ValueError:
        return None
    kind, smaller = fitted(file.media_type.lower(), data)
    return None if smaller is data else (kind, base64.b64encode(smaller).decode())


def files_of(source: UserItem | ToolResult) -> list[Attachment]:
    images = (Attachment("image", image.media_type, image.data) for image in source.images)
    return [*images, *source.attachments]


def files_in(items: Iterable[Item]) -> Iterator[Attachment]:
    for item in items:
        if isinstance(item, ToolResultsItem):
            for result in item.results:
                yield from files_of(result)
        elif isinstance(item, UserItem):
            yield from files_of(item)
