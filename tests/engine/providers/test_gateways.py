"""Headers, key commands, queries and variables; services by name; images that must fit."""

import base64
import io
import os
import random
import threading
from types import SimpleNamespace

import pytest
from PIL import Image as Picture

from engine.config.models import ProviderConfig
from engine.config.schema import Config
from engine.errors import UsageError
from engine.media import fitted
from engine.protocol.items import (
    AssistantItem,
    Image,
    TextBlock,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
    UserItem,
)
from engine.protocol.settings import ModelSetting
from engine.providers import pictures
from engine.providers.http.connection import _moved_to
from engine.providers.model import ModelError, Request
from engine.providers.registry import default_model, list_models, open_model
from engine.providers.served import served_models
from engine.providers.table import endpoint_of
from kit.steps import HttpError, ToolCall


def only_for(key):
    return lambda request: (
        "In." if request.headers.get("authorization") == f"Bearer {key}" else [HttpError(401)]
    )


async def test_headers_come_from_the_sdks_variables_and_from_config(connect, wire):
    environ = {
        "ANTHROPIC_CUSTOM_HEADERS": "X-Vendor: anthropic\r\nX-Team: red\n",
        "OPENAI_CUSTOM_HEADERS": "X-Vendor: openai\nX-Team: red",
        "OPENAI_ORG_ID": "org-1 \r",
        "GATE_KEY": "k:1",
    }
    client = connect(
        wire, ["Hi."], environ=environ, headers={"x-Team": "blue", "x-key": "${GATE_KEY}"}
    )
    await client.ask()
    sent, vendor = client.sent.headers, wire.partition("-")[0]
    assert (sent["x-vendor"], sent["x-team"], sent["x-key"]) == (vendor, "blue", "k:1")
    assert sent.get("openai-organization") == ("org-1" if vendor == "openai" else None)
    assert not endpoint_of("groq", Config(), environ).headers


@pytest.mark.parametrize(
    "headers",
    [{"a b": "x"}, {"x": "secret\r\nHost: evil"}, {"x": "${UNSET}"}, {"Content-Length": "1"}],
)
def test_a_bad_header_is_named_without_its_value(headers):
    with pytest.raises(UsageError, match="header") as raised:
        endpoint_of("openai", Config(providers={"openai": ProviderConfig(headers=headers)}), {})
    assert "secret" not in str(raised.value)


async def test_the_key_command_runs_again_after_a_refusal_and_only_once(connect, tmp_path):
    command = f"echo >> {tmp_path}/runs; printf 'key%d\\r\\n' $(wc -l < {tmp_path}/runs)"
    client = connect("openai", only_for("key1"), environ=dict(os.environ), api_key_command=command)
    await client.ask()
    await client.ask(UserItem("Again"))
    client.server.script = only_for("key2")
    await client.ask(UserItem("Later"))
    client.server.script = only_for("none")
    with pytest.raises(ModelError, match="api_key_command"):
        await client.ask(UserItem("Revoked"))
    client.server.script = only_for("key4")
    await client.ask()
    keys = [request.headers["authorization"][-1] for request in client.server.requests]
    assert "".join(keys) == "1112234"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo sign in first >&2; exit 3", "status 3: sign in first"),
        ("true", "printed nothing"),
        ("echo s3cret word", "more than one word"),
    ],
)
async def test_a_key_command_that_fails_is_named(connect, command, said):
    client = connect("openai", [], api_key_command=command)
    with pytest.raises(ModelError, match=said) as raised:
        await client.ask()
    assert "s3cret" not in str(raised.value) and not client.server.requests


async def test_a_gateway_gets_its_token_before_the_vendors_key(connect):
    environ = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_AUTH_TOKEN": "token"}
    for wanted, tried in (("token", 1), ("key", 2)):
        client = connect("anthropic", only_for(wanted), environ=environ)
        await client.ask()
        assert len(client.server.requests) == tried


@pytest.mark.parametrize(
    ("environ", "model"),
    [
        ({"ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_MODEL": "team-claude"}, "anthropic/team-claude"),
        ({"ANTHROPIC_API_KEY": "k", "ANTHROPIC_MODEL": "opus"}, "anthropic/claude-sonnet-5-6"),
        ({"GOOGLE_API_KEY": "k"}, "gemini/gemini-flash-latest"),
        ({"XAI_API_KEY": "k"}, "xai/grok-4.7"),
    ],
)
def test_variables_that_are_set_already_choose_a_model(environ, model):
    assert default_model(Config(), environ) == model


