"""Patches, MCP tools behind a search, and other agents' arguments, through a whole session."""

import json
import sys
from itertools import pairwise

import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol.items import ToolResultsItem
from kit import mcp_server
from kit.sessions import WIRES
from kit.steps import Reasoning, ToolCall

ISSUE = {
    "name": "createIssue",
    "description": "Open a ticket in the bug tracker.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "issue_title": {"type": "string"},
            "labels": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]},
            "owner": {"$ref": "#/$defs/Owner"},
        },
        "$defs": {"Owner": {"type": "object", "properties": {"id": {"type": "integer"}}}},
    },
}
FILLERS = [
    {
        "name": f"report_{n}",
        "description": "Sums up sales. " * 100,
        "inputSchema": {"type": "object"},
    }
    for n in range(30)
]
GUARD = """
import json, sys
given = json.load(sys.stdin)
path = given["tool_input"]["file_path"]
print(given["hook_event_name"], given["tool_name"], path, file=open("../log", "a"))
sys.exit(2 * path.endswith(".lock"))
"""


def patch(body, **how):
    text = f"*** Begin Patch\n{body}\n*** End Patch"
    return ToolCall("apply_patch", text if how else {"input": text}, **how)


def here_document(body):
    return ToolCall("bash", {"cmd": f"apply_patch <<'EOF'\n{patch(body).arguments['input']}\nEOF"})


def results(session):
    items = (item for item in session.items if isinstance(item, ToolResultsItem))
    return [result.content for item in items for result in item.results]


def offered(request):
    tools = (tool.get("function", tool) for tool in request.body["tools"])
    return {tool.get("name"): tool for tool in tools}


def each_extends_the_last(requests):
    return all(b.raw.startswith(a.raw.removesuffix(b"]}")) for a, b in pairwise(requests))


async def test_gpt_gets_a_custom_tool_whose_calls_any_model_can_be_sent(chat, project):
    call = patch('*** Add File: a\n+say "hi"', custom=True)
    script = [[Reasoning("Hm."), call, ToolCall("read", {"path": "a"})], *["Done."] * 4]
    session = await chat(script, model="openai/gpt-5.5", mode="edit")
    await session.say("go")
    tool, sent = offered(session.requests[0])["apply_patch"], session.requests[1].body["input"]
    assert (tool["type"], tool["format"]["syntax"]) == ("custom", "lark")
    assert (project / "a").read_text() == 'say "hi"\n' and sent[-4]["input"] == call.arguments
    kinds = ["custom_tool_call", "function_call"]
    assert [item["type"] for item in sent[-4:]] == [*kinds, *(f"{kind}_output" for kind in kinds)]
    assert each_extends_the_last(session.requests)
    await session.end()
    for model in WIRES:
        other = await chat(session.server, model=model, resume=session.id)
        await other.say("more")
        await other.end()
        request = session.requests[-1]
        assert request.body["model"] == "fake-model" and not request.problems
        assert "apply_patch" not in offered(request) and not request.mentions("ctc_")


@pytest.mark.parametrize(
    ("model", "config", "has_it"),
    [
        ("openai-chat/openai/gpt-6.2", "", True),
        ("openai/gpt-4.1", "", False),
        ("openai/gpt-oss-120b", "", False),
        ("openai/gpt-5", "apply_patch = false", False),
        ("anthropic/other", "apply_patch = true", True),
    ],
)
async def test_who_is_offered_patches(chat, home, model, config, has_it):
    (home / "config.toml").write_text(f'[models."{model}"]\n{config}')
    session = await chat(["Hello."], model=model)
    await session.say("hi")
    tools = offered(session.requests[0])
    assert ("apply_patch" in tools) is has_it and not session.requests[0].mentions("grammar")
    assert '"agent"' not in json.dumps(tools["subagent"])


async def test_a_patch_is_asked_about_even_after_a_kill_and_can_be_rewound(chat, project):
    before = {"a": "one\n", "gone.local": "mine\n", ".gitignore": "*.local\n"}
    for name, text in before.items():
        (project / name).write_text(text)
    body = "*** Update File: a\n*** Move to: d/b\n-one\n+two\n*** Delete File: gone.local"
    first = await chat([[here_document(body)], "Done."])
    first.send(c.Submit("go"))
    ask = (await first.next(ev.PromptRaised)).request
    assert ask.tool == "apply_patch" and "+two" in ask.diff and "-mine" in ask.diff
    await first.crash()
    session = await chat(first.server, resume=first.id)
    await session.do(c.Answer(ask.id, "y"))
    assert (project / "d/b").read_text() == "two\n" and not (project / "gone.local").exists()
    (point,) = (each for each in await session.query(q.TreeQuery()) if each["text"] == "go")
    await session.settle(c.Rewind(point["entry_id"], files=True))
    assert {path.name: path.read_text() for path in project.iterdir()} == before


async def test_a_patch_replaces_only_what_the_model_has_seen(chat, project):
    (project / "mine").write_text("by hand\n")
    calls = [
        patch("*** Add File: a\n+1\n*** Add File: b\n+2"),
        patch("*** Add File: mine\n+x"),
        patch("*** Delete File: mine\n*** Add File: mine\n+x"),
        patch("*** Update File: a\n*** Move to: mine\n 1"),
        patch("*** Update File: mine\n+more"),
        ToolCall("write", {"path": "mine", "content": ""}),
        ToolCall("write", {"path": "b", "content": "3"}),
    ]
    session = await chat([*([call] for call in calls), "Done."], mode="edit")
    await session.say("go")
    assert ["have not seen it" in each for each in results(session)] == [0, 1, 1, 1, 0, 1, 0]
    assert (project / "mine").read_text() == "by hand\nmore\n" and (
        project / "b"
    ).read_text() == "3"


