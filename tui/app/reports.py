"""A command's report as Markdown, in which all of its text shows as it is."""

import re
from textwrap import indent

from engine.protocol.views import Report
from engine.text import one_line, printable


def as_markdown(report: Report) -> str:
    rows = [(name, [_literal(cell) for cell in rest]) for name, *rest in report.rows]
    if report.columns:
        head = [[_literal(each) for each in report.columns], ["---"] * len(report.columns)]
        table = [*head, *([_code(name), *rest] for name, rest in rows)]
        lines = [f"| {' | '.join(row)} |" for row in table]
    else:
        lines = [f"- **{_literal(name)}** {' '.join(rest)}" for name, rest in rows]
    output = indent(printable(report.output), "    ")
    parts = (_literal(report.intro), output, "\n".join(lines), _literal(report.hint))
    return "\n\n".join(filter(None, parts))


def _code(text: str) -> str:
    return text and f"`{one_line(text.replace('`', ' '))}`".replace("|", "\\|")


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(printable(text).split()))
