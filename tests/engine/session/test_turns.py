import json

import pytest

from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import settings as s
from engine.protocol import stream
from engine.protocol.items import Attachment, Todo, UserItem
from engine.protocol.views import ClientMeta
from kit.sessions import WIRES, last_text, texts, until
from kit.steps import Cut, HttpError, Reasoning, Stall, Text, ToolCall, Usage


def todos(*statuses):
    listed = [{"content": f"step {n}", "status": status} for n, status in enumerate(statuses)]
    return ToolCall("todo_write", {"todos": listed})


@pytest.mark.parametrize("model", WIRES)
async def test_a_turn_reads_a_file_and_answers(chat, project, model):
    (project / "a.txt").write_text("the secret is plum")
    script = [[Reasoning("Look."), ToolCall("read", {"path": "a.txt"})], "It is plum."]
    session = await chat(script, model=model)
    await session.say("What is the secret?")
    assert session.all(stream.Done) == [stream.Done("It is plum.")]
    assert session.requests[1].mentions("the secret is plum")
    numbered = [each.seq for each in session.envelopes[1:]]
    assert numbered == list(range(numbered[0], numbered[0] + len(numbered)))


async def test_the_provider_can_change_midway(chat, project):
    call = lambda: [Reasoning("Hm."), ToolCall("glob", {"pattern": "*"})]  # noqa: E731
    session = await chat([call(), "One.", call(), "Two.", call(), "Three."])
    for model in WIRES:
        await session.settle(c.Set(1, s.ModelSetting(model, session.server.url)))
        await session.say("go")
    paths = [request.path for request in session.requests[::2]]
    assert paths == ["/v1/chat/completions", "/v1/responses", "/v1/messages"]
    assert [done.text for done in session.all(stream.Done)] == ["One.", "Two.", "Three."]


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md", "agents.md"])
async def test_instructions_reach_the_model(chat, project, name):
    (project / name).write_bytes("\ufeffUse tabs, señor.\r\n".encode())
    session = await chat(["Yes."])
    await session.say("hi")
    assert ">\nUse tabs, señor.\n<" in session.requests[0].body["messages"][0]["content"]


async def test_both_instruction_files_are_read_and_can_be_reloaded(chat, project):
    (project / "AGENTS.md").write_text("first rule")
    (project / "CLAUDE.md").write_text("other rule")
    session = await chat(["a", "b", "c"])
    await session.say("1")
    (project / "AGENTS.md").write_text("second rule")
    await session.say("2")
    await session.do(c.Set(1, s.ReloadPrompt()), c.Submit("3"))
    assert [r.mentions("first rule") for r in session.requests] == [True, True, False]
    assert session.requests[2].mentions("second rule")
    assert session.requests[0].mentions("other rule")


async def test_a_steer_waits_for_the_reply_and_all_its_results(chat, project):
    wait = ToolCall("bash", {"command": "while [ ! -e go ]; do sleep 0.02; done"})
    session = await chat([[wait, ToolCall("glob", {"pattern": "*"})], "Changed."], mode="bypass")
    session.send(c.Submit("start"))
    await session.next(stream.ToolUse)
    await session.settle(c.Submit("first"), c.Steer("second"))
    assert session.all(ev.ConversationChanged)[-1].digest.queued_message == "second"
    (project / "go").touch()
    await session.next(ev.Idle)
    sent = texts(session.requests[1])
    assert [role for role, _ in sent] == ["user", "assistant", "tool", "tool", "user", "user"]
    assert [text for _, text in sent[-2:]] == ["first", "second"]
    assert [item.synthetic for item in session.items[-3:-1]] == ["steer", "steer"]


async def test_a_steer_extends_the_turn_and_a_follow_up_starts_another(chat):
    session = await chat([[ToolCall("bash", {"command": "touch x"})], "Two.", "Three."])
    session.send(c.Submit("go"))
    ask = (await session.next(ev.PromptRaised)).request.id
    await session.do(c.FollowUp("later"), c.Steer("now"), c.Answer(ask, "y"))
    assert [last_text(r) for r in session.requests] == ["go", "now", "later"]
    assert [each.trigger for each in session.all(ev.TurnStarted)] == ["user", "queued_auto"]
    assert len(session.all(ev.Idle)) == 1