async def test_hooks_on_edits_hear_of_each_file_however_the_call_is_spelt(chat, project):
    (project.parent / "guard.py").write_text(GUARD)
    (project / ".claude").mkdir()
    (project / "old").touch()
    hook = {"type": "command", "command": f"{sys.executable} -S ../guard.py"}
    on_edits = [{"matcher": "Edit|Write", "hooks": [hook]}]
    hooks = {"PreToolUse": on_edits, "PostToolUse": on_edits}
    (project / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    calls = [
        patch("*** Add File: a\n+1\n*** Delete File: old"),
        here_document("*** Update File: a\n*** Move to: a.lock\n 1"),
        ToolCall("write", {"filePath": "b.lock", "contents": ""}),
    ]
    session = await chat([calls, "Done."], mode="edit", trust=True)
    await session.say("go")
    assert (project.parent / "log").read_text().replace(f"{project}/", "").splitlines() == [
        *("PreToolUse Write a", "PreToolUse Write old", "PostToolUse Write a"),
        *("PreToolUse Edit a", "PreToolUse Edit a.lock", "PreToolUse Write b.lock"),
    ]
    assert not list(project.glob("*.lock"))


async def test_few_mcp_tools_are_offered_as_they_are_and_their_arguments_are_read(chat, home):
    (home / "config.toml").write_text(mcp_server.toml("s", tools=[ISSUE]))
    loose = {"issueTitle": "[1]", "labels": '["bug"]', "owner": '{"id": "7"}'}
    calls = [ToolCall("mcp__s__createIssue", given) for given in (loose, {"dry_run": True})]
    session = await chat([calls, "Done."], mode="bypass", interactive=False)
    await session.say("go")
    assert {"mcp__s__createIssue", "tool_search"} & offered(session.requests[0]).keys() == {
        "mcp__s__createIssue"
    }
    sent, refusal = results(session)
    assert json.loads(sent) == {"issue_title": "[1]", "labels": ["bug"], "owner": {"id": 7}}
    assert "no `dry_run`. It takes: issue_title?, labels?, owner?." in refusal


@pytest.mark.parametrize("model", WIRES)
async def test_many_mcp_tools_are_found_by_a_search_that_keeps_the_cache(chat, home, model):
    rules = "[permissions]\nallow = ['mcp__s__createIssue']\ndeny = ['mcp__s__report_3']\n"
    (home / "config.toml").write_text(rules + mcp_server.toml("s", tools=[*FILLERS, ISSUE]))
    calls = [
        ToolCall("tool_search", {"query": "creating bug tickets"}),
        ToolCall("tool_search", {"query": "mcp__s__report_7"}),
        ToolCall("tool_search", {"query": 'zebra" OR'}),
        ToolCall("tool_call", {"name": "mcp__s__createIssue", "arguments": '{"labels": "[]"}'}),
        ToolCall("mcp__s__createIssue", {"issue_title": "direct"}),
        ToolCall("tool_call", {"name": "mcp__s__report_3"}),
        ToolCall("tool_call", {"name": "mcp__s__report_4"}),
    ]
    session = await chat([*([call] for call in calls), "Done."], model=model, interactive=False)
    await session.say("go")
    tools = offered(first := session.requests[0])
    assert "createIssue" in tools["tool_search"]["description"] and not first.mentions("sales")
    found, named, nothing, called, direct, denied, unallowed = results(session)
    assert json.loads(found)["input_schema"] == ISSUE["inputSchema"]
    assert json.loads(named)["name"] == "mcp__s__report_7" and "No tool matches" in nothing
    assert (called, direct) == ('{"labels": []}', '{"issue_title": "direct"}')
    assert "Denied by the rule" in denied and "needs the user's permission" in unallowed
    assert each_extends_the_last(session.requests)


async def test_an_agent_finds_and_calls_only_its_own_tools(chat, home, project):
    (home / "config.toml").write_text(mcp_server.toml("s", tools=[*FILLERS, ISSUE]))
    (project / ".claude/agents").mkdir(parents=True)
    agent = "---\nname: clerk\ndescription: Reports.\ntools: Bash, mcp__s__report*\n---\nReport."
    (project / ".claude/agents/clerk.md").write_text(agent)
    calls = [
        ToolCall("tool_search", {"query": "bug tracker"}),
        ToolCall("tool_call", {"name": "mcp__s__createIssue"}),
        here_document("*** Add File: a"),
    ]
    script = [[ToolCall("subagent", {"prompt": "go", "subagent_type": "clerk"})], calls, "1", "2"]
    session = await chat(script, mode="bypass", interactive=False, trust=True)
    await session.say("go")
    assert '"agent"' in json.dumps(offered(session.requests[0])["subagent"])
    assert list(offered(session.requests[1]))[2:] == ["shell_send", "tool_search", "tool_call"]
    found, *refused = (message["content"] for message in session.requests[2].body["messages"][-3:])
    assert "createIssue" not in found and all("You do not have" in each for each in refused)
