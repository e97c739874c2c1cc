import pytest

from engine.errors import TillerError
from kit.mcp_server import settings
from kit.sizes import past


async def test_only_the_first_tools_are_used(start):
    rig = await start(s=settings(tools=[f"t{number}" for number in range(1001)], page=500))
    assert len(rig.names()) == 1000 and "mcp__s__t1000" not in rig.names()
    assert "Only its first 1000 tools" in str(await rig.servers.command("logs s"))


async def test_descriptions_are_cut(start):
    tools = [
        {"name": f"t{size}", "description": "d" * size, "inputSchema": {"type": "object"}}
        for size in past(4000, 20)
    ]
    rig = await start(s=settings(tools=tools))
    assert [tool.description for tool in rig.servers.tools()] == ["d" * 4000] * 2


@pytest.mark.parametrize("size", past(256_000))
async def test_a_resource_that_is_too_long_is_refused(start, size):
    rig = await start(s=settings(repeat=size // len("Hello from a resource.") + 1))
    with pytest.raises(TillerError, match="256,000 characters"):
        await rig.servers.read_resource("s:note://hello")
