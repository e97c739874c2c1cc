"""The searchable text of a log, and of a query, cut into words alike."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from engine.log.codec import decode_entry
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, ToolResultsItem, UserItem
from engine.text import ESCAPE_SEQUENCE

# Many messages share a row and long ones are split, which bounds both the rows that a common
# word matches and the cost of an excerpt.
_PASSAGE_LENGTH = 4000
_MOST_TERMS = 32
_TERM_LENGTH = 200
# Thai, Lao, Myanmar, Khmer, Hangul, kana and Han have no spaces to split at, or join particles to
# words. Each character is indexed as a word, and a query finds them as a phrase.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]+)"
)
_GAP = "\x1f"  # ends a word for the tokeniser, and is taken out of excerpts
_SPACE = re.compile(r"[ \n。]")
_WORD_CHARACTER = re.compile(r"[^\W_]")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def passages(lines: Iterable[bytes]) -> Iterator[str]:
    held = ""
    for entry in filter(None, map(decode_entry, lines)):
        for text in _texts(entry.payload):
            held, start = f"{held}\n{text}", 0
            while cut := _SPACE.search(held, start + _PASSAGE_LENGTH):
                yield _tokenisable(held[start : cut.end()])
                start = cut.end()
            held = held[start:]
    if held:
        yield _tokenisable(held)


def terms(query: str) -> list[str]:
    """Each word as an FTS5 prefix phrase, quoted so that nothing in it is an operator."""
    words = dict.fromkeys(word[:_TERM_LENGTH] for word in _UNSTORABLE.sub(" ", query).split())
    wanted = [word for word in words if _WORD_CHARACTER.search(word)][:_MOST_TERMS]
    return ['"' + _tokenisable(word).replace('"', '""') + '"*' for word in wanted]


def readable(excerpt: str) -> str:
    return " ".join(excerpt.replace(_GAP, "").split())


def _tokenisable(text: str) -> str:
    text = ESCAPE_SEQUENCE.sub("", text).replace("\0", " ")
    if text.isascii():
        return text
    composed = unicodedata.normalize("NFC", text)
    return _UNSPACED.sub(lambda run: _GAP + _GAP.join(run[0]) + _GAP, composed)


def _texts(payload: e.Payload) -> Iterator[str]:
    match payload:
        case e.Renamed(name):
            yield name
        case e.Noted(title, text):
            yield from (title, text)
        case e.ItemAdded(UserItem() as said) if said.typed or said.synthetic == "shell":
            yield said.text
        case e.ItemAdded(AssistantItem() as reply):
            yield reply.text
            for call in reply.calls:
                yield " ".join((call.name, *_values(call.input)))
        case e.ItemAdded(ToolResultsItem(results)):
            yield from (result.content for result in results)


def _values(arguments: object) -> Iterator[str]:
    pending = [arguments]
    while pending:
        match pending.pop():
            case dict() as mapping:
                pending += reversed(mapping.values())
            case list() as sequence:
                pending += reversed(sequence)
            case value:
                yield str(value)
