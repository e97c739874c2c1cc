"""Several sessions at once, seen to from one terminal."""

import asyncio
import os
import signal
from contextlib import nullcontext

import pytest

from engine.extensions import notes
from engine.worktrees.making import enter_worktree
from kit.folders import repository
from kit.hosting import Processes, ask, hosted, open_in_host
from kit.screens import chatting, pin_surroundings
from kit.sessions import texts
from kit.steps import HttpError, Stall, Text, ToolCall
from tui.keymap import Keymap

SIZE = (80, 24)
TASKS = {
    "Export": "export > a",
    "Import": "import > b; git add b; git commit -m b",
    "Rename": "rename > a",
}


@pytest.fixture
def sh(project, home, monkeypatch, serve):
    """It asks for `serve` so that the model servers outlast the host."""
    pin_surroundings(monkeypatch, home, project)
    with Processes(project):
        yield repository(project, monkeypatch)


async def choose(chat, label):
    await chat.dialog(label)
    row = next(line for line in reversed(chat.text.splitlines()) if label in line)
    await chat.press(next(word for word in row.split() if word.isdecimal()))


def model(request):
    said = texts(request)
    task = next(text for role, text in reversed(said) if role == "user" and text[0] != "<")
    if any(role == "tool" for role, _ in said[said.index(("user", task)) :]):
        return f"{task.split()[0]} is finished."
    work = "export and rename > a" if "conflicts in a" in task else TASKS[task]
    # It asks in either mode, and a yes leaves it confined.
    call = ToolCall("bash", {"command": f"echo {work}", "network": True})
    return [Text(f"I will see to {task}."), call]


async def test_three_worktrees_are_answered_reviewed_and_merged_from_one_terminal(
    sh, project, serve
):
    async with chatting(project, serve(model), size=SIZE, default_mode="sandbox") as chat:
        for task in TASKS:
            await chat.send("/sessions")
            await choose(chat, "Start a task")
            await chat.dialog("What should it do?")
            await chat.send(task)
            await choose(chat, "In a new worktree")
            await chat.see(f"Started in the worktree {task.lower()}.")
        await chat.see("3 need you (Ctrl+N)")
        await chat.press(*"my draft", "ctrl+n")
        await chat.dialog("From Export · tiller/export")
        await chat.press("escape")
        for task in ("Import", "Rename", "Export"):  # The one that was put off comes last.
            await chat.gone("Allow once")
            await chat.press("ctrl+n")
            await chat.dialog(f"From {task}")
            await chat.see(f"I will see to {task}.", f"echo {TASKS[task]}")
            await chat.press("y")
            await chat.see(f"Allowed for “{task}”")
        await chat.see("3 done (Ctrl+N)")
        assert sh("git status -s") == ""

        async def review_and_merge(change):
            await chat.press("ctrl+n")
            await choose(chat, "Review its changes")
            await chat.dialog(change)
            await chat.press("escape")
            await choose(chat, "Merge, and remove it")

        for name in ("import", "rename"):
            await review_and_merge(f"+ {name}")
            await chat.see(f"Merged {name} into main, and removed it.")
        await review_and_merge("+ export")
        await choose(chat, "Have the model resolve it")
        await chat.see("1 needs you")
        assert sh("git status -s; cat a") == "rename\n"
        await chat.press("ctrl+n")
        await chat.dialog("echo export and rename > a")
        await chat.press("y")
        await chat.see("1 done")
        await review_and_merge("+ export and rename")
        await chat.see("Merged export into main, and removed it.")
        assert chat.draft == "my draft" and not hosted()
    assert sh("cat a b; git status -s; git branch") == "export and rename\nimport\n* main\n"
    assert len(sh("git worktree list").splitlines()) == 1


async def test_the_status_line_follows_subagents_other_answers_and_a_killed_host(
    sh, project, serve
):
    def delegating(request):
        if request.mentions('"subagent"') and not request.mentions("tool_call_id"):
            return [ToolCall("subagent_start", {"task": "Dig"})]
        return "It is digging." if request.mentions("tool_call_id") else [Stall(60)]

    async with chatting(project, serve([]), size=SIZE) as chat:
        async with chatting(
            project, serve([[ToolCall("bash", {"command": "make"})], "No."])
        ) as one:
            await one.send("Build it")
            await chat.see("1 needs you")
            await chat.press("ctrl+n")
            await chat.dialog("From Build it")
            await one.dialog("Deny")
            await one.press("n")
            await chat.see("“Build it” was answered elsewhere.")
            await chat.gone("needs you")
            await one.idle()
        with Processes(project) as tiller:
            await asyncio.to_thread(tiller.host)
            peer = tiller.join(open_in_host(serve(delegating), project, mode="bypass"))
            peer.send("submit", text="Delegate")
            await asyncio.to_thread(peer.next, "idle")
            await chat.send("/sessions")
            await chat.see("● working", "1 working")
            os.kill(ask("list")["pid"], signal.SIGKILL)
            await chat.gone("1 working")


