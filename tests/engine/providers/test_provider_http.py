"""Retries, limits and failures, over real connections."""

import asyncio
import json
import socket
from pathlib import Path

import pytest

from engine.config.schema import Config
from engine.protocol import stream
from engine.protocol.items import ToolResult, ToolResultsItem, UserItem
from engine.providers.keys import store_key
from engine.providers.model import ContextOverflow, ModelError, Request
from engine.providers.registry import open_model
from kit.steps import Cut, HttpError, Raw, Stall, Text, ToolCall

pytestmark = pytest.mark.usefixtures("no_backoff")

OVERFLOW = json.loads((Path(__file__).parents[2] / "recorded/xllamacpp-overflow.json").read_text())
STREAM_ERROR = Raw('data: {"type":"error","error":{"type":"api_error","message":"Broke"}}\n\n')


def events(*data):
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in data))


def shown(client):
    text = ""
    for delta in client.deltas():
        text = "" if isinstance(delta, stream.Retrying) else text + delta.text
    return text


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@pytest.mark.parametrize(
    "failure",
    [
        [Text("A few words"), Cut()],
        [Text("A few words"), STREAM_ERROR],
        [Text("A few words"), Raw("data: {broken\n\n")],
        [Raw(": nothing but a comment\n\n")],
        [Raw("data: [DONE]\n\n")],
        [HttpError(529)],
    ],
    ids=["cut", "error", "garbled", "unfinished", "empty", "overloaded"],
)
async def test_a_failed_attempt_is_retried_a_bounded_number_of_times(connect, wire, failure):
    client = connect(wire, [failure, "Whole.", failure, failure, failure])
    assert (await client.ask()).item.text == shown(client) == "Whole."
    with pytest.raises(ModelError, match="/model"):
        await client.ask(UserItem("Again"), retries=2)
    assert [(r.attempt, r.of) for r in client.deltas(stream.Retrying)] == [(1, 3), (1, 2), (2, 2)]
    assert len(client.server.requests) == 5


async def test_keep_alives_do_not_hide_a_stall(connect, wire):
    pings = [Raw(': ping\n\ndata: {"type":"ping"}\n\n'), Stall(0.02)] * 5000
    client = connect(wire, [[Text("Two tokens"), *pings]], idle_timeout=0.1)
    with pytest.raises(ModelError, match=r"stalled for 0\.1 s \(idle_timeout"):
        await client.ask(retries=0)
    assert shown(client) == "Two tokens"


async def test_the_first_token_has_a_limit_of_its_own(connect):
    slow = [
        Raw(": wait\n\n"),
        Stall(0.5),
        events({"choices": [{"delta": {"content": "Late."}, "finish_reason": "stop"}]}),
    ]
    assert (await connect("openai-chat", [slow], idle_timeout=0.1).ask()).item.text == "Late."
    with pytest.raises(ModelError, match="first_token_timeout"):
        await connect("openai-chat", [[Stall(60)]], first_token_timeout=0.1).ask(retries=0)


async def test_a_server_that_lingers_after_its_last_event_does_not_hold_the_reply(connect):
    last = events({"choices": [{"delta": {"content": "Done."}}]})
    client = connect("openai-chat", [[last, Raw("data: [DONE]\n\n"), Stall(600)]])
    assert (await client.ask()).item.text == "Done."


@pytest.mark.parametrize("text", ["", "x" * 2000], ids=["waiting", "streaming"])
async def test_cancelling_closes_the_connection(connect, wire, text):
    client = connect(wire, [[*([Text(text, rate=2000)] if text else []), Stall(600)], "Next."])
    turn = asyncio.create_task(client.ask())
    await until(lambda: client.server.requests and shown(client) == text)
    turn.cancel()
    await until(lambda: client.sent.disconnected)
    assert turn.cancelled()
    assert (await client.ask()).item.text == "Next."


async def test_a_fast_stream_arrives_whole_in_fewer_batches(connect, wire):
    text = "".join(f"word {n:010} " for n in range(500))
    client = connect(wire, [[Text(text, size=16, rate=1000)]])
    await client.ask()
    assert shown(client) == text
    assert len(client.batches) < 250 and all(len(batch) == 1 for batch in client.batches)


async def test_a_short_wait_is_announced_and_can_be_cancelled(connect):
    client = connect("openai", [[HttpError(429, "Slow down", {"Retry-After": "50"})]])
    turn = asyncio.create_task(client.ask())
    await until(client.deltas)
    assert client.deltas() == [stream.Retrying(1, 3, 50, "Slow down (HTTP 429)")]
    turn.cancel()
    await until(turn.cancelled)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (HttpError(429, "Come back later", {"Retry-After": "86400"}), "later.*24h 00m.*/model"),
        (HttpError(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), r"\dh "),
        (HttpError(429, body={"error": {"code": "insufficient_quota"}}), "out of quota"),
        (HttpError(500, "No use", {"x-should-retry": "false"}), "No use"),
        (HttpError(401, "Bad key sk-secret-1"), r"Bad key \[key\].*OPENAI_API_KEY.*/login"),
        (HttpError(404, "No such model"), "openai/fake-model was not found at http.*/model"),
        (HttpError(302, headers={"Location": "/elsewhere"}), "redirects to /elsewhere"),
        (HttpError(400, "Odd \ud800 field"), "Odd \ufffd field"),
        (HttpError(200, body={"choices": []}), "does not stream"),
    ],
)
async def test_hopeless_failures_stop_at_once_with_the_way_out(connect, error, message):
    client = connect("openai", [[error]], environ={"OPENAI_API_KEY": "sk-secret-1"})
    with pytest.raises(ModelError, match=message):
        await client.ask()
    assert len(client.server.requests) == 1 and not client.deltas()