def test_an_address_keeps_its_query():
    endpoint = endpoint_of(
        "anthropic", Config(), {"ANTHROPIC_BASE_URL": "https://gate.test/a/?t=1"}
    )
    assert endpoint.url("/models?limit=9") == "https://gate.test/a/v1/models?t=1&limit=9"


@pytest.mark.parametrize(
    "name", ["deepseek", "groq", "mistral", "xai", "together", "lmstudio", "vllm"]
)
async def test_a_service_works_by_its_name(connect, name):
    client = connect(
        name, ["Hi."], environ={f"{name.upper()}_API_KEY": "own", "OPENAI_API_KEY": "no"}
    )
    await client.ask()
    assert client.sent.headers.get("authorization") == (
        None if name == "lmstudio" else "Bearer own"
    )


async def test_mistral_gets_turns_and_ids_as_it_wants_them(connect):
    """mistral-common's validator: nine letters or digits, and no user straight after a tool."""
    client = connect("mistral", ["Hi."])
    call = AssistantItem((ToolUseBlock("toolu_01ABC", "read", {}),))
    await client.ask(call, ToolResultsItem((ToolResult("toolu_01ABC", "text"),)), UserItem("Stop"))
    result, *rest = client.sent.body["messages"][3:]
    assert len(id := result["tool_call_id"]) == 9 and id.isalnum()
    assert [each["role"] for each in rest] == ["assistant", "user"]


async def test_the_picker_lists_any_servers_models(serve):
    work, now, studio = serve([]), serve([]), serve([])
    work.pages = {"/v1/models": [{"id": "big", "context_length": 9000}, {"id": "text-embed-3"}]}
    config = Config(providers={"work": ProviderConfig(base_url=work.url)})
    environ = os.environ | {"LM_STUDIO_HOST": studio.url}
    rows = await list_models(config, environ, True, ModelSetting("openai-chat/x", now.url))
    served = {
        row.name: (row.context_window, row.base_url) for row in rows if row.note[:2] in ("at", "ru")
    }
    assert served == {
        "work/big": (9000, None),
        "openai-chat/fake-model": (None, now.url),
        "lmstudio/fake-model": (None, None),
    }


def picture(width, height, form="PNG", noise=False, shade=0):
    image = Picture.new("RGB", (width, height), (shade, 0, 0))
    if noise:
        image.frombytes(random.Random(1).randbytes(width * height * 3))
    image.save(out := io.BytesIO(), form, compress_level=1)
    return out.getvalue()


def sent_images(request):
    parts = [part for message in request.body["messages"] for part in message["content"]]
    parts += [
        inner
        for part in parts
        if isinstance(part.get("content"), list)
        for inner in part["content"]
    ]
    sources = (part["source"] for part in parts if part["type"] == "image")
    return [(each["media_type"], base64.b64decode(each["data"])) for each in sources]


@pytest.mark.parametrize(
    ("size", "form", "noise", "expected"),
    [
        ((4000, 1000), "PNG", False, (2000, 500)),
        ((30, 9000), "GIF", False, (7, 2000)),
        ((1200, 1200), "PNG", True, (1200, 1200)),
    ],
)
async def test_a_large_image_is_scaled_wherever_it_comes_from(
    chat, connect, project, size, form, noise, expected
):
    (project / "big").write_bytes(data := picture(*size, form, noise))
    session = await chat([[ToolCall("read", {"path": "big"})], "Seen."], model="anthropic/claude-x")
    await session.say("Look")
    client = connect("anthropic", ["Seen."])
    await client.ask(
        UserItem("Old", images=(Image(f"image/{form.lower()}", base64.b64encode(data).decode()),))
    )
    for request in (session.requests[-1], client.sent):
        ((kind, sent),) = sent_images(request)
        image = Picture.open(io.BytesIO(sent))
        assert (image.size, image.get_format_mimetype()) == (expected, kind) and len(
            sent
        ) <= 3_750_000


@pytest.mark.parametrize(
    "message",
    [
        "too much media: 0 document pages + 101 images > 100",
        "Too many images provided. This model supports up to 5 images",
    ],
)
async def test_of_too_many_images_the_oldest_go(connect, message):
    client = connect(
        "anthropic", lambda r: [HttpError(400, message)] if len(sent_images(r)) > 3 else "Fine."
    )
    pictures = [picture(4, 4, shade=shade) for shade in range(5)]
    for data in pictures:
        image = Image("image/png", base64.b64encode(data).decode())
        client.items += [AssistantItem((TextBlock("Next"),)), UserItem("See", images=(image,))]
    await client.ask()
    assert [data for _, data in sent_images(client.sent)] == pictures[3:]


