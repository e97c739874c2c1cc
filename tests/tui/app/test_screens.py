"""A picture of every screen. `pytest --snapshot-update` redraws them."""

import subprocess

import pytest

from engine.protocol.views import ContextReport
from kit.screens import NARROW, WIDE, chatting, pin_surroundings
from kit.steps import HttpError, Reasoning, Stall, Text, ToolCall, Usage

USAGE = Usage(500_000, 100)
REPLY = """\
The parser drops the **last field** when a row has no newline:

```python
def fields(row: str) -> list[str]:
    return row.rstrip("\\n").split(",")
```

That is the whole fix.
"""
ANSWER = [Text(REPLY), USAGE]
EDIT = {"path": "parse.py", "old_string": "row[:-1]", "new_string": 'row.rstrip("\\n")'}
READ_THEN_EDIT = [[ToolCall("read", {"path": "parse.py"}), USAGE], [ToolCall("edit", EDIT), USAGE]]
QUESTION = {
    "header": "Storage",
    "prompt": "Where should the results go?",
    "options": [
        {"label": "SQLite", "description": "One file, no server"},
        {"label": "Postgres", "description": "Shared between machines"},
    ],
}


@pytest.fixture(params=["dark", "narrow", "light"])
def size(request, monkeypatch, home, project):
    if request.param == "light":
        pin_surroundings(monkeypatch, home, project, theme="tiller-light")
    return NARROW if request.param == "narrow" else WIDE


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)
    (project / "parse.py").write_text('def fields(row):\n    return row[:-1].split(",")\n')


async def test_first_run(serve, project, snapshot, size):
    async with chatting(project, serve([]), size=size, model=None) as chat:
        await chat.dialog("Paste an API key")
        await chat.matches(snapshot)


async def test_streaming(serve, project, snapshot, size):
    server = serve([[Reasoning("The slice looks wrong."), Text(REPLY), Stall(60)]])
    async with chatting(project, server, size=size) as chat:
        await chat.send("Why is a field missing?")
        await chat.see("whole fix.")
        await chat.matches(snapshot)


async def test_pending_steer(serve, project, snapshot, size):
    async with chatting(project, serve([[Text(REPLY), Stall(60)]]), size=size) as chat:
        await chat.send("Why is a field missing?")
        await chat.see("whole fix.")
        await chat.send("Handle CRLF too")
        await chat.press(*"Then add a test", "tab")
        await chat.until(lambda: len(chat.app.session.conversation.queue) == 2)
        await chat.matches(snapshot)


async def test_cancelled_turn(serve, project, snapshot):
    async with chatting(project, serve([[Text(REPLY), Stall(60)]])) as chat:
        await chat.send("Why is a field missing?")
        await chat.see("whole fix.")
        await chat.send("Handle CRLF too")
        await chat.until(lambda: chat.app.session.conversation.queue)
        await chat.press("escape")
        await chat.idle()
        assert chat.draft == "Handle CRLF too"
        await chat.matches(snapshot)


async def test_retry_countdown(serve, project):
    server = serve([[HttpError(429, "Slow down", {"Retry-After": "20"})]])
    async with chatting(project, server) as chat:
        await chat.send("Hello")
        await chat.see("Retry 1 of 10 in 20s")


async def test_permission_for_a_command(serve, project, snapshot, size):
    call = ToolCall("bash", {"command": "npm install --save-dev vitest"})
    async with chatting(project, serve([[call, USAGE]]), size=size) as chat:
        await chat.send("Set up the tests")
        await chat.dialog("Deny")
        await chat.matches(snapshot)


async def test_permission_for_an_edit(serve, project, snapshot, size):
    async with chatting(project, serve(READ_THEN_EDIT), size=size) as chat:
        await chat.send("Fix the parser")
        await chat.dialog("Deny")
        await chat.matches(snapshot)


async def test_question(serve, project, snapshot, size):
    async with chatting(
        project, serve([[ToolCall("ask_user", QUESTION), USAGE]]), size=size
    ) as chat:
        await chat.send("Store the results")
        await chat.dialog("Postgres")
        await chat.matches(snapshot)


async def test_question_with_several_answers(serve, project, snapshot):
    call = ToolCall("ask_user", {**QUESTION, "multi": True})
    async with chatting(project, serve([[call, USAGE]])) as chat:
        await chat.send("Store the results")
        await chat.dialog("Postgres")
        await chat.press(" ", "down")
        await chat.matches(snapshot)


async def test_todos(serve, project, snapshot, size):
    todos = [
        {"content": "Find the cause", "status": "completed"},
        {"content": "Fix the parser", "status": "in_progress", "active_form": "Fixing the parser"},
        {"content": "Add a test", "status": "pending"},
    ]
    server = serve(
        [[ToolCall("todo_write", {"todos": todos}), USAGE], [Text("On it.\n"), Stall(60)]]
    )
    async with chatting(project, server, size=size) as chat:
        await chat.send("Fix it properly")
        await chat.see("Todos 1/3", "On it.")
        await chat.matches(snapshot)
        await chat.press("ctrl+t")
        await chat.gone("Todos 1/3")


