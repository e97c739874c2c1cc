import asyncio
import re
import threading

import pytest

from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import settings as s
from engine.protocol import stream
from engine.protocol.items import Todo
from engine.protocol.views import APPROVE_PLAN
from kit.sessions import WIRES, assert_each_extends_the_last, last_text, summarising, texts, until
from kit.steps import HttpError, Reasoning, Stall, Text, ToolCall

LONG = "lorem ipsum " * 400
TOO_LONG = [HttpError(400, "This model's maximum context length is 8000 tokens.")]


def model(summary="The summary.", replies=(), limit=None):
    replies = list(replies)

    def script(request):
        if limit and len(request.raw) > limit:
            return TOO_LONG
        if summarising(request):
            return summary() if callable(summary) else summary
        return replies.pop(0) if replies else [Reasoning("Hm."), Text(LONG)]

    return script


async def talk(session, turns):
    for number in range(turns):
        await session.say(f"message {number}")


@pytest.mark.parametrize("wire", WIRES)
async def test_it_compacts_before_the_window_fills(chat, wire):
    session = await chat(model(), model=wire)
    session.send(c.Set(1, s.ContextWindow(8000)))
    await talk(session, 12)
    assert {each.source for each in session.all(ev.CompactionStarted)} == {"auto"}
    assert max(len(request.raw) for request in session.requests) < 8000 * 4
    assert not session.all(stream.Failed) and session.requests[-1].mentions("The summary.")
    shown = (await session.query(q.DisplayTailQuery()))["entries"]
    assert all(f"'message {number}'" in str(shown) for number in range(12))


async def test_rules_goal_and_todos_outlive_a_forgetful_summary(chat, project):
    (project / "AGENTS.md").write_text("Never use tabs.")
    session = await chat(model(summary="Stuff happened."))
    await session.say("the goal")
    todos = [Todo(f"step {n}", "completed" if n < 3 else "pending") for n in range(5)]
    await talk(session, 2)
    await session.do(c.SetTodos(tuple(todos)), c.Compact("the parser"))
    assert session.requests[-1].mentions("the parser")
    await session.say("go on")
    request = next(each for each in session.requests if each.mentions("go on"))
    for text in ("Never use tabs.", "the goal", "message 1", "[x] step 2", "[ ] step 3"):
        assert request.mentions(text)
    assert not request.mentions("message 0")


async def test_an_oversized_result_is_summarised_until_it_fits(chat, project):
    (project / "big").write_text("a line of text in a big file\n" * 1000)
    script = model(replies=[[ToolCall("read", {"path": "big"})], "It fits."], limit=20_000)
    session = await chat(script)
    await session.say("read it")
    assert [each.source for each in session.all(ev.CompactionStarted)] == ["overflow"]
    assert session.all(stream.Done) == [stream.Done("It fits.")]


async def test_a_history_larger_than_the_window_is_summarised_in_pieces(chat):
    session = await chat(model())
    await talk(session, 10)
    session.server.script = model(limit=12_000)
    await session.do(c.Compact())
    assert session.all(ev.CompactionApplied)
    read = [each for each in session.requests if summarising(each) and len(each.raw) <= 12_000]
    assert all(any(each.mentions(f"message {n}") for each in read) for n in range(7))


async def test_what_can_never_fit_is_named(chat):
    session = await chat(model(limit=1000))
    await session.say("hi")
    assert "largest part is the tools" in session.all(stream.Failed)[0].message
    assert len(session.requests) == 1 and not session.entries(e.Compacted)


async def test_a_failed_manual_summary_changes_nothing(chat):
    session = await chat(model(summary=[HttpError(400, "no")]))
    await talk(session, 3)
    before = list(session.items)
    await session.do(c.Compact(), c.Submit("queued"))
    assert session.all(ev.CompactionFailed) and session.items[: len(before)] == before
    assert [text for _, text in texts(session.requests[-1])].count("queued") == 1