async def test_a_failed_calls_image_follows_its_result(connect):
    client = connect("anthropic", ["Fine."])
    image = Image("image/png", base64.b64encode(picture(4, 4)).decode())
    result = ToolResult("a", "It broke", is_error=True, images=(image,))
    await client.ask(AssistantItem((ToolUseBlock("a", "read", {}),)), ToolResultsItem((result,)))
    assert client.sent.body["messages"][2]["content"][0]["content"] == "It broke"
    assert len(sent_images(client.sent)) == 1


def test_a_server_of_the_users_own_may_bear_a_clouds_name():
    own = ProviderConfig(base_url="http://localhost:1/v1", api_key_env="MY_KEY")
    model = open_model("bedrock/x", Config(providers={"bedrock": own}), {})
    assert (model._endpoint.cloud, model._endpoint.wire) == (None, "openai-chat")


def test_a_server_under_a_clouds_name_may_have_a_wire_instead_of_a_key():
    own = ProviderConfig(wire="openai-chat", base_url="http://localhost:4000")
    endpoint = endpoint_of("bedrock", Config(providers={"bedrock": own}), {})
    assert (endpoint.cloud, endpoint.base_url) == (None, "http://localhost:4000/v1")


@pytest.mark.parametrize(
    "answer",
    [
        HttpError(301, headers={"Location": "https://other.test/v1?code=s3cret%2Fquery"}),
        HttpError(404, "Cannot POST /v1/responses?code=s3cret/query"),
        HttpError(403, "Unknown token s3cret-header"),
        HttpError(400, f"Expired: s3cret{'k' * 900}"),
    ],
)
async def test_an_error_repeats_no_secret_that_was_sent(serve, answer):
    server, options = serve([[answer]]), ProviderConfig(headers={"x-pass": "Bearer s3cret-header"})
    environ, url = {"OPENAI_API_KEY": f"s3cret{'k' * 900}"}, f"{server.url}?code=s3cret%2Fquery"
    model = open_model("openai/fake-model", Config(providers={"openai": options}), environ, url)
    with pytest.raises(ModelError, match=r"\[key\]") as raised:
        await model.complete(Request([UserItem("Hi")]), print)
    await model.aclose()
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("url", ["gate.test/v1?key=s3cret", "htp://me:s3cret@gate.test"])
def test_a_bad_address_is_shown_without_its_secret(url):
    with pytest.raises(UsageError, match=r"gate\.test") as raised:
        endpoint_of("openai", Config(), {}, url)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("to", "followed"),
    [
        ("https://gate.test:443/v2", True),
        ("https://GATE.test/v2", True),
        ("https://gate.test:444/v2", False),
        ("http://gate.test:443/v2", False),
        ("https://me@gate.test/v2", False),
    ],
)
def test_the_same_server_may_be_spelled_otherwise_in_a_redirect(to, followed):
    answer = SimpleNamespace(status=308, headers={"location": to})
    assert bool(_moved_to("https://gate.test/v1", answer)) is followed


async def test_an_odd_value_in_a_list_of_models_costs_only_itself():
    async def get(_):
        rows = [{"id": "a", "context_length": 8192.0}, {"id": "b", "context_window": {"in": 1}}]
        return {"data": [*rows, None, {"id": "c", "max_model_len": "4096", "owned_by": 7}]}

    models = await served_models(endpoint_of("vllm", Config(), {}), get)
    assert [(each.id, each.window) for each in models] == [("a", 8192), ("b", None), ("c", 4096)]


async def test_an_image_is_scaled_once_and_off_the_event_loop(connect, monkeypatch):
    def noting(*image):
        threads.append(threading.current_thread())
        return fitted(*image)

    threads = []
    monkeypatch.setattr(pictures, "fitted", noting)
    Picture.new("I;16", (2400, 10), 2**15).save(out := io.BytesIO(), "PNG")
    client = connect("openai", ["Grey.", "Yes."])
    image = Image("image/png", base64.b64encode(out.getvalue()).decode())
    await client.ask(UserItem("Look", images=(image,)))
    await client.ask(UserItem("Sure?"), tools=())  # for which all is encoded anew
    assert len(threads) == 1 and threads[0] is not threading.current_thread()
    assert client.sent.mentions("input_image") and not client.sent.mentions(image.data)
    scaled = Picture.open(io.BytesIO(fitted("image/png", out.getvalue())[1]))
    assert scaled.getpixel((5, 5)) == (128, 128, 128, 255)
