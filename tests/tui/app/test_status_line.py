import subprocess

import pytest
from textual import events

from kit.screens import chatting, pin_surroundings
from kit.steps import Text, ToolCall, Usage


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)
    monkeypatch.setattr("tui.app.branch._REST", 0.01)


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


async def test_the_branch_follows_whoever_switches_it(serve, project):
    git(project, "init", "-q")
    git(project, "checkout", "-qb", "trunk")
    git(project, "commit", "-qm", "Start", "--allow-empty")
    server = serve([[ToolCall("bash", {"command": "git checkout -qb fix"})], "Done."])
    async with chatting(project, server, size=(80, 24), mode="bypass") as chat:
        await chat.see("fake-model · trunk")
        await chat.ask("Branch off", "Done.")
        await chat.see("fake-model · fix")
        git(project, "checkout", "-q", "--detach")
        chat.app.post_message(events.AppFocus())
        await chat.see(f"· detached at {git(project, 'rev-parse', 'HEAD')[:7]}")
        git(project, "checkout", "-qb", "feature/" + "long-" * 20 + "name")
        await chat.press("a")
        await chat.see("· feature/long-long-l…", "of 2M")


async def test_a_guessed_window_is_not_shown(serve, project, home):
    (home / "config.toml").write_text("")
    async with chatting(project, serve([[Text("Hello."), Usage(5000, 100)]])) as chat:
        await chat.see("ask mode")
        assert "%" not in chat.text
        await chat.ask("Hi", "Hello.")
        await chat.see("5.1k tokens")
        assert "128k" not in chat.text
