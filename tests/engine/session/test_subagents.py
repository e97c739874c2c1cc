import asyncio
import re
from time import monotonic, sleep
from types import SimpleNamespace

import pytest

from engine.log.listing import list_sessions
from engine.log.lookup import latest_session
from engine.process import clock
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import settings as s
from engine.protocol import stream
from kit.sessions import last_text, texts, until
from kit.steps import Stall, Text, ToolCall, Usage


def is_child(request):
    return request.mentions("You are a subagent")


def two_scripts(parent, child):
    """A reply may be a function of the handle that the parent was given."""
    parent, child = list(parent), list(child)

    def script(request):
        reply = (child if is_child(request) else parent).pop(0)
        return (
            reply(re.search(rb"handle_id: (\w+)", request.raw)[1].decode())
            if callable(reply)
            else reply
        )

    return script


def call(name, **arguments):
    return [ToolCall(name, arguments)]


def on_handle(name, **arguments):
    return lambda handle: call(name, handle_id=handle, **arguments)


async def test_it_works_in_its_own_log_and_asks_in_the_parent(chat, project):
    child = [call("write", path="made", content="x"), [Text("Made it."), Usage(700, 7)]]
    session = await chat(two_scripts([call("subagent", task="Make it"), "Thanks."], child))
    session.send(c.Submit("PARENTONLY"))
    ask = (await session.next(ev.PromptRaised)).request
    assert "subagent" in ask.title
    await session.do(c.Answer(ask.id, "y"))
    first = next(filter(is_child, session.requests))
    assert not first.mentions("PARENTONLY") and not first.mentions('"subagent_start"')
    assert "Made it." in last_text(session.requests[-1]) and (project / "made").exists()
    [row] = await session.query(q.SubagentRowsQuery())
    assert row["status"] == "done" and row["tokens"] > 700
    assert "Made it." in str(await session.query(q.ChildTranscriptQuery(row["handle_id"])))
    assert sum(each.aside for each in session.entries(e.UsageCounted)) == 2
    assert [each.id for each in list_sessions()] == [session.id] == [latest_session(project)]
    [point] = await session.query(q.TreeQuery())
    await session.settle(c.Rewind(point["entry_id"], files=True))
    assert not (project / "made").exists()


async def test_its_change_is_in_the_parents_log_before_it_is_made(chat, project, monkeypatch):
    child = [call("write", path="made", content="x"), "Made it."]
    session = await chat(two_scripts([call("subagent", task="Go"), "Fine."], child), mode="bypass")
    log, made_by_then = session.actor.session.log, []
    sync = log.sync

    async def slow_sync():
        if not made_by_then and log.on_disk and session.entries(e.FilesSaved):
            await asyncio.sleep(0.3)  # a slow disk
            made_by_then.append((project / "made").exists())
        await sync()

    monkeypatch.setattr(log, "sync", slow_sync)
    await session.say("go")
    assert made_by_then == [False] and (project / "made").exists()


async def test_it_inherits_the_mode_and_cannot_nest(chat, project):
    child = [call("bash", command="touch x"), call("subagent", task="deeper"), "Could not."]
    script = two_scripts([call("subagent", task="Go"), "Oh."], child)
    session = await chat(script, mode="plan", interactive=False)
    await session.say("go")
    assert "plan mode" in last_text(session.requests[2]) and not (project / "x").exists()
    assert "do not have the tool" in last_text(session.requests[3])


async def test_start_status_steer_collect_and_resume(chat, project):
    parent = [
        call("subagent_start", task="Wait"),
        on_handle("subagent_status"),
        on_handle("subagent_steer", message="STEERED"),
        call("bash", command="touch go"),
        on_handle("subagent_collect"),
        on_handle("subagent_resume", message="MORE"),
        "Waiting.",
        "Noted.",
    ]
    wait = lambda name: call("bash", command=f"while [ ! -e {name} ]; do sleep 0.02; done")  # noqa: E731
    child = [wait("go"), "First report.", wait("again"), "Second report."]
    session = await chat(two_scripts(parent, child), mode="bypass")
    await session.say("go")
    (project / "again").touch()
    await session.next(ev.Idle)
    told = [str(texts(request)[-2:]) for request in session.requests if not is_child(request)]
    assert "is running" in told[2] and "First report." in told[5] and "Second report." in told[7]
    last = [request for request in session.requests if is_child(request)][-1]
    assert last.mentions("STEERED") and last.mentions("MORE")
    assert session.all(ev.TurnStarted)[-1].trigger == "event_auto"


async def test_waiting_for_the_user_is_not_its_time_and_its_findings_return(
    chat, project, monkeypatch
):
    (project / "notes").write_text("the needle")
    child = [
        [Text("FIRST FINDING"), *call("read", path="notes")],
        call("write", path="made", content="x"),
        [Text("HALF A THOUGHT"), Stall(60)],
    ]
    session = await chat(two_scripts([call("subagent", task="Go", timeout=100), "Oh."], child))
    skipped = 0
    monkeypatch.setattr(
        clock, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: monotonic() + skipped)
    )
    session.send(c.Submit("go"))
    ask = (await session.next(ev.PromptRaised)).request
    skipped += 1000
    await session.settle()
    session.send(c.Answer(ask.id, "y"))
    await session.next(stream.SubagentUpdate, lambda update: update.activity == "writing")
    skipped += 100
    await session.next(ev.Idle)
    report = last_text(session.requests[-1])
    assert report.startswith("[timeout") and (project / "made").exists()
    assert all(text in report for text in ("FIRST FINDING", "the needle", "HALF A THOUGHT"))


async def test_cancel_stops_them_all(chat):
    both = [*call("subagent_start", task="A"), *call("subagent", task="B")]
    session = await chat(two_scripts([both], [[Stall(60)]] * 2))
    session.send(c.Submit("go"))
    await until(lambda: len(session.requests) == 3)
    await session.do(c.Cancel())
    await until(lambda: all(request.disconnected for request in session.requests[1:]))
    assert [each.status for each in session.all(stream.SubagentDone)] == ["cancelled"] * 2
    await until(lambda: not session.actor.session.running.children)


async def test_it_times_out(chat):
    session = await chat(
        two_scripts([call("subagent", task="A", timeout=1), "Slow."], [[Stall(60)]])
    )
    await session.say("go")
    assert "timeout" in last_text(session.requests[-1])


@pytest.mark.parametrize("granted", [False, True])
async def test_another_model_needs_a_grant(chat, granted):
    session = await chat(
        two_scripts([call("subagent", task="A", model="openai-chat/big"), "Ok."], ["Hi."])
    )
    if granted:
        session.send(c.Set(1, s.GrantWorkerModel("openai-chat/big")))
    await session.say("go")
    assert any(request.body["model"] == "big" for request in session.requests) == granted


async def test_a_named_agent_has_its_prompt_and_only_its_tools(chat, project):
    (project / ".claude/agents").mkdir(parents=True)
    agent = "---\nname: critic\ndescription: Finds fault\ntools: Read, Grep\n---\nBe harsh."
    (project / ".claude/agents/critic.md").write_text(agent)
    script = two_scripts([call("subagent", task="Look", agent="critic"), "Ouch."], ["Awful."])
    session = await chat(script, trust=True)
    await session.say("go")
    parent, child = session.requests[:2]
    assert parent.mentions("Finds fault") and child.mentions("Be harsh.")
    assert [tool["function"]["name"] for tool in child.body["tools"]] == ["read", "grep"]