async def test_the_queue_can_be_edited(chat):
    session = await chat([[ToolCall("bash", {"command": "touch x"})], "a", "b"])
    session.send(c.Submit("go"))
    ask = (await session.next(ev.PromptRaised)).request
    await session.settle(c.Steer("one"), c.Steer("two"), c.FollowUp("three"), c.Steer("four"))
    one, two, three, four = (message.id for message in session.state.queue)
    await session.do(
        c.EditQueued(one, kind="follow_up"),
        c.EditQueued(three, text="THREE", kind="steer", position=0),
        c.DropQueued(four),
        c.Answer(ask.id, "n"),
    )
    said = [text for role, text in texts(session.requests[-1]) if role == "user"]
    assert said == ["go", "THREE", "two", "one"]
    session.send(c.EditQueued(two, text="too late"))
    assert (await session.next(ev.Refusal)).text == "too late"


@pytest.mark.parametrize("kind", [c.Steer, c.FollowUp])
@pytest.mark.parametrize("ending", ["saved", "discarded", "dropped", "taken over"])
async def test_a_message_waits_while_it_is_edited(chat, project, kind, ending):
    (project / "f").write_text("attached")
    session = await chat([[ToolCall("bash", {"command": "touch x"})], "a", "b", "c"])
    session.send(c.Submit("go"))
    ask = (await session.next(ev.PromptRaised)).request
    await session.settle(kind("old"), c.FollowUp("behind"))
    held = session.state.queue[0].id
    session.send(c.EditQueued(held, held=True), c.Answer(ask.id, "n"))
    await session.next(stream.Done)
    await session.settle()
    assert [each.text for each in session.state.queue] == ["old", "behind"]
    if ending == "taken over":
        session.actor.link(ClientMeta("test"), "takeover")
    await session.do(
        {
            "saved": c.EditQueued(held, text="new", attachments=(Attachment(path="f"),)),
            "discarded": c.EditQueued(held),
            "dropped": c.DropQueued(held),
        }.get(ending, c.Save())
    )
    said = [item.text for item in session.items if isinstance(item, UserItem)]
    assert said == ["go", *{"saved": ["new"], "dropped": []}.get(ending, ["old"]), "behind"]
    assert session.requests[2].mentions("attached") == (ending == "saved")


async def test_reads_run_together_and_writes_in_order(chat, project):
    (project / "f").write_text("first\nmiddle\nlast\n")
    edit = lambda old: ToolCall("edit", {"path": "f", "old_string": old, "new_string": old.upper()})  # noqa: E731
    reads = [ToolCall("read", {"path": "f"}), ToolCall("grep", {"pattern": "mid"})]
    session = await chat([[*reads, edit("first"), edit("last")], "Done."], mode="edit")
    running = []

    def watch():
        running.append(len(turn.calls) if (turn := session.actor.session.running.turn) else 0)

    session.actor.on_commit.append(watch)
    await session.say("go")
    assert max(running) == 2
    assert (project / "f").read_text() == "FIRST\nmiddle\nLAST\n"


@pytest.mark.parametrize("arguments", ['{"path": "a', '{"path": 3}', "[]"])
async def test_malformed_arguments_go_back_to_the_model(chat, arguments):
    session = await chat([[ToolCall("read", arguments)], "Sorry."])
    await session.say("go")
    assert session.items[-2].results[0].is_error
    assert (
        json.loads(
            session.requests[1].body["messages"][2]["tool_calls"][0]["function"]["arguments"]
        )
        is not None
    )
    assert session.all(stream.Done) == [stream.Done("Sorry.")]


async def test_a_retry_does_not_double_the_text(chat):
    session = await chat([[Text("Half of"), Cut()], "Whole."])
    await session.say("go")
    assert len(session.all(stream.Retrying)) == 1
    assert session.items[-1].text == "Whole."


async def test_a_failed_turn_keeps_the_prompt_and_can_be_continued(chat):
    session = await chat([[HttpError(404, "no such model")], "Now it works."])
    await session.do(c.Submit("keep me"), c.FollowUp("and me"))
    assert "no such model" in session.all(stream.Failed)[0].message
    assert session.all(ev.Dequeued) == [ev.Dequeued("and me")]
    await session.do(c.Continue())
    assert texts(session.requests[-1]) == [("user", "keep me")]


async def test_a_retry_countdown_can_be_cancelled(chat):
    session = await chat([[HttpError(429, "slow down", {"Retry-After": "50"})]])
    session.send(c.Submit("go"))
    assert (await session.next(stream.Retrying)).delay == 50
    await session.do(c.Cancel())
    assert len(session.requests) == 1


