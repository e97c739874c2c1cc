"""A command's report as Markdown, in which all of its text shows as it is."""

import re
from textwrap import indent

from engine.protocol.views import Report
from engine.text import printable


def as_markdown(report: Report) -> str:
    rows = [[_literal(cell) for cell in row] for row in report.rows]
    if report.columns:
        table = (report.columns, ["---"] * len(report.columns), *rows)
        lines = [f"| {' | '.join(row)} |" for row in table]
    else:
        lines = [f"- **{name}** {' '.join(value)}" for name, *value in rows]
    output = indent(printable(report.output), "    ")
    parts = (_literal(report.intro), output, "\n".join(lines), _literal(report.hint))
    return "\n\n".join(filter(None, parts))


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(printable(text).split()))
