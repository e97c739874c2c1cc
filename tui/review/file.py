"""One changed file on the screen. Until it has been read, it is a heading and empty rows."""

import re
from collections.abc import Sequence
from os.path import commonprefix

from engine.protocol.review import ChangedFile, Comment, Comparison
from engine.text import plural
from tui.plaintext import one_line, visible
from tui.render.block import Block, Look, Place
from tui.render.diff import code_line
from tui.render.lines import BLANK, MUTED, PLAIN, AnyLine, Columns, Ink, Line, Spans, indented
from tui.review import wording
from tui.review.colouring import Coloured
from tui.review.layout import Layout, Row

MAX_LINE_CHARS = 4000
_LEAD_CHARS = 40
_PART = 12  # rows that are styled at a time
_UNREAD_ROWS = 30
_UNFOLDED_AT_ONCE = 20  # lines at each end of a fold
_DEFINITION = re.compile(
    r"\s*(?:(?:export|default|pub|public|private|protected|static|async)\s+)*"
    r"(?:def|class|fn|func|function|impl|struct|enum|trait|interface|module)\s"
)
_LOOK_BACK = 300  # lines, for the definition that a hunk is in
_MARGIN = ((" ", PLAIN),)  # for the cursor


def count_spans(added: int | None, removed: int | None, on: str = "") -> Spans:
    parts = ((wording.counts(added, 0), "success"), (wording.counts(0, removed), "error"))
    return tuple((f" {text}", Ink(colour, on)) for text, colour in parts if text)


