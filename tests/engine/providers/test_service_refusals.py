"""What services refuse, in their own words, from their sources and their users' reports."""

import json

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from engine.protocol.items import AssistantItem, TextBlock, ToolSpec, UserItem
from engine.protocol.settings import Settings
from engine.protocol.stream import Notice, Retrying
from engine.providers.failures import from_error, from_response
from engine.providers.model import ContextOverflow, ModelError
from engine.providers.schemas import in_current_dialect
from kit.steps import HttpError

pytestmark = pytest.mark.usefixtures("no_backoff")


def refusing(when, message, status=400, **error):
    body = {"error": {"message": message, "type": "invalid_request_error", **error}}
    return lambda request: [HttpError(status, body=body)] if when(request) else "Fine."


@pytest.mark.parametrize("headers", [{}, {"retry-after": "1"}, {"retry-after-ms": "20"}])
def test_the_default_retries_outlast_two_minutes(monkeypatch, headers):
    monkeypatch.setattr("random.uniform", min)
    overloaded = from_response(529, headers, b'{"error": {"type": "overloaded_error"}}')
    assert sum(overloaded.delay(n + 1) for n in range(Settings().api_retries)) > 119


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}


@pytest.mark.parametrize(
    ("error", "wait"),
    [
        ({"code": "rate_limit_exceeded", "message": "Please try again in 11.054s. Visit"}, 11.054),
        ({"message": "Please try again in 1m2.5s."}, 62.5),
        ({"message": "Please try again in 250ms."}, 0.25),
        ({"message": "Please retry after 6 seconds."}, 6),
        ([{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [RETRY_INFO]}}], 37),
    ],
)
def test_a_wait_that_is_only_in_the_body(error, wait):
    for failure in (from_error(error), from_response(429, {}, json.dumps(error).encode())):
        assert (failure.cause, failure.delay(1)) == ("passing", pytest.approx(wait))


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("Input is too long for requested model.", None),
        ("Input is too long for the requested model", None),
        ("Your request exceeded model token limit: 262144 (requested: 265424)", 262_144),
        ("This model's maximum prompt length is 131072 but the request contains 537812", 131_072),
        ("Please reduce the length of the messages or completion", None),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
        ("tokens to keep from the initial prompt is greater than the context length", None),
        ("prompt token count of 70000 exceeds the limit of 64000", 64_000),
        ("invalid params, context window exceeds limit", None),
        (
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            32_768,
        ),
        ("prompt too long; exceeded max context length by 9 tokens", None),
        ("input length and `max_tokens` exceed context limit: 190000 + 64000 > 200000", 136_000),
    ],
)
def test_overflow_in_each_services_words(message, window):
    failure = from_error({"error": {"message": message}}, 400)
    assert (failure.cause, failure.window) == ("overflow", window)


def test_throttling_is_no_overflow():
    assert from_error("Too many tokens, please wait before trying again.", 429).cause == "passing"


UNVERIFIED = "Your organization must be verified to generate reasoning summaries."
LITELLM = (
    "litellm.UnsupportedParamsError: bedrock does not support parameters: ['prompt_cache_key']"
)
EXTRA = ": Extra inputs are not permitted"


@pytest.mark.parametrize(
    ("provider", "field", "message", "status", "kept"),
    [
        ("openai", '"summary"', UNVERIFIED, 400, '"effort"'),
        ("openai", "prompt_cache_key", LITELLM, 400, '"summary"'),
        ("openai", "prompt_cache_key", LITELLM, 500, '"summary"'),
        ("openai-chat", "stream_options", f"stream_options{EXTRA}", 422, "reasoning_effort"),
        ("ollama", "reasoning_effort", '"llama3" does not support thinking', 400, "tools"),
        ("anthropic", "eager_", f"tools.0.custom.eager_input_streaming{EXTRA}", 400, "tools"),
        ("anthropic", "eager_", "Not in the schema: tools[0].eager_input_streaming", 400, "tools"),
        ("anthropic", "cache_control", f"cache_control{EXTRA}", 400, "thinking"),
    ],
)
async def test_a_refused_option_is_dropped_and_remembered(
    connect, provider, field, message, status, kept
):
    client = connect(provider, refusing(lambda r: r.mentions(field), message, status))
    options = {"reasoning": "high", "cache_key": "k", "retries": 0}
    await client.ask(**options)
    first = len(client.server.requests)
    await client.ask(UserItem("Again"), **options)
    assert 1 < first == len(client.server.requests) - 1 and client.sent.mentions(kept)


async def test_what_was_dropped_in_vain_comes_back(connect):
    client = connect("openai", [[HttpError(400, UNVERIFIED)], [HttpError(400, "No")], "Fine."])
    with pytest.raises(ModelError, match="No"):
        await client.ask(reasoning="high")
    await client.ask(reasoning="high")
    assert client.sent.body["reasoning"]["summary"] == "auto"


async def test_a_level_that_the_model_lacks_becomes_the_nearest(connect):
    message = (
        "Unsupported value: 'minimal' is not supported with the 'gpt-6-luna' model. "
        "Supported values are: 'none', 'low', 'medium', 'high', and 'xhigh'."
    )
    script = refusing(lambda r: r.mentions("minimal"), message, param="reasoning.effort")
    client = connect("openai", script, settings={"reasoning_levels": ["none", "minimal", "low"]})
    await client.ask(reasoning="minimal")
    await client.ask(UserItem("Again"), reasoning="minimal")
    assert len(client.server.requests) == 3 and client.sent.body["reasoning"]["effort"] == "low"
    assert "using low" in client.deltas(Notice)[0].text


