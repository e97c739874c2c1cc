"""Several clients on one session, parking, and handing over."""

import asyncio
import gc
import weakref

import pytest

from engine.log.store import SessionLocked, SessionLog
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import settings as s
from engine.protocol import stream
from engine.protocol.views import ClientMeta
from engine.session.console import queries
from engine.session.launch import Limits
from engine.session.lifecycle import parking
from engine.session.parts.project import Project
from kit.sessions import as_host, last_text, until
from kit.steps import Stall, Text, ToolCall, Usage


async def first(link, kind):
    async for envelope in link:
        if isinstance(envelope.event, kind):
            return envelope.event


async def join(session, mode="mirror"):
    link = session.actor.link(ClientMeta("test"), mode)
    return link, (await first(link, ev.Attached)).snapshot


def parked(session):
    return session.actor.status().lifecycle == "parked"


async def test_only_the_owner_types_and_input_passes_to_the_oldest(chat):
    owner = await chat([[Text("So far"), Stall(60)]])
    owner.send(c.Submit("go"))
    await owner.next(stream.Text)
    await owner.settle(c.Steer("queued"))
    (observer, _), (mirror, snapshot) = await join(owner, "observe"), await join(owner)
    assert (
        snapshot.replay == (stream.Text("So far"),) and snapshot.input_owner == owner.link.client.id
    )
    assert snapshot.conversation.queued_message == "queued"
    for command in (
        c.Cancel(),
        c.Submit("mine"),
        c.End(),
        c.Park(),
        c.Detach(owner.link.client.id),
    ):
        mirror.send(command)
        assert (await first(mirror, ev.Refusal)).client == mirror.client.id
    assert not owner.requests[0].disconnected
    taker, _ = await join(owner, "takeover")
    assert (await owner.next(ev.InputOwnerChanged)).reason == "takeover"
    owner.send(c.Detach())
    taker.send(c.Detach())
    await first(observer, ev.InputOwnerChanged)
    assert (await first(observer, ev.InputOwnerChanged)).to == mirror.client.id


async def test_the_first_answer_wins_and_observers_have_none(chat, project):
    owner = await chat([[ToolCall("bash", {"command": "touch x"})], "Done."])
    owner.send(c.Submit("go"))
    ask = (await owner.next(ev.PromptRaised)).request
    (observer, _), (mirror, _) = await join(owner, "observe"), await join(owner)
    observer.send(c.Answer(ask.id, "y"))
    mirror.send(c.Answer(ask.id, "n: not now"))
    await owner.do(c.Answer(ask.id, "y"))
    assert "not now" in last_text(owner.requests[1]) and not (project / "x").exists()


async def test_a_client_that_stops_reading_lags_and_resyncs(chat):
    session = await chat(["Done."])
    frozen, _ = await join(session, "observe")
    for _ in range(12):
        await session.settle(*[c.KeepWarm()] * 100)
    await session.say("go")
    assert (await first(frozen, ev.Lagged)).dropped > 176 and not session.all(ev.Lagged)
    frozen.send(c.Resync())
    assert (await first(frozen, ev.Attached)).snapshot.display_tail == (await join(session))[
        1
    ].display_tail


async def test_an_unattended_session_parks_with_its_ask_and_wakes_as_it_was(
    chat, project, monkeypatch
):
    monkeypatch.setattr(parking, "PARK_AFTER", 0.01)
    session = await chat([[ToolCall("bash", {"command": "touch x"})], "Done."])
    state = weakref.ref(session.state)
    session.send(c.Set(1, s.BashTimeout(7)), c.Submit("go"), c.Detach())
    await until(lambda: parked(session) and gc.collect() >= 0 and state() is None)
    with pytest.raises(SessionLocked):
        SessionLog.open(session.actor.id)
    link, snapshot = await join(session)
    assert snapshot.view.bash_timeout == 7
    link.send(c.Answer(snapshot.pending_prompts[0].id, "y"))
    await first(link, ev.Idle)
    assert (project / "x").exists()


async def test_a_pin_prevents_parking_and_an_outside_event_wakes(chat):
    session = await chat(["One.", "Woken."])
    await session.do(c.KeepWarm(), c.Submit("go"))
    host = as_host(session.actor)
    session.send(c.Detach())
    for command in (c.Park(), c.KeepWarm(False), c.Query(1, q.StatusQuery())):
        host.send(command)
    assert (await first(host, ev.QueryResult)).value["lifecycle"] == "live"
    for command in (c.Park(), c.Query(2, q.StatusQuery()), c.OutsideEvent("the build broke")):
        host.send(command)
    assert (await first(host, ev.QueryResult)).value["lifecycle"] == "parked"
    await first(host, ev.Idle)
    assert "the build broke" in last_text(session.requests[1])


