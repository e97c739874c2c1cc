"""What Ralph's presets expect of a loop, and what its files must survive."""

import json
import os
import shutil
import subprocess

import pytest

from engine.config.loop import LoopConfig
from engine.errors import UsageError
from engine.loop import emitting
from engine.loop.programs import install_ralph
from engine.loop.spec import make_spec
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.loop import LoopOptions
from kit.sessions import last_text, texts
from kit.steps import ToolCall
from tui import cli

DONE = "LOOP_COMPLETE"


def bash(command):
    return [ToolCall("bash", {"command": command})]


def prompt_of(request):
    return texts(request)[0][1]


async def run(session, command=c.StartLoop, **options):
    objective = {"objective": "The goal"} if command is c.StartLoop else {}
    session.send(command(LoopOptions(**objective | options)))
    loop = (await session.next(ev.LoopOver)).loop
    await session.next(ev.Idle)
    return loop


@pytest.fixture
def tools(project, monkeypatch, capsys):
    monkeypatch.setenv("TILLER_TASKS", str(project / "tasks"))
    monkeypatch.setenv("TILLER_MEMORIES", str(project / "kept/memories.md"))

    def said(*words, status=0):
        assert cli.main(["tools", *words]) == status
        return "".join(capsys.readouterr()).strip()

    return said


async def test_tasks_are_the_todo_list_and_never_ask(chat, project):
    (project / "ralph.yml").write_text("hats: {}")
    (memories := project / ".ralph/agent/memories.md").parent.mkdir(parents=True)
    memories.write_text("## Fixes\n### mem-1-abcd\n> Start the database first\n")
    own_plan = ToolCall("todo_write", {"todos": [{"content": "Look", "status": "completed"}]})
    script = [bash("tiller tools task ensure 'Mend add' --key add"), [own_plan], DONE]
    script += [bash("tiller tools task close add"), DONE]
    loop = await run(session := await chat(script, mode="ask"))
    assert (loop.outcome.reason, loop.iteration) == ("completed", 2)
    assert not session.all(ev.PromptRaised)
    id = last_text(session.requests[1]).split()[0]
    for text in (f"[ ] Mend add [{id}]", "tasks are open", "Start the database", "`ensure TITLE"):
        assert text in prompt_of(session.requests[3])
    assert [todo.status for todo in session.state.todos] == ["completed"] * 2


async def test_ralph_is_a_command_and_git_clean_loses_nothing(chat, project):
    subprocess.run(["git", "init", "-q", project], check=True)
    first = (
        'echo milk > "$TILLER_SCRATCHPAD"; "$RALPH_BIN" tools task add Shop; ralph emit a.b one;'
        "git clean -ffdx; ralph emit a.c -j '{}'; ralph wave emit x"
    )
    second = 'echo eggs >> "$TILLER_SCRATCHPAD"; git status --short; echo end'
    session = await chat([bash(first), bash(second), "On.", "On."], mode="bypass")
    await run(session, objective="Use ralph tools task, then ralph wave", max_iterations=1)
    assert "`ralph wave`, which" in " ".join(each.text for each in session.all(ev.SystemNotice))
    assert "For a wave, emit each" in last_text(session.requests[1])
    assert last_text(session.requests[2]).strip() == "end"

    shutil.rmtree(project / ".tiller-loop")
    await run(session, c.ContinueLoop, max_iterations=2)
    for text in ("milk\neggs", "[ ] Shop", "- a.b: one\n- a.c: {}"):
        assert prompt_of(session.requests[3]).count(text) == 1


def test_other_loops_get_the_users_own_ralph(project):
    (project / "ralph").write_text("#!/bin/sh\necho theirs")
    (project / "ralph").chmod(0o700)
    path = os.pathsep.join([str((ours := install_ralph()).parent), str(project), os.defpath])
    assert subprocess.check_output([ours, "emit"], env={"PATH": path}) == b"theirs\n"


@pytest.mark.parametrize(("ring", "iterations"), [(False, 8), (True, 12)])
async def test_a_new_event_is_progress_and_an_old_one_is_not(chat, project, ring, iterations):
    hats = (
        f'[hats.h{n}]\ntriggers = ["s.{n}"]\ndefault_publishes = "s.{following}"'
        for n, following in enumerate([1, 2, 3, 4, 5, 6, 0 if ring else 7])
    )
    (project / "loop.toml").write_text("\n".join(['starting_event = "s.0"', *hats]))
    session = await chat(lambda request: DONE if request.mentions(": Coordinator") else "Seen.")
    loop = await run(session)
    assert (loop.iteration, "no progress" in loop.outcome.message) == (iterations, ring)