async def test_the_output_limit_is_the_models_own(connect):
    message = "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens"
    client = connect("anthropic", refusing(lambda r: r.body["max_tokens"] > 64_000, message))
    client.server.pages["/v1/models"] = {"data": [{"id": "fake-model", "max_tokens": 128_000}]}
    await client.model.prepare(print)
    await client.ask()
    assert [r.body["max_tokens"] for r in client.server.requests] == [128_000, 64_000]
    assert client.sent.body["tools"][0]["eager_input_streaming"] is True


async def test_the_limit_goes_by_its_newer_name_where_that_is_asked_for(connect):
    message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    client = connect("openai-chat", refusing(lambda r: "max_tokens" in r.body, message))
    await client.ask(max_tokens=50)
    assert client.sent.body["max_completion_tokens"] == 50


async def test_a_model_without_tools_still_chats(connect):
    message = "registry.ollama.ai/library/gemma:2b does not support tools"
    client = connect("ollama", refusing(lambda r: "tools" in r.body, message))
    assert (await client.ask()).item.text == "Fine."
    assert "cannot read" in client.deltas(Notice)[0].text


async def test_ollama_never_cuts_a_prompt_unnoticed(connect):
    def loading(_):
        client.server.pages["/api/ps"] = {"models": [loaded]}
        return "What task?"

    loaded = {"name": "fake-model:latest", "context_length": 4096}
    client = connect("ollama", loading, settings={"context_window": 100_000})
    for items in ([UserItem("word " * 4000)], []):
        with pytest.raises(ContextOverflow, match=r"4,096.*OLLAMA_CONTEXT_LENGTH"):
            await client.ask(*items)
    assert len(client.server.requests) == 1 and isinstance(client.deltas()[-1], Retrying)
    client.server.pages.clear()  # It is restarted with more.
    loaded["context_length"] = 8192
    await client.ask()
    assert client.model.context_window == 8192 and "8,192" in client.deltas(Notice)[0].text


@pytest.mark.parametrize(("model", "requests"), [("deepseek-v4", 1), ("kimi", 2)])
async def test_reasoning_content_is_on_every_reply_where_it_must_be(connect, model, requests):
    message = "Missing `reasoning_content` field in the assistant message at message index 2."
    script = refusing(lambda r: "reasoning_content" not in r.body["messages"][2], message)
    client = connect("openai-chat", script, model=model)
    await client.ask(AssistantItem((TextBlock("From another model."),)), UserItem("Go on"))
    assert len(client.server.requests) == requests


async def test_openrouter_is_asked_to_cache_and_its_providers_error_is_told(connect):
    raw = json.dumps({"object": "error", "message": "Duplicate tool call id"})
    metadata = {"raw": raw, "provider_name": "Mistral"}
    script = refusing(bool, "Provider returned error", code=400, metadata=metadata)
    for model in ("~anthropic/claude-sonnet-latest", "openrouter/auto"):
        client = connect("openrouter", script, model=model)
        with pytest.raises(ModelError, match="Mistral says: Duplicate tool call id"):
            await client.ask()
        assert client.sent.body["cache_control"] == {"type": "ephemeral"}


async def test_gemini_gets_no_object_without_properties(connect):
    env = {"type": "object", "additionalProperties": {"type": "string"}}
    tools = [
        ToolSpec("none", "", {"type": "object", "properties": {}}),
        ToolSpec("start", "", {"type": "object", "properties": {"env": env}}),
    ]
    client = connect("gemini", ["Fine."])
    await client.ask(tools=tools)
    none, start = (tool["function"] for tool in client.sent.body["tools"])
    assert "parameters" not in none and start["parameters"]["properties"]["env"]["type"] == "string"


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("anthropic", "tools.1.custom.input_schema: JSON schema is invalid."),
        ("openai", "Invalid schema for function 'Odd': array schema missing items."),
    ],
)
async def test_a_refused_schema_costs_only_its_tool(connect, provider, message):
    client = connect(provider, refusing(lambda r: r.mentions("Odd"), message))
    await client.ask(tools=[ToolSpec(name, "", {"type": "object"}) for name in ("a", "Odd", "b")])
    assert [tool["name"] for tool in client.sent.body["tools"]] == ["a", "b"]
    assert "Odd" in client.deltas(Notice)[0].text


def test_a_draft_7_schema_means_the_same_in_the_current_dialect():
    pair = {"items": [{"$ref": "#/definitions/n"}, {"type": "string"}], "additionalItems": False}
    old = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"items": pair},
        "definitions": {"n": {"type": "integer"}},
        "dependencies": {"a": ["b"]},
    }
    Draft202012Validator.check_schema(new := in_current_dialect(old))
    values = [{"items": v} for v in ([1, "a"], ["a", "a"], [1, "a", 2])] + [{"a": 1}, {"b": 1}]
    for validator in (Draft7Validator(old), Draft202012Validator(new)):
        assert list(map(validator.is_valid, values)) == [True, False, False, False, True]


@pytest.mark.parametrize("name", ["mcp__brave__web_search", "mcp__art__edit_image"])
async def test_a_refused_tools_name_is_not_taken_for_the_cause(connect, name):
    message = f"Invalid schema for function '{name}': 'uri' is not supported as a format."
    client = connect("openai", refusing(lambda r: r.mentions(name), message))
    await client.ask(tools=[ToolSpec(each, "", {"type": "object"}) for each in ("a", name)])
    assert [tool["name"] for tool in client.sent.body["tools"]] == ["a"]
    assert len(client.server.requests) == 2 and not client.model.refuses("image/png")


async def test_ollama_is_not_sent_more_numbers_than_it_reads(connect):
    client = connect("ollama", ["What task?"])
    client.server.pages["/api/ps"] = {"models": [{"name": "fake-model", "context_length": 4096}]}
    await client.model.prepare(print)
    with pytest.raises(ContextOverflow):
        await client.ask(UserItem("20931,48.25\n" * 800))
