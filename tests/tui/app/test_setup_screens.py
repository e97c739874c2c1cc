"""Pictures of the screens for a project's set-up and for shared sessions."""

import json
import shutil
from pathlib import Path

import pytest

from engine.protocol.commands import OutsideEvent
from kit import mcp_server
from kit.screens import NARROW, WIDE, beside, chatting, pin_surroundings
from kit.sessions import last_text
from kit.steps import Stall, Text, ToolCall, Usage

USAGE = Usage(500_000, 100)
GREEN = Path(__file__).parents[3] / "examples/plugins/green"
GUARD = "if grep -q vendor; then echo 'The vendor folder is generated: do not edit' >&2; exit 2; fi"

sizes = pytest.mark.parametrize("size", [WIDE, NARROW], ids=["dark", "narrow"])


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)
    monkeypatch.setattr("tui.commands.wording.duration", lambda _: "4s")


def write(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


@sizes
async def test_trust(serve, project, snapshot, size):
    hook = {"matcher": "Edit|Write", "hooks": [{"type": "command", "command": GUARD}]}
    settings = {"permissions": {"deny": ["Read(./.env)"]}, "hooks": {"PreToolUse": [hook]}}
    files = {
        ".claude/settings.json": json.dumps(settings),
        ".mcp.json": json.dumps({"mcpServers": {"git": {"command": "mcp-server-git"}}}),
        ".claude/skills/tidy/SKILL.md": "---\ndescription: Tidies things\n---\nTidy.",
    }
    write(project, files)
    async with chatting(project, serve([]), size=size) as chat:
        await chat.dialog("Trust this folder?")
        await chat.matches(snapshot)


async def test_added_commands_in_the_popup(serve, project, snapshot):
    shutil.copytree(GREEN, project / ".tiller/plugins/green")
    files = {
        ".claude/commands/greet.md": "---\ndescription: Say hello\nargument-hint: NAME\n---\nHi",
        ".claude/skills/graph/SKILL.md": "---\ndescription: Draw a graph\n---\nDraw.",
    }
    write(project, files)
    async with chatting(project, serve([]), trust=True) as chat:
        await chat.press(*"/gr")
        await chat.see("/greet", "/graph", "/green:fix")
        await chat.matches(snapshot)


async def test_mcp(serve, home, project, snapshot, monkeypatch):
    broken = '[mcp.tracker]\ncommand = "no-such-server"\n'
    config = mcp_server.toml("notes", tools=["search", "add_note"]) + broken
    pin_surroundings(monkeypatch, home, project, config=config)
    call = ToolCall("mcp__notes__add_note", {"title": "Release"})
    async with chatting(project, serve([[call, USAGE]])) as chat:
        await chat.until(lambda: chat.app.session.catalog.resources)
        await chat.see("no-such-server")
        await chat.send("/mcp")
        await chat.see("More:")
        await chat.send("/mcp notes")
        await chat.see("note://picture")
        await chat.press(*"@hel")
        await chat.see("▸ notes:note://hello")
        await chat.matches(snapshot, "report")
        await chat.press("ctrl+u")
        await chat.send("Note the release")
        await chat.dialog("Allow add_note, of the MCP server notes?")
        await chat.matches(snapshot, "ask")


async def test_web_fetch_ask(serve, project, snapshot):
    call = ToolCall("web_fetch", {"url": "https://docs.example.invalid/csv?topic=quoting"})
    async with chatting(project, serve([[call, USAGE]])) as chat:
        await chat.send("Look it up")
        await chat.dialog("Deny")
        await chat.matches(snapshot)


async def test_jobs_with_no_sandbox(serve, home, project, snapshot, monkeypatch):
    pin_surroundings(monkeypatch, home, project, config="[sandbox]\nenabled = false")
    call = ToolCall("bash", {"command": "echo $((6 * 7)) pages; sleep 600"})
    server = serve([[call, USAGE], [Text("It is serving."), USAGE]])
    async with chatting(project, server, mode="bypass") as chat:
        await chat.send("Serve the site")
        await chat.see("42 pages", "Ctrl+B to background")
        await chat.press("ctrl+b")
        await chat.see("It is serving.", "unconfined · 1 job")
        await chat.idle()
        await chat.send("/jobs")
        await chat.dialog("1 of 1 running")
        await chat.gone("No output yet")
        await chat.matches(snapshot)


@sizes
async def test_subagents(serve, project, snapshot, size):
    write(project, {"parse.py": "pass\n"})

    def script(request):
        if not request.mentions("You are a subagent"):
            return [ToolCall("subagent", {"task": "Find the parser's bugs"}), USAGE]
        if last_text(request).startswith("Find"):
            return [ToolCall("read", {"path": "parse.py"}), Usage(2000, 50)]
        return [Text("The slice drops a character.\n"), Stall(60)]

    async with chatting(project, serve(script), size=size) as chat:
        await chat.send("Get a second opinion")
        await chat.until(
            lambda: any(r.tokens and r.activity == "writing" for r in chat.app.session.subagents)
        )
        await chat.matches(snapshot, "rows")
        await chat.send("/agents")
        await chat.dialog("Find the parser")
        await chat.matches(snapshot, "picker")
        await chat.press("enter")
        await chat.dialog("drops a character")
        await chat.matches(snapshot, "transcript")


async def test_a_subagents_ask_and_its_transcript_as_it_grows(serve, project, snapshot):
    def script(request):
        if not request.mentions("You are a subagent"):
            return [ToolCall("subagent", {"task": "Build it"}), USAGE]
        if last_text(request) == "Build it":
            waiting = "until test -e go; do /bin/sleep 0.05; done"
            return [ToolCall("bash", {"command": waiting}), USAGE]
        return [Text("Half a sentence\n"), Stall(60)]

    async with chatting(project, serve(script)) as chat:
        await chat.send("Delegate")
        await chat.dialog("Asked by subagent")
        await chat.matches(snapshot)
        await chat.press("y")
        await chat.see("subagent: Build it")
        await chat.pilot.click("SubagentPanel", offset=(6, 1))
        await chat.dialog("done · running")
        (project / "go").touch()
        await chat.see("Half a sentence")


@pytest.mark.parametrize("mode", ["mirror", "observe"])
async def test_a_second_terminal(serve, project, snapshot, mode):
    call = ToolCall("bash", {"command": "npm publish"})
    async with chatting(project, serve([[Text("Publishing."), call, USAGE]])) as chat:
        await chat.send("Release it")
        await chat.dialog("Deny")
        async with beside(chat, mode) as other:
            await other.see("Deny", "/takeover")
            await other.matches(snapshot)


async def test_a_mirror_is_offered_only_keys_that_work(serve, project):
    async with chatting(project, serve([[Text("Going.\n"), Stall(60)]])) as chat:
        await chat.send("Go")
        async with beside(chat) as other:
            await other.send("Me too")
            await other.see("Going.", "/takeover to send from here")
            await other.press("ctrl+u")
            await other.see("Writing")
            assert "Esc" not in other.text
            await other.send("/takeover")
            await other.see("Esc to stop")
            await chat.gone("Esc to stop")


async def test_an_outside_event_is_shown_once_and_to_later_terminals(serve, project):
    async with chatting(project, serve(["Good news."])) as chat:
        chat.app.session.send(OutsideEvent("The build is green", "ci"))
        await chat.see("Good news.")
        await chat.idle()
        async with beside(chat) as other:
            await other.see("From ci: The build is green")
        assert chat.text.count("From ci: The build is green") == 1


@sizes
async def test_board(serve, project, snapshot, size):
    call = ToolCall("bash", {"command": "npm publish"})
    async with (
        chatting(project, serve([[call, USAGE]])) as asking,
        chatting(project, serve([[Text("Reading.\n"), Stall(60)]])) as working,
    ):
        await asking.send("Release it")
        await asking.dialog("Deny")
        await working.send("Port the parser")
        await working.see("Reading.")
        async with chatting(project, serve([[Text("It is the slice."), USAGE]]), size=size) as chat:
            await chat.ask("Why is a field missing?", "slice")
            await chat.send("/sessions")
            await chat.dialog("Live sessions")
            await chat.see("Release", "Port", "1 needs you")
            await chat.until(lambda: len(chat.app.session.other_sessions) == 2)
            await chat.matches(snapshot)
