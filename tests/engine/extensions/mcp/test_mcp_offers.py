"""Tools, prompts, resources and `/mcp`."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import TillerError
from engine.extensions.mcp.catalog import qualified_names, server_labels
from engine.protocol.items import Image, ToolUseBlock
from engine.tools.verdicts import Allow, Reject
from kit.mcp_server import PNG, TOOLS, settings
from kit.sessions import until

NAMES = st.sets(st.text("aA_.é -", max_size=4) | st.text("a_", min_size=60), max_size=6)
SDK_SERVER = """
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("modern")

@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="added")
    await ctx.notify_tools_changed()
    await ctx.log("warning", "it has " + "grown")
    return ctx.protocol_version

server.run()
"""


@given(NAMES, NAMES)
def test_names_are_legal_distinct_and_ordered(servers, tools):
    labels = server_labels(servers)
    names = [name for label in labels for name in qualified_names(label, tools)]
    assert len({name.lower() for name in names}) == len(servers) * len(tools)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert all(name.split("__")[1] in labels for name in names)
    assert list(server_labels(sorted(servers, reverse=True))) == list(labels)


async def test_pages_are_joined_and_renamed_tools_are_called(start):
    rig = await start(s=settings(tools=["b", "a.b", "a_b", "c"], page=1, banner="Starting..."))
    assert [name[8:12] for name in rig.names()] == ["a_b", "a_b-", "b", "c"]
    assert (
        await rig.call(rig.names()[1][8:], x=None, y="é")
    ).content == '{"x": null, "y": "\\u00e9"}'
    assert "Starting..." in str(await rig.servers.command("logs s"))


async def test_an_odd_tool_costs_at_most_itself(start):
    schemas = {"empty": {}, "list": {"type": "array"}, "odd": {"required": 1}, "null": None}
    tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    rig = await start(s=settings(tools=[*tools, {"name": 7, "inputSchema": {}}]))
    assert rig.names() == ["mcp__s__empty", "mcp__s__null"]


async def test_schemas_are_plain_objects_at_the_root(start):
    schema = {"type": "object", "anyOf": [{"properties": {"a": {"type": "string"}}}]}
    rig = await start(s=settings(tools=[{"name": "t", "inputSchema": schema}]))
    spec = rig.servers.tools()[0].spec(compact=False)
    assert spec.input_schema == {"type": "object", "properties": {"a": {"type": "string"}}}


async def test_each_kind_of_result(start):
    rig = await start(s=settings())
    image = {"type": "image", "data": PNG, "mimeType": "image/jpeg"}
    blocks = [
        {"type": "text", "text": "Hi"},
        image,
        image | {"data": "AAAA"},
        {"type": "resource", "resource": {"uri": "a://b", "text": "inside"}},
        {"type": "resource_link", "uri": "a://c", "name": "link"},
    ]
    result = await rig.call("reply", content=blocks, structuredContent={"n": 1})
    assert result.images == (Image("image/png", PNG),) and not result.is_error
    assert result.content.splitlines() == [
        *("Hi", "[image left out: image/jpeg cannot be shown]", "[a://b]", "inside"),
        *("[link: a://c]", '{"n": 1}'),
    ]
    repeated = await rig.call("reply", content=[image], structuredContent={"data": PNG})
    assert repeated.content == '{"data": "(media)"}'
    blind = await rig.call("reply", refuses=lambda _: "no eyes", content=[image])
    assert (blind.content, blind.images) == ("[image left out: no eyes]", ())
    text = [{"type": "text", "text": '{"n":1}'}]
    twice = await rig.call("reply", content=text, structuredContent={"n": 1}, isError=True)
    assert (twice.content, twice.is_error) == ('{"n":1}', True)
    broken = await rig.call("reply", content=5)
    assert broken.is_error and "breaks the protocol" in broken.content


async def test_permissions(start):
    rig = await start(s=settings())
    call = ToolUseBlock("1", "mcp__s__echo", {"path": "a.txt"})
    ask = await rig.toolbox().review(call, "edit")
    assert '"path": "a.txt"' in ask.command and ask.rules == ("mcp__s__echo",)
    assert isinstance(await rig.toolbox(allow=("mcp__s__*",)).review(call, "ask"), Allow)
    assert isinstance(await rig.toolbox(allow=("mcp__s__*",)).review(call, "plan"), Reject)
    assert isinstance(await rig.toolbox(deny=("mcp__s",)).review(call, "bypass"), Reject)


async def test_a_changed_list_is_reported(start):
    rig = await start(s=settings())
    await rig.call("grow", name="added")
    await until(lambda: "mcp__s__added" in rig.changes[-1])


async def test_a_server_on_the_newest_protocol(start):
    rig = await start(s={"command": sys.executable, "args": ["-c", SDK_SERVER]})
    assert (await rig.call("grow")).content >= "2026-07-28"
    await until(lambda: "mcp__s__added" in rig.changes[-1])
    assert (await rig.call("added")).content == "new"
    assert "warning: it has grown" in str(await rig.servers.command("logs s"))


async def test_an_empty_page_and_an_empty_cursor_do_not_end_a_list(start):
    assert (await start(s=settings(modern=True, tools=["a"]))).names() == ["mcp__s__a"]


async def test_prompts(start):
    servers = (await start(s=settings())).servers
    (prompt,) = servers.prompts()
    assert (prompt.name, prompt.hint) == ("mcp__s__review", "file [focus]")
    (item,) = await servers.get_prompt(prompt.name, '"my file" what\'s  slow')
    assert item.text == "Review my file for what's  slow."
    with pytest.raises(TillerError, match="file is missing"):
        await servers.get_prompt(prompt.name, " ")


async def test_resources(start):
    servers = (await start(s=settings())).servers
    assert list(servers.resources()) == ["s:note://hello", "s:note://picture"]
    assert servers.owns("s:note://other")
    assert not any(map(servers.owns, ("s", "s:12", "t:note://hello")))
    assert (await servers.read_resource("s:note://hello")).text == "Hello from a resource."
    assert (await servers.read_resource("s:note://picture")).data == PNG
    with pytest.raises(TillerError, match="MCP server s: Unknown: note://other"):
        await servers.read_resource("s:note://other")


async def test_tools_survive_a_failure_to_list_resources(start):
    rig = await start(s=settings(refuse=["resources/list"]))
    assert len(rig.names()) == len(TOOLS) and not rig.notices


async def test_the_command_shows_outside_text_literally(start):
    tool = {"name": "t", "description": "[a](b)\n# \x1b[2J<i>", "inputSchema": {"type": "object"}}
    rig = await start(s=settings(tools=[tool], banner="```"), off=settings() | {"enabled": False})

    async def command(arg):
        return str(await rig.servers.command(arg))

    assert "off: disabled\ns: ready, 1 tool, 1 prompt, 2 resources." in await command("")
    assert "[a](b) # <i>" in await command("S")
    assert "\n[tiller] Not a protocol message: ```" in await command("logs s")
    mistakes = {"x": "no MCP server", "logs": "Name a", "off": "disabled", "login s": "local"}
    for arg, said in mistakes.items():
        with pytest.raises(TillerError, match=said):
            await command(arg)
