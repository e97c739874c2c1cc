import re
import sys
from pathlib import Path

import msgspec
import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import stream
from engine.protocol.loop import FileDiff, LoopOptions
from kit.sessions import MODEL, last_text, texts, until
from kit.steps import HttpError, Stall, Text, ToolCall, Usage

DONE = "All done.\nLOOP_COMPLETE"


def start(**options):
    return c.StartLoop(LoopOptions(**{"objective": "The goal", **options}))


def bash(command):
    return [ToolCall("bash", {"command": command})]


def write(path, content):
    return [ToolCall("write", {"path": path, "content": content})]


def todos(**statuses):
    listed = [{"content": name, "status": status} for name, status in statuses.items()]
    return [ToolCall("todo_write", {"todos": listed})]


def prompt_of(request):
    return texts(request)[0][1]


def each_iteration(reply):
    return lambda request: reply if len(texts(request)) == 1 else "Enough for now."


async def over(session):
    loop = (await session.next(ev.LoopOver)).loop
    await session.next(ev.Idle)
    return loop


async def run(session, **options):
    session.send(start(**options))
    return await over(session)


async def test_notes_tasks_and_events_pass_on_without_asking_and_the_chat_goes_on(chat):
    def script(request):
        scratchpad = re.search(r"`(\S+scratchpad.md)`", prompt_of(request))
        steps = [
            write(scratchpad and scratchpad[1], "remember the milk"),
            todos(milk="pending"),
            bash("tiller emit step.done 'half way'"),
            DONE,
            todos(milk="completed"),
            DONE,
            "You are welcome.",
        ]
        return steps[len(session.requests) - 1]

    session = await chat(script, mode="ask")
    loop = await run(session)
    assert (loop.outcome.reason, loop.iteration) == ("completed", 2)
    assert not session.all(ev.PromptRaised)
    second = session.requests[4]
    assert len(texts(second)) == 1
    for text in ("The goal", "remember the milk", "[ ] milk", "half way", "tasks are open: milk"):
        assert text in prompt_of(second)
    await session.say("Thanks")
    assert session.requests[-1].mentions("The objective is met")


@pytest.mark.parametrize(
    ("script", "iterations", "words"),
    [
        (lambda _: "I need your approval to go on.", 5, "no progress"),
        (lambda _: bash("cat missing"), 5, "same failing call"),
        (lambda _: [HttpError(400, "no way")], 5, "no way"),
        (each_iteration(bash("tiller emit same thing")), 3, "same event"),
        (each_iteration(bash('echo junk >> "$TILLER_EVENTS"')), 3, "malformed"),
        (each_iteration(write("same.txt", "same")), 6, "no progress"),
    ],
)
async def test_a_loop_that_gets_nowhere_stops(chat, script, iterations, words):
    loop = await run(await chat(script, mode="bypass"))
    assert (loop.outcome.reason, loop.outcome.exit_status) == ("error", 1)
    assert loop.iteration == iterations and words in loop.outcome.message


async def test_it_stops_when_the_tool_that_ends_it_is_denied(chat):
    script = each_iteration(bash("tiller emit LOOP_COMPLETE"))
    loop = await run(await chat(script, mode="bypass", deny=["bash"]))
    assert "no progress" in loop.outcome.message


async def test_limits_stop_it_and_can_be_raised(chat, home):
    (home / "config.toml").write_text(f'[models."{MODEL}"]\nprice = {{input = 1000, output = 0}}')
    session = await chat(lambda _: [*bash("ls"), Usage(1000, 1)])
    loop = await run(session, max_cost_usd=1.5)
    assert (loop.cost, loop.outcome.exit_status, len(session.requests)) == (2, 2, 2)
    session.send(c.ContinueLoop(LoopOptions(max_cost_usd=3)))
    loop = await over(session)
    assert (loop.cost, loop.iteration) == (3, 1) and "cost limit of $3" in loop.outcome.message

    loop = await run(await chat([[Stall(60)]]), max_runtime_seconds=0.3)
    assert "time limit" in loop.outcome.message and loop.outcome.exit_status == 2
    loop = await run(await chat(lambda _: "Hm."), max_iterations=2)
    assert (loop.outcome.reason, loop.iteration) == ("max_iterations", 2)


