"""The searchable text of a log, and of a query, cut into words alike."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice

from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, ToolResultsItem, UserItem
from engine.text import ESCAPE_SEQUENCE

# Many messages share a row and long ones are split, which bounds both the rows that a common
# word matches and the cost of an excerpt.
_PASSAGE_LENGTH = 4000
_MOST_TERMS = 32
_TERM_LENGTH = 200
_BEFORE, _NEAR, _AFTER = 30, 60, 90  # characters, from the match that an excerpt shows
_CONSIDERED = 400  # on each side, before gaps and runs of space are taken out
_TRIED = 100  # matches, in the search for that one
MATCH = "\x02"  # FTS5 puts this ahead of each
_MATCHED = re.compile(rf"{MATCH}\w*")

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


def passages(entries: Iterable[e.Entry]) -> Iterator[str]:
    held = ""
    for entry in entries:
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


def excerpt(marked: str, terms: int) -> str:
    """A line's worth of a passage, from just before the match that has the most others near it."""
    place, most = 0, 0
    for match in islice(_MATCHED.finditer(marked), _TRIED):
        near = len(set(_MATCHED.findall(marked, match.start(), match.start() + _NEAR)))
        if near > most:
            place, most = match.start(), near
        if most >= terms:
            break
    start = max(place - _CONSIDERED, 0)
    before, after = _readable(marked[start:place]), _readable(marked[place : place + _CONSIDERED])
    return (_shortened(before[::-1], _BEFORE)[::-1] + _shortened(after, _AFTER)).strip()


def _readable(marked: str) -> str:
    return re.sub(r"\s+", " ", marked.replace(_GAP, "").replace(MATCH, ""))


def _shortened(text: str, limit: int) -> str:
    """To whole words, unless that would take most of it, as in a script without spaces."""
    if len(text) <= limit:
        return text
    space = text.rfind(" ", limit // 2, limit)
    return text[: space if space > 0 else limit] + "…"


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
