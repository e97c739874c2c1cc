"""The review's top row: its scopes, and what the one that is shown comes to."""

from textual.content import Content
from textual.style import Style

from engine.protocol.review import SCOPES
from engine.text import one_line, plural
from tui.review import wording
from tui.review.state import Review

_TABS = dict(zip(SCOPES, ("Turn", "Session", "Tree", "Branch"), strict=True))


def clickable(text: str, action: str, style: str = "$muted") -> Content:
    return Content.styled(text, style).stylize(Style.from_meta({"action": action}))


def header(review: Review, width: int) -> Content:
    changes = review.changes
    files = [block.file for block in review.blocks if block.file.stamp]
    added, removed = wording.totals(files) if changes.counted else (0, 0)
    seen = sum(file.seen for file in files)
    facts = Content.assemble(
        plural(len(files), "file"),
        (f" +{added:,}" * bool(added), "$success"),
        (f" -{removed:,}" * bool(removed), "$error"),
        (f" · {seen:,} seen" * bool(seen), "$muted"),
        (f" · {plural(len(review.comments), 'comment')}" * bool(review.comments), "$warning"),
    )
    current = clickable(f" {one_line(changes.title, 40)} ", "range", "bold $text on $selection")
    tabs = [
        current if scope == changes.scope else clickable(f" {name} ", scope)
        for scope, name in _TABS.items()
    ]
    left = Content("").join([*tabs, *[current] * (changes.scope not in _TABS)])
    if left.cell_length + facts.cell_length >= width:
        left = current
    return left + " " * max(width - left.cell_length - facts.cell_length, 1) + facts
