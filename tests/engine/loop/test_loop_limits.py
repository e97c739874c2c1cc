"""A loop's files, events and notes past their limits."""

import json

import pytest

from engine.config.loop import LoopConfig
from engine.errors import UsageError
from engine.loop.spec import make_spec
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.loop import LoopOptions
from kit.sessions import texts
from kit.sizes import past, sparse
from kit.steps import ToolCall


@pytest.mark.parametrize("name", ["PROMPT.md", "ralph.yml", "loop.toml"])
@pytest.mark.parametrize("size", past(1_000_000))
def test_a_file_that_is_too_large_is_named(project, name, size):
    (project / "PROMPT.md").write_text("Go")
    sparse(project / name, size)
    with pytest.raises(UsageError, match=f"{name} is over 1,000,000 bytes"):
        make_spec(project, LoopOptions(), LoopConfig(), trusted=True)


@pytest.mark.parametrize("depth", past(20))
def test_nesting_that_is_too_deep_is_named(project, depth):
    (project / "ralph.yml").write_text("[" * depth + "]" * depth)
    with pytest.raises(UsageError, match=r"ralph\.yml is nested over 20 deep"):
        make_spec(project, LoopOptions(objective="Go"), LoopConfig(), trusted=True)


@pytest.mark.parametrize("times", [1, 10])
async def test_events_and_notes_are_cut(chat, project, times):
    events = [{"topic": f"t.{number}"} for number in range(100 * times)]
    events.append({"topic": "last", "payload": "p" * (20_000 * times + 1)})
    (project / "events").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    (project / "notes").write_text("START" + "n" * (16_000 * times - 3) + "END")
    command = 'cat events >> "$TILLER_EVENTS"; cat notes > "$TILLER_SCRATCHPAD"'
    session = await chat([[ToolCall("bash", {"command": command})], "On.", "Hm."], mode="bypass")
    session.send(c.StartLoop(LoopOptions(objective="Go", max_iterations=2)))
    await session.next(ev.LoopOver)
    signals = [each.signal for each in session.all(ev.SignalPublished) if each.signal.source]
    assert [signal.topic for signal in signals] == [event["topic"] for event in events[-100:]]
    assert signals[-1].payload == "p" * 20_000
    prompt = texts(session.requests[2])[0][1]
    assert f"Shorten the file.]\n{'n' * 15_997}END" in prompt
