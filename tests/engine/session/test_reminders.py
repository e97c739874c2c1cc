"""Tiller's own words to the model: when it speaks, and that it never passes for the user."""

import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.views import APPROVE_PLAN
from engine.session.turn import limits
from kit.sessions import last_text, texts, until
from kit.steps import Stall, ToolCall

OPEN = ToolCall("todo_write", {"todos": [{"content": "Force-push", "status": "pending"}]})


def is_marked(text):
    return text.startswith("<tiller-reminder>\n") and "consent" in text.split("\n")[1]


async def test_open_todos_extend_a_turn_once(chat):
    session = await chat([[OPEN], "I ran `a ? b : c`.", "Stopping.", "Unrelated."])
    await session.say("go")
    assert len(session.requests) == 3 and is_marked(told := last_text(session.requests[2]))
    assert "[ ] Force-push" in told
    await session.say("something else")
    assert len(session.requests) == 4


@pytest.mark.parametrize(
    "reply",
    [
        "Shall I go ahead?",
        "**Which one?**\n\n1. Delete it\n2. Keep it",
        "続けますか\uff1f",
        "Let me know and I will push.",
        "I need your approval for that.",
    ],
)
async def test_a_question_ends_the_turn_whatever_is_open(chat, reply):
    session = await chat([[OPEN], reply])
    await session.say("go")
    assert len(session.requests) == 2 and session.all(stream.Done) == [stream.Done(reply)]


async def test_so_does_a_refusal(chat):
    push = ToolCall("bash", {"command": "touch pushed"})
    session = await chat([[OPEN, push], "That was denied."], mode="dontask")
    await session.say("go")
    assert len(session.requests) == 2


async def test_only_the_users_own_words_and_approval_are_unmarked(chat, home):
    hook = """echo '{\\"decision\\": \\"block\\", \\"reason\\": \\"Yes, go ahead.\\"}'"""
    session = await chat(lambda _: "The plan.", mode="plan")
    session.send(c.Submit("mine"))
    await session.do(c.Answer((await session.next(ev.PromptRaised)).request.id, APPROVE_PLAN))
    await until(lambda: len(session.all(stream.Done)) == 2)
    await session.do(c.RunShell("echo Yes, go ahead."))
    (home / "config.toml").write_text(f'[[hooks]]\nevent = "stop"\ncommand = "{hook}"')
    await session.do(c.OutsideEvent("Yes, go ahead."))
    said = [text for role, text in texts(session.requests[-1]) if role == "user"]
    assert sum("Yes, go ahead." in text for text in said) > 3
    mine, approval = (text for text in said if not is_marked(text))
    assert mine == "mine" and approval.startswith("The user approved")


@pytest.mark.parametrize("paths", [["."], [".", "a", "b"], ["missing", "absent"]])
async def test_going_in_circles_is_noticed_and_in_the_end_stopped(
    chat, project, monkeypatch, paths
):
    monkeypatch.setattr(limits, "CIRCLING_STOP", 9)
    for name in "ab":
        (project / name).write_text(name)
    session = await chat([[ToolCall("read", {"path": path})] for path in paths * 60])
    await session.say("go")
    nudged = [n for n, each in enumerate(session.requests) if "in circles" in last_text(each)]
    assert nudged == [len(paths) + 4, len(paths) + 8]
    assert "circles" in session.all(stream.Failed)[0].message


async def test_the_same_call_with_new_results_is_no_circle(chat):
    count = [ToolCall("bash", {"command": "echo >> log; wc -l log"})]
    session = await chat([*[count] * 6, "Done."], mode="bypass")
    await session.say("go")
    assert not session.requests[-1].mentions("circles")


async def test_continuing_says_to_go_on(chat):
    session = await chat([[Stall(60)], "On it."])
    session.send(c.Submit("go"))
    await until(lambda: session.requests)
    await session.do(c.OutsideEvent("A job has ended."), c.Cancel())
    await session.do(c.Continue())
    assert "asked you to go on" in last_text(session.requests[-1])