@pytest.mark.parametrize(
    ("error", "window"),
    [
        (HttpError(400, "prompt is too long: 250000 tokens > 200000 maximum"), 200_000),
        (HttpError(400, "This model's maximum context length is 8192 tokens."), 8192),
        (HttpError(400, body={"error": {"code": "context_length_exceeded"}}), None),
        (HttpError(400, body=OVERFLOW), 4096),
        (HttpError(413), None),
        (events({"type": "error", "error": {"code": "context_length_exceeded"}}), None),
    ],
)
async def test_overflow_is_recognised_and_teaches_the_window(connect, wire, error, window):
    client = connect(wire, [[error]])
    with pytest.raises(ContextOverflow) as raised:
        await client.ask()
    assert (raised.value.window, client.model.context_window) == (window, window or 128_000)


async def test_an_unreachable_server_is_named():
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unserved.getsockname()[1]}/v1"
        model = open_model("openai-chat/m", Config(), {}, url)
        await model.prepare(print)
        await model.warm(Request([]))
        with pytest.raises(ModelError, match=f"Cannot reach {url}.*running"):
            await model.complete(Request([UserItem("Hi")], retries=0), print)
        await model.aclose()


async def test_cut_off_arguments_are_replayed_as_valid_json(connect, wire):
    client = connect(wire, [[ToolCall("write", '{"content": "half')], "Sorry."])
    [call] = (await client.ask()).item.calls
    await client.ask(ToolResultsItem((ToolResult(call.id, call.problem, True),)))
    assert not client.sent.mentions("half")


async def test_signatures_on_chat_calls_go_back_unchanged(connect):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    detail = {"type": "reasoning.text", "index": 0}
    deltas = [
        {"reasoning_details": [detail | {"text": "One "}]},
        {"reasoning_details": [detail | {"text": "two", "signature": "s"}]},
        {"tool_calls": [{"id": "a", "function": {"name": "read", "arguments": "{}"}, **signed}]},
    ]
    reply = events(*({"choices": [{"delta": delta}]} for delta in deltas))
    client = connect("gemini", [[reply, Raw("data: [DONE]")], "Done."])
    await client.ask()
    await client.ask()
    replayed = client.sent.body["messages"][2]
    assert replayed["tool_calls"][0]["extra_content"] == signed["extra_content"]
    assert replayed["reasoning_details"] == [detail | {"text": "One two", "signature": "s"}]


async def test_a_missing_key_is_named_and_a_stored_one_takes_effect(connect):
    client = connect("work", ["Hello."], api_key_env="WORK_KEY")
    with pytest.raises(ModelError, match=r"WORK_KEY.*/login"):
        await client.model.prepare(print)
    store_key("work", " sk-new\r\n")
    await client.ask()
    assert client.sent.headers["authorization"] == "Bearer sk-new"


async def test_a_stored_key_replaces_a_refused_one(connect):
    client = connect("anthropic", [[HttpError(401)], "In."], environ={"ANTHROPIC_API_KEY": "old"})
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY"):
        await client.ask()
    store_key("anthropic", "new")
    await client.ask()
    sent = [request.headers["authorization"] for request in client.server.requests]
    assert sent == ["Bearer old", "Bearer new"]


@pytest.mark.parametrize("key", ["a\nX-Evil: 1", "clé"])
async def test_a_key_that_cannot_be_a_header_is_not_sent(connect, key):
    client = connect("openai", [], environ={"OPENAI_API_KEY": key})
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        await client.ask()
    assert not client.server.requests


@pytest.mark.parametrize(("keep_alive", "warmed", "used"), [(True, 1, 1), (False, 0, 2)])
async def test_warming_opens_the_connection_that_requests_use(connect, keep_alive, warmed, used):
    client = connect("openai-chat", ["One.", "Two."], keep_alive=keep_alive)
    await client.model.warm(Request(client.items))
    await until(lambda: client.server.connections == warmed)
    await client.ask()
    await client.ask(UserItem("Again"))
    assert client.server.connections == used
    assert "authorization" not in client.sent.headers


async def test_each_attempt_is_reported_without_its_content(connect, wire):
    lines = []
    client = connect(wire, [[HttpError(529)], [Stall(30)], "Fine."], first_token_timeout=1)
    await client.ask(on_http=lines.append)
    assert [line.split()[:3] + line.split()[4:] for line in lines] == [
        ["POST", client.sent.path, status, "ms"] for status in ("529", "unanswered", "200")
    ]