async def test_a_failed_automatic_summary_loses_nothing_while_the_history_fits(chat):
    session = await chat(model(summary=[HttpError(400, "no")]))
    await talk(session, 5)
    used = (await session.query(q.ContextAssessmentQuery()))["tokens"]
    session.server.script = model(
        [HttpError(400, "no")], [[ToolCall("read", {"path": "."})], "Ok."]
    )
    await session.do(c.Set(1, s.ContextWindow(int(used / 0.82))), c.Submit("more"))
    assert len(session.all(ev.CompactionFailed)) == 1 and not session.entries(e.Compacted)
    assert session.requests[-1].mentions("message 1") and session.items[-1].text == "Ok."


async def test_a_history_that_cannot_fit_or_be_summarised_is_called_lost(chat):
    session = await chat(model(summary=[HttpError(400, "no way")]))
    await talk(session, 5)
    await session.do(c.Set(1, s.ContextWindow(7000)), c.Submit("more"))
    [entry] = session.entries(e.Compacted)
    assert entry.degraded and "dropped" in entry.title
    assert re.search("dropped.*no way", session.all(ev.SystemNotice)[-1].text)
    assert session.requests[-1].mentions("was dropped") and len(session.all(stream.Done)) == 6


async def test_a_summary_that_streams_for_minutes_is_waited_for(chat, monkeypatch):
    session = await chat(model(summary=[Text("The slow summary.", size=2, rate=20)]))
    await talk(session, 5)
    session.send(c.Set(1, s.ContextWindow(7000)), c.Submit("more"))
    loop = asyncio.get_running_loop()
    asked, clock = await until(lambda: [*filter(summarising, session.requests)]), loop.time
    with monkeypatch.context() as patch:  # Each piece takes 25 s of the session's time.
        patch.setattr(loop, "time", lambda: clock() + 25 * len(asked[0].chunks))
        await asyncio.to_thread(asked[0].done.wait)
    await session.next(ev.Idle)
    assert len(asked[0].chunks) > 7 and session.requests[-1].mentions("The slow summary.")


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("how", ["manual", "auto", "resumed"])
async def test_its_request_extends_the_last(chat, wire, how):
    session = first = await chat(model(), model=wire)
    await talk(session, 4)
    if how == "resumed":
        await first.end()
        session = await chat(first.server, resume=first.id, model=wire)
    window = int((await session.query(q.ContextAssessmentQuery()))["tokens"] / 0.85)
    automatic = (c.Set(1, s.ContextWindow(window)), c.Submit("a new prompt"))
    await session.do(*(automatic if how == "auto" else [c.Compact()]))
    assert_each_extends_the_last(session.requests[:5])
    assert summarising(session.requests[4]) and not session.requests[4].mentions("a new prompt")
    assert session.all(ev.CompactionApplied)


async def test_a_model_that_calls_a_tool_instead_is_given_the_transcript(chat):
    def summary():
        offered = session.requests[-1].body.get("tools")
        return [Text("First,"), ToolCall("read", {"path": "."})] if offered else "The summary."

    session = await chat(model(summary))
    await talk(session, 4)
    await session.do(c.Compact())
    assert "The summary." in session.items[1].text and not session.entries(e.ToolStarted)


async def test_what_is_in_force_or_running_outlives_two_forgetful_summaries(chat, home, project):
    (skill := project / ".tiller/skills/tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Tidies\n---\nSKILL WORDS")
    for name in ("a.py", "b.py", "later-denied"):
        (project / name).write_text(f"text of {name}\n")
    calls = [
        ToolCall("load_skill", {"skill": "tidy"}),
        ToolCall("bash", {"command": "sleep 61", "background": True}),
        ToolCall("subagent_start", {"task": "Count the sheep"}),
        ToolCall("read", {"path": "later-denied"}),
        ToolCall("read", {"path": "a.py"}),
        ToolCall("edit", {"path": "b.py", "old_string": "text", "new_string": "new text"}),
    ]
    own = model("Stuff happened.", ["PLAN WORDS", calls])
    session = await chat(
        lambda r: [Stall(60)] if r.mentions("You are a subagent") else own(r),
        mode="bypass",
        trust=True,
    )
    session.send(c.SetMode("plan"), c.Submit("the goal"))
    await session.do(c.Answer((await session.next(ev.PromptRaised)).request.id, APPROVE_PLAN))
    await until(lambda: not session.actor.session.running.busy)
    (home / "config.toml").write_text('[permissions]\ndeny = ["read(later-denied)"]')
    for _ in range(2):
        await talk(session, 4)
        await session.do(c.Compact())
    await session.say("go on")
    [row], sent = await session.query(q.SubagentRowsQuery()), session.requests[-1]
    in_hand = ("b.py (changed)", "a.py (read)", "new text of b.py")
    for text in ("PLAN WORDS", "SKILL WORDS", "sleep 61", row["handle_id"], *in_hand):
        assert sent.raw.count(text.encode()) == 1, text
    in_hand = next(text for _, text in texts(sent) if "new text of b.py" in text)
    assert in_hand.endswith("</file>\n</tiller-reminder>")
    assert not sent.mentions("later-denied") and not sent.mentions("tool_call_id")


