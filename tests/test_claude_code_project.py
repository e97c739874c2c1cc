"""A project that was set up for Claude Code, opened in the real chat."""

import json
import os
import time

import psutil
import pytest

from kit import mcp_server
from kit.processes import alive, command_of
from kit.sessions import MODEL, TILLER, last_text
from kit.steps import ToolCall
from kit.terminal import Terminal

GUARD = "if grep -q vendor; then echo 'vendor is off limits' >&2; exit 2; fi"


def send(terminal, text, until):
    terminal.type(f"{text[0]}\x1b[200~{text[1:]}\x1b[201~\r")  # A pasted `/` would be text.
    terminal.wait_for(until)


def test_everything_in_it_works_once_trusted(serve, project):
    hook = {"matcher": "Edit|Write", "hooks": [{"type": "command", "command": GUARD}]}
    settings = {"permissions": {"deny": ["Read(./.env)"]}, "hooks": {"PreToolUse": [hook]}}
    files = {
        "CLAUDE.md": "PROJECTRULE",
        ".env": "HIDDEN",
        ".mcp.json": json.dumps({"mcpServers": {"notes": mcp_server.settings()}}),
        ".claude/settings.json": json.dumps(settings),
        ".claude/skills/tidy/SKILL.md": "---\ndescription: Tidies things\n---\nSKILLBODY",
        ".claude/commands/review.md": "Follow @style.txt on !`echo $((6 * 7))`",
        "style.txt": "STYLEGUIDE",
        ".claude/commands/greet.md": "---\ndescription: Greets\n---\nSay hello to $1.",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    calls = [
        ToolCall("read", {"path": ".env"}),
        ToolCall("write", {"path": "vendor/x", "content": ""}),
        ToolCall("write", {"path": "fine", "content": ""}),
        ToolCall("mcp__notes__echo", {"word": "plum"}),
    ]
    server = serve(["GREETED", "TIDIED", "REVIEWED", calls, "ALLDONE"])
    argv = [TILLER, "-m", MODEL, "--base-url", server.url, "--mode", "bypass"]
    with Terminal(argv, os.environ, project) as terminal:
        terminal.wait_for("Trust this folder?")
        terminal.wait_for("vendor is off limits")
        while not terminal.poll(lambda screen: "Trust this folder?" not in screen, 0.7):
            terminal.type("y")
        terminal.type("\x15/mcp__no")
        terminal.wait_for("Review a file")
        terminal.type("\x15")
        send(terminal, "/greet Ada", "GREETED")
        send(terminal, "/tidy the docs", "TIDIED")
        send(terminal, "/review", "REVIEWED")
        send(terminal, "work", "ALLDONE")
    greet, tidy, review, _, results = server.requests
    assert review.mentions("Follow @style.txt on 42") and review.mentions("STYLEGUIDE")
    assert greet.mentions("PROJECTRULE") and last_text(greet) == "Say hello to Ada."
    assert greet.mentions("Tidies things") and not greet.mentions("SKILLBODY")
    assert tidy.mentions("SKILLBODY") and last_text(tidy) == "the docs"
    assert results.mentions("vendor is off limits") and not results.mentions("HIDDEN")
    assert "plum" in last_text(results)
    assert (project / "fine").exists() and not (project / "vendor").exists()


@pytest.mark.parametrize("ending", ["quit", "hang-up", "kill"])
def test_no_child_outlives_tiller(serve, project, home, ending):
    hook = "[[hooks]]\nevent = 'notification'\ncommand = 'sleep 600'\ntimeout = 600\n"
    (home / "config.toml").write_text(mcp_server.toml("m", stubborn=True) + hook)
    calls = [
        ToolCall("bash", {"command": "sleep 600", "background": True}),
        ToolCall("bash", {"command": "setsid sleep 600 >/dev/null 2>&1 &"}),
        ToolCall("shell_start", {"command": "cat"}),
    ]
    server = serve([calls, "ALLDONE"])
    argv = [TILLER, "-m", MODEL, "--base-url", server.url, "--mode", "bypass", "go"]
    with Terminal(argv, os.environ, project) as terminal:
        terminal.wait_for("ALLDONE")
        tiller = psutil.Process(terminal.pid)
        deadline = time.monotonic() + 30
        while not any("mcp_server" in command_of(p) for p in tiller.children(recursive=True)):
            assert time.monotonic() < deadline, f"No MCP server started:\n{terminal.text()}"
            terminal.poll("\0", 0.05)
        children = tiller.children(recursive=True)
        if ending == "quit":
            terminal.key("ctrl+d")
            terminal.wait_for("Stop them and quit")
            terminal.key("ctrl+d")
        else:
            tiller.send_signal(1 if ending == "hang-up" else 9)
        terminal.wait_exit()
        while left := [p for p in children if alive(p.pid)]:
            assert (
                not psutil.wait_procs(left, 0.1)[1] or terminal.exited_at + 30 > time.monotonic()
            ), left
