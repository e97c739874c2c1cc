"""Prompts that repeat."""

from engine.log.export import export_session
from engine.log.store import now_ms
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.entries import Noted
from engine.session.console import every
from engine.session.launch import Limits
from engine.session.lifecycle import parking
from engine.session.turn import repeats
from kit.sessions import last_text, until
from kit.steps import Stall, Text


def prompts(session):
    return [item.text for item in session.items if getattr(item, "typed", False)]


async def test_it_runs_at_once_and_again_until_its_limit(chat, monkeypatch):
    monkeypatch.setattr(repeats, "MAX_RUNS", 2)
    session = await chat(["Red.", "Green."])
    assert "/every stop 1 ends it" in (await session.run("every", "1S check\nthe build"))["text"]
    await until(lambda: len(session.requests) == 2)
    assert not session.state.repeats and prompts(session) == ["check\nthe build"] * 2
    assert "check\nthe build" in last_text(session.requests[1])
    first, second = (e.ts for e in session.envelopes if isinstance(e.event, ev.TurnStarted))
    assert second - first > 900
    assert session.entries(Noted)[-1].title == "Repeat 1, every 1s: the last of 2 runs"


async def test_it_waits_for_a_turn_and_lets_the_user_speak_after_esc(chat):
    session = await chat([[Text("a"), Stall(60)], "Sure."])
    session.send(c.Submit("mine"))
    await until(lambda: session.requests)
    await session.run("every", "1h30m look")
    rows = (await session.run("every"))["report"]["rows"]
    assert [list(row) for row in rows] == [["1", "1h30m", "0 of 200", "when free", "look"]]
    await session.do(c.Cancel())
    assert (await session.run("every"))["report"]["rows"][0][3].startswith("in 1")
    await session.say("not that")
    assert prompts(session) == ["mine", "not that"]
    assert (await session.run("every", "stop 1"))["text"] == "Repeat 1 is stopped."
    assert not session.state.repeats


async def test_a_run_that_outlasts_its_interval_is_followed_by_a_pause(chat, monkeypatch):
    session = await chat([[Text("a"), Stall(0.2)]])
    await session.run("every", "1h look")
    monkeypatch.setattr(repeats, "now_ms", lambda: now_ms() + 6 * 3_600_000)
    await session.next(ev.Idle)
    await session.settle()
    assert prompts(session) == ["look"] and not session.actor.at_work


async def test_it_outlasts_a_kill_but_not_a_week_a_fork_or_an_export(chat, monkeypatch):
    first = await chat(["One."])
    await first.run("every", "5 minutes look")
    await first.next(ev.Idle)
    await first.crash()
    assert '"repeat"' not in export_session(first.id, "jsonl", {})
    assert not (await chat([], resume=first.id, fork=True)).state.repeats

    monkeypatch.setattr(repeats, "GRACE_MS", 0)
    monkeypatch.setattr(repeats, "now_ms", lambda: now_ms() + 3_600_000)
    script = await chat([], resume=first.id, interactive=False)
    assert "needs a chat" in (await script.run("every", "1m x"))["text"]
    assert prompts(script) == ["look"]
    await script.end()

    second = await chat(["Two."], resume=first.id)
    await second.next(ev.Idle)
    assert prompts(second) == ["look"] * 2 and second.state.repeats[1].runs == 2
    second.send(c.Detach())
    await until(lambda: not second.actor.audience.attached)
    assert not parking.may_park(second.actor.session)
    await second.end()

    monkeypatch.setattr(repeats, "now_ms", lambda: now_ms() + 8 * 86_400_000)
    third = await chat([], resume=first.id)
    assert not third.state.repeats and "after 7 days" in third.entries(Noted)[-1].title


async def test_a_limit_that_is_reached_holds_it(chat):
    session = await chat([], limits=Limits(deadline=1))
    await session.run("every", "1s look")
    await until(lambda: any("has to wait" in each.text for each in session.all(ev.SystemNotice)))
    assert not prompts(session)


async def test_mistakes_are_named(chat):
    session = await chat([[Stall(60)]])
    mistakes = {
        "5 look": "Give an interval",
        "5m": "Give an interval",
        "5min_ look": "Give an interval",
        "0s look": "from 1s to 24h",
        "2d look": "from 1s to 24h",
        "5m /review": "not a command",
        "5m !make": "not a command",
        "5m " + "x" * 10_001: "over 10,000",
        "stop 4": "no repeat 4",
    }
    for arg, said in mistakes.items():
        result = await session.run("every", arg)
        assert result["kind"] == "error" and said in result["text"], arg
    for _ in range(every.MAX_REPEATS + 1):
        result = await session.run("every", "5m stop the server")
    assert "10 prompts repeat already" in result["text"]
    assert (await session.run("every", "STOP"))["text"] == "All 10 repeats are stopped."
