import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from engine.errors import TillerError
from engine.log import files
from engine.log.replay import Lineage
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import Todo, UserItem
from engine.session.handle import SessionHandle
from kit.sessions import MODEL, last_text, reminder, texts
from kit.steps import Stall, Text


@pytest.fixture
async def handle(serve, project):
    opened = []

    async def start(script):
        server = serve(script)
        opened.append(await SessionHandle.open(model=MODEL, base_url=server.url, cwd=project))
        return opened[-1], server.requests

    yield start
    for each in opened:
        await each.finish(0.1)


async def wait_for(session, kind):
    async for envelope in session.events:
        event = envelope.event
        if isinstance(event.event if isinstance(event, ev.Stream) else event, kind):
            return


def hooks(home, **commands):
    tables = [f"[[hooks]]\nevent = '{k}'\ncommand = '{v}'\n" for k, v in commands.items()]
    (home / "config.toml").write_text("".join(tables))


def test_the_manuals_example_runs(serve, project, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/reference/python-api.md").read_text()
    (script := tmp_path / "example.py").write_text(
        re.search(r"```python\n(.*?)```", manual, re.S)[1]
    )
    server = serve(
        lambda r: "Short." if r.mentions("one sentence") else [Text("Long " * 9, rate=5)]
    )
    run = subprocess.run(
        [sys.executable, script, MODEL, server.url], cwd=project, capture_output=True
    )
    assert (run.stdout, run.stderr) == (b"Short.\n", b"")


async def test_prompts_queue_in_order_and_outlive_an_interrupt(handle):
    session, requests = await handle([[Text("Slow"), Stall(60)], "Two.", "Three."])
    await session.prompt("one")
    await wait_for(session, stream.Text)
    await session.prompt("two")
    await session.prompt_tagged("three", "retry_feedback")
    await session.steer("returned")
    session.interrupt()
    await wait_for(session, ev.Idle)
    assert [last_text(request) for request in requests] == ["one", "two", reminder("three")]
    assert session.head().items[-2] == UserItem("three", "retry_feedback")
    assert not requests[-1].mentions("returned")


async def test_beyond_64_queued_prompts_are_refused(handle):
    session, _ = await handle([[Stall(60)]])
    for number in range(65):
        await session.prompt(f"p{number}")
    with pytest.raises(TillerError, match="64 prompts are queued"):
        await session.prompt("one more")
    assert Lineage(session.id).replay().queue[-1].text == "p64"


async def test_an_idle_steer_waits_for_continue_turn(handle):
    session, requests = await handle(["Now."])
    assert not await session.continue_turn()
    await session.steer("note this")
    assert session.head().items[-1] == UserItem("note this", "steer") and not requests
    assert await session.continue_turn()
    await wait_for(session, ev.Idle)
    assert texts(requests[0]) == [("user", "note this")]
    assert not await session.continue_turn()


async def test_the_head_can_be_watched_and_matches_the_disk(handle):
    session, _ = await handle([])
    first = session.head()
    watcher = asyncio.create_task(first.changed())
    await session.set_todos([todo := Todo("a", "pending")])
    head = await watcher
    assert (first.todos, head.todos) == ((), (todo,))
    assert head.leaf == Lineage(session.id).replay().leaf


async def test_names_and_modes_are_logged(handle):
    session, _ = await handle([])
    await session.rename("  Tidy up ")
    await session.set_mode("AUTO")
    for bad in (" ", "x" * 65):
        with pytest.raises(TillerError, match="1 to 64"):
            await session.rename(bad)
    state = Lineage(session.id).replay()
    assert (state.name, state.mode) == ("Tidy up", "bypass")
    await session.finish()
    with pytest.raises(TillerError, match="ended"):
        await session.prompt("late")


async def test_forks_inherit_the_mode_and_todos_only_when_uncut(handle):
    session, requests = await handle(["A.", "B."])
    for text in "ab":
        await session.prompt(text)
        await wait_for(session, ev.Idle)
    await session.set_mode("edit")
    await session.rename("parent")
    await session.set_todos([Todo("t", "pending")])
    before = files.log_path(session.id).read_bytes()
    async with await session.fork() as whole, await session.fork(3) as cut:
        assert whole.head().items == session.head().items and whole.head().todos
        assert cut.head().items == session.head().items[:3] and not cut.head().todos
        assert {(s.mode, s.name) for s in (Lineage(f.id).replay() for f in (whole, cut))} == {
            ("edit", None)
        }
    with pytest.raises(TillerError, match="turn boundary"):
        await session.fork(2)
    assert files.log_path(session.id).read_bytes() == before and len(requests) == 2


async def test_finish_waits_for_hooks(handle, home, project):
    hooks(home, notification="sleep 0.2; cat >> told; echo >> told", session_end="cat > ended")
    session, _ = await handle(["Done."])
    await session.prompt("go")
    await wait_for(session, ev.Idle)
    await session.finish(20)
    assert sorted(re.findall(r'"kind": ?"(\w+)"', (project / "told").read_text())) == [
        "done",
        "idle",
    ]
    assert json.loads((project / "ended").read_text())["hookEventName"] == "SessionEnd"


async def test_hooks_that_never_end_are_given_up_on(handle, home, project):
    hang = "echo $$ >> pids; exec sleep 600"
    (home / "config.toml").write_text(
        "".join(
            f"[[hooks]]\nevent = '{event}'\ncommand = '{hang}'\ntimeout = 600\n"
            for event in ("notification", "session_end")
        )
    )
    session, _ = await handle(["Done."])
    await session.prompt("go")
    await wait_for(session, ev.Idle)
    await session.finish(0.5)
    pids = [int(pid) for pid in (project / "pids").read_text().split()]
    assert (
        pids
        and not psutil.wait_procs([psutil.Process(p) for p in pids if psutil.pid_exists(p)], 20)[1]
    )


async def test_bad_todos_are_refused(handle):
    session, _ = await handle([])
    with pytest.raises(TillerError, match="not a list of todos"):
        await session.set_todos([Todo("Ship", "someday")])
    assert not session.head().todos
