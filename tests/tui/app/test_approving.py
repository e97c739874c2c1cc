"""What is to be approved is on screen, once."""

import asyncio
from pathlib import Path

import pytest

from kit.screens import chatting, pin_surroundings
from kit.steps import Text, ToolCall, Usage

CODE = (Path(__file__).parents[2] / "stored/0.1.0/examples/plugins/green/green.py").read_text()
SMALL, USAGE = (80, 24), Usage(5000, 10)
COMMIT = "git commit -m \"$(cat <<'EOF'\nKeep accents\n\nThey were escaped.\nEOF\n)\""
QUESTION = {"header": "Next", "prompt": "More?", "options": [{"label": "Yes"}, {"label": "No"}]}
PLAN = "# Plan\n\n" + "".join(f"{n}. Step {n}: {'do the thing, ' * 7}\n" for n in range(1, 7))


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)


def calling(name, **arguments):
    return [[ToolCall(name, arguments), USAGE]]


@pytest.mark.parametrize("context", ["short", "long " * 70])
async def test_an_insertion_is_in_sight(serve, project, context):
    (project / "a.txt").write_text(f"{context}\n" * 5 + "here\n" + f"{context}\n" * 5)
    edit = calling("edit", path="a.txt", old_string="here", new_string="FIRST\nSECOND\nhere")
    async with chatting(project, serve(edit), size=SMALL) as chat:
        await chat.send("Add two lines")
        await chat.dialog("Deny")
        await chat.see("+ FIRST", "+ SECOND")


async def test_a_long_file_scrolls(serve, project, snapshot):
    write = calling("write", path="green.py", content=CODE)
    async with chatting(project, serve(write), size=SMALL) as chat:
        await chat.send("Write the plugin")
        await chat.dialog("PgDn shows more")
        await chat.matches(snapshot)
        await chat.press(*["pagedown"] * 20)
        await chat.see(CODE.splitlines()[-1].strip(), "Deny")


async def test_a_command_of_several_lines_is_printed_once(serve, project):
    async with chatting(project, serve(calling("bash", command=COMMIT)), size=SMALL) as chat:
        await chat.send("Commit")
        await chat.dialog("They were escaped.")
        assert chat.text.count("Keep accents") == 1


@pytest.mark.parametrize("size", [SMALL, (160, 50)])
async def test_a_plan_is_shown_whole_and_once(serve, project, size):
    async with chatting(project, serve([[Text(PLAN), USAGE]]), size=size, mode="plan") as chat:
        await chat.send("Plan it")
        await chat.dialog("Reject")
        await chat.until(lambda: [chat.text.count(f"Step {n}") for n in range(1, 7)] == [1] * 6)


@pytest.mark.parametrize(
    "script", [calling("bash", command=COMMIT), calling("ask_user", **QUESTION), [PLAN]]
)
async def test_a_dialog_may_open_in_three_rows_during_typing(serve, project, script):
    mode = "plan" if script == [PLAN] else "ask"
    async with chatting(project, serve(script), size=(80, 3), mode=mode) as chat:
        await chat.send("Go")
        typed = ""
        while not chat.app.ui.dialogs.current:
            assert len(typed := typed + "z") < 2000
            await chat.press("z")
            await asyncio.sleep(0.015)  # Without a pause, the engine's threads would hardly run.
        await chat.pilot.resize_terminal(*SMALL)
        await chat.dialog("Esc")
        assert chat.draft == typed
