"""The loop on screen. `pytest --snapshot-update` redraws the pictures."""

import pytest

from engine.host.directory import locate
from engine.loop.folder import LoopFolder
from kit.screens import NARROW, WIDE, chatting, pin_surroundings
from kit.sessions import PATIENCE
from kit.steps import HttpError, Stall, Text, ToolCall, Usage

GOAL = "/loop --preset build --max-cost 5 Add a CSV export"
USAGE = Usage(20_000, 100)
TASKS = [
    {"content": "Write the exporter", "status": "in_progress"},
    {"content": "Add the --csv flag", "status": "pending"},
]
UP_TO_THE_REVIEW = [
    [ToolCall("todo_write", {"todos": TASKS}), USAGE],
    [Text("Two tasks, the exporter first."), USAGE],
    [HttpError(400, "The server is confused.")],
    [ToolCall("write", {"path": "export.py", "content": "import csv\n"}), USAGE],
    [Text("Wrote the exporter."), USAGE],
    [ToolCall("read", {"path": "export.py"}), USAGE],
    [Text("The exporter does not quote **commas** yet"), Stall(60)],
]


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)
    with (home / "config.toml").open("a") as config:
        config.write("price = {input = 3, output = 15}\n")
    monkeypatch.setattr("tui.commands.wording.duration", lambda s: "4h 00m" if s > 999 else "12s")
    monkeypatch.setattr("engine.loop.stopping.duration", lambda _: "48 s")
    monkeypatch.setattr(
        "engine.loop.stopping.LoopFolder", lambda cwd, _: LoopFolder(cwd, "0a1b2c3d")
    )


async def reach_the_review(chat):
    await chat.press(GOAL[0])
    await chat.paste(GOAL[1:])
    await chat.press("enter")
    await chat.see("commas")


async def choose(chat, *steps):
    """Each step is a dialog's words, and the keys to press in it."""
    await chat.send("/loop")
    for words, *keys in steps:
        await chat.dialog(words)
        await chat.press(*keys, "enter")


@pytest.mark.parametrize("size", [WIDE, NARROW], ids=["wide", "narrow"])
async def test_running(serve, project, snapshot, size):
    async with chatting(project, serve(UP_TO_THE_REVIEW), size=size, mode="edit") as chat:
        await reach_the_review(chat)
        await chat.matches(snapshot)


async def test_steered_and_stopped(serve, project, snapshot):
    server = serve([*UP_TO_THE_REVIEW, "Going on.", [Text("Planning again"), Stall(60)]])
    async with chatting(project, server, mode="edit") as chat:
        await reach_the_review(chat)
        await chat.send("Mind newlines too")
        await chat.press(*"Then the docs", "tab")
        await choose(chat, ("Choose the next hat", "down"), ("Which hat", "down"))
        await chat.see("next: Planner", "Then the docs")
        await chat.matches(snapshot, "steered")
        await chat.press("escape")
        await chat.see("Loop 4/100 stopped")
        await chat.idle()
        await chat.matches(snapshot, "stopped")

        await choose(chat, ("Go on", "down", "down"))
        await chat.see("Iteration 5: Planner", "Planning again")
        going_on, following = server.requests[-2:]
        assert going_on.mentions("Mind newlines too") and not going_on.mentions("Then the docs")
        assert following.mentions("Mind newlines too") and following.mentions("Then the docs")


async def test_an_earlier_iteration(serve, project, snapshot):
    third = [("Open an iteration",), ("Open which", "down")]
    async with chatting(project, serve(UP_TO_THE_REVIEW), mode="edit") as chat:
        await reach_the_review(chat)
        await choose(chat, third[0])
        await chat.dialog("Open which")
        await chat.matches(snapshot, "list")
        await chat.press("escape")
        for downs, words in ((0, "Wrote the exporter."), (1, "+ import csv")):
            await choose(chat, *third, ("Read its transcript", *["down"] * downs))
            await chat.gone("Read its transcript")
            await chat.dialog(words)
            await chat.press("escape")
        await choose(chat, *third, ("Roll it back", "down", "down"), ("Stop the loop and roll",))
        await chat.see("Restored 1 file")
        assert not (project / "export.py").exists()


async def test_a_notice_outlasts_its_iteration_and_the_loop(serve, project):
    (project / "ralph.yml").write_text("memories: 1")
    server = serve(["One.", "Two.", [Text("Third time"), Stall(60)], "Fine."])
    async with chatting(project, server, mode="edit") as chat:
        await chat.send("/loop Go")
        await chat.see("Third time")
        assert chat.text.count("`memories` is ignored") == 1
        await chat.press("escape")
        await chat.see("The loop ran")
        assert chat.text.count("`memories` is ignored") == 1


async def test_a_notice_stays_behind_with_its_session(serve, project):
    server = serve([[Text("Over there"), Stall(60)]])
    async with chatting(project, server, mode="edit") as there, chatting(project, server) as here:
        await there.send("/loop Go")
        await there.see("Over there")
        looping = there.app.session.conversation.session_id
        assert await locate(looping, PATIENCE)
        await here.send("/keep-warm off")
        await here.see("kept warm")
        await here.send(f"/sessions {looping}")
        await here.see("Over there")
        assert "kept warm" not in here.text
