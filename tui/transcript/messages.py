"""The blocks that hold words: prompts, replies, reasoning, notes and the welcome."""

from collections.abc import Sequence
from functools import cached_property

from engine.protocol.items import UserItem
from tui.plaintext import one_line, printable, reminder_title
from tui.render.block import PART_LINES, Block, Look, estimate_rows, parts_for
from tui.render.lines import ACCENT, BOLD, BORDER, MUTED, PLAIN, AnyLine, Ink, Line, Spans, indented
from tui.render.markdown import Document
from tui.render.markdown.inline import linked, prose_line

INDENT: Spans = (("  ", PLAIN),)
RAIL: Spans = (("  │ ", BORDER),)

_NOTE_GLYPHS = {"info": ("• ", "muted"), "warning": ("! ", "warning"), "error": ("✗ ", "error")}
_MARKUP = str.maketrans("", "", "*`")


class Prompt(Block):
    spaced = True

    def __init__(self, item: UserItem) -> None:
        self._item = item

    @cached_property
    def _text(self) -> list[str]:
        return printable(self._item.text).strip("\n").split("\n")

    def parts(self, look: Look) -> int:
        return parts_for(len(self._text))

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        edge: Spans = (("▌ ", Ink("accent", "surface")),)
        texts = self._text[part * PART_LINES : (part + 1) * PART_LINES]
        lines = [Line(((text, PLAIN),), edge, edge, "surface") for text in texts]
        if part == 0 and self._item.synthetic == "steer":
            label = ("↳ steer  ", Ink("accent", "surface", bold=True))
            hanging = (" " * len(label[0]), label[1])
            lines = [line._replace(first=(*edge, hanging), rest=(*edge, hanging)) for line in lines]
            lines[0] = lines[0]._replace(first=(*edge, label))
        if part == self.parts(look) - 1 and (chips := self._chips()):
            lines.append(Line(chips, edge, edge, "surface", chrome=True))
        return lines

    def estimate(self, look: Look) -> int:
        return estimate_rows(self._item.text)

    def count(self, needle: str) -> int:
        return self._item.text.lower().count(needle)

    def _chips(self) -> Spans:
        names = [one_line(each.name or each.path or "file", 60) for each in self._item.attachments]
        names += ["image"] * len(self._item.images)
        return tuple((f"[{name}] ", Ink("link")) for name in names)


class Prose(Block):
    """Markdown that may be streaming. Nothing is parsed until it is on screen."""

    spaced = True
    ink = PLAIN

    def __init__(self, text: str = "") -> None:
        self._pieces = [text]
        self._parsed = 0
        self._document: Document | None = None
        self._estimate = estimate_rows(text)

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    @property
    def document(self) -> Document:
        if self._document is None:
            self._document = Document(ink=self.ink)
        if self._parsed < len(self._pieces):
            self._document.append("".join(self._pieces[self._parsed :]))
            self._parsed = len(self._pieces)
        return self._document

    def append(self, text: str) -> None:
        self._pieces.append(text)
        self._estimate += text.count("\n")
        self.revision += 1

    def settle(self, text: str) -> None:
        """Take the committed text. What was streamed is kept, parsed, if it agrees."""
        streamed = self.text
        if self._document is not None and text.startswith(streamed):
            self.append(text[len(streamed) :])
            _ = self.document
            self._pieces, self._parsed = [text], 1
        else:
            self._pieces, self._parsed, self._document = [text], 0, None
        self._estimate = estimate_rows(text)
        self.revision += 1

    def parts(self, look: Look) -> int:
        return len(self.document)

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        return [indented(line, INDENT) for line in self.document.lines(part)]

    def estimate(self, look: Look) -> int:
        return self._estimate

    def count(self, needle: str) -> int:
        # The reader searches for what is shown, where emphasis and code spans have no marks.
        text = self.text.lower()
        return max(text.count(needle), text.translate(_MARKUP).count(needle))


class Reply(Prose):
    pass


