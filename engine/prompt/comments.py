"""A reviewer's comments: where they stand once a file has changed, and the message of them all."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from engine.protocol.review import Comment

MAX_QUOTED_LINES = 60
_QUOTED_CHARS = 500  # of a line


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def shortened(quote: Sequence[str]) -> tuple[str, ...]:
    lines = quote[:MAX_QUOTED_LINES]
    return tuple(line[:_QUOTED_CHARS] + "…" * (len(line) > _QUOTED_CHARS) for line in lines)


def relocated(comment: Comment, lines: Sequence[str]) -> Comment | None:
    """At the nearest place in its side of the file that has its lines. None if none has."""
    other = "+" if comment.removed else "-"
    wanted = [line[1:].removesuffix("\r") for line in comment.quote if line[:1] != other]

    def fits(start: int) -> bool:
        return all(
            line.removesuffix("\r") == quoted
            or (quoted[-1:] == "…" and line.startswith(quoted[:-1]))
            for quoted, line in zip(wanted, lines[start : start + len(wanted)], strict=True)
        )

    if not wanted:
        return comment
    starts = sorted(range(len(lines) - len(wanted) + 1), key=lambda at: abs(at + 1 - comment.first))
    if (start := next(filter(fits, starts), None)) is None:
        return None
    return replace(comment, first=start + 1, last=comment.last + start + 1 - comment.first)


def as_message(comments: Sequence[Comment], outdated: Collection[str], overall: str) -> str:
    """`outdated` has the ids of those whose lines are no longer in the file."""
    these = "this comment" if len(comments) == 1 else f"these {len(comments)} comments"
    parts = [f"I have reviewed the changes. Please address {these}."]
    parts += filter(None, [overall.strip()])
    for number, comment in enumerate(sorted(comments, key=lambda c: (c.path, c.first)), 1):
        notes = [
            f"in {comment.revision}" * bool(comment.revision),
            "removed lines, numbered as they were" * comment.removed,
            "these lines have changed since" * (comment.id in outdated),
            "quoted in part" * (len(comment.quote) == MAX_QUOTED_LINES),
        ]
        aside = f" ({'; '.join(filter(None, notes))})" * any(notes)
        parts.append(f"{number}. {comment.place}{aside}\n{_fenced(comment.quote)}{comment.text}")
    return "\n\n".join(parts)


def _fenced(quote: Sequence[str]) -> str:
    code = "\n".join(quote)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return code and f"{fence}diff\n{code}\n{fence}\n"
