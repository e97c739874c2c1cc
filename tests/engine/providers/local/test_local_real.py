"""The real SmolLM2-135M: fetched, converted and run."""

import asyncio
import os
import subprocess

import httpx2
import psutil
import pytest

from engine import paths
from engine.config.models import ModelConfig
from engine.config.schema import Config
from engine.protocol.items import SystemItem, ToolSpec, UserItem
from engine.protocol.stream import Notice, Retrying, Text
from engine.providers.local.catalog import LISTINGS
from engine.providers.local.model import open_local
from engine.providers.model import ContextOverflow, Request
from kit.processes import command_of

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

SYSTEM = SystemItem("You are Tiller, a coding assistant in the user's project folder. Be brief.")
QUESTION = UserItem("What is the capital of France?")
TOOLS = [ToolSpec("read", "Read a file.", {"type": "object"})]
PARENT = """
import asyncio
from engine.config.schema import Config
from engine.providers.local.model import open_local

async def main():
    model = open_local("smollm2-135m", Config())
    await model.prepare(lambda progress: None)
    print("ready", flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""


def ignore(_):
    pass


def server_of(parent):
    (server,) = [child for child in parent.children() if command_of(child).endswith(".serve")]
    return server


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
async def installed(shared_models):
    (path,) = [listing.path for listing in LISTINGS if listing.id == "smollm2-135m"]
    if not path.exists():
        await (model := open_local("smollm2-135m", Config())).prepare(ignore)
        await model.aclose()
    return path


@pytest.fixture
async def model(shared_models):
    model = open_local("smollm2-135m", Config())
    await model.prepare(ignore)
    yield model
    await model.aclose()


async def test_each_turn_streams_and_reads_only_its_new_tokens(model):
    await model.warm(Request([SYSTEM], TOOLS))
    deltas = []
    first = await model.complete(Request([SYSTEM, QUESTION], TOOLS, max_tokens=14), deltas.extend)

    assert "Paris" in first.item.text
    assert "".join(delta.text for delta in deltas if isinstance(delta, Text)) == first.item.text
    assert first.usage.cache_read_input_tokens > first.usage.input_tokens
    assert first.usage.prompt_tokens < 60  # it is not shown the tools
    assert model.cost(first.usage) == 0

    history = [SYSTEM, QUESTION, first.item, UserItem("And of Italy?")]
    second = await model.complete(Request(history, TOOLS, max_tokens=8), ignore)
    assert second.usage.cache_read_input_tokens >= first.usage.prompt_tokens

    with pytest.raises(ContextOverflow) as caught:
        await model.complete(Request([UserItem("word " * 9000)]), ignore)
    assert caught.value.window == model.context_window == 8192


async def test_a_server_that_dies_in_mid_reply_is_restarted(model):
    server, deltas = server_of(psutil.Process()), []

    def emit(batch):
        if not deltas:
            server.kill()
        deltas.extend(batch)

    story = UserItem("Write a long story about a lighthouse.")
    reply = await model.complete(Request([story], max_tokens=16), emit)

    (retry,) = [delta for delta in deltas if isinstance(delta, Retrying)]
    assert "was killed" in retry.reason
    assert reply.item.text
    restarted = server_of(psutil.Process())
    await model.aclose()
    assert not running(restarted)


async def test_closing_during_a_start_leaves_no_server(installed):
    before = psutil.Process().children()
    fresh = open_local("smollm2-135m", Config())
    await asyncio.gather(fresh.warm(Request([SYSTEM])), fresh.aclose())
    assert psutil.Process().children() == before


async def test_an_own_file_without_tool_support_chats_and_says_so_once(installed):
    config = Config(models={f"local/{installed}": ModelConfig(max_output_tokens=3)})
    own, deltas = open_local(str(installed), config), []
    try:
        for _ in range(2):
            reply = await own.complete(Request([QUESTION], TOOLS), deltas.extend)
        assert own.context_window == 8192  # all that it was trained for
    finally:
        await own.aclose()
    (notice,) = [delta for delta in deltas if isinstance(delta, Notice)]
    assert "no tool support" in notice.text
    assert reply.usage.output_tokens <= 3


async def test_the_server_is_private_and_dies_with_a_killed_parent(installed):
    with subprocess.Popen([*paths.PYTHON, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline() == b"ready\n"
            server = server_of(psutil.Process(parent.pid))
            assert os.getsid(server.pid) == server.pid
            (address,) = [c.laddr for c in server.net_connections() if c.status == "LISTEN"]
            assert address.ip == "127.0.0.1"
            url = f"http://127.0.0.1:{address.port}/v1/chat/completions"
            assert httpx2.post(url, json={}, trust_env=False).status_code == 401
        finally:
            parent.kill()
    async with asyncio.timeout(30):
        while running(server):
            await asyncio.sleep(0.02)
