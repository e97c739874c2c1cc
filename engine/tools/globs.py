"""Path patterns, for the `glob` tool and for rules."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import chain, pairwise, product

MAX_CHARS = 4096
MAX_CHOICES = 256
MAX_SPELT_CHARS = 32_000

_TOKEN = re.compile(r"(?<![^/])\*\*/|/\*\*$|\*\*|\*|\[!?[^\]/]+\]|\{[^{},]*,[^{}]*\}|.", re.S)
_DEEP = {"**/": "(?:.*?/)??", "**": ".*?"}
_SHALLOW = {"*": "[^/]*?"}
_OTHERS = {"/**": "(?:/.*)?", "?": "[^/]"}


def translate(pattern: str) -> str:
    """A regular expression for `*`, `**`, `?`, `[abc]` and `{a,b}`, or else a ValueError."""
    if len(pattern) > MAX_CHARS:
        raise ValueError(f"the pattern is over {MAX_CHARS:,} characters")
    parts = [
        token[1:-1].split(",") if token[0] == "{" and token[1:] else [token]
        for token in _TOKEN.findall(pattern)
    ]
    if math.prod(map(len, parts)) > MAX_CHOICES:
        raise ValueError(f"its braces make over {MAX_CHOICES} patterns")
    choices = ["".join(choice) for choice in product(*parts)]
    if sum(map(len, choices)) > MAX_SPELT_CHARS:
        raise ValueError(f"its braces make over {MAX_SPELT_CHARS:,} characters of patterns")
    spelt_out = map(_TOKEN.findall, choices)
    return f"(?:{'|'.join(_between(_DEEP, tokens, _within_folders) for tokens in spelt_out)})"


def _between(
    wildcards: dict[str, str], tokens: Sequence[str], inner: Callable[[Sequence[str]], str]
) -> str:
    """What lies between two wildcards keeps its first match, or matching could take hours."""
    cuts = [*(at for at, token in enumerate(tokens) if token in wildcards), len(tokens)]
    runs = [wildcards[tokens[at]] + inner(tokens[at + 1 : end]) for at, end in pairwise(cuts)]
    return "".join(chain([inner(tokens[: cuts[0]])], (f"(?>{r})" for r in runs[:-1]), runs[-1:]))


def _within_folders(tokens: Sequence[str]) -> str:
    return _between(_SHALLOW, tokens, lambda fixed: "".join(map(_fixed, fixed)))


def _fixed(token: str) -> str:
    if token in _OTHERS:
        return _OTHERS[token]
    if token[0] != "[" or not token[1:]:
        return re.escape(token)
    members = re.escape(token[1:-1]).replace(r"\-", "-")
    one_of = f"[^/{members[1:]}]" if members[0] == "!" else f"(?!/)[{members}]"
    backwards = any(first > last for first, last in re.findall(r"(?=(.)-(.))", token))
    if backwards and re.search(r"\w\w-\w\w", token):  # words, such as [user-id]
        return re.escape(token)
    # Web frameworks name folders like this, so it also stands for itself.
    return f"(?:{re.escape(token)}|{one_of})"