async def test_the_model_can_search_what_was_summarised(chat):
    search = [ToolCall("search_history", {"query": "PORT gateway"})]
    session = await chat(model(replies=[[ToolCall("bash", {"command": "echo gateway port 4711"})]]))
    await session.do(c.RunShell("echo gateway port 9999", private=True))
    await talk(session, 4)
    assert not session.requests[-1].mentions("search_history")
    await session.do(c.Compact())
    session.server.script = model(replies=[search, search])
    await session.say("which was it?")
    before, found, again = session.requests[-3:]
    assert not before.mentions("4711") and not found.mentions("9999")
    assert last_text(found) == last_text(again)
    number = re.search(
        r"message (\d+), from the result of bash]\ngateway port 4711", last_text(found)
    )[1]
    session.server.script = model(
        replies=[[ToolCall("search_history", {"query": "", "message": number})]]
    )
    await session.say("all of it")
    assert last_text(session.requests[-1]).startswith("From the result of bash:\ngateway")


async def test_text_typed_around_a_summary_arrives_once_and_in_order(chat):
    release = threading.Event()
    session = await chat(model(summary=lambda: release.wait(30) and "The summary."))
    await talk(session, 5)
    session.send(c.Set(1, s.ContextWindow(8000)), c.Submit("just before"))
    await session.next(ev.CompactionStarted)
    await session.settle(c.Submit("during"), c.SetDraft("half typed"))
    assert session.all(ev.Steered) == [ev.Steered("during", delivered=False)]
    assert session.entries(e.MessageQueued)
    release.set()
    await session.next(ev.Idle)
    assert [text for _, text in texts(session.requests[-1])][-2:] == ["just before", "during"]
    assert session.actor.session.draft.text == "half typed"


async def test_a_summary_can_be_cancelled(chat):
    session = await chat(model(summary=[Stall(60)]))
    await talk(session, 3)
    session.send(c.Compact(), c.Submit("waiting"))
    await until(lambda: summarising(session.requests[-1]))
    await session.do(c.Cancel())
    assert session.all(ev.CompactionCancelled) and not session.entries(e.Compacted)
    assert session.all(ev.Dequeued) == [ev.Dequeued("waiting")]


async def test_a_resumed_session_sends_what_it_would_have_sent(chat):
    first = await chat(model(), model="anthropic/fake-model")
    for _ in range(3):
        await talk(first, 2)
        await first.do(c.Compact())
    await first.settle(c.SetTodos((Todo("changed", "completed"),)))
    copy = await chat(first.server, resume=first.id, fork=True, model="anthropic/fake-model")
    await first.say("next")
    await copy.say("next")
    assert len(first.entries(e.Compacted)) == 3 and copy.state.todos == first.state.todos
    assert first.requests[-1].body == first.requests[-2].body


async def test_the_context_report_adds_up(chat, project):
    (project / "AGENTS.md").write_text("A rule. " * 100)
    session = await chat(model(replies=[[ToolCall("read", {"path": "AGENTS.md"})]]))
    await session.say("go")
    parts = (await session.query(q.ContextReportQuery()))["parts"]
    used = (await session.query(q.ContextAssessmentQuery()))["tokens"]
    assert all(parts.values()) and sum(parts.values()) == pytest.approx(used, abs=3)
