"""A file's bytes as text, the same for `read`, `edit`, `write` and attachments.

Nothing is guessed: detectors misread short files, valid UTF-8 among them, and a wrong guess would
be written back. A byte that is not UTF-8 is carried as a lone surrogate, which encodes to itself.
"""

import codecs
import re
from typing import Annotated

from msgspec import Meta

from engine.errors import TillerError

EncodingName = Annotated[str, Meta(max_length=40)]  # empty means UTF-8

UTF8 = "utf-8"
BOM = "\ufeff"
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"  # what the model sees of a stray byte
STRAY_BYTE = re.compile("[\udc80-\udcff]")
NAME_THE_ENCODING = "Read it with its `encoding`, such as cp1252, and give that here too."
_AS_SHOWN = dict.fromkeys(range(0xDC80, 0xDD00), UNDECODABLE)


def codec_for(start: bytes, named: str = "") -> str:
    """The one that a byte order mark states, else the one named. The mark stays in the text."""
    marked = None
    if not start[:4].isascii():  # which spares most files a slow import
        from bs4.dammit import EncodingDetector

        _, marked = EncodingDetector.strip_byte_order_mark(start[:4].ljust(4))
    try:
        "".encode(name := marked or named.strip() or UTF8)  # `lookup` also knows hex and zip
    except (LookupError, ValueError):
        raise TillerError(f"There is no encoding {named!r}. Try cp1252, cp932 or gbk.") from None
    return codecs.lookup(name).name


def decode_exactly(data: bytes, codec: str, name: str) -> str:
    """Text that encodes to the very same bytes, so that a change touches no others."""
    errors = "surrogateescape" if codec == UTF8 else "strict"
    try:
        text = data.decode(codec, errors)
        if not data or text.encode(codec, errors) == data:
            return text
    except UnicodeError:
        pass
    raise TillerError(
        f"Some bytes of {name} would not survive being read and written as {codec}. "
        "Give another `encoding`, or change it with bash."
    )


def encode(text: str, codec: str, name: str) -> bytes:
    try:
        return text.encode(codec, "surrogateescape")
    except UnicodeEncodeError as error:
        raise TillerError(
            f"{name} is in {codec}, which has no {text[error.start]!r}. "
            "Use an escape or another character."
        ) from None


def as_shown(text: str) -> str:
    """Of the same length, so that a place in it is a place in the file's text."""
    return text.translate(_AS_SHOWN) if STRAY_BYTE.search(text) else text


def is_utf8(text: str) -> bool:
    """Of text decoded as UTF-8: whether it has more characters past ASCII than stray bytes."""
    valid = text.encode(errors="ignore").decode()
    return len(valid) - len(valid.encode("ascii", "ignore")) > len(text) - len(valid)
