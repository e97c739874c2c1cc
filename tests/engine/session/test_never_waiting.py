"""The actor waits only for its log, and each command is judged and answered once."""

import ast
import asyncio
from collections import defaultdict
from pathlib import Path

import pytest

import engine
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import stream
from engine.protocol.views import ClientMeta
from engine.session.audience import BUFFERED_EVENTS
from engine.snapshots import restoring
from engine.snapshots.history import FileHistory
from kit.processes import alive
from kit.sessions import until
from kit.steps import Stall, Text, ToolCall


@pytest.fixture
def slow_end_hook(home, project):
    hook = f"echo $$ >> {project}/hooked; exec sleep 60"
    (home / "config.toml").write_text(f"[[hooks]]\nevent = 'session_end'\ncommand = '{hook}'")
    return lambda: (project / "hooked").exists() and (project / "hooked").read_text().split()


async def test_a_new_session_does_not_wait_for_the_old_ones_end_hook(chat, slow_end_hook):
    session = await chat(["One.", "Two."])
    await session.say("one")
    await session.do(c.NewSession(), c.Submit("two"))
    (hook,) = await until(slow_end_hook)
    assert session.items[-1].text == "Two." and alive(hook)
    session.send(c.End(grace=0), c.Cancel())


async def test_esc_cuts_a_slow_end_hook_short(chat, slow_end_hook):
    session = await chat(["One."])
    await session.say("one")
    session.send(c.End(grace=600))
    (hook,) = await until(slow_end_hook)
    session.send(c.Cancel())
    await session.next(ev.Ended)
    assert not alive(hook)


async def changed(chat):
    script = [[ToolCall("bash", {"command": "echo new | tee a b c"})], "Done.", "Later."]
    session = await chat(script, mode="bypass")
    await session.say("go")
    return session, (await session.query(q.TreeQuery()))[0]["entry_id"]


async def test_esc_stops_a_rewind_that_is_being_worked_out(chat, project, monkeypatch):
    session, point = await changed(chat)
    reached = asyncio.Event()

    async def endless(*_, **__):
        reached.set()
        await asyncio.Future()

    monkeypatch.setattr(FileHistory, "prepare", endless)
    session.send(c.Rewind(point, files=True), c.Rename("in order", id=1))
    await reached.wait()
    late = session.actor.link(ClientMeta("test"), "observe").client
    assert (await anext(late)).event.snapshot.conversation.activity == "rewinding"
    assert not session.all(ev.CommandDone)
    await session.settle(c.Cancel())
    assert [each.code for each in session.all(ev.Refusal)] == ["cancelled"]
    assert len(session.items) == 5 and session.state.name == "in order"


async def test_esc_stops_a_restore_and_says_what_is_left(chat, project, monkeypatch):
    for name in "abc":
        (project / name).write_text("old")
    session, point = await changed(chat)
    write, loop = restoring.write_file, asyncio.get_running_loop()

    async def escape():
        session.send(c.Cancel())

    def first_then_esc(*args, **options):
        write(*args, **options)
        asyncio.run_coroutine_threadsafe(escape(), loop).result()

    with monkeypatch.context() as patch:
        patch.setattr(restoring, "write_file", first_then_esc)
        patch.setattr(restoring, "_WRITERS", 1)
        await session.settle(c.Rewind(point, files=True))
    assert "b, c (you stopped the rewind)" in session.all(ev.SystemNotice)[-1].text
    assert [(project / name).read_text() for name in "abc"] == ["old", "new\n", "new\n"]
    await session.settle(c.UndoRewind())
    assert (project / "a").read_text() == "new\n"


async def test_a_cancel_just_behind_a_takeover_is_judged_once(chat):
    session = await chat([[Text("Half"), Stall(60)]])
    session.send(c.Submit("go"))
    await session.next(stream.Text)
    session.actor.link(ClientMeta("test"), "takeover")
    await session.do(c.Cancel())
    assert session.actor.status().activity == "idle" and not session.all(ev.Refusal)


async def test_a_client_that_lags_gets_its_answers_and_then_what_it_missed(chat):
    session = await chat([])
    slow = session.actor.link(ClientMeta("test"), "observe")
    for number in range(BUFFERED_EVENTS + 50):
        session.actor.announce(ev.SystemNotice(str(number)))
    slow.send(c.Save(id=7))
    await session.settle()
    *heard, lagged, answer = slow.client.take_waiting()
    assert isinstance(lagged.event, ev.Lagged) and answer.event == ev.CommandDone(7)
    slow.send(c.Resync(since_seq=heard[-1].seq))
    await session.settle()
    heard += slow.client.take_waiting()
    texts = [each.event.text for each in heard if isinstance(each.event, ev.SystemNotice)]
    assert texts == [str(number) for number in range(BUFFERED_EVENTS + 50)]


async def test_a_resync_from_before_the_latest_turn_gets_a_snapshot(chat):
    session = await chat(["One.", "Two."])
    await session.say("one")
    await session.say("two")
    await session.settle(c.Resync(since_seq=1))
    assert len(session.all(ev.Attached)) == 2


async def test_a_command_that_comes_after_the_end_is_answered(chat):
    session = await chat([])
    session.send(c.End(id=1), c.Rename("late", id=2))
    await session.next(ev.Ended)
    assert session.all(ev.CommandDone) == [ev.CommandDone(1)]
    assert [(each.id, each.code) for each in session.all(ev.Refusal)] == [(2, "ended")]


def test_each_field_of_the_live_state_is_assigned_by_one_module():
    root, writers = Path(engine.__file__).parent, defaultdict(set)
    sources = [p for part in ("session", "loop", "host") for p in (root / part).rglob("*.py")]
    for path in sources:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                holder = ast.unparse(node.value)
                assert holder != "session" and not holder.endswith((".session", "._session"))
                if holder != "self":
                    writers[holder.rpartition(".")[2].lstrip("_"), node.attr].add(path.name)
    assert ("turn", "paused") in writers
    assert {field: files for field, files in writers.items() if len(files) > 1} == {}
