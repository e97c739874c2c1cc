"""Servers that send too much, or ask for too much patience."""

import socket

import pytest

from engine.config.schema import Config
from engine.protocol import stream
from engine.protocol.items import UserItem
from engine.providers.endpoint import Endpoint
from engine.providers.http import route
from engine.providers.http.connection import Connection
from engine.providers.model import ModelError, Request
from engine.providers.registry import open_model
from kit.sizes import past
from kit.steps import HttpError, Raw

pytestmark = pytest.mark.usefixtures("no_backoff")


@pytest.mark.parametrize("size", past(2**16))
async def test_a_huge_error_is_told_in_short(connect, size):
    client = connect("openai", [[HttpError(400, "Bad " + "x" * size)], "Fine."])
    with pytest.raises(ModelError, match="Bad xxx") as raised:
        await client.ask()
    assert len(str(raised.value)) < 1000 and (await client.ask()).item.text == "Fine."


@pytest.mark.parametrize(("size", "used"), [(2**24, True), (2**24 + 1, False)])
async def test_a_huge_list_of_models_is_not_used(serve, size, used):
    server = serve([])
    server.pages["/v1/models"] = "x" * (size - len('""'))
    connection = Connection(Endpoint("mine", "openai-chat", server.url))
    found = await connection.get(f"{server.url}/models", {}, 60)
    await connection.aclose()
    assert bool(found) == used


async def test_a_huge_event_fails_the_request_for_good(connect):
    client = connect("openai-chat", [[Raw("data: " + "x" * 2**25)]])
    with pytest.raises(ModelError, match="event of over 32 MB"):
        await client.ask()
    assert len(client.server.requests) == 1


async def test_a_long_wait_is_not_sat_out(connect):
    client = connect("openai", [[HttpError(429, "Come back later", {"Retry-After": "121"})]])
    with pytest.raises(ModelError, match="Come back later"):
        await client.ask()
    assert not client.deltas()


async def test_three_retries_unless_set_otherwise(connect):
    client = connect("openai", lambda _: [HttpError(503, "Busy")])
    with pytest.raises(ModelError, match="Busy"):
        await client.ask()
    assert len(client.server.requests) == 4


async def test_connecting_is_given_up_and_tried_again(monkeypatch):
    monkeypatch.setattr(route, "CONNECT_TIMEOUT", 0.05)
    deltas = []
    with socket.create_server(("127.0.0.1", 0)) as silent:  # it never answers the TLS greeting
        url = f"https://127.0.0.1:{silent.getsockname()[1]}/v1"
        model = open_model("openai-chat/m", Config(), {}, url)
        with pytest.raises(ModelError, match="no answer"):
            await model.complete(Request((UserItem("Hi"),), retries=1), deltas.extend)
        await model.aclose()
    assert [type(delta) for delta in deltas] == [stream.Retrying]