async def test_cancel_ends_everything_and_guidance_waits_for_the_loop(chat):
    session = await chat([[Text("Half"), Stall(60)], DONE, DONE])
    session.send(start())
    await session.next(stream.Text)
    session.send(c.FollowUp("wombat"), c.FollowUp("quokka"), c.Resync())
    snapshot = (await session.next(ev.Attached)).snapshot
    assert snapshot.replay == (stream.Text("Half"),)
    assert "Iteration 1" in snapshot.display_tail.entries[-1].payload.item.text
    assert snapshot.conversation.activity == "streaming"
    session.send(c.DropQueued(snapshot.conversation.queue[1].id), c.Cancel())
    assert (await over(session)).outcome.exit_status == 130
    await until(lambda: not session.actor.session.running.children)
    assert len(session.requests) == 1
    session.send(c.ContinueLoop())
    assert (await over(session)).iteration == 2
    assert session.requests[2].mentions("wombat") and not session.requests[2].mentions("quokka")


async def test_a_handed_over_iteration_goes_on_with_its_open_ask(chat, project):
    session = await chat([bash("touch made"), DONE])
    session.send(start())
    await session.next(ev.PromptRaised)
    session.send(c.HandOver())
    assert (await session.next(ev.Ended)).reason == "handed_over"
    host = await chat(session.server, resume=session.id, carry_on=True)
    host.send(c.Answer((await host.next(ev.PromptRaised)).request.id, "y"))
    loop = await over(host)
    assert (loop.outcome.reason, loop.iteration) == ("completed", 1)
    assert (project / "made").exists() and len(host.requests) == 2


async def test_changes_are_shown_by_iteration_and_rolled_back(chat, project):
    script = [write("a.txt", "one\n"), "On.", bash("echo two > a.txt; touch b"), DONE]
    session = await chat(script, mode="bypass")
    await run(session)
    (first,) = msgspec.convert(await session.query(q.IterationChangesQuery(1)), list[FileDiff])
    assert first.path == "a.txt" and "+one" in first.diff and "two" not in first.diff
    session.send(c.RollBackIteration(2))
    await session.next(ev.SystemNotice, lambda notice: "Restored" in notice.text)
    assert (project / "a.txt").read_text() == "one\n" and not (project / "b").exists()


async def test_routing_silence_scope_and_exhaustion(chat, project):
    (project / "loop.toml").write_text(
        'starting_event = "a.go"\nenforce_hat_scope = true\n'
        '[hats.a]\ntriggers = ["a.*"]\ndefault_publishes = "b.go"\nmax_activations = 1\n'
        '[hats.b]\ntriggers = ["b.go"]\npublishes = ["a.*"]\n'
    )
    session = await chat(
        ["Quiet.", "Quiet.", bash("tiller emit a.more; tiller emit x"), "Ok", DONE]
    )
    loop = await run(session)
    assert [row.hat for row in loop.iterations] == ["a", "b", "b", "ralph"]
    last = prompt_of(session.requests[-1])
    assert "a.exhausted" in last and "b.scope_violation" in last


async def test_a_scratchpad_made_into_a_link_is_not_read(chat, tmp_path):
    (secret := tmp_path / "secret").write_text("hidden words")
    session = await chat(
        [bash(f'ln -sf {secret} "$TILLER_SCRATCHPAD"'), "On.", DONE], mode="bypass"
    )
    session.send(start())
    if isinstance(event := await session.next(ev.PromptRaised | ev.LoopOver), ev.PromptRaised):
        session.send(c.Answer(event.request.id, "y"))
        await over(session)
    assert len(session.requests) >= 2
    assert not any(request.mentions("hidden words") for request in session.requests)
    assert "Remove the link" in repr(session.events) and "unexpected" not in repr(session.events)


AGENT = """
import os, subprocess, sys, time
prompt = sys.stdin.read() if len(sys.argv) == 1 else sys.argv[1]
if "Iteration 1" in prompt:
    open("pid", "w").write(str(os.getpid()))
    print("working")
    while not os.path.exists("go"):
        time.sleep(0.01)
    print([subprocess.run(["tiller", "emit", "x.y"]).returncode for _ in range(2)])
else:
    print("LOOP_COMPLETE" if "turn left" in prompt else "lost")
"""


