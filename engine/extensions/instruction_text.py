"""What the Markdown of an instruction file asks for: imports, and the paths that it is about."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from engine.extensions.front_matter import Document
from engine.tools.globs import translate

if TYPE_CHECKING:
    from markdown_it.token import Token

_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s\0])+)")


def _blocks(text: str, *rules: str) -> "list[Token]":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero", {"html": True}).enable(["fence", *rules]).parse(text)


@lru_cache(maxsize=64)  # The files are read again for each turn.
def imports(text: str) -> list[str]:
    """Those outside fences and code spans."""
    blocks = _blocks(text, "backticks") if "@" in text else []
    prose = ("".join(t.content for t in b.children or () if t.type == "text") for b in blocks)
    names = _IMPORT.findall("\n".join(prose))
    return [name.partition("#")[0].rstrip(".,;:!?)").replace("\\ ", " ") for name in names]


@lru_cache(maxsize=64)
def without_comments(text: str) -> str:
    """An HTML comment that starts a line is a note for people. One that never ends stays."""
    lines = text.split("\n")
    for block in reversed(_blocks(text, "html_block") if "<!--" in text else []):
        is_comment = block.type == "html_block" and block.content.lstrip().startswith("<!--")
        if is_comment and block.map and "-->" in block.content:
            rest = block.content.partition("-->")[2].strip()
            lines[block.map[0] : block.map[1]] = [rest] if rest else []
    return "\n".join(lines).strip()


def patterns_of(rule: Document) -> list[str]:
    """Empty for a rule that always applies."""
    value = rule.fields.get("paths") or []
    listed = map(str, value) if isinstance(value, list) else [rule.text("paths")]
    patterns = [p.strip() for each in listed for p in re.findall(r"(?:[^,{]|\{[^{}]*\})+", each)]
    return [] if "**" in patterns else list(filter(None, patterns))


def covers(rule: Document, name: str) -> bool:
    """As in .gitignore, a bare name counts at any depth and a folder includes what is in it."""
    for pattern in patterns_of(rule):
        start = "" if "/" in pattern.rstrip("/") else "**/"
        whole = start + pattern.removeprefix("./").strip("/")
        if is_like(name, whole) or is_like(name, f"{whole}/**"):
            return True
    return False


def is_like(name: str, pattern: str) -> bool:
    """A malformed pattern stands for itself."""
    try:
        return bool(re.fullmatch(translate(pattern.lstrip("/")), name.lstrip("/"), re.S))
    except (ValueError, re.error):
        return name == pattern
