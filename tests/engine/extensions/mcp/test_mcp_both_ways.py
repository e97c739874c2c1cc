"""What a server asks of Tiller, and what it tells the model."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest

from engine.extensions.setup import load_setup
from engine.prompt import mentions
from engine.protocol import commands as c
from engine.protocol.events import PromptRaised, PromptResolved
from kit.mcp_server import settings, toml
from kit.sessions import MODEL, TILLER
from kit.steps import ToolCall

FORM = {
    "type": "object",
    "required": ["age", "pets"],
    "properties": {
        "age": {"type": "integer", "minimum": 1},
        "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}]},
        "pets": {"type": "array", "items": {"type": "string", "enum": ["cat", "dog", "eel"]}},
        "sure": {"type": "boolean"},
    },
}
ELICIT = {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": FORM}}


async def test_roots_are_the_sessions_folders_unless_the_arguments_name_some(start, project):
    (docs := project / "my docs").mkdir()
    plain, narrow = settings(tools=["ask"]), settings(tools=["ask"])
    narrow["args"].append("my docs")
    rig = await start(s=plain, narrow=narrow)
    for server, root in (("s", project), ("narrow", docs)):
        result = await rig.call("ask", server, method="roots/list")
        assert json.loads(result.content) == {"roots": [{"uri": root.as_uri(), "name": root.name}]}


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (
            ["old", "0", "7", "Small", "cat, eel", "Leave it out", "ok?", "Send"],
            {"action": "accept", "content": {"age": 7, "size": "s", "pets": ["cat", "eel"]}},
        ),
        (["7", "Decline"], {"action": "decline"}),
    ],
)
async def test_a_form_is_asked_field_by_field(start, answers, expected):
    rig, prompts = await start(s=settings(tools=["ask"])), []
    left = iter(answers)

    async def ask(question):
        prompts.append(question.prompt)
        return next(left)

    rig.servers._ask = ask
    assert json.loads((await rig.call("ask", **ELICIT)).content).items() >= expected.items()
    assert len(prompts) == len(answers) and prompts[0] == "Who?\n\nage"
    if "content" in expected:
        assert "less than the minimum" in prompts[2] and "age: 7" in prompts[-1]


async def test_a_session_shows_the_question_and_a_cancel_closes_it(chat, home):
    server = toml("s", tools=["ask"], instructions="Call ask first.")
    (home / "config.toml").write_text(server)
    session = await chat([[ToolCall("mcp__s__ask", ELICIT)]], mode="bypass", interactive=True)
    session.send(c.Submit("Go"))
    raised = await session.next(PromptRaised)
    assert raised.request.title == "The MCP server s asks"
    assert session.requests[0].mentions("Call ask first.")  # The first prompt waited for it.
    session.send(c.Cancel())
    assert (await session.next(PromptResolved)).prompt_id == raised.request.id


async def test_the_model_reads_resources_unless_a_rule_covers_the_server(chat, home):
    rules = '[permissions]\ndeny = ["mcp__shut__*"]\n'
    (home / "config.toml").write_text(rules + toml("s") + toml("shut"))
    calls = [
        ToolCall("list_resources", {}),
        ToolCall("read_resource", {"server": "s", "uri": "note://7"}),
        ToolCall("read_resource", {"server": "shut", "uri": "note://7"}),
    ]
    session = await chat([calls, "Done."])
    await session.say("Go")
    listed, read, denied = (each["content"] for each in session.requests[1].body["messages"][-3:])
    assert "note://hello" in listed and "shut" not in listed
    assert read == "The seventh note." and "denies" in denied


def test_a_mention_of_an_unlisted_resource_attaches(project):
    typed = "See @notes:note://7. Not @other:note://7 or @notes:12"
    found = mentions.attachments(typed, project, ["notes:note://1"])
    assert [each.path for each in found] == ["notes:note://7"]


def test_a_script_can_mention_a_resource(project, home, serve):
    (home / "config.toml").write_text(toml("s"))
    server = serve(["Read."])
    command = [TILLER, "-m", MODEL, "--base-url", server.url, "-p", "See @s:note://7"]
    subprocess.run(command, cwd=project, input=b"", check=True)
    assert server.requests[0].mentions("The seventh note.")


async def test_a_server_that_ends_on_a_first_message_it_does_not_know(start):
    rig = await start(
        s=settings(strict=True) | {"env": {"API-KEY": "a b"}, "disabled_tools": ["die"]}
    )
    assert not rig.notices and "mcp__s__die" not in rig.names()
    assert (await rig.call("env", name="API-KEY")).content == "a b"


async def test_codexs_servers_are_used(project, home):
    (home / "config.toml").write_text(toml("own"))
    (codex := Path.home() / ".codex").mkdir()
    (codex / "config.toml").write_bytes(
        b'\xef\xbb\xbfmodel = "x"\r\n[mcp_servers.own]\r\ncommand = "theirs"\r\n'
        b'[mcp_servers.docs]\r\ncommand = "npx"\r\nenv_vars = ["TOKEN"]\r\n'
        b'tool_timeout_sec = 9\r\nenabled_tools = ["a"]\r\nrequired = true\r\n'
        b'[mcp_servers.web]\r\nurl = "https://web.test"\r\nbearer_token_env_var = "WEB"\r\n'
        b"[mcp_servers.bad]\r\nargs = 1\r\n"
    )
    setup = await asyncio.to_thread(load_setup, project, os.environ)
    docs, web = setup.mcp.values()
    assert (docs.env, docs.call_timeout, docs.enabled_tools) == ({"TOKEN": "${TOKEN:-}"}, 9, ("a",))
    assert web.headers == {"Authorization": "Bearer ${WEB}"}
    assert "'bad'" in setup.warnings[0]