class FileBlock(Block):
    def __init__(self, file: ChangedFile) -> None:
        self.file = file
        self.layout: Layout | None = None
        self.stale = True  # it has to be read, or read again
        self.collapsed = file.seen
        self.comments: Sequence[Comment] = ()
        self.split = False  # it may be side by side
        self._opened: list[range] = []
        self._rows: list[Row] | None = None
        self._coloured: list[Coloured] = []
        self._partners: dict[int, tuple[dict[int | None, int | None], ...]] = {}

    @property
    def rows(self) -> list[Row]:
        if self._rows is None:
            if self.collapsed:
                body = []
            elif self.layout:
                rows = self.layout.rows(self.comments, self._opened, split=self._side_by_side)
                body = [*rows, Row("blank")]
            else:
                body = [Row("remark", text="Reading…"), *[Row("blank")] * _UNREAD_ROWS]
            self._rows = [Row("head"), *body]
        return self._rows

    def changed(self) -> None:
        self._rows = None
        self.revision += 1

    def take(self, comparison: Comparison) -> None:
        self.stale = False
        if self.layout and self.layout.comparison == comparison:
            return
        self.layout = layout = Layout(comparison)
        self._coloured = [
            Coloured([line[:MAX_LINE_CHARS] for line in lines], self.file.path)
            for lines in (layout.old, layout.new)
        ]
        self._partners = {}
        self.changed()

    def forget(self) -> None:
        self.layout, self.stale, self._coloured, self._partners = None, True, [], {}
        self.changed()

    def unfold(self, fold: Row) -> None:
        start, end = fold.new or 0, (fold.new or 0) + fold.size
        assert self.layout
        step = min(_UNFOLDED_AT_ONCE, fold.size)
        if start or end == len(self.layout.new):
            self._opened.append(range(start, start + step))
        if end < len(self.layout.new):
            self._opened.append(range(end - step, end))
        self.changed()

    def toggle_whole(self) -> None:
        folded = self.layout and any(row.kind == "fold" for row in self.rows)
        self._opened = [range(len(self.layout.new))] if self.layout and folded else []
        self.collapsed = False
        self.changed()

    def place_of(self, row: int) -> Place:
        return Place(self, *divmod(row, _PART))

    def row_at(self, place: Place) -> int:
        return place.part * _PART + place.line

    def parts(self, look: Look) -> int:
        return -(-len(self.rows) // _PART)

    def estimate(self, look: Look) -> int:
        guess = 10 + (self.file.added or 10) + (self.file.removed or 0)
        return 1 if self.collapsed else len(self.rows) if self.layout else guess

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        rows = self.rows[part * _PART : (part + 1) * _PART]
        return [indented(self._line(row), _MARGIN) for row in rows]

    @property
    def _side_by_side(self) -> bool:
        # With only additions or only removals, one side would stand empty.
        return bool(self.split and self.layout and all(self.layout.comparison.counts))

    @property
    def _digits(self) -> int:
        return len(str(max(len(self.layout.old), len(self.layout.new), 100))) if self.layout else 3

    def _line(self, row: Row) -> AnyLine:
        lead = ((" " * (self._digits + 2), PLAIN),)
        match row.kind:
            case "head":
                return self._heading()
            case "remark":
                return Line(((one_line(row.text, 1000), Ink("muted", italic=True)),), lead, lead)
            case "fold":
                words = f"⋯ {plural(row.size, 'line')}{self._definition(row)}"
                return Line(((words, MUTED),), lead, lead, fit="clip")
            case "comment":
                return self._comment(row, lead)
            case "code" if self._side_by_side:
                return Columns((self._code(row, 0), self._code(row, 1)), divider="│")
            case "code":
                return self._code(row, int(row.new is not None))
        return BLANK

    def _heading(self) -> Line:
        file, on = self.file, "surface"
        notes = [wording.status(file), plural(len(self.comments), "comment") * bool(self.comments)]
        spans = (
            (file.path, Ink("muted" if file.seen else "text", bold=True)),
            *count_spans(file.added, file.removed),
            *((f"  {note}", MUTED) for note in notes if note),
            ("  ✓ seen" * file.seen, Ink("success")),
        )
        glyph = "▸ " if self.collapsed else "▾ "
        return Line(spans, ((glyph, Ink("accent", on)),), (("  ", Ink(on=on)),), fill=on)

    def _comment(self, row: Row, lead: Spans) -> Line:
        assert row.comment
        comment, bar = row.comment, (*lead, ("┃ ", Ink("warning", "surface")))
        lines = comment.place.removeprefix(comment.path).lstrip(":")
        about = f"{'old ' * comment.removed}line{'s' * ('-' in lines)} {lines}" if lines else "file"
        label = ", ".join(filter(None, (about.capitalize(), row.text)))
        text = visible(comment.text.split("\n")[row.size])
        return Line(
            ((f"{label}: " * (not row.size), Ink("warning")), (text, PLAIN)),
            bar,
            bar,
            fill="surface",
        )

    def _definition(self, fold: Row) -> str:
        """The function or class that the lines after a fold are in."""
        assert self.layout and fold.new is not None
        lines, end = self.layout.new, fold.new + fold.size
        after = next((line for line in lines[end : end + 9] if line.strip()), "")
        depth = len(after) - len(after.lstrip())
        for line in reversed(lines[max(end - _LOOK_BACK, 0) : end]):
            if line.strip() and (indent := len(line) - len(line.lstrip())) < depth:
                if _DEFINITION.match(line):
                    return f"  {one_line(line)}"
                depth = depth if line.lstrip()[0] in ")]" else indent
        return ""

    def _code(self, row: Row, side: int) -> Line:
        if (number := (row.old, row.new)[side]) is None:
            return Line()
        assert self.layout
        sides, sign, partner = (self.layout.old, self.layout.new), " ", None
        if row.hunk is None:  # The same words, so the old side need not be lexed.
            side, at = 1, row.new or 0
        else:
            if row.hunk not in self._partners:
                pairs = self.layout.pairs(row.hunk)
                self._partners[row.hunk] = dict(pairs), {new: old for old, new in pairs}
            at, sign, other = number, "-+"[side], self._partners[row.hunk][side][number]
            partner = None if other is None else sides[1 - side][other]
        if len(text := sides[side][at]) > MAX_LINE_CHARS:
            return code_line(sign, _excerpt(text, partner or ""), number + 1, self._digits)
        spans = self._coloured[side].spans(at)
        return code_line(sign, spans, number + 1, self._digits, partner and visible(partner))


def _excerpt(text: str, partner: str) -> Spans:
    """From just before it differs from the line that it replaces, or is replaced by."""
    start = max(len(commonprefix([text, partner])) - _LEAD_CHARS, 0)  # noqa: RUF071
    left = max(len(text) - start - MAX_LINE_CHARS, 0)
    return (
        (f"⋯ {plural(start, 'character')} ⋯ " * bool(start), MUTED),
        (visible(text[start : start + MAX_LINE_CHARS]), PLAIN),
        (f" ⋯ {plural(left, 'more character')}" * bool(left), MUTED),
    )
