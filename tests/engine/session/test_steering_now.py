"""A steer that goes ahead of the calls that have not begun."""

import threading

import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from kit.sessions import texts, until
from kit.steps import ToolCall

SLOW = ToolCall("bash", {"command": "until [ -e go ]; do sleep 0.01; done; echo finished"})
WRITE = ToolCall("write", {"path": "made", "content": "x"})


@pytest.mark.parametrize("now", [True, False])
async def test_the_running_call_ends_and_the_next_is_skipped(chat, project, now):
    session = await chat([[SLOW, WRITE], [ToolCall("read", {"path": "go"})], "Ok."], mode="bypass")
    session.send(c.Submit("go"))
    await session.next(stream.ToolUse)
    steer = [c.Steer("don't"), c.SteerNow()]
    await session.settle(*(steer if now else reversed(steer)))
    (project / "go").touch()
    await session.next(ev.Idle)
    (_, slow), (_, write), said = texts(session.requests[1])[-3:]
    assert "finished" in slow and said == ("user", "don't")
    assert write.startswith("Not run") == now != (project / "made").exists()
    assert texts(session.requests[2])[-1] == ("tool", "(empty file)")


async def test_the_calls_of_a_reply_that_is_still_coming_are_skipped(chat, project):
    release = threading.Event()
    session = await chat(
        lambda r: "Ok." if r.mentions("STOP") else release.wait(30) and [WRITE], mode="bypass"
    )
    session.send(c.Submit("go"))
    await until(lambda: session.requests)
    await session.settle(c.Steer("STOP"), c.SteerNow())
    release.set()
    await session.next(ev.Idle)
    assert len(session.requests) == 2 and not (project / "made").exists()


async def test_an_open_ask_is_withdrawn(chat, project):
    session = await chat([[WRITE], "Ok."])
    session.send(c.Submit("go"))
    ask = (await session.next(ev.PromptRaised)).request
    await session.do(c.Steer("no"), c.SteerNow(), c.Answer(ask.id, "y"))
    assert session.all(ev.PromptResolved) == [ev.PromptResolved(ask.id)]
    assert texts(session.requests[1])[-1] == ("user", "no") and not (project / "made").exists()


async def test_a_call_under_review_does_not_run_afterwards(chat, home, project):
    hook = "touch hooked; until [ -e go ]; do sleep 0.01; done; touch over"
    config = f"[[hooks]]\nevent = 'pre_tool'\nmatcher = 'write'\ncommand = '{hook}'"
    (home / "config.toml").write_text(config)
    outlast = ToolCall("bash", {"command": "touch go; until [ -e over ]; do sleep 0.01; done"})
    session = await chat([[WRITE], [outlast], [SLOW], "Ok."], mode="bypass")
    session.send(c.Submit("go"))
    await until((project / "hooked").exists)
    await session.do(c.Steer("no"), c.SteerNow())
    assert session.all(stream.Done) and not (project / "made").exists()
