"""The user's set-up, through a session."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import stream
from engine.protocol.items import Attachment
from kit import mcp_server
from kit.sessions import WIRES, last_text, reminder, texts, until
from kit.steps import ToolCall

GREEN = Path(__file__).parents[3] / "examples" / "plugins" / "green"
TRUST = "Trust this folder?"


def put(folder, name, content):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def hooks(home, **commands):
    tables = (f"[[hooks]]\nevent = '{k}'\ncommand = {json.dumps(v)}\n" for k, v in commands.items())
    put(home, "config.toml", "".join(tables))


def prints(**reply):
    return f"echo '{json.dumps(reply)}'"


def bash(command):
    return [ToolCall("bash", {"command": command})]


def notices(session):
    return " ".join(each.text for each in session.all(ev.SystemNotice))


def guarded(project, command="touch hooked"):
    hook = {"hooks": [{"type": "command", "command": command}]}
    put(project, ".claude/settings.json", {"hooks": {"UserPromptSubmit": [hook]}})


async def test_a_turn_waits_for_the_trust_prompt_and_a_change_asks_again(chat, project):
    guarded(project)
    session = await chat(["a", "b"])
    session.send(c.Submit("1"))
    asked = (await session.next(ev.PromptRaised)).request
    assert asked.title == TRUST and "touch hooked" in asked.prompt and not session.requests
    await session.do(c.Answer(asked.id, "y"))
    assert (project / "hooked").exists()
    guarded(project, "touch something-else")
    session.send(c.Submit("2"))
    asked = (await session.next(ev.PromptRaised)).request
    await session.do(c.Answer(asked.id, "n"))
    assert "changed" in asked.title and not (project / "something-else").exists()


@pytest.mark.parametrize("trust", [False, True])
async def test_headless_runs_need_trust(chat, project, trust):
    guarded(project)
    session = await chat(["a"], interactive=False, trust=trust)
    await session.say("go")
    assert (project / "hooked").exists() == trust != ("--trust" in notices(session))


async def test_a_broken_file_of_rules_lets_nothing_run(chat, project):
    put(project, ".claude/settings.json", '{"permissions": {"deny": ["Bash(rm *)",]}')
    session = await chat(["Fixed."], interactive=False, trust=True)
    await session.say("go")
    [failed] = session.all(stream.Failed)
    assert failed.bad_config and "settings.json" in failed.message and not session.requests
    put(project, ".claude/settings.json", {})
    await session.do(c.Continue())
    assert session.items[-1].text == "Fixed."


async def test_a_subfolders_instructions_arrive_once_when_it_is_touched(chat, project, home):
    put(home, "AGENTS.md", "GLOBALRULE")
    put(project, "lib/AGENTS.md", "LIBRULE")
    put(project, "lib/a.py", "x")
    read = lambda: [ToolCall("read", {"path": "lib/a.py"})]  # noqa: E731
    session = await chat([read(), read(), "Done."])
    await session.say("go")
    assert [request.raw.count(b"LIBRULE") for request in session.requests] == [0, 1, 1]
    assert session.requests[0].mentions("GLOBALRULE")


@pytest.mark.parametrize("model", WIRES)
async def test_a_skill_typed_as_the_first_message_is_a_valid_request(chat, project, model):
    put(project, ".agents/skills/tidy/SKILL.md", "---\ndescription: Tidies\n---\nSKILLBODY")
    session = await chat(["Tidied."], trust=True, model=model)
    prepared = await session.query(q.ExpandQuery("tidy"))
    await session.do(msgspec.convert({"cmd": "submit_prepared", **prepared}, c.Command))
    body = session.requests[0].body
    first = next(m for m in body.get("messages") or body["input"] if m.get("role") != "system")
    assert first.get("role") in ("user", "developer") and session.requests[0].mentions("SKILLBODY")


async def test_a_rewritten_call_is_what_is_asked_about_and_run_even_after_a_kill(
    chat, project, home
):
    hooks(home, pre_tool=prints(decision="rewrite", input={"command": "touch rewritten"}))
    first = await chat([bash("ls"), "Done."])
    first.send(c.Submit("go"))
    ask = (await first.next(ev.PromptRaised)).request
    await first.crash()
    second = await chat(first.server, resume=first.id)
    await second.do(c.Answer(ask.id, "y"))
    assert ask.command == "touch rewritten" and (project / "rewritten").exists()


async def test_hooks_add_to_the_start_the_prompt_and_results(chat, project, home):
    hooks(
        home,
        session_start="echo GREETING",
        user_prompt=prints(hookSpecificOutput={"additionalContext": "CONTEXT"}),
        post_tool=prints(result="REPLACED"),
        pre_compact="touch compacting",
    )
    session = await chat([bash("ls"), "long " * 500, "Summary."])
    await session.say("go")
    assert [text for _, text in texts(session.requests[1])] == [
        "go",
        reminder("GREETING"),
        reminder("CONTEXT"),
        "",
        "REPLACED",
    ]
    await session.do(c.Compact())
    assert (project / "compacting").exists()


async def test_a_blocked_prompt_returns_and_is_never_sent(chat, home):
    hooks(home, user_prompt="if grep -q password; then echo no secrets >&2; exit 2; fi")
    session = await chat(["Fine."])
    await session.say("my password is x")
    assert "no secrets" in session.all(stream.Failed)[0].message
    assert session.all(ev.Dequeued) == [ev.Dequeued("my password is x")]
    await session.say("hello")
    assert texts(session.requests[0]) == [("user", "hello")]


async def test_a_stop_hook_that_always_blocks_is_capped(chat, home):
    hooks(home, stop=prints(decision="block", reason="Run the tests."))
    session = await chat(lambda _: "Done.")
    await session.say("go")
    objection = reminder("A stop hook objects to ending here: Run the tests.")
    assert [last_text(r) for r in session.requests] == ["go", *[objection] * 3]
    assert "still objects" in notices(session)


async def test_a_hung_guard_makes_the_call_ask(chat, project, home):
    put(home, "config.toml", "[[hooks]]\nevent = 'pre_tool'\ncommand = 'sleep 60'\ntimeout = 0.2\n")
    session = await chat([bash("touch x")], mode="bypass")
    session.send(c.Submit("go"))
    assert "took over" in (await session.next(ev.PromptRaised)).request.why


async def test_a_slow_server_holds_up_nothing_and_a_late_one_joins_the_next_turn(chat, home):
    slow = mcp_server.toml("slow", ignore=["tools/list"])
    put(home, "config.toml", slow + mcp_server.toml("good"))
    call = [ToolCall("mcp__good__echo", {"word": "plum"})]
    session = await chat(["At once.", call, "Called.", "Read."], mode="bypass")
    await session.say("1")
    catalog = await until(lambda: session.actor.session.setup.catalog.resources)
    await session.say("2")
    assert "plum" in last_text(session.requests[2])
    await session.do(c.Submit("3", (Attachment(path=next(iter(catalog))),)))
    assert session.requests[3].mentions("Hello from a resource.")
    assert "a.py" in str(await session.query(q.ExpandQuery("mcp__good__review", "a.py")))
    assert "slow" in (await session.run("mcp"))["text"]


async def test_headless_runs_wait_for_servers(chat, home):
    put(home, "config.toml", mcp_server.toml("good"))
    session = await chat(["Hi."], interactive=False)
    await session.say("go")
    assert session.requests[0].mentions("mcp__good__echo")


async def test_jobs_that_end_start_turns_up_to_the_cap(chat, home):
    put(home, "config.toml", "max_auto_turns = 2\n")

    def script(request):
        if texts(request)[-1][0] == "tool":
            return "Started."
        wait = f"while [ ! -e ../go{len(texts(request))} ]; do sleep 0.02; done"
        return [ToolCall("bash", {"command": wait, "background": True})]

    session = await chat(script, mode="bypass")
    session.send(c.Submit("go"))
    for turn in range(3):
        await session.next(ev.Idle)
        (session.launch.cwd / f"../go{turn * 4 + 1}").touch()
    await session.next(ev.AutoTurnCapReached)
    assert [each.trigger for each in session.all(ev.TurnStarted)] == [
        "user",
        "event_auto",
        "event_auto",
    ]
    assert "Job 3 ended" in session.items[-1].text
    await session.say("again")
    assert (await session.query(q.StatusQuery()))["auto_turns"] == 0


async def test_a_running_command_goes_to_the_background_and_can_be_stopped(chat):
    session = await chat([bash("echo up; sleep 60"), "Moved on."], mode="bypass")
    session.send(c.Submit("go"))
    await session.next(stream.ToolResultDelta)
    await session.do(c.SendToBackground())
    assert "sleep 60" in (await session.run("jobs"))["text"]
    assert "up" in (await session.run("jobs", "1"))["text"]
    await session.run("jobs", "stop 1")
    await until(lambda: not session.actor.session.project.tools.jobs.running)


@pytest.fixture
def green(home, project):
    shutil.copytree(GREEN, home / "plugins" / "green")
    put(project, "Makefile", "test:\n\ttest -e fixed\n")


async def test_plugin_commands(chat, green):
    session = await chat([])
    for number, (name, expected) in enumerate(
        {"which": "make", "test": "fixed", "cover": "x y"}.items()
    ):
        session.send(c.PluginCommand(number, "green", name, "x y" if name == "cover" else ""))
        value = (await session.next(ev.QueryResult)).value
        assert value["kind"] == "plugin_output" and expected in value["stdout"] + value["stderr"]
    session.send(c.PluginCommand(9, "green", "fix"))
    assert (await session.next(ev.QueryResult)).value["kind"] == "error"
    assert session.actor.session.setup.catalog.keybinds == {"f6": "/green:test"}


async def test_a_driver_proposes_turns_until_it_is_content(chat, green):
    session = await chat(
        ["Thinking.", [*bash("touch fixed"), ToolCall("plugin__green__run_tests", {})], "Fixed."],
        mode="bypass",
    )
    await session.do(c.DriverStart("green", "fix"))
    assert [each.outcome for each in session.all(ev.DriverTurnOutcome)] == ["success"] * 2
    assert session.all(ev.DriverRevoked) == [ev.DriverRevoked("stopped")]
    assert len(session.all(ev.Idle)) == 1


@pytest.mark.parametrize(
    "command", [c.Cancel(), c.NewSession(), c.Checkpoint(), c.End(), c.Detach()]
)
async def test_what_revokes_a_driver(chat, green, command):
    session = await chat(lambda _: "Nothing.")
    driven = session.actor.session
    session.send(c.DriverStart("green", "fix"))
    await session.next(ev.DriverArmed)
    session.send(command)
    await until(lambda: not driven.running.driver)


async def test_a_turn_that_repeats_a_failing_call_is_nudged_then_stopped(chat):
    session = await chat(lambda _: [ToolCall("read", {"path": "missing"})])
    await session.say("go")
    assert len(session.requests) == 5 and "3 times in a row" in last_text(session.requests[3])
    assert session.all(stream.Failed)[0].limit


@pytest.mark.parametrize("stop", [c.Cancel(), c.End()], ids=["esc", "quit"])
async def test_a_resource_that_never_comes_blocks_nothing_and_the_text_returns(chat, home, stop):
    put(home, "config.toml", mcp_server.toml("slow", ignore=["resources/read"]))
    session = await chat([])
    catalog = await until(lambda: session.actor.session.setup.catalog.resources)
    await session.settle(c.Submit("read it", (Attachment(path=next(iter(catalog))),)))
    session.send(stop)
    assert (await session.next(ev.Refusal)).text == "read it" and not session.items