class Folded(Prose):
    """A heading that unfolds into muted Markdown."""

    foldable = True
    ink = MUTED

    def __init__(self, title: str, text: str = "") -> None:
        super().__init__(text)
        self._title = title

    def parts(self, look: Look) -> int:
        return len(self.document) if look.unfolded else 1

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        heading = Line(
            self._heading(look),
            (("▾ " if look.unfolded else "▸ ", MUTED),),
            fit="clip",
            chrome=True,
        )
        if not look.unfolded:
            return [heading]
        body = [indented(line, RAIL) for line in self.document.lines(part)]
        return body if part else [heading, *body]

    def estimate(self, look: Look) -> int:
        return super().estimate(look) if look.unfolded else 2

    def _heading(self, look: Look) -> Spans:
        return ((self._title, Ink("muted", italic=True)),)


class Reasoning(Folded):
    def __init__(self, text: str = "", *, live: bool = False) -> None:
        super().__init__("Thought", text)
        self._live = live

    def finish(self) -> None:
        self._live = False
        self.revision += 1

    def _heading(self, look: Look) -> Spans:
        if self._live:
            title = ("Thinking…", Ink("accent", italic=True))
            recent = "".join(self._pieces[-100:])[-2000:].rstrip()
            excerpt = recent.rpartition("\n")[2].rpartition(". ")[2]
        else:
            (title,) = super()._heading(look)
            excerpt = self.text.lstrip()[:400].partition("\n")[0]
        if look.unfolded:
            return (title,)
        return title, (f"  {prose_line(one_line(excerpt, 300), MUTED).text}", MUTED)


class Note(Prose):
    """Something that Tiller says, rather than the model."""

    def __init__(self, text: str, level: str = "info", *, markdown: bool = False, title: str = ""):
        super().__init__(text)
        self._level, self._markdown, self._title = level, markdown, printable(title[:2000]).strip()

    @cached_property
    def _plain(self) -> list[str]:
        return printable(self.text).strip("\n").split("\n") if self.text else []

    def parts(self, look: Look) -> int:
        return len(self.document) if self._markdown else parts_for(len(self._plain))

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        glyph, colour = _NOTE_GLYPHS[self._level]
        if self._markdown:
            lines = list(self.document.lines(part))
        else:
            ink = PLAIN if self._title else Ink(colour)
            texts = self._plain[part * PART_LINES : (part + 1) * PART_LINES]
            lines = [Line(tuple(linked(text, ink))) for text in texts]
        if self._title and part == 0:
            lines[:0] = [Line(((text, BOLD),)) for text in self._title.split("\n")]
        first = INDENT if part else ((glyph, Ink(colour, bold=True)),)
        return [indented(line, INDENT if at else first, INDENT) for at, line in enumerate(lines)]

    def count(self, needle: str) -> int:
        return self._title.lower().count(needle) + super().count(needle)


class Reminder(Block):
    """What Tiller told the model. It unfolds into the very words, which are not Markdown."""

    foldable = spaced = True

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _plain(self) -> list[str]:
        return printable(self._text).strip("\n").split("\n")

    def parts(self, look: Look) -> int:
        return parts_for(len(self._plain)) if look.unfolded else 1

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        title = reminder_title("" if look.unfolded else self._text)
        glyph = (("▾ " if look.unfolded else "▸ ", MUTED),)
        heading = Line(((title, Ink("muted", italic=True)),), glyph, fit="clip", chrome=True)
        texts = self._plain[part * PART_LINES : (part + 1) * PART_LINES] if look.unfolded else []
        body = [Line(((text, MUTED),), RAIL, RAIL) for text in texts]
        return body if part else [heading, *body]

    def estimate(self, look: Look) -> int:
        return 1 + (estimate_rows(self._text) if look.unfolded else 0)

    def count(self, needle: str) -> int:
        return self._text.lower().count(needle)


class Welcome(Block):
    spaced = True

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = [printable(line).replace("\n", " ") for line in lines]

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        title, *others = self._lines
        heading = Line(((title, Ink("accent", bold=True)),), (("◆ ", ACCENT),), INDENT)
        return [heading, *(Line(((text, MUTED),), INDENT, INDENT) for text in others)]

    def estimate(self, look: Look) -> int:
        return len(self._lines) + 1
