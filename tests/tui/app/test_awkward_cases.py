import ast
import asyncio
import shutil
import threading
from pathlib import Path

import pytest
from rich.cells import cell_len

import tui
from engine.log import listing
from kit.screens import NARROW, chatting, pin_surroundings
from kit.steps import ToolCall
from tui.commands.menus import Choice, Menu

FAMILY, HEART = "👩\u200d👩\u200d👧", "❤\ufe0f"


@pytest.fixture(autouse=True)
def pinned(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)


async def test_the_picker_closes_while_loading_and_needs_no_saved_folder(
    serve, project, monkeypatch
):
    (old := project.with_name("old")).mkdir()
    async with chatting(old, server := serve(["About walruses."])) as chat:
        await chat.ask("First topic", "walruses")
    shutil.rmtree(old)
    listed, slow_disk = listing.list_sessions, threading.Event()
    monkeypatch.setattr(
        listing, "list_sessions", lambda **how: slow_disk.wait(30) and listed(**how)
    )
    async with chatting(project, server) as chat:
        await chat.send("/resume")
        await chat.dialog("Resume a session")
        await chat.press("escape")
        await chat.gone("Resume a session")
        slow_disk.set()
        await chat.send("/resume")
        await chat.dialog("First topic")
        await chat.press("enter")
        await chat.see("About walruses.", "is gone")


async def test_the_picker_works_before_the_logs_are_read_through(serve, project, monkeypatch):
    server = serve(["One.", "Two.", "Three."])
    for topic, reply in (("Ants", "One."), ("Bees", "Two."), ("Cats", "Three.")):
        async with chatting(project, server) as chat:
            await chat.ask(topic, reply)
    listed, long_logs = listing.list_sessions, threading.Event()

    def list_slowly(*, roughly=False):
        rows = listed(roughly=roughly)
        return (roughly or long_logs.wait(30)) and rows

    monkeypatch.setattr(listing, "list_sessions", list_slowly)
    async with chatting(project, server) as chat:
        await chat.send("/resume")
        await chat.dialog("1 of 3")
        await chat.press("ctrl+d", "y")
        await chat.see("1 of 2")
        await chat.press("down")
        long_logs.set()
        await chat.see("2 messages", "2 of 2")
        await chat.press("enter")
        await chat.gone("Resume a session")
        await chat.see("Ants", "One.")


def once(ready, *labels):
    async def rows(*_):
        await ready.wait()
        return [Choice(label, label) for label in labels]

    return rows


async def test_an_early_enter_takes_the_best_match_of_the_exact_list(serve, project):
    ready = asyncio.Event()
    glance, load = once(ready, "Old title", "About bees"), once(ready, "Bees", "About bees")
    async with chatting(project, serve([])) as chat:
        menu = Menu("Which?", searchable=True, glance=glance, load=load)
        picking = asyncio.create_task(chat.app.ui.pick(menu))
        await chat.dialog("Loading")
        await chat.press(*"bees", "enter")
        ready.set()
        assert await picking == "Bees"


async def test_text_typed_ahead_of_a_list_gives_way_to_its_match(serve, project):
    load = once(ready := asyncio.Event(), "Bees")
    async with chatting(project, serve([])) as chat:
        menu = Menu("Which?", searchable=True, load=load, free_text=lambda text: Choice(text, text))
        picking = asyncio.create_task(chat.app.ui.pick(menu))
        await chat.dialog("Which?")
        await chat.press(*"bee")
        ready.set()
        await chat.see("Bees")
        await chat.press("enter")
        assert await picking == "Bees"


async def test_the_cursor_stays_on_a_search_result_when_the_exact_list_comes(serve, project):
    now, later = asyncio.Event(), asyncio.Event()
    now.set()
    lists = {"glance": once(now, "Bee 1"), "load": once(later, "Bee 1", "Bee 2")}
    async with chatting(project, serve([])) as chat:
        menu = Menu("Which?", searchable=True, search=once(now, "Honey"), **lists)
        picking = asyncio.create_task(chat.app.ui.pick(menu))
        await chat.dialog("Bee 1")
        await chat.press("b")
        await chat.see("Honey")
        await chat.press("down")
        later.set()
        await chat.see("Bee 2", "Honey")
        await chat.press("enter")
        assert await picking == "Honey"


async def test_a_click_in_a_scrolled_list_takes_the_row_under_it(serve, project):
    async with chatting(project, serve([])) as chat:
        menu = Menu("Which?", [Choice(str(n), f"Row {n}.") for n in range(50)], start="40")
        picking = asyncio.create_task(chat.app.ui.pick(menu))
        await chat.dialog("Row 35.")
        row = next(y for y, line in enumerate(chat.text.split("\n")) if "Row 35." in line)
        await chat.pilot.click(offset=(10, row))
        assert await picking == "35"


def test_tillers_own_text_has_no_character_of_disputed_width():
    trees = (ast.parse(path.read_text()) for path in Path(tui.__file__).parent.rglob("*.py"))
    constants = (n.value for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Constant))
    used = {char for text in constants if isinstance(text, str) and len(text) > 1 for char in text}
    assert "❯" in used and not {char for char in used if cell_len(char) > 1 or char == "\ufe0f"}


@pytest.mark.parametrize("shift", range(3))
async def test_emoji_are_cut_whole_in_rows_and_dialogs(serve, project, shift):
    text = "x" * shift + f"{FAMILY}{HEART}漢" * 12
    todo = ToolCall("todo_write", {"todos": [{"content": text, "status": "in_progress"}]})
    question = {"header": "Pick", "prompt": text, "options": [{"label": text}, {"label": "No"}]}
    server = serve([[todo], [ToolCall("ask_user", question)]])
    async with chatting(project, server, size=(NARROW[0], 30)) as chat:
        await chat.paste(text)
        await chat.press("enter")
        await chat.dialog("No")
        for row in chat.text.split("\n"):
            rest = row.replace(FAMILY, "").replace(HEART, "")
            assert cell_len(row) <= NARROW[0] and not set(rest) & set(FAMILY + HEART), row


async def test_a_missing_session_is_not_taken_for_one_in_use(serve, project):
    async with chatting(project, serve([])) as chat:
        await chat.send("/resume fork-ideas")
        await chat.until(lambda: "fork-ideas" in chat.text and not chat.draft)
        await chat.until(lambda: not chat.app.ui.tasks.busy or chat.app.ui.dialogs.current)
        assert not chat.app.ui.dialogs.current and "No session" in chat.text


async def test_a_mistyped_command_does_not_wait_for_servers(serve, home, project):
    (home / "config.toml").write_text(
        '[mcp.slow]\ncommand = "sleep"\nargs = ["600"]\nconnect_timeout = 600\n'
    )
    async with chatting(project, serve([])) as chat:
        await chat.send("/hlep")
        await chat.see("Did you mean /help?")
