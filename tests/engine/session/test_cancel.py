import psutil
import pytest

from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import UserItem
from engine.providers.model import Reply
from kit.processes import alive, command_of
from kit.sessions import WIRES, texts, until
from kit.steps import Reasoning, Stall, Text, ToolCall

MARKER = UserItem("[Request interrupted by user]", "system_reminder", reason="interrupted")


def bash(command):
    return ToolCall("bash", {"command": command})


async def test_cancel_keeps_the_partial_reply_and_hangs_up(chat):
    session = await chat([[Text("So far"), Stall(60)]])
    session.send(c.Submit("go"))
    await session.next(stream.Text)
    await session.do(c.Steer("never sent"), c.FollowUp("nor this"), c.Cancel())
    await until(lambda: session.requests[0].disconnected)
    assert session.items[-2].text == "So far" and session.items[-1] == MARKER
    assert session.all(ev.Dequeued) == [ev.Dequeued("never sent\nnor this")]
    assert session.actor.session.draft.text == "never sent\nnor this"
    assert session.entries(e.Cancelled) and not session.state.queue


@pytest.mark.parametrize("model", WIRES)
@pytest.mark.parametrize("killed", [False, True])
async def test_each_call_gets_one_result_and_none_runs_again(chat, project, model, killed):
    calls = [
        bash("echo 1 >> ran"),
        bash("echo 2 >> ran; echo so far; sleep 60"),
        bash("echo 3 >> ran"),
    ]
    session = await chat([calls, "Hello."], model=model, mode="bypass")
    session.send(c.Submit("go"))
    await session.next(stream.ToolResultDelta)
    if killed:
        await session.crash()
        session = await chat(session.server, model=model, resume=session.id)
    else:
        await session.do(c.Cancel())
    results = session.items[-2].results
    assert [r.outcome for r in results] == [None, "unknown" if killed else "cancelled", "cancelled"]
    assert "so far" in results[1].content
    await session.say("hi")
    assert session.items[-1].text == "Hello."
    assert (project / "ran").read_text() == "1\n2\n"


@pytest.mark.parametrize("model", WIRES)
async def test_a_reply_cancelled_while_thinking_never_reaches_the_server(chat, model):
    thinking = Reasoning("Let me think. " * 500, rate=50)
    session = await chat([[thinking], "One.", "Two."], model=model)
    session.send(c.Submit("go"))
    await session.next(stream.Thinking)
    await session.do(c.Cancel())
    await session.say("a")
    await session.say("b")
    assert session.items[-1].text == "Two."
    assert not session.requests[-1].mentions("Let me think")


async def test_cancel_right_behind_submit_keeps_the_prompt(chat):
    session = await chat(lambda _: [Stall(60)])
    await session.do(c.Submit("quick"), c.Cancel(), c.Cancel())
    await session.do(c.Continue(), c.Cancel())
    await session.end()
    resumed = await chat(session.server, resume=session.id)
    assert resumed.items[1:] == [UserItem("quick"), MARKER]


@pytest.mark.parametrize("just_delivered", [False, True])
async def test_a_steer_is_delivered_or_returned_never_both(chat, project, just_delivered):
    wait = bash("while [ ! -e go ]; do sleep 0.02; done")
    session = await chat([[wait], [Stall(60)]], mode="bypass")
    session.send(c.Submit("go"))
    await session.next(stream.ToolUse)
    await session.settle(c.Steer("steer"))
    if just_delivered:
        (project / "go").touch()
        await session.next(stream.SteeringDelivered)
    await session.do(c.Cancel())
    assert (UserItem("steer", "steer") in session.items) == just_delivered
    assert bool(session.all(ev.Dequeued)) != just_delivered


async def test_cancel_stops_the_command_and_its_children(chat, project):
    script = "sleep 60 & echo $! >> pids; sleep 60 & echo $! >> pids; echo up; wait"
    session = await chat([[bash(script)], "Still here."], mode="bypass")
    session.send(c.Submit("go"))
    await session.next(stream.ToolResultDelta)
    sleeps = [
        p for p in psutil.Process().children(recursive=True) if command_of(p).startswith("sleep")
    ]
    assert len(sleeps) >= 2
    await session.do(c.Cancel())
    await until(lambda: not any(alive(p.pid) for p in sleeps))
    await session.say("hi")
    assert "up" in texts(session.requests[1])[2][1]


async def test_cancel_closes_an_open_ask(chat, project):
    session = await chat([[bash("touch x")]])
    session.send(c.Submit("go"))
    ask = (await session.next(ev.PromptRaised)).request
    await session.do(c.Cancel())
    await session.settle(c.Answer(ask.id, "y"))
    assert session.all(ev.PromptResolved) == [ev.PromptResolved(ask.id)]
    assert not (project / "x").exists()


async def test_a_cancel_that_meets_the_end_of_its_turn_spares_the_next(chat):
    session = await chat(["One.", "Two."])
    mailbox = session.actor.session.step.mailbox
    put = mailbox.put_nowait

    def cancel_as_the_reply_arrives(work):
        put(work)
        if any(isinstance(cell.cell_contents, Reply) for cell in work.__closure__ or ()):
            mailbox.put_nowait = put
            session.send(c.Cancel())

    session.send(c.Prompt("first"), c.Prompt("second"))
    mailbox.put_nowait = cancel_as_the_reply_arrives
    await session.next(ev.Idle)
    assert mailbox.put_nowait == put and session.items[-1].text == "Two."
