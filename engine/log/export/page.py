"""One HTML file that runs no script and loads nothing."""

from collections.abc import Iterable
from functools import cache
from html import escape
from pathlib import Path

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from engine.log.export.document import Aside, Call, Part, Prompt, Reply, read_document
from engine.log.replay import Lineage
from engine.markup.blocks import new_parser
from engine.markup.inline import Piece, pieces
from engine.masking import Masker
from engine.protocol.items import Image

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_HIGHLIGHTED = _LONGEST_STYLED = 20_000
_TAGS = {"code": "code", "italic": "em", "bold": "strong", "strike": "s"}
_LINKED = ("http://", "https://", "mailto:")
_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header><h1>{title}</h1><dl>{facts}</dl></header>
<main>
{parts}
</main>
<footer>Exported from Tiller</footer>
</body>
</html>
"""
_formatter: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)


@cache
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def _highlighted(code: str, language: str, _attributes: str = "") -> str:
    lexer = _lexer(language) if len(code) <= _LONGEST_HIGHLIGHTED else None
    return highlight(code, lexer, _formatter) if lexer else escape(code)


_markdown = new_parser().disable(["inline", "text_join"])
_markdown.options["highlight"] = _highlighted


def _prose(text: str) -> str:
    """Read as the screen reads it. An image is shown as a link to it."""
    tokens = _markdown.parse(text)
    for token in tokens:
        if token.type == "inline":
            html = "<br>\n".join(map(_styled, token.content.split("\n")))
            token.type, token.content = "html_inline", html
        elif token.type == "math":
            token.type, token.content = "html_block", f"<pre>{escape(token.content)}</pre>"
        elif token.type == "list_item_open" and token.info:
            token.attrs["value"] = token.info
    return str(_markdown.renderer.render(tokens, _markdown.options, {}))


def _styled(line: str) -> str:
    return "".join(map(_piece, pieces(line))) if len(line) <= _LONGEST_STYLED else escape(line)


def _piece(piece: Piece) -> str:
    html = escape(piece.shown)
    for style, tag in _TAGS.items():
        html = f"<{tag}>{html}</{tag}>" if html and style in piece.styles else html
    linked = html and piece.url.lower().startswith(_LINKED)
    return f'<a href="{escape(piece.url)}">{html}</a>' if linked else html


def render(lineage: Lineage, masker: Masker) -> str:
    document = read_document(lineage, masker)
    facts = document.facts.items()
    return _PAGE.format(
        policy=_POLICY,
        title=escape(document.title),
        style=Path(__file__).with_name("page.css").read_text(encoding="utf-8"),
        facts="".join(f"<div><dt>{name}</dt><dd>{escape(fact)}</dd></div>" for name, fact in facts),
        parts="\n".join(map(_part, document.parts)),
    )


def _part(part: Part) -> str:
    match part:
        case Prompt(item):
            chips = "".join(f'<span class="chip">{escape(name)}</span>' for name in part.attached)
            return (
                f'<section class="prompt"><h2>{part.speaker}</h2>'
                f'<p dir="auto">{escape(item.text)}</p>{chips}{_images(item.images)}</section>'
            )
        case Reply(text):
            return f'<section class="reply" dir="auto">{_prose(text)}</section>'
        case Call(name, _, result):
            status = f"<em>{escape(part.status)}</em>" if part.status else ""
            body = "".join(_code(language, code) for language, code in part.sections())
            return (
                f'<details class="call"><summary><b>{escape(name)}</b> '
                f"<span>{escape(part.subject)}</span> {status}</summary>"
                f"{body}{_images(result.images if result else ())}</details>"
            )
        case Aside(title, text, markdown):
            if not text:
                return f'<p class="notice">{escape(title)}</p>'
            body = _prose(text) if markdown else _code("text", text)
            return f'<details class="aside"><summary>{escape(title)}</summary>{body}</details>'


def _code(language: str, code: str) -> str:
    return f"<pre><code>{_highlighted(code, language)}</code></pre>"


def _images(images: Iterable[Image]) -> str:
    return "".join(
        f'<img alt="Attached image" src="data:{image.media_type};base64,{escape(image.data)}">'
        for image in images
        if image.media_type in _IMAGE_TYPES
    )
