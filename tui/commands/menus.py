"""What a command asks the user to choose from, described without any widget."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Choice(NamedTuple):
    value: str
    label: str
    detail: str = ""
    current: bool = False
    excerpt: str = ""  # where a search found it, which is shown ahead of its preview


class Preview(NamedTuple):
    text: str
    kind: Literal["text", "markdown", "diff", "code"] = "text"
    language: str = ""


@dataclass(frozen=True)
class Menu:
    title: str
    choices: Sequence[Choice] = ()
    intro: str = ""
    details: str = ""  # what is being decided about; it may be long, and scrolls
    # A short menu is numbered. A searchable one narrows as the user types.
    searchable: bool = False
    placeholder: str = "Type to search"
    start: str | None = None  # the value under the cursor at first, if not the current one
    empty: str = "Nothing matches."
    unprompted: bool = False  # it may open while the user is typing something else
    load: Callable[[], Awaitable[Sequence[Choice]]] | None = None  # choices that take a while
    glance: Callable[[], Awaitable[Sequence[Choice]]] | None = None  # shown until `load` is done
    live: bool = False  # `load` is called again each second, on a screen that can redraw
    search: Callable[[str], Awaitable[Sequence[Choice]]] | None = None  # further matches
    free_text: Callable[[str], Choice | None] | None = None
    preview: Callable[[str], Awaitable[Preview]] | None = None
    delete: Callable[[str], Awaitable[None]] | None = None


def named(part: str, names: Sequence[str]) -> list[str]:
    """The names that `part` may stand for. A whole one, or its end after a slash, wins."""
    part, folded = part.strip().casefold(), {name: name.casefold() for name in names}
    whole = [name for name in folded if f"/{folded[name]}".endswith(f"/{part}")]
    return whole or [name for name in folded if all(each in folded[name] for each in part.split())]


def matching(choices: Sequence[Choice], query: str) -> list[Choice]:
    """Choices that hold every word of the query or, if none does, its letters in order."""
    from rapidfuzz.distance import LCSseq

    words = query.casefold().split()
    if not words:
        return list(choices)

    def in_label(choice: Choice) -> tuple[bool, bool]:
        label = choice.label.casefold().lstrip("/")
        return label.startswith(words[0].lstrip("/")), all(word in label for word in words)

    texts = [(choice, f"{choice.label} {choice.detail}".casefold()) for choice in choices]
    if found := [choice for choice, text in texts if all(word in text for word in words)]:
        return sorted(found, key=in_label, reverse=True)
    return [
        choice
        for choice in choices
        if all(LCSseq.similarity(word, choice.label.casefold()) == len(word) for word in words)
    ]