@pytest.mark.parametrize(
    ("words", "payload"),
    [("-j a.b {}", "{}"), ("a.b -j {}", "{}"), ("a.b {} -j", "{}"), ("a.b make -j 4", "make -j 4")],
)
def test_emit_takes_j_for_json(project, monkeypatch, words, payload):
    monkeypatch.setenv("TILLER_EVENTS", str(events := project / "events"))
    assert emitting.main(words.split()) == 0
    assert json.loads(events.read_text())["payload"] == payload


def test_tasks_have_keys_priorities_and_blockers(tools):
    def ids(*words):
        return tools("task", *words, "--format", "quiet").split()

    [base], [urgent] = ids("ensure", "Base", "--key", "b"), ids("add", "Urgent", "-p", "1")
    [later] = ids("add", "Later \udcff", "--blocked-by", f"{base}, {urgent}", "-d", "Why")
    assert ids("ensure", "Base again", "--key", "b") == [base]
    assert ids("ready") == [urgent, base]
    ids("fail", urgent), ids("start", "B")
    assert ids("list") == [base, later] and ids("list", "-s", "in-progress") == [base]
    ids("close", base)
    assert tools("task", "ready") == "No tasks."
    ids("reopen", urgent), ids("close", urgent)
    assert ids("ready") == [later] and len(ids("list", "--all")) == 3
    assert json.loads(tools("task", "show", base, "--format=json"))["title"] == "Base again"
    assert "no task 'x'" in tools("task", "add", "Lost", "--blocked-by", "x", status=1)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_memories_are_kept_as_ralph_keeps_them(tools, project, end):
    assert tools("memory", "list") == "No memories."
    old = "### mem-1-abcd\n> Run it twice\n<!-- tags: ci, Flaky | created: 2026-01-02 -->\n"
    written = f"# Memories\nBy hand.\n\n## Fixes\n\n{old}\nAlso by hand.\n".replace("\n", end)
    (path := project / "kept/memories.md").parent.mkdir()
    path.write_bytes(written.encode())

    def ids(*words):
        return tools("memory", *words, "--format=quiet").split()

    [fix] = ids("add", "Use port 1\n## Context\n\nnot 2", "-t", "Fix", "--tags", "db|net")
    [pattern] = ids("add", "Tabs")
    shown = json.loads(tools("memory", "show", fix, "--format=json"))
    assert (shown["content"], shown["tags"]) == ("Use port 1\n## Context\n\nnot 2", ["db", "net"])
    assert ids("list", "-t", "fix") == [fix, "mem-1-abcd"] and ids("search", "tabs") == [pattern]
    assert ids("search", "twice RUN") == ids("prime", "--tags", "flaky") == ["mem-1-abcd"]
    assert "mem-1-abcd" not in ids("prime", "--recent", "7")
    assert tools("memory", "prime", "--budget", "10").endswith("finds them.]")
    tools("memory", "delete", fix)
    assert path.read_bytes().startswith(written.encode())
    assert "no memory" in tools("memory", "delete", fix, status=1)


def test_a_file_of_hats_brings_its_workflow_and_leaves_the_limits(project):
    (project / "ralph.yml").write_text(
        "event_loop: {max_iterations: 7, completion_promise: OURS}\nhats: {old: {triggers: [a]}}"
    )
    (hats := project / "hats.yml").write_text(
        "event_loop: {max_iterations: 9, completion_promise: THEIRS}\n"
        "core: {guardrails: [Use ralph tools memory]}\n"
        'hats:\n  new:\n    instructions: Run "$RALPH_BIN" emit x, then ralph tools skill load y'
    )

    def made():
        options = LoopOptions(objective="Go", hats="hats.yml")
        return make_spec(project, options, LoopConfig(), trusted=False)

    spec, [notice] = made()
    assert (spec.max_iterations, spec.completion_promise) == (7, "THEIRS")
    assert spec.guardrails == ("Use tiller tools memory",) and "`ralph tools skill`" in notice
    assert [hat.instructions for hat in spec.hats[1:]] == [
        "Run tiller emit x, then ralph tools skill load y"
    ]
    hats.write_text("hats:\n  new:\n    triggers: [task.start]")
    with pytest.raises(UsageError, match=r"hats\.yml, line 3"):
        made()