@pytest.mark.parametrize("prompt_mode", ["arg", "stdin"])
async def test_an_external_agent_meets_a_steer_when_it_emits(chat, home, project, prompt_mode):
    (agent := home.parent / f"agent-{prompt_mode}.py").write_text(AGENT)
    (home / "config.toml").write_text(
        f'[loop.backends.agent]\ncommand = ["{sys.executable}", "{agent}"]\n'
        f'prompt_mode = "{prompt_mode}"'
    )
    session = await chat([])
    session.send(start(backend="agent"))
    await session.next(stream.Text)
    session.send(c.Steer("turn left"))
    await session.next(ev.Steered)
    (project / "go").touch()
    assert (await over(session)).outcome.reason == "completed"
    content = (await session.query(q.IterationsQuery(True)))[0]["content"]
    assert "turn left" in content and "[1, 0]" in content
    assert "pid" in [each["path"] for each in await session.query(q.IterationChangesQuery(1))]


@pytest.mark.parametrize(
    ("launch", "refusal"),
    [
        ({"deny": ["bash(sh *)"], "allow": ["bash"]}, "Denied by the rule"),
        ({"mode": "plan"}, "plan mode"),
        ({"deny": ["read(.env)"], "mode": "bypass"}, "--allow 'bash(sh agent.sh"),
        ({"deny": ["read(.env)"], "allow": ["bash(sh agent.sh)"]}, None),
    ],
)
async def test_an_external_agent_lifts_no_guard_unseen(chat, home, project, launch, refusal):
    (project / "agent.sh").write_text("touch ran; echo LOOP_COMPLETE")
    (home / "config.toml").write_text('[loop.backends.agent]\ncommand = ["sh", "agent.sh"]')
    session = await chat([], **launch)
    outcome = (await run(session, backend="agent", max_cost_usd=1)).outcome
    assert refusal or "does not cover" in session.all(ev.SystemNotice)[0].text
    assert (project / "ran").exists() == (refusal is None)
    assert refusal in outcome.message if refusal else outcome.reason == "completed"


async def test_guidance_waits_while_it_is_edited(chat):
    session = await chat([bash("touch x"), "Enough.", DONE])
    session.send(start())
    ask = (await session.next(ev.PromptRaised)).request
    await session.settle(c.Steer("old words"))
    (held,) = session.state.loop.guidance
    session.send(c.EditQueued(held, held=True), c.Answer(ask.id, "n"))
    await session.next(ev.IterationOver)
    await session.settle()
    session.send(c.EditQueued(held, text="new words"))
    assert (await over(session)).outcome.reason == "completed"
    assert "new words" in prompt_of(session.requests[2])
    assert not any(request.mentions("old words") for request in session.requests)


async def test_the_sample_log_goes_on(chat, home):
    sample = Path(__file__).parents[2] / "logs" / "v1" / "loop.jsonl"
    (home / "sessions").mkdir()
    (home / "sessions" / "loop.jsonl").write_bytes(sample.read_bytes())
    session = await chat([DONE, DONE], resume="loop")
    assert session.snapshot.conversation.loop.can_continue
    session.send(c.ContinueLoop())
    assert (await over(session)).iteration == 3
    assert "step.done: half" in last_text(session.requests[0])
    assert "Mind the docs" in last_text(session.requests[1])


@pytest.mark.parametrize(
    "moment", [ev.IterationRunning, stream.Text, stream.ToolUse, ev.IterationOver]
)
async def test_it_goes_on_from_wherever_it_was_handed_over(chat, moment):
    last_words = [Text("Half, "), Stall(0.1), Text("and the rest.")]
    script = [last_words, bash("sleep 0.1; tiller emit a.b"), last_words, DONE]
    session = await chat(script, mode="bypass")
    session.send(start())
    await session.next(moment)
    session.send(c.HandOver())
    await session.next(ev.Ended)
    host = await chat(session.server, resume=session.id, carry_on=True)
    await until(lambda: host.state.loop.outcome)
    assert (host.state.loop.outcome.reason, host.state.loop.iteration) == ("completed", 3)
    assert len(host.requests) == 4 and "a.b" in prompt_of(host.requests[3])


async def test_a_steer_can_go_ahead_of_an_iterations_calls(chat, project):
    slow = bash("until [ -e go ]; do sleep 0.01; done")
    session = await chat([[*slow, *write("made", "x")], DONE, DONE], mode="bypass")
    session.send(start(max_iterations=1))
    await session.next(stream.ToolUse)
    session.send(c.Steer("not that"), c.SteerNow())
    await session.next(stream.ToolResultReady)
    (project / "go").touch()
    await over(session)
    assert last_text(session.requests[1]) == "not that" and not (project / "made").exists()
