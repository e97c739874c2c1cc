"""The transcript widget."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from textual import events
from textual.geometry import Offset, Region
from textual.message import Message
from textual.strip import Strip

from engine.protocol import stream
from engine.protocol.items import ToolResultsItem
from engine.protocol.views import Report, TranscriptPage
from themes.schema import Theme
from tui.render.block import Block, Place
from tui.render.lines import BORDER, Ink, Line
from tui.render.margins import LEFT_MARGIN, Pieces
from tui.render.pane import Pane
from tui.render.report import ReportBlock
from tui.render.viewport import Shown, Viewport
from tui.render.wrap import wrap
from tui.transcript.messages import Note, Reply, Welcome
from tui.transcript.pacing import Pacer
from tui.transcript.search import Search
from tui.transcript.selection import Selection, character_at, highlighted, ink_at, line_at, word_at
from tui.transcript.timeline import Rendered, Timeline

_REPORT_EDGE = (("│ ", BORDER),)  # or it would pass for more of the reply
_DELTAS = (stream.Text, stream.Thinking, stream.ToolUseDelta, stream.ToolResultDelta)


def _is_tool_work(payload: stream.StreamPayload) -> bool:
    """Unlike a message of the user's or a reply's end, which someone is waiting to see."""
    if not isinstance(payload, stream.MessageHistory):
        return not isinstance(payload, stream.Done | stream.Failed)
    items = (getattr(entry.payload, "item", None) for entry in payload.entries)
    return all(isinstance(item, ToolResultsItem) or getattr(item, "calls", ()) for item in items)


class Transcript(Pane, can_focus=False):
    DEFAULT_CSS = "Transcript { width: 1fr; height: 1fr; }"

    @dataclass
    class EarlierWanted(Message):
        """The reader is nearing the top. `before` is the index of the first loaded entry."""

        before: int

    @dataclass
    class Selected(Message):
        text: str

    @dataclass
    class LinkClicked(Message):
        url: str

    def __init__(self, theme: Theme, classes: str | None = None) -> None:
        super().__init__([], theme, classes)
        self.earlier = 0
        self.rendered: Rendered | None = None  # before the app was up
        self._timeline = Timeline(self._bar.forget_from)
        self._pacer = Pacer(self._paint, self._viewport.prepare)
        self._welcome: list[Block] = []
        self._asked_before = 0
        self._unseen = False  # something arrived below while the reader was scrolled up
        self._search: Search | None = None
        self._selection: Selection | None = None
        self._pressed: tuple[Offset, Selection] | None = None
        self._dragged = False

    def show(self, page: TranscriptPage, replay: Sequence[stream.StreamPayload] = ()) -> None:
        rendered, self.rendered = self.rendered, None
        if rendered and rendered.page == page:
            self._timeline = rendered.timeline
            self._timeline.changed_from = self._bar.forget_from
            self._viewport.cached_lines = rendered.viewport.cached_lines
        else:
            self._timeline.clear(page.start)
            self._viewport.forget_lines()
            self._timeline.commit(page.entries)
        for payload in replay:
            self._timeline.feed(payload)
        self.earlier, self._asked_before = page.start, 0
        self._search = self._selection = self._pressed = None
        self.to_bottom()

    def prepend(self, page: TranscriptPage) -> None:
        """Entries that are loaded already are ignored, so a page may arrive twice."""
        if page.start < self.earlier <= page.start + len(page.entries):
            self._timeline.prepend(page.entries[: self.earlier - page.start], page.start)
            self.earlier = page.start
            self._paint()

    def shed(self, keep: int) -> None:
        """Old entries are on disk. Forget them, unless the reader is looking at anything."""
        idle = not (self._viewport.top or self._search or self._selection or self._pressed)
        if idle and self._timeline.end - self.earlier > 2 * keep:
            self.earlier, self._asked_before = self._timeline.shed(keep) or self.earlier, 0
            self._viewport.forget_lines()

    def feed(self, payload: stream.StreamPayload) -> None:
        self._timeline.feed(payload)
        self._unseen = True
        if isinstance(payload, _DELTAS):
            self._pacer.soon(len(payload.text))
        elif _is_tool_work(payload):
            self._pacer.shortly()
        else:
            self._pacer.now()

    def end_turn(self) -> None:
        self._timeline.end_turn()
        self._paint()

    def name_review_key(self, label: str) -> None:
        self._timeline.review_key = label

    def add_note(self, text: str, level: str = "info") -> None:
        self._add(Note(text, level))

    def add_report(self, report: Report) -> bool:
        """False, with nothing added, if its start would be off the screen."""
        trial = Viewport([block := ReportBlock(report, _REPORT_EDGE)])
        trial.width, room = self._viewport.width, self._viewport.height
        if fits := len(list(islice(trial.rows_from(Place(block)), room + 2))) <= room + 1:
            self._add(block)
        return fits

    def _add(self, block: Block) -> None:
        self._timeline.add(block)
        self._unseen = True
        self._paint()

    def set_welcome(self, lines: Sequence[str]) -> None:
        self._welcome = [Welcome(lines)] if lines else []
        self._paint()

    def toggle_details(self) -> None:
        """Unfold all tool output and reasoning, or fold it again."""
        viewport = self._viewport
        viewport.unfolded = not viewport.unfolded
        for block in self._timeline.blocks:
            block.unfolded = None
        if viewport.top and viewport.top.block.foldable:
            viewport.top = Place(viewport.top.block)
        self._bar.forget_from(0)
        self.clear_selection()

    def find(self, query: str, backwards: bool = True) -> tuple[int, int]:
        """The hit's number, counted from 1 at the top, and the total; (0, 0) if there is none."""
        if not query:
            self.clear_find()
            return 0, 0
        self._choose_blocks()
        if self._search is None or self._search.query != query:
            self._search = Search(query, self._viewport)
        position = self._search.step(backwards)
        if hit := self._search.current:
            self._bar.forget_from(hit.start.block.index)
            self._viewport.reveal(hit.start)
        self._paint()
        return position

    def clear_find(self) -> None:
        self._search = None
        self._paint()

    def last_reply(self) -> str:
        """The Markdown source of the model's latest words."""
        texts: list[str] = []
        for block in reversed(self._timeline.blocks):
            if isinstance(block, Reply):
                texts.insert(0, block.text)
            elif texts:
                break
        return "\n\n".join(texts)

    def selected_text(self) -> str:
        return self._selection.text(self._viewport) if self._selection else ""

    def clear_selection(self) -> None:
        self._selection = None
        self._paint()

    def render_lines(self, crop: Region) -> list[Strip]:
        # Skips Textual's per-line styling, a fifth of the cost of streaming. So CSS padding,
        # borders and colours don't apply to this widget.
        return [strip.crop(crop.x, crop.right) for strip in self._rows(crop.y, crop.bottom)]

    def on_unmount(self) -> None:
        self._pacer.stop()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._dragged = self._on_scrollbar(event.x)
        if event.button == 1 and self._frame and not self._dragged:
            self._pressed = event.offset, self._character_at(event.offset)
            self.capture_mouse()
            self.clear_selection()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed is None or (event.offset == self._pressed[0] and not self._dragged):
            return
        self._dragged = True
        if event.y <= 0 < self._pressed[0].y or event.y >= self.size.height:
            self.scroll_rows(-1 if event.y <= 0 else 1)
        if self._frame:
            self._selection = Selection.between(self._pressed[1], self._character_at(event.offset))
            self._paint()

    def on_mouse_up(self) -> None:
        if self._pressed and self._dragged:
            self._announce_selection()
        self._pressed = None

    def on_click(self, event: events.Click) -> None:
        if self._dragged or event.button != 1 or not 0 <= event.y < len(self._frame):
            return
        shown, x = self._frame[event.y], event.x - LEFT_MARGIN
        block, ink = shown.place.block, ink_at(shown, x)
        heading = (shown.place.part, shown.place.line) == (0, block.spaced)
        if self._viewport.top and event.y == self.size.height - 1:
            self.to_bottom()
        elif ink and ink.link:
            if event.chain == 1:
                self.post_message(self.LinkClicked(ink.link))
        elif block.foldable and (heading or shown.line.chrome):
            self._toggle(block)
        elif event.chain > 1:
            self._selection = word_at(shown, x) if event.chain == 2 else line_at(shown)
            self._paint()
            self._announce_selection()

    def _toggle(self, block: Block) -> None:
        top = self._frame[0].place
        self._viewport.top = Place(block) if top.block is block else top
        block.unfolded = not self._viewport.look(block).unfolded
        self._bar.forget_from(block.index)
        self._paint()

    def _character_at(self, offset: Offset) -> Selection:
        if offset.y >= len(self._frame):
            return character_at(self._frame[-1], self.size.width)
        return character_at(self._frame[max(offset.y, 0)], offset.x - LEFT_MARGIN)

    def _announce_selection(self) -> None:
        if text := self.selected_text():
            self.post_message(self.Selected(text))

    def _choose_blocks(self) -> None:
        blocks = self._timeline.blocks or self._welcome
        if blocks is not self._viewport.blocks:
            self._viewport.blocks, self._viewport.top = blocks, None
            self._selection = None
            self._bar.forget_from(0)

    def _compose_frame(self) -> None:
        self._choose_blocks()
        super()._compose_frame()
        if self.earlier and self._asked_before != self.earlier and self._near_top():
            self._asked_before = self.earlier
            # The screen may be drawing us, and a message never bubbles past its sender.
            self.post_message(self.EarlierWanted(self.earlier).set_sender(self))

    def _near_top(self) -> bool:
        if len(self._frame) < self._viewport.height:
            return True
        top, height = self._viewport.top, self._viewport.height
        return bool(top) and len(list(islice(self._viewport.rows_before(top), height))) < height

    def _decorated(self, frame: Sequence[Shown]) -> list[Pieces]:
        rows = [self._highlighted(shown) for shown in frame]
        if self._viewport.top is None:
            self._unseen = False
        elif rows:
            rows[-1] = _more_below(self._viewport.width, self._unseen)
        return rows

    def _highlighted(self, shown: Shown) -> Pieces:
        pieces, search = shown.row.pieces, self._search
        if search and not shown.line.chrome:
            for match in search.pattern.finditer(shown.line.text):
                pieces = highlighted(pieces, *match.span(), "found")
        for selection, on in (
            (search and search.current, "current"),
            (self._selection, "selection"),
        ):
            if selection and (offsets := selection.within(shown.place, len(shown.line.text))):
                pieces = highlighted(pieces, *offsets, on)
        return pieces


def _more_below(width: int, unseen: bool) -> Pieces:
    label = " ↓ New output below " if unseen else " ↓ More below "
    ink = Ink("accent" if unseen else "muted", "surface", bold=unseen)
    return wrap(
        Line(((" " * ((width - len(label)) // 2), Ink()), (label, ink)), fit="clip"), width
    )[0].pieces