async def test_a_client_that_comes_while_it_parks_can_answer(chat, home, project, monkeypatch):
    (home / "config.toml").write_text("[[hooks]]\nevent = 'session_end'\ncommand = 'true'")
    session = await chat([[ToolCall("bash", {"command": "touch x"})], "Done."])
    session.send(c.Submit("go"))
    ask = (await session.next(ev.PromptRaised)).request
    close, closing, may_close = Project.aclose, asyncio.Event(), asyncio.Event()

    async def close_slowly(*args):
        closing.set()
        await may_close.wait()
        await close(*args)

    monkeypatch.setattr(Project, "aclose", close_slowly)
    session.send(c.Detach())
    session.actor.send(c.Park())
    await closing.wait()
    late = session.actor.link(ClientMeta("test"))
    may_close.set()
    assert (await first(late, ev.Attached)).snapshot.streaming
    late.send(c.Answer(ask.id, "y"))
    await first(late, ev.Idle)
    assert (project / "x").exists()


@pytest.mark.parametrize(
    ("leaving", "code"), [(c.NewSession(), "cancelled"), (c.HandOver(), "moving")]
)
async def test_a_query_that_its_session_leaves_behind_is_refused(chat, monkeypatch, leaving, code):
    monkeypatch.setattr(queries, "list_models", lambda *_: asyncio.Future())
    session = await chat([])
    await session.query(q.TreeQuery())
    session.send(c.Query(7, q.ModelsQuery()), leaving)
    await session.next(ev.Refusal)
    assert [(each.id, each.code) for each in session.all(ev.Refusal)] == [(7, code)]


@pytest.mark.parametrize(("used", "reason"), [(False, "idle"), (True, "evicted")])
async def test_unattended_sessions_end_in_time(chat, monkeypatch, used, reason):
    for timer in ("END_EMPTY_AFTER", "PARK_AFTER", "EVICT_AFTER"):
        monkeypatch.setattr(parking, timer, 0.01)
    session = await chat(["One."])
    if used:
        await session.say("go")
    host = as_host(session.actor)
    session.send(c.Detach())
    assert (await first(host, ev.Ended)).reason == reason


async def test_a_result_that_nobody_has_seen_stays_in_the_host_for_days(chat):
    session = await chat([[Stall(0.05), Text("One.")]])
    session.send(c.Submit("go"))
    session.send(c.Detach())
    await until(lambda: session.actor.status().unread)
    session.actor.send(c.Park())
    await until(lambda: session.actor.status().lifecycle == "parked")
    assert parking.next_timer(session.actor.current)[0] > 3 * 86400


async def test_a_handed_over_turn_goes_on_and_no_tool_runs_twice(chat, project):
    wait = "while [ ! -e go ]; do sleep 0.02; done"
    steps = [ToolCall("bash", {"command": f"{wait}; echo {n} >> ran"}) for n in (1, 2)]
    here = await chat([steps, "Done.", "Followed."], mode="bypass")
    here.send(c.Submit("go"))
    await here.next(stream.ToolUse)
    await here.settle(c.FollowUp("next"), c.HandOver())
    (project / "go").touch()
    assert (await here.next(ev.Ended)).reason == "handed_over"
    assert (project / "ran").read_text() == "1\n"
    there = await chat(here.server, resume=here.id, carry_on=True)
    await there.next(ev.Idle)
    assert (project / "ran").read_text() == "1\n2\n" and there.items[-1].text == "Followed."
    assert not there.requests[-1].mentions("interrupted")


async def test_a_shell_moves_with_its_session(chat):
    typed = [ToolCall("shell_send", {"session_id": 1, "input": "echo $((n * 7))\n"})]
    script = [[ToolCall("shell_start", {"env": {"n": "6"}})], "Started.", typed, "Noted."]
    here = await chat(script, mode="bypass")
    await here.say("go")
    here.send(c.HandOver())
    await here.next(ev.Ended)
    there = await chat(here.server, resume=here.id, carry_on=True, jobs=here.actor.relaunch().jobs)
    assert not there.snapshot.conversation.interrupted
    await there.say("and now?")
    assert not there.requests[2].mentions("Job 1")  # Nothing has changed for the model.
    await until(lambda: "42\n" in there.actor.session.project.tools.jobs.output(1))


@pytest.mark.parametrize(
    ("limits", "requests"),
    [(Limits(max_requests=3), 3), (Limits(max_cost=0.015), 2), (Limits(deadline=0), 0)],
)
async def test_limits_are_checked_before_every_request(chat, home, limits, requests):
    price = '[models."openai-chat/fake-model"]\nprice = { input = 10, output = 0 }\n'
    (home / "config.toml").write_text(price)
    session = await chat(
        lambda _: [ToolCall("glob", {"pattern": "*"}), Usage(1000, 1)], limits=limits
    )
    await session.say("go")
    assert len(session.requests) == requests and session.all(stream.Failed)[0].limit
    assert bool(session.all(ev.CostCapReached)) == bool(limits.max_cost)


def test_commands_that_carry_text_print_none_of_it():
    commands = (
        c.Submit("X"),
        c.Steer("X"),
        c.SubmitPrepared((), "X"),
        c.Answer("1", "X"),
        c.Resume(1, "X"),
    )
    assert {f"{command!r} {command}".count("(<redacted>)") for command in commands} == {2}
