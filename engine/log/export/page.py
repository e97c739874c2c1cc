"""One HTML file that runs no script and loads nothing."""

from collections.abc import Iterable
from functools import cache
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from engine.log.export.document import Aside, Call, Part, Prompt, Reply, read_document
from engine.log.replay import Lineage
from engine.masking import Masker
from engine.protocol.items import Image

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_HIGHLIGHTED = 20_000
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


# Without the image rule, an image is shown as a link to it.
_markdown = MarkdownIt("js-default", {"html": False, "highlight": _highlighted}).disable("image")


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
            return f'<section class="reply" dir="auto">{_markdown.render(text)}</section>'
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
            body = _markdown.render(text) if markdown else _code("text", text)
            return f'<details class="aside"><summary>{escape(title)}</summary>{body}</details>'


def _code(language: str, code: str) -> str:
    return f"<pre><code>{_highlighted(code, language)}</code></pre>"


def _images(images: Iterable[Image]) -> str:
    return "".join(
        f'<img alt="Attached image" src="data:{image.media_type};base64,{escape(image.data)}">'
        for image in images
        if image.media_type in _IMAGE_TYPES
    )
