"""Emphasis, code spans and links."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import quote

from tui.plaintext import printable
from tui.render.lines import MUTED, Ink, Span, Spans
from tui.render.markdown.parser import Reference, parse_inline

if TYPE_CHECKING:
    from markdown_it.token import Token

_BARE_URL = re.compile(r"(https?://(?:[!#-&*-;=?-Z^_a-z~]|\([!-'*-~]*\))+(?<![.,:;!?*_]))")
_BREAK_TAG = re.compile(r"<br ?/?>", re.IGNORECASE)
_LONGEST_URL = 2000
_WRAPPED_FROM = 60  # characters


def inline_spans(source: str, base: Ink, references: tuple[Reference, ...]) -> list[Spans]:
    """The spans of each line. A line break in the source stays one, as people expect of a chat."""
    lines: list[list[Span]] = [[]]
    inks = [base]
    url, label = "", ""
    tokens = parse_inline(source, references)
    for index, token in enumerate(tokens):
        ink, spans = inks[-1], lines[-1]
        # Entities can spell characters that the source was cleaned of.
        text = printable(token.content).replace("\n", " ")
        label += text
        match token.type:
            case "softbreak" if _mid_sentence(spans, tokens[index + 1 : index + 4]):
                spans.append((" ", ink))
            case "softbreak" | "hardbreak":
                lines.append([])
            case "strong_open":
                inks.append(ink._replace(bold=True))
            case "em_open":
                inks.append(ink._replace(italic=True))
            case "s_open":
                inks.append(ink._replace(strike=True))
            case "link_open":
                url, label = str(token.attrs["href"]), ""
                inks.append(_link(ink, url))
            case "link_close":
                inks.pop()
                # A label can claim to be any address, so the real one is shown too.
                if url and token.markup != "autolink" and label != url:
                    spans.append((f" ({printable(url)})", MUTED))
            case "strong_close" | "em_close" | "s_close":
                inks.pop()
            case "code_inline":
                spans.append((text, ink if ink.link else ink._replace(colour="accent")))
            case "image":
                target = str(token.attrs["src"])
                spans.append((f"[image: {text}]" if text else "[image]", _link(ink, target)))
                if not target.startswith("data:"):
                    spans.append((f" ({printable(target)})", MUTED))
            case _ if ink.link:
                spans.append((text, ink))
            case _:
                spans += linked(_BREAK_TAG.sub(" ", text), ink)
    return [tuple(spans) for spans in lines]


def _mid_sentence(line: list[Span], following: "list[Token]") -> bool:
    """Prose that was wrapped for another width flows again, or it would leave ragged stubs."""
    next_words = "".join([token.content for token in following])
    return next_words[:1].islower() and sum(len(text) for text, _ in line) >= _WRAPPED_FROM


def linked(text: str, ink: Ink) -> Iterator[Span]:
    """Plain text, with its web addresses made links."""
    for index, part in enumerate(_BARE_URL.split(text)):
        if part:
            yield part, _link(ink, part) if index % 2 else ink


def _link(ink: Ink, url: str) -> Ink:
    web = url.lower().startswith(("http://", "https://")) and len(url) <= _LONGEST_URL
    target = quote(url, safe="%/:?#[]@!$&'()*+,;=") if web else ""
    return ink._replace(colour="link", underline=web, link=target)
