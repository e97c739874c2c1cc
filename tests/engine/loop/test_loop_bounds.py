"""What a loop may keep, spend and reach."""

import gc
import sys
import weakref

import pytest

from engine.deleting import delete_session
from engine.loop import iteration
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.loop import LoopOptions
from engine.session.lifecycle import loading
from engine.tools.sandbox import mechanisms, sandbox
from kit.sessions import texts, until
from kit.steps import ToolCall

HATS = '[hats.a]\nname = "Alpha"\ntriggers = ["a.go"]\n'


def bash(command):
    return [ToolCall("bash", {"command": command})]


async def run(session, **options):
    session.send(c.StartLoop(LoopOptions(objective="The goal", **options)))
    return (await session.next(ev.LoopOver)).loop


async def test_an_iteration_that_has_ended_is_let_go(chat, monkeypatch):
    made, make = [], loading.make_session

    def watched(*args, **options):
        made.append(weakref.ref(child := make(*args, **options)))
        return child

    def script(request):
        number = len(session.requests)
        todos = [{"content": f"Step {number}", "status": "completed"}]
        return [ToolCall("todo_write", {"todos": todos})] if len(texts(request)) == 1 else "On."

    session = await chat(script)
    monkeypatch.setattr(loading, "make_session", watched)
    await run(session, max_iterations=8)
    await until(lambda: not session.actor.session.running.children)
    gc.collect()
    assert len(made) == 8 and not any(each() for each in made[:-1])
    assert len(session.state.loop.pending) == 1 and len(session.items) < 8


async def test_deleting_a_session_deletes_its_iterations_and_no_others(chat, home):
    gone, kept = await chat(["One.", "Two."]), await chat(["LOOP_COMPLETE"])
    await run(gone, max_iterations=2)
    (row,) = (await run(kept)).iterations
    await gone.end()
    delete_session(gone.id)
    assert {path.stem for path in (home / "sessions").glob("*.jsonl")} == {kept.id, row.session_id}


async def test_an_iteration_that_never_ends_by_itself_is_ended(chat, monkeypatch):
    monkeypatch.setattr(iteration, "MAX_REQUESTS", 3)
    session = await chat(lambda _: [ToolCall("glob", {"pattern": "*"})])
    loop = await run(session)
    assert (loop.iteration, len(session.requests), loop.outcome.exit_status) == (5, 15, 1)


async def test_a_loop_without_hats_is_told_to_work_and_how_to_publish(chat, project):
    (project / "loop.toml").write_text('required_events = ["tests.passed"]')
    session = await chat(["Hm."])
    await run(session, max_iterations=1)
    assert all(map(session.requests[0].mentions, ("next useful step", "tiller emit TOPIC")))


async def test_a_failed_check_reaches_whichever_hat_is_next(chat, project):
    (project / "loop.toml").write_text(HATS)
    session = await chat([bash("tiller emit a.go"), "LOOP_COMPLETE", "Hm."])
    loop = await run(session, check="echo $((6 * 7)) faults; false", max_iterations=2)
    assert loop.iterations[1].hat == "a" and session.requests[2].mentions("42 faults")


@pytest.mark.parametrize(
    "words", ["--target a x.y hi", "x.y --target alpha hi", "x.y hi --target=A", "A.Go hi"]
)
async def test_a_hat_is_reached_however_it_is_written(chat, project, words):
    (project / "loop.toml").write_text(f'required_events = ["X.y"]\n{HATS}')
    session = await chat([bash(f"tiller emit {words}"), "On.", "LOOP_COMPLETE"])
    loop = await run(session, max_iterations=2)
    assert loop.iterations[1].hat == "a"
    assert session.all(ev.SignalPublished)[1].signal.payload == "hi"
    assert (loop.outcome.reason == "completed") == ("x.y" in words)


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock"])
async def test_emit_and_the_check_work_in_the_sandbox(chat, monkeypatch, tmp_path, mechanism):
    if not mechanisms.works(mechanism):
        pytest.skip(f"{mechanism} does not work here")
    monkeypatch.setattr(mechanisms, "works", lambda name, network=True: name == mechanism)
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setattr(sandbox, "temporary_folders", lambda _: [temp.resolve()])
    confined = f"! {sys.executable} -c 'import os; os.mkdir(\"{tmp_path}/outside\")'"
    session = await chat([bash(f"{confined} && tiller emit LOOP_COMPLETE"), "Done."], mode="bypass")
    loop = await run(session, check=confined, max_iterations=1)
    assert loop.outcome.reason == "completed" and not (tmp_path / "outside").exists()
