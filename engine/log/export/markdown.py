"""Markdown in which no message can break the layout of the rest, or bring in HTML."""

import re
from collections.abc import Iterator
from html import escape

from markdown_it import MarkdownIt

from engine.log.export.document import Aside, Call, Part, Prompt, Reply, read_document
from engine.log.replay import Lineage
from engine.masking import Masker

_parser = MarkdownIt("commonmark")
_ACTIVE_TOKENS = ("html_block", "html_inline", "image")
_INLINE_MARKUP = re.compile(r"[\\`*\[\]<&~|]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_MARKUP = re.compile(r"\n|^(?:[\s#>+=-]|\d+[.)])")


def render(lineage: Lineage, masker: Masker) -> str:
    document = read_document(lineage, masker)
    facts = "\n".join(f"- {name}: {_escaped(value)}" for name, value in document.facts.items())
    blocks, answering = [f"# {_escaped(document.title)}", facts], False
    for part in document.parts:
        if isinstance(part, Prompt):
            answering = False
        elif not answering and len(blocks) > 2:
            blocks.append("## Assistant")
            answering = True
        blocks += _blocks(part)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(part: Part) -> Iterator[str]:
    match part:
        case Prompt(item):
            yield f"## {part.speaker}"
            marked = _INLINE_MARKUP.search(item.text) or _BLOCK_MARKUP.search(item.text)
            yield _fenced("text", item.text) if marked else item.text
            if attached := part.attached + [image.media_type for image in item.images]:
                yield f"*Attached: {_escaped(', '.join(attached))}*"
        case Reply(text):
            yield _contained(text)
        case Call(name):
            status = f"({part.status})" if part.status else ""
            summary = f"<b>{_in_tag(name)}</b> {_in_tag(f'{part.subject} {status}')}".rstrip()
            yield _folded(summary, [_fenced(*section) for section in part.sections()])
        case Aside(title, text, markdown):
            if text:
                body = _contained(text) if markdown else _fenced("text", text)
                yield _folded(f"<i>{_in_tag(title)}</i>", [body])
            else:
                yield f"*{_escaped(title)}*"


def _folded(summary: str, blocks: list[str]) -> str:
    return "\n\n".join((f"<details><summary>{summary}</summary>", *blocks, "</details>"))


def _in_tag(text: str) -> str:
    return escape(" ".join(text.split()), quote=False)


def _escaped(text: str) -> str:
    return _INLINE_MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _fenced(language: str, code: str) -> str:
    fence = "`" * max(3, max(map(len, re.findall("`+", code)), default=0) + 1)
    return "\n".join((fence + language, code.removesuffix("\n"), fence))


def _contained(text: str) -> str:
    """Markdown as it is, unless it holds HTML or an image or leaves a fence open."""
    if not any(mark in text for mark in ("<", "![", "```", "~~~")):
        return text.strip("\n")
    tokens = _parser.parse(f"{text}\n\nend")
    nested = (each for token in tokens for each in (token, *(token.children or ())))
    if tokens[-1].type == "fence" or any(token.type in _ACTIVE_TOKENS for token in nested):
        return _fenced("markdown", text)
    return text.strip("\n")
