"""A bare app around the transcript, and short ways to write its entries."""

from textual.app import App

from engine.protocol.entries import Entry, ItemAdded
from engine.protocol.items import (
    AssistantItem,
    BaseItem,
    TextBlock,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
)
from engine.protocol.stream import MessageHistory
from engine.protocol.views import TranscriptPage
from themes.loader import load_theme
from tui.transcript.widget import Transcript


def entries(*things):
    payloads = (ItemAdded(each) if isinstance(each, BaseItem) else each for each in things)
    return tuple(Entry(id=str(n), payload=payload) for n, payload in enumerate(payloads))


def page(*things, start=0):
    return TranscriptPage(start, start + len(things), entries(*things))


def history(*things):
    return MessageHistory(entries(*things))


def said(*blocks):
    return AssistantItem(tuple(TextBlock(b) if isinstance(b, str) else b for b in blocks))


def call(id, name, **input):
    return ToolUseBlock(id, name, input)


def result(id, content, **fields):
    return ToolResultsItem((ToolResult(id, content, **fields),))


class Host(App):
    def __init__(self, *things, start=0, replay=(), theme="tiller-dark"):
        super().__init__()
        self.transcript = Transcript(load_theme(theme))
        self.heard = []
        self._shown = page(*things, start=start), replay

    def compose(self):
        yield self.transcript

    def on_mount(self):
        self.transcript.show(*self._shown)

    def on_transcript_selected(self, message):
        self.heard.append(message.text)

    def on_transcript_link_clicked(self, message):
        self.heard.append(message.url)

    def on_transcript_earlier_wanted(self, message):
        self.heard.append(message.before)

    def rows(self):
        """The screen, with any frame that is owed painted first."""
        self.transcript.scroll_rows(0)
        return [strip.text.rstrip(" ▐") for strip in self.screen._compositor.render_strips()]

    def text(self):
        return "\n".join(self.rows())

    def spot(self, words):
        return next((row.index(words), y) for y, row in enumerate(self.rows()) if words in row)
