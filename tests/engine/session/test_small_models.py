"""Leading a small model through a change. The replies are the kinds that SmolLM3-3B gives."""

import json

import pytest

from engine.config.schema import Config
from engine.protocol import stream
from engine.providers.registry import open_model
from kit.steps import HttpError, Raw, Text, ToolCall

SMALL = {"model": "openai-chat/tiny-3b", "mode": "bypass"}
BEFORE, AFTER = "def f():\n    return 1\n", "def f():\n    return 2\n"


def printed(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def open_to(request):
    """Each tool that it is held to, with the paths that it may name."""
    form = request.body.get("response_format", {"json_schema": {"schema": {"anyOf": []}}})
    options = (each["properties"] for each in form["json_schema"]["schema"]["anyOf"])
    return {
        each["name"]["const"]: each["arguments"]["properties"].get("path", {}).get("enum")
        for each in options
    }


@pytest.fixture(autouse=True)
def code(project):
    (project / "a.py").write_text(BEFORE)
    return project / "a.py"


@pytest.mark.parametrize(
    ("name", "small"),
    [
        ("llama3.2:3b", True),
        ("Qwen3.5-0.8B", True),
        ("smollm2-360m", True),
        ("qwen3:14b", False),
        ("qwen3-30b-a3b", False),
        ("gpt-oss:120b", False),
        ("gpt-4o", False),
    ],
)
def test_a_small_model_is_known_by_its_name(name, small):
    assert open_model(f"ollama/{name}", Config(), {}).compact is small


async def test_it_reads_before_it_writes_and_gives_the_text_apart(chat, code):
    script = [
        printed("read", path="a.py"),
        printed("edit", path="a.py"),
        f"Sure:\n```python\n{AFTER}```\nDone",
    ]
    session = await chat([*script, "It returns 2."], **SMALL)
    await session.say("Make f in a.py return 2.")
    first, second, dictation, last = session.requests
    assert open_to(first) == {"read": ["a.py"], "bash": None}
    assert open_to(second) == {"bash": None, "edit": ["a.py"], "write": ["a.py"]}
    assert "tools" not in dictation.body and BEFORE in dictation.body["messages"][-1]["content"]
    assert code.read_text() == AFTER and not open_to(last)
    assert last.body["messages"][: len(second.body["messages"])] == second.body["messages"]
    assert "".join(each.text for each in session.all(stream.Text)) == "It returns 2."


@pytest.mark.parametrize(
    "reply",
    [
        "```\ndef g(): ...\n# The rest of it is unchanged\n```",
        "No.",
        '```python\n"""Use:\n```sh\ng\n```\n"""\ndef g(): ...\n```',
    ],
)
async def test_a_text_with_parts_left_out_is_not_written(chat, code, reply):
    session = await chat(
        [printed("read", path="a.py"), printed("write", path="a.py"), reply, "How?"], **SMALL
    )
    await session.say("Add g to a.py.")
    assert code.read_text() == BEFORE and session.requests[-1].mentions("not given whole")


async def test_it_is_reminded_of_the_change_and_the_check_but_a_question_ends_the_turn(chat):
    edit = [ToolCall("bash", {"command": "echo 2 > b.txt"})]
    session = await chat(["I fixed it.", edit, "Done.", "Shall I?"], **SMALL)
    await session.say("`python3 a.py` fails. Fix it.")
    endings = [request.body["messages"][-1]["content"] for request in session.requests]
    assert "No file has been changed" in endings[1] and "Run `python3 a.py`" in endings[3]
    assert len(endings) == 4 and "<tiller-reminder>" in endings[1]


@pytest.mark.parametrize("prompt", ["Hello", "Write a poem.", "What should a.py do?"])
async def test_talk_is_left_alone(chat, prompt):
    session = await chat(["Words."], **SMALL)
    await session.say(prompt)
    (request,) = session.requests
    assert not open_to(request) and not request.mentions("The files")


async def test_a_call_without_its_marks_is_asked_for_again(chat):
    call = printed("read", path="a.py")
    session = await chat([call + " and more words", call, "It returns 1."], **SMALL)
    await session.say("What does a.py do?")
    assert [bool(open_to(each)) for each in session.requests] == [False, True, False]
    assert session.requests[-1].mentions("return 1")


async def test_a_server_without_schemas_is_asked_without(chat):
    def script(request):
        return (
            [HttpError(400, "response_format is not supported")] if open_to(request) else "Which?"
        )

    session = await chat(script, **SMALL)
    await session.say("Fix a.py.")
    assert session.all(stream.Done) == [stream.Done("Which?")]


@pytest.mark.parametrize(
    ("name", "before", "after", "said"),
    [
        ("b.py", "x = 1\n", "x = (\n", "not valid Python"),
        ("b.JSON", "{}", "{,}", "not valid JSON"),
        ("b.json", "// c\n{}", "// d\n{}", None),
    ],
)
async def test_any_model_is_told_when_its_edit_breaks_the_syntax(
    chat, project, name, before, after, said
):
    (project / name).write_text(before)
    edit = ToolCall("edit", {"path": name, "old_string": before, "new_string": after})
    session = await chat([[edit], "Done."], mode="bypass")
    await session.say("Go")
    assert session.requests[-1].mentions(said or "not valid") is bool(said)


@pytest.mark.parametrize("answer", ['{"name": "app", "version": "1.0.0"}', '{"name": "Ada"}', "{"])
async def test_an_answer_in_json_is_not_taken_for_a_call(chat, answer):
    session = await chat([answer], **SMALL)
    await session.say("Give me an example of JSON.")
    assert "".join(each.text for each in session.all(stream.Text)) == answer
    assert len(session.requests) == 1


@pytest.mark.parametrize("reason", ["content_filter", "abort"])
async def test_a_text_that_ended_badly_is_not_written(chat, code, reason):
    end = {"choices": [{"delta": {}, "finish_reason": reason}]}
    text = [Text(f"```\n{AFTER}```"), Raw(f"data: {json.dumps(end)}\n\ndata: [DONE]\n\n")]
    session = await chat(
        [printed("read", path="a.py"), printed("edit", path="a.py"), text], **SMALL
    )
    await session.say("Make f in a.py return 2.")
    assert code.read_text() == BEFORE and reason in session.all(stream.Failed)[0].message
