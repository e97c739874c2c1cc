"""The providers' own web search, on scripted streams that the vendors' SDK types accept."""

import json

import pytest
from pydantic import TypeAdapter

from engine.config.models import ProviderConfig
from engine.config.schema import Config
from engine.protocol.items import SystemItem, UserItem
from engine.protocol.stream import Notice
from engine.providers.model import ModelError
from engine.providers.search import offers_search
from engine.providers.table import endpoint_of
from kit.steps import HttpError, Raw

URL = "https://a.test/"
CALL = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "tides"}}
HIT = {"type": "web_search_result", "url": URL, "title": "A", "encrypted_content": "e"}
RESULT = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [HIT]}
CITATION = {"type": "web_search_result_location", "url": URL, "title": "A", "cited_text": "two"}
CITATION["encrypted_index"] = "i"
TEXTS = [
    {"type": "text", "text": "There are "},
    {"type": "text", "text": "two a day", "citations": [CITATION]},
    {"type": "text", "text": "."},
]
NOTE = {"type": "url_citation", "url": URL, "title": "A", "start_index": 0, "end_index": 3}
ACTION = {"type": "search", "query": "tides"}
ANSWER = {"type": "output_text", "text": "Two.", "annotations": [NOTE]}
OUTPUT = [
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"},
    {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": ACTION},
    {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [ANSWER]},
]


def raw(events):
    return [Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events))]


def anthropic(*blocks, stop="end_turn"):
    events = []
    for index, block in enumerate(blocks):
        deltas = [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
        if "text" in block:
            deltas.append({"type": "text_delta", "text": block["text"]})
            block = {"type": "text", "text": ""}
        elif "input" in block:
            text, block = json.dumps(block["input"]), block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in (text[:5], text[5:])]
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = [{"type": "message_delta", "delta": {"stop_reason": stop}}, {"type": "message_stop"}]
    return raw(events + ending)


def openai():
    done = [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(OUTPUT)
    ]
    return raw([*done, {"type": "response.completed", "response": {}}])


def searching(wire):
    return anthropic(CALL, RESULT, *TEXTS) if wire == "anthropic" else openai()


def notices(client):
    return [notice.text for notice in client.deltas(Notice)]


async def test_anthropic_searches_are_shown_and_replayed_unchanged(connect):
    from anthropic.types import ContentBlock, WebSearchTool20250305Param

    client = connect("anthropic", [searching("anthropic"), "Yes."], web_search=True)
    assert (await client.ask()).item.text == "There are two a day."
    assert notices(client) == ["Searched the web for tides", f"Sources: {URL}"]
    await client.ask(UserItem("Sure?"))
    body = client.sent.body
    assert body["messages"][1]["content"] == [CALL, RESULT, *TEXTS]
    TypeAdapter(list[ContentBlock]).validate_python(body["messages"][1]["content"])
    tool = body["tools"][-1]
    assert TypeAdapter(WebSearchTool20250305Param).validate_python(tool) == tool


async def test_openai_searches_are_shown_and_replayed_unchanged(connect):
    from openai.types.responses import ResponseOutputItem, WebSearchToolParam

    client = connect("openai", [openai(), "Yes."], web_search=True)
    await client.ask()
    assert notices(client) == ["Searched the web for tides"]
    await client.ask(UserItem("Sure?"))
    assert client.sent.body["input"][1:4] == OUTPUT
    TypeAdapter(list[ResponseOutputItem]).validate_python(OUTPUT)
    TypeAdapter(WebSearchToolParam).validate_python(client.sent.body["tools"][-1])


@pytest.fixture
async def paused(connect):
    script = [anthropic(CALL, stop="pause_turn"), anthropic(RESULT, *TEXTS), "Yes."]
    client = connect("anthropic", script, web_search=True)
    assert (await client.ask()).stop == "pause"
    return client