async def test_plan(serve, project, snapshot):
    plan = "## Plan\n\n1. Strip the newline in `fields`.\n2. Add a test for the last field.\n"
    async with chatting(project, serve([[Text(plan), USAGE]]), mode="plan") as chat:
        await chat.send("Plan the fix")
        await chat.dialog("Approve")
        await chat.matches(snapshot)


async def test_secret(serve, project, snapshot):
    async with chatting(project, serve([])) as chat:
        await chat.send("/login anthropic")
        await chat.dialog("Enter saves")
        await chat.paste("sk-not-a-real-key\n")
        await chat.matches(snapshot)


async def test_palette(serve, project, snapshot, size):
    async with chatting(project, serve([]), size=size) as chat:
        await chat.press("ctrl+p")
        await chat.dialog("Commands")
        await chat.press(*"re")
        await chat.matches(snapshot)


@pytest.mark.parametrize(
    ("keys", "shows"),
    [
        pytest.param([*"/re"], "Open another session", id="popup"),
        pytest.param([*"/help", "enter"], "/quit", id="help"),
        pytest.param([*"/mode", "enter"], "Permission mode", id="mode"),
        pytest.param([*"/theme", "enter"], "def steer", id="theme"),
        pytest.param([*"/copy", "enter"], "The whole reply", id="copy"),
        pytest.param(["ctrl+f", *"field"], "of 3", id="find"),
    ],
)
async def test_after_a_reply(serve, project, snapshot, keys, shows):
    async with chatting(project, serve([ANSWER])) as chat:
        await chat.ask("Why is a field missing?", "whole fix.")
        await chat.press(*keys)
        await chat.see(shows)
        await chat.matches(snapshot)


async def test_model_picker(serve, project, snapshot):
    async with chatting(project, serve([])) as chat:
        await chat.send("/model")
        await chat.dialog("running in")
        await chat.press(*"fake")
        await chat.matches(snapshot)


async def test_context(serve, project, snapshot):
    parts = {"system": 900, "tools": 2400, "instructions": 1300, "messages": 31_000}
    report = ContextReport(128_000, {**parts, "tool_results": 42_000})
    async with chatting(project, serve([])) as chat:
        await chat.send("/context")
        await chat.dialog("of 2M tokens")
        await chat.press("escape")
        # The real figures move with every word of the system prompt.
        chat.app.ui.tasks.spawn(chat.app.ui.show_context(report))
        await chat.dialog("of 128k tokens")
        await chat.matches(snapshot)


async def test_diff(serve, project, snapshot):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
        subprocess.run(["git", *command], cwd=project, check=True)
    (project / "parse.py").write_text('def fields(row):\n    return row.strip().split(",")\n')
    async with chatting(project, serve([])) as chat:
        await chat.send("/diff")
        await chat.dialog("row.strip()")
        await chat.matches(snapshot)


async def test_resume_picker(serve, project, snapshot):
    server = serve([[Text("It is the slice."), USAGE], [Text("Done, in `ci.yml`."), USAGE]])
    async with chatting(project, server) as chat:
        for prompt, reply in (("Why is a field missing?", "slice"), ("Cache the CI run", "ci.yml")):
            await chat.ask(prompt, reply)
            await chat.send("/new")
            await chat.gone(reply)
        await chat.send("/resume")
        await chat.dialog("ci.yml")
        await chat.matches(snapshot)


async def test_rewind_and_tree(serve, project, snapshot):
    script = [ANSWER, *READ_THEN_EDIT, [Text("Fixed."), USAGE], [Text("Switched."), USAGE]]
    async with chatting(project, serve(script), mode="edit") as chat:
        await chat.ask("Why is a field missing?", "whole fix.")
        await chat.ask("Fix the parser", "Fixed.")
        await chat.press("escape", "escape")
        await chat.dialog("Rewind to")
        await chat.until(lambda: "row[:-1]" in chat.text.partition("Rewind to")[2])
        await chat.matches(snapshot, "rewind")
        await chat.press("enter")
        await chat.dialog("Restore what?")
        await chat.matches(snapshot, "restore")
        await chat.press("enter")
        await chat.until(lambda: chat.draft == "Fix the parser")
        await chat.until(lambda: "Restored 1 file" in chat.text)
        assert "row[:-1]" in (project / "parse.py").read_text()
        await chat.press("ctrl+u")
        await chat.ask("Use the csv module", "Switched.")
        await chat.send("/tree")
        await chat.dialog("○ Fix the parser")
        await chat.until(lambda: "Switched." in chat.text.partition("○ Fix the parser")[2])
        await chat.matches(snapshot)
