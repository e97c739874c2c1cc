"""Telling a plan from a question, by the shape of a reply and in any language."""

import re

_CODE = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`", re.M | re.S)
_TITLED = re.compile(r"^#{1,3} *plan\b(?!.*[?？؟])", re.M | re.I)
_STEP = re.compile(r" {0,3}(?:[-*+•]|\d+[.)]|#{1,6}) ")
_ASKS = re.compile(r"[?？؟][\"'*_)”]*(?:\s|$)|[？؟]")


def is_plan(reply: str) -> bool:
    """The model is told to head a plan as one. Failing that, a plan asks nothing before it has
    given its steps: a list after a question is of choices."""
    if _TITLED.search(prose := _CODE.sub("", reply)):
        return True
    steps = 0
    for line in prose.splitlines():
        if _ASKS.search(line):
            return steps > 1
        steps += bool(_STEP.match(line))
    return bool(reply.strip())