async def test_a_parked_ask_is_answered_and_a_failure_is_not_called_done(sh, project, serve):
    script = [[ToolCall("bash", {"command": "make"})], [HttpError(400, "no such model")]]
    with Processes(project) as tiller:
        await asyncio.to_thread(tiller.host, park_after=0.01)
        async with chatting(project, serve(script), size=SIZE) as chat:
            await chat.send("/sessions")
            await choose(chat, "Start a task")
            await chat.dialog("What should it do?")
            await chat.send("Build it")
            await choose(chat, "In this folder")
            others = lambda: chat.app.session.other_sessions  # noqa: E731
            await chat.until(lambda: [each.lifecycle for each in others()] == ["parked"])
            await chat.press("ctrl+n")
            await chat.dialog("From Build it")
            await chat.press("y")
            await chat.see("1 failed (Ctrl+N)")
            await chat.press("ctrl+n")
            await chat.dialog("“Build it” has failed")
            await chat.see("no such model")


async def test_a_worktree_is_started_and_removed_only_by_a_yes(sh, project, serve, monkeypatch):
    script = [[ToolCall("remember", {"note": "Use tabs"})], "Noted."]
    script += [[ToolCall("bash", {"command": "sleep 60", "background": True})], "Serving."]
    monkeypatch.setenv("EDITOR", "sed -i s/tabs/spaces/")
    monkeypatch.setattr("textual.app.App.suspend", lambda _: nullcontext())  # It has no terminal.
    rules = {"allow": ["bash(sleep *)"], "deny": ["bash(rm *)"]}
    async with chatting(project, serve(script), size=SIZE, **rules) as chat:
        await chat.send("/worktree start csv")
        await chat.see("This is the worktree csv")
        await chat.ask("Keep that in mind", "Remember Use tabs")
        assert "bash(rm *)" in (await chat.app.session.run("permissions")).text
        await chat.ask("Serve it", "Serving.")
        sh("touch work", tree := chat.app.session.conversation.cwd)
        await chat.send("/worktree")
        await chat.dialog("tiller/csv · 1 file changed · ○ idle: Keep that in mind")
        await chat.press("enter")
        await choose(chat, "Remove it")
        await chat.dialog("1 file with uncommitted changes")
        await chat.see("stops 1 running job")
        await chat.press("enter")
        await chat.send("/worktree remove")
        assert os.path.exists(f"{tree}/work")
        await choose(chat, "lose that work")
        await chat.see("Removed the worktree csv.")
        assert not os.path.exists(tree) and chat.app.session.conversation.cwd == str(project)
        await chat.send("/memory")
        await chat.dialog("8 of 4,000 characters")
        await choose(chat, "The model's own notes")
        await chat.see("Notes: 10 of 4,000 characters.")
    assert notes.notes_file(project).read_text() == "- Use spaces\n"


async def test_a_message_typed_after_a_review_does_not_take_the_offered_merge(sh, project, serve):
    sh("touch work", tree := enter_worktree(project, "csv"))
    async with chatting(project, serve(["Heard."]), size=SIZE) as chat:
        await chat.send("/worktree csv")
        await choose(chat, "Review its changes")
        await chat.see("An empty file")
        await chat.press("q")
        await chat.dialog("Merge csv into main?")
        await chat.press("o", "k", "enter")
        await chat.see("Heard.")
    assert (tree / "work").exists() and not (project / "work").exists()


async def test_a_merge_keeps_the_worktree_that_alone_has_some_commits(sh, project, serve):
    tree = enter_worktree(project, "csv")
    sh("git init -q lib; git -C lib commit -q --allow-empty -m work", tree)
    async with chatting(project, serve([]), size=SIZE) as chat:
        await chat.send("/worktree merge csv")
        await chat.dialog("It has to stay")
        await chat.press("enter")
        await chat.see("Merged csv into main.")
        await chat.send("/worktree remove csv")
        await chat.dialog("It has unpushed commits in lib.")
    assert (tree / "lib/.git").exists()


def test_a_config_that_uses_the_inbox_key_keeps_it():
    assert Keymap({"newline": "ctrl+n"}).action("ctrl+n") == "newline"
