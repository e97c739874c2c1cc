"""The stream parsers, with no I/O."""

import json
from functools import cache
from itertools import pairwise
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from engine.protocol import stream
from engine.protocol.items import AssistantItem, ToolUseBlock, Usage
from engine.providers.draft import Draft
from engine.providers.failures import Failure
from engine.providers.http_model import WIRES
from kit import steps, wires

RECORDED = sorted((Path(__file__).parents[2] / "recorded").glob("*.sse"))
ENCODERS = {"anthropic": wires.Messages, "openai": wires.Responses, "openai-chat": wires.Chat}
SCRIPT = [
    steps.Reasoning("Hm, 世界.", size=4),
    steps.Text("Line\u2028one 🎉\n\ndata: two", size=5),
    steps.ToolCall("read", {"path": "é"}, id="a"),
    steps.ToolCall("glob", {}, id="b"),
]


def parse(wire, *chunks, history=()):
    draft, deltas = Draft(wire, history), []
    parser = WIRES[wire].parser(draft)
    for chunk in chunks:
        parser.feed(chunk)
        deltas += draft.take_deltas()
    parser.close()
    assert draft.stop
    return draft.finish(), deltas


@cache
def scripted(wire):
    encoder = ENCODERS[wire](
        {"model": "m", "stream_options": {"include_usage": True}}, steps.Usage(9, 4)
    )
    text = encoder.start()
    for step in SCRIPT:
        whole = json.dumps(step.arguments) if isinstance(step, steps.ToolCall) else step.text
        text += encoder.open(step)
        text += "".join(encoder.delta(step, piece) for piece in steps.pieces(step, whole))
        text += encoder.close(step, whole)
    return (text + encoder.end()).encode()


def events_of(data):
    lines = [line for line in data.split(b"\n") if line.startswith(b"data: {")]
    return [json.loads(line[6:]) for line in lines]


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def chat(*deltas, finish="stop", **options):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    data = sse(*chunks, {"choices": [{"finish_reason": finish}]})
    return parse("openai-chat", data, **options)[0]


