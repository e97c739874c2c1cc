"""What is sent: valid for strict servers and for the vendors' own types, and append-only."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import chain
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from engine.config.models import ModelConfig, ProviderConfig
from engine.protocol.items import (
    AssistantItem,
    Attachment,
    Image,
    Item,
    OpaqueBlock,
    SystemItem,
    TextBlock,
    ThinkingBlock,
    ToolResult,
    ToolResultsItem,
    ToolSpec,
    ToolUseBlock,
    UnknownItem,
    UserItem,
)
from engine.protocol.settings import REASONING_LEVELS
from engine.providers import repair
from engine.providers.body import BodyBuilder
from engine.providers.endpoint import Endpoint
from engine.providers.http_model import WIRES
from engine.providers.model import Request
from engine.providers.repair import Repairer, Rules
from engine.providers.search import CALL, RESULT
from engine.providers.traits import traits_of
from kit.fake_model import ROUTES
from kit.steps import HttpError, Reasoning, Text, ToolCall

TOOLS = (ToolSpec("read", "Read a file.", {"type": "object"}),)
PNG = Image("image/png", "UE5H")
PDF = Attachment("paper.pdf", "application/pdf", "UERG")
NOTES = Attachment("notes.txt", text="Buy milk.")


def builder(wire, model="fake-model", config=None, provider=None, **options):
    url = "https://api.openai.com/v1"  # never contacted
    endpoint = Endpoint(provider or wire, wire, url, options=ProviderConfig(**options))
    traits = traits_of(endpoint, model, config or ModelConfig())
    return BodyBuilder(WIRES[wire](endpoint, model, traits))


def body_of(bodies, items, tools=TOOLS, **options):
    body = json.loads(bodies.build(Request(items, tools, **options)).data.decode())
    assert list(ROUTES["/v1" + bodies.wire.path][1](body)) == []
    return body


@cache
def sdk_type(wire):
    if wire == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif wire == "openai":
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsStreaming as Params,
        )
    else:
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsStreaming as Params,
        )
    return TypeAdapter(Params)


def exhaust(value):
    """Pydantic checks an `Iterable` only as it is consumed."""
    if isinstance(value, dict):
        return {key: exhaust(inner) for key, inner in value.items()}
    return [exhaust(inner) for inner in value] if isinstance(value, list | Iterator) else value


def check_with_sdk(wire, body):
    # Unknown fields are dropped, which the comparison notices.
    if exhaust(sdk_type(wire).validate_python(body)) != body:
        raise ValueError("the SDK does not know some field")


def read_result(reply):
    return ToolResultsItem(tuple(ToolResult(call.id, "text") for call in reply.item.calls))


async def test_bodies_match_the_vendors_types(connect, wire):
    # OpenAI's own Chat Completions has no reasoning field.
    thought = [] if wire == "openai-chat" else [Reasoning("Hm.")]
    script = [[*thought, Text("Looking."), ToolCall("read", {"path": "a"})]]
    client = connect(wire, script)
    reply = await client.ask(UserItem("See", images=(PNG,), attachments=(PDF, NOTES)), tools=TOOLS)
    result = ToolResult(reply.item.calls[0].id, "", True, images=(PNG,), attachments=(PDF,))
    plain = AssistantItem((TextBlock("Done."),))
    items = [*client.items, ToolResultsItem((result,)), plain, UserItem("Thanks")]
    for level in REASONING_LEVELS:
        body = body_of(builder(wire), items, reasoning=level, cache_key="s1", max_tokens=9000)
        check_with_sdk(wire, body)
    text = json.dumps(body)
    assert (text.count(PNG.data), text.count(PDF.data), text.count(NOTES.text)) == (2, 2, 1)
    assert ("Hm." in text) == bool(thought)


@pytest.mark.parametrize("fault", [('"image', '"picture'), ('"description"', '"about"')])
def test_the_type_check_finds_faults(wire, fault):
    text = json.dumps(body_of(builder(wire), [UserItem("See", images=(PNG,))]))
    check_with_sdk(wire, json.loads(text))
    with pytest.raises(ValueError):
        check_with_sdk(wire, json.loads(text.replace(*fault)))


texts = st.sampled_from(["", " \n", "words", "half \ud83d pair", "\u2028\x00é"])
ids = st.sampled_from(["a", "b", "", "functions.read:0", "x" * 99, "call00001", "\udc00"])
images = st.sampled_from([(), (PNG,), (Image("image/tiff", "AAAA"),)])
files = st.sampled_from([(), (PDF,), (NOTES,), (Attachment(),)])
makers = st.sampled_from([None, "anthropic", "openai", "openai-chat"])
opaque = st.sampled_from(
    [None, {"signature": "s"}, {"type": "reasoning", "encrypted_content": "e"}]
)
blocks = st.one_of(
    st.builds(TextBlock, texts),
    st.builds(ThinkingBlock, texts, provider=makers, opaque=opaque),
    st.builds(OpaqueBlock, provider=makers, opaque=opaque),
    st.builds(ToolUseBlock, ids, ids, st.dictionaries(texts, texts, max_size=1)),
)
results = st.builds(ToolResult, ids, texts, st.booleans(), images, files)
histories = st.lists(
    st.one_of(
        st.builds(SystemItem, texts),
        st.builds(UserItem, texts, images=images, attachments=files),
        st.builds(AssistantItem, st.lists(blocks, max_size=4).map(tuple)),
        st.builds(ToolResultsItem, st.lists(results, max_size=3).map(tuple)),
        st.just(UnknownItem()),
    ),
    max_size=10,
)


@given(items=histories, tools=st.sampled_from([(), TOOLS]), strict=st.booleans())
def test_any_history_makes_a_valid_request_on_every_wire(items, tools, strict):
    for wire in WIRES:
        body = body_of(builder(wire, strict_alternation=strict), items, tools)
        if not tools:
            assert not any(mark in json.dumps(body) for mark in ("tool_", "function_call"))
        if wire == "openai":
            continue
        roles = "".join(message["role"][0] for message in body["messages"]).removeprefix("s")
        assert roles[0] == "u" and roles[-1] != "a" and "aa" not in roles
        assert not strict or ("uu" not in roles and "tu" not in roles)


@given(earlier=histories, later=histories, other=histories, strict=st.booleans())
def test_a_body_extends_the_one_before_whatever_was_cached(earlier, later, other, strict):
    longer = [*earlier, AssistantItem((TextBlock("Reply."),)), *later]
    for wire in WIRES:
        bodies = builder(wire, strict_alternation=strict)
        first = bodies.build(Request(earlier, TOOLS))
        bodies.build(Request([*earlier[:3], *other], TOOLS))
        second = bodies.build(Request(longer, TOOLS))
        assert second.data.startswith(first.data.removesuffix(b"]}"))
        assert second == builder(wire, strict_alternation=strict).build(Request(longer, TOOLS))


searching = st.builds(
    OpaqueBlock,
    provider=st.just("anthropic"),
    opaque=st.fixed_dictionaries({"type": st.sampled_from([CALL, RESULT]), "id": st.just("s")}),
)
searches = st.builds(AssistantItem, st.lists(blocks | searching, max_size=3).map(tuple))


@given(
    parts=st.lists(histories | st.lists(searches, max_size=2), max_size=5),
    rules=st.builds(Rules, st.booleans(), st.booleans(), st.booleans(), makers),
)
def test_repairing_in_steps_gives_what_repairing_at_once_does(parts, rules):
    items, stepwise = [], Repairer(rules)
    for item in chain(*parts):
        items.append(item)
        with patch.object(repair, "_last_cut", lambda _, start: start):
            at_once = Repairer(rules).repair(items)
        assert stepwise.repair(items) == at_once


def test_only_new_messages_are_encoded(wire, monkeypatch):
    call = AssistantItem((ToolUseBlock("a", "read", {}),))
    items = [UserItem("Hi"), call, ToolResultsItem((ToolResult("a", "text"),))]
    bodies, encoded, encode = builder(wire), [], WIRES[wire].messages
    body_of(bodies, items)
    monkeypatch.setattr(WIRES[wire], "messages", lambda *a: encoded.append(a[1]) or encode(*a))
    body_of(bodies, [*items, UserItem("More")])
    assert encoded == [UserItem("More")]


def test_results_follow_their_calls_and_steers_follow_the_results():
    calls = AssistantItem(tuple(ToolUseBlock(id, "read", {}) for id in "aab"))
    answers = ToolResultsItem(
        (ToolResult("x", "stray"), ToolResult("a", "1"), ToolResult("a", "2"))
    )
    items = [UserItem("Go"), calls, UserItem("Steer"), answers, UserItem("Queued")]
    messages = body_of(builder("openai-chat", strict_alternation=True), items)["messages"]
    first, second, missing, _bridge, user = (message["content"] for message in messages[2:])
    assert (first, second, user) == ("1", "2", "Steer\n\nQueued")
    assert "unknown" in missing


@pytest.mark.parametrize("blocks", [(), (TextBlock(" "),), (ThinkingBlock("Hm."),)])
def test_empty_turns_never_reach_the_server(wire, blocks):
    items = [UserItem("One"), AssistantItem(blocks), UserItem("Two")]
    assert "assistant" not in json.dumps(body_of(builder(wire), items))


async def test_reasoning_goes_back_to_its_maker_alone_even_after_a_restart(connect, wire):
    client = connect(wire, [[Reasoning("Secret plan."), ToolCall("read", {})]])
    reply = await client.ask()
    logged = msgspec.json.encode([*client.items, read_result(reply)])
    for provider in WIRES:
        resumed = connect(provider, ["Done."])
        resumed.items = msgspec.json.decode(logged, type=list[Item])
        await resumed.ask()
        assert resumed.sent.mentions("Secret plan.") == (provider == wire)
        assert resumed.sent.mentions("signed") == (provider == wire == "anthropic")
        assert resumed.sent.mentions("sealed") == (provider == wire == "openai")


@pytest.mark.parametrize("change", ["tools", "system", "history"])
async def test_signed_reasoning_is_replayed_only_after_its_own_prefix(connect, change):
    replies = [[Reasoning(f"Thought {n}"), Text("Yes.")] for n in range(4)]
    client = connect("anthropic", replies)
    await client.ask()
    await client.ask(UserItem("Two"))
    assert client.sent.mentions("Thought 0")
    options = {"tools": TOOLS * 2} if change == "tools" else {}
    if change == "system":
        client.items[0] = SystemItem("Be long.")
    elif change == "history":
        client.items[1] = UserItem("A summary.")
    await client.ask(UserItem("Three"), **options)
    assert not client.sent.mentions("Thought")
    await client.ask(UserItem("Four"), **options)
    assert client.sent.mentions("Thought 2") and not client.sent.mentions("Thought 1")


async def test_refused_reasoning_is_dropped_and_stays_dropped(connect):
    refusal = HttpError(400, body={"error": {"code": "invalid_encrypted_content"}})
    thought = [Reasoning("Old."), Text("Yes.")]
    client = connect("openai", lambda request: [refusal] if request.mentions("Old.") else thought)
    await client.ask()
    thought[0] = Reasoning("New.")
    await client.ask(UserItem("Two"))
    await client.ask(UserItem("Three"))
    assert len(client.server.requests) == 4 and client.sent.mentions("New.")


def test_media_that_the_model_cannot_take_become_a_note(wire):
    bodies = builder(wire, config=ModelConfig(images=False, pdfs=False))
    text = json.dumps(body_of(bodies, [UserItem("", images=(PNG,), attachments=(PDF,))]))
    assert PNG.data not in text and PDF.data not in text and "paper.pdf" in text


async def test_a_server_that_refuses_images_does_not_end_the_session(connect):
    refusal = [HttpError(500, "image input is not supported")]
    client = connect("openai-chat", lambda request: refusal if request.mentions("UE5H") else "Ok.")
    assert client.model.refuses("image/png") is None
    assert (await client.ask(UserItem("See", images=(PNG,)))).item.text == "Ok."
    assert "images = true" in client.model.refuses("image/png")


@pytest.mark.parametrize(
    "message",
    [
        "Could not process image",
        "messages.2.content.1.image.source.base64: image exceeds 5 MB maximum",
        "You uploaded an unsupported image. Please make sure your image is valid.",
    ],
)
async def test_a_damaged_image_is_left_out_and_the_others_stay(connect, wire, message):
    damaged, later = Image("image/png", "QkFE"), Image("image/png", "TkVX")
    client = connect(wire, lambda r: [HttpError(400, message)] if r.mentions("QkFE") else "Ok.")
    for image in (PNG, damaged, later):
        assert (await client.ask(UserItem("See", images=(image,)))).item.text == "Ok."
    assert len(client.server.requests) == 4
    assert all(map(client.sent.mentions, (PNG.data, later.data, "the server refused it")))


async def test_a_damaged_image_from_before_a_restart_is_left_out_too(connect):
    refusal = [HttpError(400, "Could not process image")]
    client = connect("anthropic", lambda r: refusal if r.mentions(PNG.data) else "Ok.")
    earlier = UserItem("See", images=(PNG,)), AssistantItem((TextBlock("Seen."),))
    assert (await client.ask(*earlier, UserItem("More"))).item.text == "Ok."


async def test_refusals_give_the_reason_and_config_overrides_them(connect):
    model = connect("openai-chat", []).model
    assert "PDFs" in model.refuses("application/pdf") and "PNG" in model.refuses("image/tiff")
    assert model.refuses("text/plain") is None
    assert not connect("openai-chat", [], settings={"pdfs": True}).model.refuses("application/PDF")


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("provider", "model", "level", "field", "expected"),
    [
        ("anthropic", "claude-sonnet-5-6", "default", "thinking", ADAPTIVE),
        ("anthropic", "claude-sonnet-5-6", "none", "output_config", {"effort": "low"}),
        ("anthropic", "claude-opus-4-6", "xhigh", "output_config", {"effort": "max"}),
        ("anthropic", "claude-haiku-4-5", "default", "thinking", None),
        (
            "anthropic",
            "claude-haiku-4-5",
            "low",
            "thinking",
            {"type": "enabled", "budget_tokens": 2048},
        ),
        ("openai", "gpt-6.2-sol", "minimal", "reasoning", {"summary": "auto", "effort": "low"}),
        ("openai", "gpt-6-luna", "none", "reasoning", {"summary": "auto", "effort": "none"}),
        ("openai", "gpt-4o", "high", "reasoning", None),
        ("openai-chat", "qwen3", "default", "reasoning_effort", None),
        ("openai-chat", "qwen3", "max", "reasoning_effort", "high"),
    ],
)
def test_reasoning_levels_are_clamped_to_the_model(provider, model, level, field, expected):
    body = body_of(builder(provider, model), [UserItem("Hi")], reasoning=level)
    check_with_sdk(provider, body)
    assert body.get(field) == expected


def test_cache_markers_are_set():
    items = [SystemItem("Be brief."), UserItem("Hi")]
    body = body_of(builder("anthropic"), items)
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}
    for wire in ("openai", "openai-chat"):
        assert body_of(builder(wire), items, cache_key="s1")["prompt_cache_key"] == "s1"


def test_gemini_is_told_not_to_check_another_models_calls():
    items = [UserItem("Go"), AssistantItem((ToolUseBlock("a", "read", {}),))]
    assert "thought_signature" in json.dumps(
        body_of(builder("openai-chat", provider="gemini"), items)
    )


async def test_config_adds_fields_and_caps_the_output(connect):
    settings = {"max_output_tokens": 500}
    client = connect("openai-chat", ["Ok."], settings=settings, extra_body={"top_k": 20})
    await client.ask(max_tokens=9000)
    assert (client.sent.body["top_k"], client.sent.body["max_tokens"]) == (20, 500)