async def test_without_a_model_the_text_comes_back(chat):
    session = await chat([], model=None, base_url=None, environ={})
    session.send(c.Submit("my words"))
    refusal = await session.next(ev.Refusal)
    assert refusal.text == "my words" and "/model" in refusal.reason


@pytest.mark.parametrize("model", WIRES)
async def test_each_request_extends_the_one_before(chat, model):
    script = [[Reasoning("So."), todos("completed")], "a", "b", "c", [todos()], "d"]
    session = await chat(script, model=model, interactive=False)
    await session.say("1")
    await session.do(c.SetMode("plan"), c.Submit("2"))
    await session.do(c.SetMode("edit"), c.SetTodos((Todo("mine", "completed"),)), c.Submit("3"))
    await session.do(c.Submit("4"), c.Steer("5"))
    bodies = [request.body for request in session.requests]
    assert len(bodies) == 6 and session.requests[3].mentions("[x] mine")
    key = "input" if "input" in bodies[0] else "messages"
    for earlier, later in zip(bodies, bodies[1:], strict=False):  # noqa: RUF007
        assert later[key][: len(earlier[key])] == earlier[key]
        assert {**later, key: None} == {**earlier, key: None}


async def test_a_server_that_trims_the_prompt_is_noticed(chat):
    session = await chat([[Text("Eh?"), Usage(4096, 2)]])
    await session.say("word " * 8000)
    assert "OLLAMA_CONTEXT_LENGTH" in session.all(ev.SystemNotice)[0].text


async def test_usage_and_cost_add_up(chat, home):
    prices = '[models."openai-chat/fake-model"]\nprice = { input = 2, output = 10 }\n'
    (home / "config.toml").write_text(prices)
    session = await chat([[Text("a"), Usage(1000, 100)], [Text("b"), Usage(2000, 100)]])
    await session.say("1")
    await session.say("2")
    status = await session.query(q.StatusQuery())
    assert status["tokens"] == {"input": 3000, "output": 200}
    assert status["cost"] == pytest.approx(0.008)
    assert (await session.query(q.ContextAssessmentQuery()))["tokens"] == 2100


async def test_mentioned_files_are_read_under_the_deny_rules(chat, project):
    (project / "a.py").write_text("one\ntwo\nthree\n")
    (project / ".env").write_text("HIDDEN")
    session = await chat(["Seen."], deny=["read(.env)"])
    await session.do(c.Submit("look", (Attachment(path="a.py", first_line=2, last_line=2),)))
    assert session.requests[0].mentions("two") and not session.requests[0].mentions("three")
    session.send(c.Submit("and @.env", (Attachment(path=".env"),)))
    assert (await session.next(ev.Refusal)).text == "and @.env"


async def test_shell_commands_are_shared_unless_private(chat):
    session = await chat(["Seen."])
    await session.do(c.RunShell("echo shared-$((1+1))"))
    await session.do(c.RunShell("echo private-$((1+1))", private=True))
    assert not session.requests
    await session.say("well?")
    assert session.requests[0].mentions("shared-2") and not session.requests[0].mentions("private")
    assert "private-2" in session.entries(e.Noted)[0].text


async def test_a_side_question_stays_out_of_the_history(chat):
    session = await chat([[Text("Working"), Stall(60)], "Aside.", "Next."])
    session.send(c.Submit("go"))
    await session.next(stream.Text)
    await session.run("btw", "what is a quokka?")
    await until(lambda: session.entries(e.Noted))
    await session.do(c.Cancel())
    await session.say("on")
    assert [request.mentions("quokka") for request in session.requests] == [False, True, False]


async def test_half_a_surrogate_pair_does_no_lasting_harm(chat, project):
    (project / "odd").write_text("a\u2028b\u0085c")
    bad = ToolCall("grep", '{"pattern": "\\ud83d"}')
    first = await chat([[ToolCall("read", {"path": "odd"}), bad], "Read.", "Again."])
    await first.say("go \udc80")
    await first.end()
    second = await chat(first.server, resume=first.id)
    await second.say("more")
    assert second.items[:-2] == first.items
    assert "a\u2028b\u0085c" in texts(second.requests[-1])[2][1]
    assert not second.all(ev.SystemNotice)