def call(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def test_a_stream_valid_by_the_vendors_types_is_read_in_full(wire):
    from anthropic.types import RawMessageStreamEvent
    from openai.types.chat import ChatCompletionChunk
    from openai.types.responses import ResponseStreamEvent

    kinds = {"anthropic": RawMessageStreamEvent, "openai": ResponseStreamEvent}
    adapter = TypeAdapter(kinds.get(wire, ChatCompletionChunk))
    events = [event for event in events_of(scripted(wire)) if event.get("type") != "ping"]
    # Written out again by the SDK, with a null for each optional field.
    typed = [adapter.validate_python(event).model_dump(mode="json") for event in events]
    for data in (scripted(wire), sse(*typed)):
        reply, deltas = parse(wire, data)
        assert (reply.item.blocks[0].thinking, reply.item.text) == (SCRIPT[0].text, SCRIPT[1].text)
        assert reply.usage == Usage(9, 4)
        calls = [(call.id, call.name, call.input) for call in reply.item.calls]
        assert calls == [("a", "read", {"path": "é"}), ("b", "glob", {})]
        assert deltas == [
            stream.Thinking(SCRIPT[0].text),
            stream.Text(SCRIPT[1].text),
            stream.ToolUseStart("a", "read"),
            stream.ToolUseDelta("a", '{"path": "\\u00e9"}'),
            stream.ToolUseStart("b", "glob"),
            stream.ToolUseDelta("b", "{}"),
        ]


@given(draw=st.data(), crlf=st.booleans(), bom=st.booleans())
def test_bytes_may_be_split_anywhere(draw, crlf, bom):
    for wire in WIRES:
        data = scripted(wire).replace(b"\n\n", b"\n\n: comment\n\n")
        data = b"\xef\xbb\xbf" * bom + (data.replace(b"\n", b"\r\n") if crlf else data)
        step = st.sampled_from([range(0, len(data), n) for n in (1, 2, 7)])
        cuts = sorted(draw.draw(st.lists(st.integers(0, len(data))) | step))
        reply, deltas = parse(wire, *(data[a:b] for a, b in pairwise([0, *cuts, len(data)])))
        assert reply == parse(wire, scripted(wire))[0]
        assert "".join(d.text for d in deltas if isinstance(d, stream.Text)) == reply.item.text


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_recorded_streams(path):
    wire = {"messages": "anthropic", "responses": "openai"}.get(
        path.stem.removesuffix("-tool").rpartition("-")[2], "openai-chat"
    )
    reply, _ = parse(wire, path.read_bytes())
    if path.stem.endswith("tool"):
        [made] = reply.item.calls
        assert (made.name, list(made.input), made.problem) == ("read_file", ["path"], None)
        assert (reply.usage.prompt_tokens, reply.usage.output_tokens) == (203, 33)
    else:
        assert reply.item.text == "The capital of France is Paris."
        assert (reply.usage.prompt_tokens, reply.usage.output_tokens) == (16, 8)


@pytest.mark.parametrize(
    "marks",
    [
        ({"id": "a", "index": 0}, {"id": "b", "index": 0}),
        ({"id": "a"}, {"id": "b"}),
        ({"id": "", "index": 0}, {"id": "", "index": 0}),
        ({}, {}),
        ({"id": "a", "index": 0}, {"id": "a", "index": 1}),
        ({"id": "a", "index": 0}, {"id": "a", "index": 0}),
        ({"id": "functions.read:0"}, {"id": "old"}),
    ],
)
def test_whole_calls_stay_apart_whatever_their_index_and_id(marks):
    history = [AssistantItem((ToolUseBlock("old", "read", {}),))]
    deltas = [call("read", f'{{"n": {n}}}', **mark) for n, mark in enumerate(marks)]
    first, second = chat(*deltas, history=history).item.calls
    assert (first.input, second.input) == ({"n": 0}, {"n": 1})
    assert len({first.id, second.id, "old", ""}) == 4 and (first.id + second.id).isalnum()


@pytest.mark.parametrize("key", ["index", "id"])
def test_pieces_of_two_calls_may_interleave(key):
    a, b = ({key: value} for value in ((0, 1) if key == "index" else "ab"))
    deltas = call("read", '{"a"', **a), call("read", '{"b"', **b)
    reply = chat(*deltas, call(None, ":1}", **a), call(None, ":2}", **b))
    assert [made.input for made in reply.item.calls] == [{"a": 1}, {"b": 2}]


def test_a_name_repeated_in_every_piece_is_one_call():
    reply = chat(*(call("read", piece, id="a", index=0) for piece in ('{"a":', '{"b":1}', "}")))
    assert [made.input for made in reply.item.calls] == [{"a": {"b": 1}}]


@pytest.mark.parametrize(
    ("arguments", "finish", "problem"),
    [
        ('{"content": "half', "length", "cut off"),
        ("", "length", "cut off"),
        ("{'a': 1}", "tool_calls", "not valid JSON"),
        ("[1]", "tool_calls", "JSON object"),
        pytest.param("[" * 100_000, "tool_calls", "not valid JSON", id="deep"),
    ],
)
def test_unusable_arguments_become_a_problem(arguments, finish, problem):
    [made] = chat(call("write", arguments, id="a"), finish=finish).item.calls
    assert made.input == {} and problem in made.problem


def test_surrogates_are_joined_or_replaced():
    pieces = [{"content": piece} for piece in ("\ud83c", "\udf89 \ud83c")]
    item = chat(*pieces, call("read", '{"a": "\\ud83c"}', id="a")).item
    assert (item.text, item.calls[0].input) == ("🎉 \ufffd", {"a": "\ufffd"})
    msgspec.json.encode(item)


def test_each_wire_reports_cached_tokens_apart():
    details = {"cached_tokens": 70, "cache_write_tokens": 20}
    chat_usage = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": details}
    responses = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": details}
    start = {"input_tokens": 10, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
    cut = {"incomplete_details": {"reason": "max_output_tokens"}}
    streams = {
        "openai-chat": [{"choices": [{"finish_reason": "length"}]}, {"usage": chat_usage}],
        "openai": [{"type": "response.incomplete", "response": {"usage": responses, **cut}}],
        "anthropic": [
            {"type": "message_start", "message": {"usage": start | {"output_tokens": 1}}},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "max_tokens"},
                "usage": {"output_tokens": 5},
            },
        ],
    }
    for wire, events in streams.items():
        reply, _ = parse(wire, sse(*events))
        assert (reply.usage, reply.stop) == (Usage(10, 5, 70, 20), "length")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@given(draw=st.data(), junk=json_values)
def test_a_wrong_value_anywhere_gives_a_failure_or_a_reply_that_can_be_logged(draw, junk):
    for wire in WIRES:
        events = events_of(scripted(wire))
        spots = list(places(events))
        holder, key = spots[draw.draw(st.integers(0, len(spots) - 1))]
        holder[key] = junk
        draft = Draft(wire)
        try:
            WIRES[wire].parser(draft).feed(sse(*events))
        except Failure:
            continue
        draft.take_deltas()
        msgspec.json.decode(msgspec.json.encode(draft.finish().item), type=AssistantItem)
