"""How services end a reply, and what a session makes of that."""

import json

import pytest
from msgspec.structs import replace

from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import AssistantItem, TextBlock, ThinkingBlock, ToolSpec
from engine.providers import prices
from engine.providers.draft import Draft
from engine.providers.model import reply_cost
from engine.providers.price_lookup import _find
from engine.providers.printed_calls import printed_call
from engine.providers.wires.chat import ChatParser
from kit.sessions import summarising
from kit.steps import Cut, Raw, Reasoning, Text, ToolCall, Usage

pytestmark = pytest.mark.usefixtures("no_backoff")

CLAUDE = "anthropic/fake-model"
WRITE = ToolCall("write", {"path": "made", "content": "x"})


def events(*data):
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in data))


def stopped(reason, **more):
    delta = {"type": "message_delta", "delta": {"stop_reason": reason, **more}}
    return events(delta | {"usage": {"output_tokens": 7}}, {"type": "message_stop"})


def finished(reason, **more):
    chunk = {"choices": [{"delta": {}, "finish_reason": reason}], **more}
    return Raw(events(chunk).text + "data: [DONE]\n\n")


def incomplete(reason):
    response = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return events({"type": "response.incomplete", "response": response})


def outcome(session):
    (end,) = session.all(stream.Done | stream.Failed)
    return end


async def test_an_empty_end_is_nudged_once_and_every_token_counts(chat):
    used = Usage(100, 1)
    script = [[ToolCall("glob", {"pattern": "*"}), used], [used, Cut()], [used], [used]]
    session = await chat(script, model=CLAUDE)
    await session.say("Look")
    assert [r.mentions("reply was empty") for r in session.requests] == [False] * 3 + [True]
    assert outcome(session) == stream.Done("") and session.state.usage.input_tokens == 400


async def test_a_reply_that_is_cut_off_goes_on(chat):
    cut = stopped("max_tokens")
    session = await chat([[Reasoning("Hm"), cut], [Text("One, "), cut], "two."], model=CLAUDE)
    await session.say("Count")
    assert outcome(session) == stream.Done("One, two.")


DETAILS = {"type": "refusal", "category": "cyber", "explanation": "It could enable harm."}
PRINTED = '{"name": "write", "arguments": {"path": "made", "content": "x"}}'


@pytest.mark.parametrize(
    ("provider", "reply", "said", "requests"),
    [
        ("anthropic", [WRITE, stopped("refusal", stop_details=DETAILS)], "could enable harm", 1),
        ("anthropic", [WRITE, stopped("novel")], '"novel"', 1),
        ("anthropic", [Reasoning("Hm"), stopped("max_tokens")], "max_output_tokens", 3),
        ("anthropic", [], "empty, twice", 2),
        ("openai", [WRITE, incomplete("content_filter")], "declined", 1),
        ("openai", [Text("Half"), incomplete("max_messages")], "max_messages", 1),
        ("openai-chat", [finished("function_call_filter: MALFORMED_FUNCTION_CALL")], "MALF", 3),
        ("openai-chat", [WRITE, finished("content_filter: RECITATION")], "RECITATION", 1),
        ("openai-chat", [Text(PRINTED)], "--jinja", 1),
    ],
)
async def test_an_end_that_is_no_success_fails_and_runs_nothing(
    chat, project, provider, reply, said, requests
):
    session = await chat(lambda _: reply, model=f"{provider}/fake-model", mode="bypass")
    await session.say("Go")
    assert said in outcome(session).message and len(session.requests) == requests
    assert not (project / "made").exists() and not session.state.history.open_calls


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        (f"```json\n{PRINTED}\n```", True),
        (f"I will.\n<tool_call>\n{PRINTED}\n</tool_call>", True),
        ("<function=write>\n<parameter=path>", True),
        (f"A call looks like this: {PRINTED}", False),
        (f"Like this:\n```\n<tool_call>{PRINTED}\n```", False),
        (PRINTED.replace("write", "Ada"), False),
    ],
)
def test_a_printed_call_is_told_from_talk_of_one(text, is_call):
    found = printed_call(AssistantItem((TextBlock(text),)), [ToolSpec("write", "", {})])
    assert bool(found) == is_call


def parsed(*contents):
    parser = ChatParser(draft := Draft("x"))
    chunks = ({"choices": [{"delta": {"content": content}}]} for content in contents)
    parser.feed((events(*chunks).text + finished("stop").text).encode())
    item = draft.finish().item
    return "".join(b.thinking for b in item.blocks if isinstance(b, ThinkingBlock)), item.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n<think>a < b</think>\n\nUse <think>.", ("a < b", "Use <think>.")),
        ("<think>unfinished </th", ("unfinished </th", "")),
        (" <th", ("", " <th")),
        ("<table>", ("", "<table>")),
    ],
)
def test_thinking_between_tags_wherever_the_chunks_end(text, expected):
    assert {parsed(text[:at], text[at:]) for at in range(len(text))} == {expected}
    assert parsed(*text) == expected


def test_thinking_in_typed_parts():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    assert parsed([thought], [{"type": "text", "text": "Yes"}], ".") == ("Hm.", "Yes.")


async def test_hidden_thinking_and_a_stated_price_are_counted(connect):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115, "cost": 0.25}
    for provider, cost in (("openrouter", 0.25), ("gemini", None)):
        client = connect(provider, [[Text("Hi"), finished("stop", usage=usage)]])
        reply = await client.ask()
        assert (reply.usage.output_tokens, reply_cost(client.model, reply)) == (105, cost)


def test_windows_are_limits_on_input():
    names = ("gemini-pro-latest", "gpt-5.2", "claude-opus-5-6")
    windows = [_find(prices.Query(name, "")).context_window for name in names]
    assert windows == [1_048_576, 272_000, 1_000_000]


@pytest.mark.own_prices
@pytest.mark.parametrize(("config", "compacts"), [("", True), ("context_window = 900000", False)])
async def test_compaction_comes_before_the_price_doubles(chat, home, config, compacts):
    (home / "config.toml").write_text(config)
    query = prices.Query("gpt-6.2-sol", "")
    prices._save({query.key: replace(_find(query), looked_up=2e9)})
    long = [Text("word " * 30_000, size=10**6), Usage(200_000, 40_000)]
    session = await chat(lambda r: "Short." if summarising(r) else long, model="openai/gpt-6.2-sol")
    for text in ("One", "Two", "Three", "Four"):
        await session.say(text)
    assert bool(session.all(ev.CompactionApplied)) == compacts


@pytest.mark.parametrize(("reason", "stop"), [("length", "length"), ("abort", "unknown")])
def test_a_gateways_closing_stop_does_not_hide_a_bad_end(reason, stop):
    chunks = ({"choices": [{"delta": {}, "finish_reason": each}]} for each in (reason, "stop"))
    (parser := ChatParser(Draft("work"))).feed(events(*chunks).text.encode())
    assert parser.draft.finish().stop == stop


def test_a_flood_of_blank_lines_is_no_printed_call():
    item = AssistantItem((TextBlock("\n" * 300_000),))
    assert printed_call(item, [ToolSpec("read", "", {})]) is None
