"""A tool call as a block: its status, what it acts on, and its output or diff."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from engine.protocol.items import ToolResult
from engine.text import plural
from tui.plaintext import call_words, one_line, printable, visible
from tui.render.block import PART_LINES, Block, Look, estimate_rows, parts_for
from tui.render.diff import Diff
from tui.render.lines import BOLD, MUTED, PLAIN, AnyLine, Ink, Line, Spans, indented
from tui.results import LOOKING, QUIET, measure, output_of
from tui.transcript.messages import INDENT, RAIL

_STATUSES = {
    "writing": ("◌", "muted"),
    "waiting": ("○", "muted"),
    "running": ("●", "accent"),
    "done": ("✓", "success"),
    "ran": ("$", "muted"),  # the user's own command, whose record doesn't say how it ended
    "failed": ("✗", "error"),
    "denied": ("⊘", "warning"),
    "cancelled": ("■", "warning"),
    "outcome unknown": ("?", "warning"),
}
_OUTCOMES = {"cancelled": "cancelled", "denied": "denied"}
_FOLDED_OUTPUT, _FOLDED_DIFF, _FOLDED_SUBJECT = 5, 30, 4  # lines
_LIVE_OUTPUT, _LIVE_ARGUMENTS, _FOLDED_SUBJECT_LINE = 8000, 400, 400  # characters
_EARLY_SUBJECT = re.compile(r'"(?:command|pattern|path|file_path)"\s*:\s*"([^"\\]*)')


class Call(Block):
    foldable = True

    def __init__(self, id: str, name: str, status: str = "waiting", *, title: str = "") -> None:
        self.id, self.name, self.status = id, name, status
        self.result: ToolResult | None = None
        self.subject = self.path = ""
        self.apart = True  # from the block above, unless it is in a run
        self._own_title, self._title = title, title or call_words(name, None)[0]
        self._run: Block | None = None
        self._arguments = ""  # their start, while the model writes them
        self._written = self._new_errors = 0
        self._live_output = ""

    @property
    def quiet(self) -> bool:
        return self.name in QUIET

    @property
    def only_looked(self) -> bool:
        return self.name in LOOKING and self.status == "done"

    @property
    def spaced(self) -> bool:  # type: ignore[override]
        return self.apart and not self._run

    def join(self, run: Block | None) -> None:
        if run is not self._run:
            self._run = run
            self.revision += 1

    def write_arguments(self, text: str) -> None:
        self._written += len(text)
        if len(self._arguments) < _LIVE_ARGUMENTS:
            self._arguments += text
            if early := _EARLY_SUBJECT.search(self._arguments):
                self.subject = early[1]
        self._changed()

    def set_input(self, input: dict[str, Any], status: str) -> None:
        title, self.subject = call_words(self.name, input)
        self._title, self.path = self._own_title or title, str(input.get("path") or self.subject)
        self.set_status(status)

    def set_status(self, status: str) -> None:
        self.status = status
        self._changed()

    def add_output(self, text: str) -> None:
        self._live_output = (self._live_output + text)[-_LIVE_OUTPUT:]
        self._changed()

    def finish(self, result: ToolResult) -> None:
        self.result, self._live_output = result, ""
        if result.outcome:
            self.set_status(_OUTCOMES.get(result.outcome, "outcome unknown"))
        else:
            self.set_status("failed" if result.is_error else "done")

    def add_errors(self, count: int) -> None:
        """That a language server has found after it."""
        self._new_errors += count
        self.revision += 1

    def parts(self, look: Look) -> int:
        if not look.unfolded or self._hidden(look):
            return 1
        return parts_for(self._diff.length(look.wide) if self._diff else len(self._output))

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        if self._hidden(look):
            return ()
        lines = self._own_lines(part, look)
        return [indented(line, INDENT) for line in lines] if self._run else lines

    def _hidden(self, look: Look) -> bool:
        if not self._run or self.unfolded is not None:
            return False
        return not (look.unfolded if self._run.unfolded is None else self._run.unfolded)

    def _own_lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        heading = [] if part else self._heading(look)
        start, end = part * PART_LINES, (part + 1) * PART_LINES
        if diff := self._diff:
            end = end if look.unfolded else _FOLDED_DIFF
            body = [indented(line, INDENT) for line in diff.lines(start, end, look.wide)]
            hidden = 0 if look.unfolded else diff.length(look.wide) - end
            return [*heading, *body, *_more(hidden, "more", INDENT)]
        ink = PLAIN if self.status == "failed" else MUTED
        if look.unfolded:
            texts = self._output[start:end]
            return [*heading, *(Line(((text, ink),), RAIL, RAIL, fit="cells") for text in texts)]
        return [*heading, *self._preview(ink)]

    def estimate(self, look: Look) -> int:
        result = self.result
        if result is None or (self.quiet and not look.unfolded):
            return 0 if self._hidden(look) else 1 + self.spaced
        rows = estimate_rows(result.diff or result.content)
        limit = _FOLDED_DIFF if result.diff else _FOLDED_OUTPUT
        return rows if look.unfolded else min(rows, limit + 3)

    def count(self, needle: str) -> int:
        body = self.result.diff or self.result.content if self.result else self._live_output
        if self.result and self.result.diff:
            body = body[body.find("\n", body.find("@@")) :]  # the file's name is not shown again
        return f"{self._title} {self.subject}\n{body}".lower().count(needle)

    def _changed(self) -> None:
        self.revision += 1
        self.__dict__.pop("_output", None)
        self.__dict__.pop("_diff", None)

    @cached_property
    def _diff(self) -> Diff | None:
        unified = self.result and self.result.diff
        return Diff(unified, printable, name_files=not self.subject) if unified else None

    @cached_property
    def _output(self) -> list[str]:
        """Kept only once it is unfolded: short lines take ten times the memory of their text."""
        return self._split_output()

    def _split_output(self) -> list[str]:
        text = output_of(self.name, self.result.content) if self.result else self._live_output
        text = text.strip("\r\n").rstrip()
        # A progress bar redraws its line after a carriage return; the last version counts.
        lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
        return printable("\n".join(lines)).split("\n") if text else []

    def _heading(self, look: Look) -> list[AnyLine]:
        glyph, colour = _STATUSES[self.status]
        subject = visible(self.subject).strip("\n").split("\n")
        if not look.unfolded:
            most = 1 if self.status == "waiting" else _FOLDED_SUBJECT  # A dialog may show it all.
            shown = [text[:_FOLDED_SUBJECT_LINE] for text in subject[:most]]
            subject = shown if shown == subject else [*shown[:-1], f"{shown[-1]} …"]
        rows: list[Spans] = [((text, PLAIN),) for text in subject]
        rows[0] = ((one_line(self._title, 80), BOLD), (" " if subject[0] else "", PLAIN), *rows[0])
        if self.status not in ("done", "ran"):
            rows[-1] += ((" · ", MUTED), (self.status, Ink(colour)))
        rows[-1] += self._measure()
        if self._new_errors:
            rows[-1] += ((" · ", MUTED), (plural(self._new_errors, "new error"), Ink("error")))
        first = ((f"{glyph} ", Ink(colour, bold=True)),)
        return [Line(spans, INDENT if at else first, INDENT) for at, spans in enumerate(rows)]

    def _measure(self) -> Spans:
        if diff := self._diff:
            added, removed = f"+{diff.added}", f" −{diff.removed}"
            return (" · ", MUTED), (added, Ink("success")), (removed, Ink("error"))
        if self.status == "writing" and self._written >= 1000:
            return ((f" · {self._written / 1000:.1f} kB", MUTED),)
        if self.result and (found := measure(self.name, self.result)):
            return ((f" · {found}", MUTED),)
        return ()

    def _preview(self, ink: Ink) -> list[AnyLine]:
        if self.quiet and self.status in ("done", "running"):
            return []
        output = self._split_output()
        if len(output) <= 2:  # most likely a sentence, such as why it failed, so let it wrap
            return [
                Line(((text, ink),), RAIL, RAIL, fit="words" if len(text) < 400 else "clip")
                for text in output
            ]
        hidden = len(output) - _FOLDED_OUTPUT
        # A command says how it went at the end.
        from_end = self.name.startswith(("bash", "shell_")) or self.result is None
        texts = output[-_FOLDED_OUTPUT:] if from_end else output[:_FOLDED_OUTPUT]
        body = [Line(((text, ink),), RAIL, RAIL, fit="clip") for text in texts]
        if self.result is None:
            return [*body]
        if from_end:
            return [*_more(hidden, "earlier", RAIL), *body]
        return [*body, *_more(hidden, "more", RAIL)]


def _more(hidden: int, which: str, gutter: Spans) -> list[Line]:
    if hidden <= 0:
        return []
    text = f"▸ {hidden:,} {which} line{'s' * (hidden > 1)}"
    return [Line(((text, Ink("muted", italic=True)),), gutter, gutter, fit="clip", chrome=True)]
