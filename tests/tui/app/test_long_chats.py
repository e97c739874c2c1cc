"""Work and live objects are counted here. Their time and bytes are for the benchmarks."""

import gc
import weakref
from collections import Counter

import pytest
from textual import events
from textual.screen import Screen

from bench.logs import write_session
from kit.screens import chatting, pin_surroundings
from kit.sessions import summarising
from kit.steps import Stall, Text, ToolCall
from tui.app.activity import ActivityLine
from tui.render.viewport import Viewport
from tui.transcript.calls import Call


@pytest.fixture(autouse=True)
def pinned(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*args, **options):
            counts[name] += 1
            return original(*args, **options)

        monkeypatch.setattr(owner, name, counted)

    count(Screen, "_refresh_layout")
    count(Viewport, "lines")
    count(ActivityLine, "render")
    return counts


async def test_keys_the_spinner_and_focus_never_touch_a_long_history(serve, project, calls):
    server = serve(lambda _: [Text("Thinking aloud"), Stall(60)])
    async with chatting(project, server) as chat:
        few_widgets = len(chat.app.query("*"))
    long = write_session(project, 1000, "Finis.")
    async with chatting(project, server, resume=long, tail=2000) as chat:
        await chat.send("go")
        await chat.see("Thinking aloud")
        await chat.press("a")
        await chat.picture()
        assert calls["_refresh_layout"] and calls["lines"]
        calls.clear()
        await chat.press(*"bcd")
        for event in (events.AppBlur(), events.AppFocus()):
            chat.app.post_message(event)
        await chat.until(lambda: calls["render"] >= 3)
        assert chat.draft == "abcd"
        assert set(calls) == {"render"}
        assert len(chat.app.query("*")) == few_widgets


async def test_a_rewind_lists_the_latest_prompts_until_asked_for_all(serve, project):
    long = write_session(project, 300, "Finis.")
    async with chatting(project, serve([]), resume=long) as chat:
        await chat.send("/rewind")
        await chat.dialog("201 of 201")
        await chat.press(*"part 42.")
        await chat.dialog("List all earlier")
        await chat.press("up", "enter")
        await chat.dialog("300 of 300")
        await chat.press(*"part 42.", "enter")
        await chat.dialog("Restore what?")
        await chat.press("enter")
        await chat.until(lambda: chat.draft == "Please explain part 42.")


async def test_old_results_leave_memory(serve, project, monkeypatch):
    monkeypatch.setattr("tui.app.scrollback._KEPT", 16)

    def script(request):
        asked = not summarising(request) and request.body["messages"][-1]["role"] == "user"
        return [ToolCall("bash", {"command": "seq 100000 114285"})] if asked else "Counted."

    def alive():
        gc.collect()
        return sum(isinstance(each, Call) for each in gc.get_objects())

    gc.freeze()  # What earlier tests have left need not be walked.
    async with chatting(project, server := serve(script), mode="bypass", size=(60, 10)) as chat:
        before = alive()
        for text in (*("one", "two", "three", "/compact") * 8, "last"):
            made = len(server.requests)
            await chat.send(text)
            await chat.until(lambda: len(server.requests) > made)  # noqa: B023
            await chat.idle()
        assert 1 <= alive() - before <= 10  # of 25
        assert len(server.requests[-1].raw) < 5 * 40_000


async def test_a_closed_dialog_is_freed_some_turns_later(serve, project, monkeypatch):
    monkeypatch.setattr("tui.app.tidying.TURNS", 2)
    async with chatting(project, serve(["First.", "Second."])) as chat:
        await chat.ask("one", "First.")
        dialogs = []
        for first in (True, False):  # Textual holds on to the latest.
            await chat.send("/rewind")
            await chat.dialog("Rewind to before")
            dialogs.append(weakref.ref(chat.app.ui.dialogs.current))
            if first:
                gc.collect()  # which makes it old, as a few turns do
            await chat.press("escape")
            await chat.gone("Rewind to before")
        assert dialogs[0]()
        await chat.ask("two", "Second.")
        await chat.until(lambda: dialogs[0]() is None)
