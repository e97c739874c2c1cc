import pytest

from engine.protocol import commands as c
from engine.protocol.items import Todo
from kit.sessions import WIRES, assert_each_extends_the_last
from kit.steps import Reasoning, Text, ToolCall


@pytest.mark.parametrize("model", WIRES)
async def test_over_50_turns_each_request_extends_the_last_byte_for_byte(chat, project, model):
    (project / "a.txt").write_text("é\n")

    def script(_):
        number = len(session.requests)
        calls = [
            ToolCall("read", {"path": "a.txt"}),
            ToolCall("todo_write", {"todos": [{"content": f"{number}", "status": "completed"}]}),
        ]
        return [Reasoning("Hm."), Text(f"Step {number}."), *(calls if number % 3 == 1 else [])]

    session = await chat(script, model=model, interactive=False)
    for turn in range(50):
        extras = [
            c.SetMode(("plan", "edit", "ask")[turn % 3]),
            c.SetTodos((Todo(f"mine {turn}", "completed"),)),
            c.Steer(f"steer {turn}"),
        ]
        await session.do(c.Submit(f"turn {turn}"), *extras[: turn % 4])
    sent = [request.raw for request in session.requests]
    assert len(sent) > 50 and not any(request.problems for request in session.requests)
    assert_each_extends_the_last(session.requests)
    marker = {"anthropic": b'"cache_control"', "openai": b'"prompt_cache_key"'}
    assert all(marker.get(model.partition("/")[0], b"") in raw for raw in sent)
