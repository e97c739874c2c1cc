from hypothesis import given
from hypothesis import strategies as st

from engine.log.upgrade import upgraded
from engine.protocol import stream
from engine.protocol.entries import Entry, ItemAdded
from engine.protocol.items import AssistantItem, TextBlock, UserItem
from engine.protocol.views import TranscriptPage
from tui.line.transcript import LineTranscript

ASKED = Entry(id="1", payload=ItemAdded(UserItem("go")))


@given(st.lists(st.text("ab\n", min_size=1)), st.data())
def test_a_resync_neither_repeats_nor_loses_a_line(rest, data):
    chunks = ["x", *rest]
    reply = "".join(chunks)
    answered = Entry(id="2", payload=ItemAdded(AssistantItem((TextBlock(reply),))))
    seen = data.draw(st.integers(0, len(chunks)))
    lines = []
    transcript = LineTranscript(lines.append)
    transcript.open(TranscriptPage(entries=(ASKED,)), [*map(stream.Text, chunks[:seen])])
    if data.draw(st.booleans()):
        transcript.catch_up(TranscriptPage(entries=(ASKED,)), [stream.Text(reply)])
        transcript.feed(stream.MessageHistory((answered,)))
    else:
        transcript.catch_up(TranscriptPage(entries=(ASKED, answered)), [])
    assert "\n".join(lines) == "\nYou: go\nTiller: " + reply.removesuffix("\n")


def test_only_a_loops_own_prompt_is_folded():
    text, lines = "## Iteration 3: x\n\nMy notes", []
    typed, loops = (
        Entry(id=str(t), payload=ItemAdded(UserItem(text, t))) for t in (None, "iteration")
    )
    LineTranscript(lines.append).open(TranscriptPage(entries=(upgraded(typed), loops)), [])
    assert lines == [f"\nYou: {text}", "Iteration 3: x."]
