"""Parts of a word in which bash may find commands that the parser does not."""

import re
from collections.abc import Iterator

from tree_sitter import Node

_UNPARSED_CODE = re.compile(r"`|\$[({\[]|[<>]\(")
_PLAIN_EXPANSION = re.compile(r"\$\{#?(\w+(\[[@*\d]\])?|[@*#?])(\}|(:?[-+?]|[#%/^,])[^'\\]*\})")


def doubts(node: Node, text: str) -> Iterator[str]:
    kind = node.type
    if kind == "arithmetic_expansion" and not re.fullmatch(r"\$\(\([\d\s()*/%+-]*\)\)", text):
        yield "arithmetic on variables can run commands"
    elif kind == "expansion" and not _PLAIN_EXPANSION.fullmatch(text):
        yield f"the expansion {text} can run commands"
    elif kind == "array" and "[" in text:
        yield "an array's subscripts can run commands"
    elif node.is_named and not node.children and kind not in ("raw_string", "ansi_c_string"):
        bare = _unescaped(text)
        if _UNPARSED_CODE.search(bare) or (kind == "word" and re.search("[\n;|&<>]", bare)):
            yield "its syntax is not understood"
    elif kind == "ansi_c_string" and not re.fullmatch(r"\$'[^']*'", _unescaped(text)):
        yield "its syntax is not understood"


def _unescaped(text: str) -> str:
    return re.sub(r"(?s)\\.", "_", text)
