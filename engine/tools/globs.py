"""Path patterns, for the `glob` tool and for rules."""

import re

_TOKEN = re.compile(r"\*\*/|/\*\*$|\*\*|\*|\?|\[!?[^\]/]+\]|\{[^{}]*,[^{}]*\}|.", re.S)
_WILDCARDS = {"**/": "(?:.*/)?", "/**": "(?:/.*)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def translate(pattern: str) -> str:
    """A regular expression for `*`, `**`, `?`, `[abc]` and `{a,b}`."""
    return "".join(_translate_token(token) for token in _TOKEN.findall(pattern))


def _translate_token(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if len(token) == 1:
        return re.escape(token)
    if token[0] == "{":
        return f"(?:{'|'.join(translate(choice) for choice in token[1:-1].split(','))})"
    members = re.escape(token[1:-1]).replace(r"\-", "-")
    return f"[^/{members[1:]}]" if members[0] == "!" else f"[{members}]"