async def test_a_pause_is_sent_back_with_nothing_after_it(paused):
    await paused.ask()
    assert paused.sent.body["messages"][-1] == {"role": "assistant", "content": [CALL]}
    await paused.ask(UserItem("Sure?"))
    assert paused.sent.raw.startswith(paused.server.requests[1].raw[:-2])
    assert paused.sent.body["messages"][2]["content"] == [RESULT, *TEXTS]


@pytest.mark.parametrize("change", ["interrupted", "new system text"])
async def test_a_search_that_cannot_go_on_is_left_out(paused, change):
    if change == "interrupted":
        paused.items.append(UserItem("Never mind"))
    else:
        paused.items[0] = SystemItem("Be long.")
    await paused.ask()
    assert [message["role"] for message in paused.sent.body["messages"]] == ["user", "user"]


@pytest.mark.parametrize("maker", ["anthropic", "openai"])
async def test_only_the_text_goes_where_search_is_not_on_offer(connect, maker, wire):
    first = connect(maker, [searching(maker)], web_search=True)
    reply = await first.ask()
    second = connect(wire, ["Yes."], web_search=True)
    await second.ask(reply.item, UserItem("Sure?"), **({"tools": ()} if wire == maker else {}))
    assert second.sent.mentions(reply.item.text) and not second.sent.mentions("tides")
    assert not second.sent.mentions("encrypted") and not second.sent.mentions(URL)
    assert wire != maker or not second.sent.mentions("web_search")


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
async def test_a_refused_tool_is_dropped_once(connect, provider):
    refusal = [HttpError(400, "Web search is not enabled for this organization")]
    client = connect(provider, [refusal, "Fine.", refusal], web_search=True)
    assert (await client.ask(retries=0)).item.text == "Fine."
    with pytest.raises(ModelError):
        await client.ask(UserItem("More"))
    assert [r.mentions("web_search") for r in client.server.requests] == [True, False, False]


def test_search_is_on_by_default_only_at_the_vendors_address():
    def offered(name, url=None, **options):
        config = Config(providers={name: ProviderConfig(**options)})
        return offers_search(endpoint_of(name, config, {}, url))  # nothing is contacted

    assert offered("anthropic") and offered("openai")
    assert not offered("openai", web_search=False) and not offered("openai-chat", web_search=True)
    assert not offered("anthropic", URL) and offered("anthropic", URL, web_search=True)


def searcher(home, wire, more=""):
    model = f"{wire}/fake-model"
    prices = f'[models."{model}"]\nprice = {{input = 0, output = 0}}\n'
    (home / "config.toml").write_text(f"[providers.{wire}]\nweb_search = true\n{prices}{more}")
    return model


@pytest.mark.parametrize("wire", ["anthropic", "openai"])
async def test_a_search_adds_its_fee_to_the_cost(chat, home, wire):
    session = await chat([searching(wire)], model=searcher(home, wire))
    await session.say("Tides?")
    assert session.state.cost == 0.01


HOOK = "[[hooks]]\nevent = 'pre_tool'\ncommand = 'exit 2'\n"


@pytest.mark.parametrize("wire", ["anthropic", "openai"])
@pytest.mark.parametrize(
    ("guard", "offered"),
    [
        ("[permissions]\ndeny = ['web_search']", False),
        ("[permissions]\ndeny = ['WebSearch']\nallow = ['web_search']", False),
        ("[permissions]\nask = ['web_*']", False),
        ("[permissions]\ndeny = ['web_fetch']", True),
        (HOOK, False),
        (f"{HOOK}matcher = 'bash'", True),
        (f"{HOOK}[permissions]\nallow = ['web_search']", True),
    ],
)
async def test_a_guard_of_search_withholds_it(chat, home, wire, guard, offered):
    session = await chat([searching(wire), "Yes."], model=searcher(home, wire))
    await session.say("Tides?")
    searcher(home, wire, guard)
    await session.say("Sure?")
    assert [request.mentions("web_search") for request in session.requests] == [True, offered]
    assert offered != any("search is off" in notice.text for notice in session.all(Notice))
