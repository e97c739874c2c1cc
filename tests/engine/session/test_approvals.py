import pytest

from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from kit.sessions import last_text
from kit.steps import ToolCall

OPTIONS = [{"label": "Red"}, {"label": "Blue"}]


def touch(name="x"):
    return [ToolCall("bash", {"command": f"touch {name}"})]


def question():
    return [ToolCall("ask_user", {"header": "Colour", "prompt": "Which?", "options": OPTIONS})]


async def raised(session, text="go"):
    session.send(c.Submit(text))
    return (await session.next(ev.PromptRaised)).request


@pytest.mark.parametrize(
    ("value", "runs", "told"),
    [
        ("y", True, ""),
        (" YES ", True, ""),
        ("n", False, "denied"),
        ("n: use git instead", False, "use git instead"),
        ("perhaps", False, "denied"),
        (None, False, "Cancelled"),
    ],
)
async def test_an_answer_decides_the_call(chat, project, value, runs, told):
    session = await chat([touch(), "Done."])
    ask = await raised(session)
    assert ask.command == "touch x" and session.entries(e.AskRaised)[0].id == ask.id
    await session.do(c.Answer(ask.id, value), c.Answer(ask.id, "y"))
    assert (project / "x").exists() == runs
    assert told in last_text(session.requests[1])
    assert session.entries(e.AskResolved) == [e.AskResolved(ask.id, runs)]


async def test_always_holds_for_later_sessions_in_the_project(chat, project):
    first = await chat([touch(), "Done."])
    await first.do(c.Answer((await raised(first)).id, "always"))
    (project / "x").unlink()
    second = await chat([touch(), "Done."])
    await second.say("again")
    assert (project / "x").exists()


async def test_an_edit_made_while_the_ask_is_open_is_not_overwritten(chat, project):
    (project / "f").write_text("old")
    write = ToolCall("write", {"path": "f", "content": "model"})
    session = await chat([[ToolCall("read", {"path": "f"})], [write], "Oh."])
    ask = await raised(session)
    assert "+model" in ask.diff
    (project / "f").write_text("mine")
    await session.do(c.Answer(ask.id, "y"))
    assert (project / "f").read_text() == "mine"


async def test_the_mode_governs_the_next_check_even_mid_turn(chat, project):
    session = await chat([[*touch("a"), *touch("b")], "Done."])
    ask = await raised(session)
    await session.do(c.SetMode("bypass"), c.Answer(ask.id, "y"))
    assert (project / "b").exists() and len(session.all(ev.PromptRaised)) == 1


async def test_with_nobody_there_asks_are_denied_and_questions_get_advice(chat, project):
    session = await chat([touch(), question(), "Done."], interactive=False)
    await session.say("go")
    assert not (project / "x").exists()
    assert "assumption" in last_text(session.requests[2])


async def test_a_broken_config_leaves_the_last_good_rules_in_force(chat, project, home):
    (home / "config.toml").write_text('[permissions]\ndeny = ["bash(touch *)"]\n')
    session = await chat([touch(), "Denied.", touch(), "Done."], mode="bypass")
    (home / "config.toml").write_text('[permissions]\ndeny = ["bash(touch *)"\nallow = []\n')
    await session.say("go")
    assert not (project / "x").exists()
    assert "config.toml" in (notice := session.all(ev.SystemNotice)[0].text) and "line 3" in notice
    (home / "config.toml").write_text("")
    await session.say("again")
    assert (project / "x").exists()


@pytest.mark.parametrize("killed", [False, True])
async def test_a_question_is_answered_in_the_models_words(chat, killed):
    session = await chat([question(), "Blue it is."])
    asked = await raised(session)
    if killed:
        await session.crash()
        session = await chat(session.server, resume=session.id)
        assert session.snapshot.pending_prompts == (asked,)
    await session.do(c.Answer(asked.id, "Blue"))
    assert last_text(session.requests[1]) == "Blue"


async def test_an_ask_survives_a_kill_and_its_turn_goes_on(chat, project):
    script = [[ToolCall("bash", {"command": "echo 1 >> once"}), *touch()], "Done."]
    first = await chat(script)
    first.send(c.Answer((await raised(first)).id, "y"))
    ask = (await first.next(ev.PromptRaised)).request
    await first.settle(c.Steer("and hurry"))
    await first.crash()
    second = await chat(first.server, resume=first.id)
    assert second.snapshot.pending_prompts == (ask,)
    await second.do(c.Answer(ask.id, "y"))
    assert (project / "x").exists() and (project / "once").read_text() == "1\n"
    assert last_text(second.requests[1]) == "and hurry"


@pytest.mark.parametrize(
    ("value", "mode", "told"),
    [
        ("Approve", "edit", "approved the plan"),
        ("Approve\n1. My way", "edit", "1. My way"),
        ("Make it shorter", "plan", "Make it shorter"),
    ],
)
async def test_plan_mode_ends_in_a_plan(chat, project, value, mode, told):
    session = await chat([touch(), "1. The plan", "Next."], mode="edit")
    session.send(c.SetMode("plan"))
    offer = await raised(session)
    assert offer.plan == "1. The plan" and not (project / "x").exists()
    await session.settle()
    await session.do(c.Answer(offer.id, value))
    assert session.state.mode == mode and told in last_text(session.requests[2])


async def test_a_rejected_plan_starts_nothing(chat):
    session = await chat(["1. The plan"], mode="plan")
    await session.settle(c.Answer((await raised(session)).id, "Reject"))
    assert session.state.mode == "plan" and len(session.requests) == 1 and not session.state.prompts


async def test_a_key_leaves_no_trace(chat, home):
    session = await chat(["Hi."])
    await session.say("hi")
    await session.run("trace", "on")
    await session.run("login", "anthropic")
    secret = (await session.next(ev.PromptRaised)).request
    session.send(answer := c.Answer(secret.id, "sk-very-secret-value"))
    await session.next(ev.SystemNotice)
    holders = [p for p in home.rglob("*") if p.is_file() and b"very-secret" in p.read_bytes()]
    assert secret.kind == "secret" and "secret" not in repr(answer)
    assert len(holders) == 1 and holders[0].stat().st_mode & 0o777 == 0o600
    assert "command answer" in next(home.glob("traces/*")).read_text()


async def test_a_script_that_resumes_at_an_open_ask_does_not_wait_for_it(chat, project):
    first = await chat([touch(), "Went on."])
    await raised(first)
    await first.crash()
    second = await chat(first.server, resume=first.id, interactive=False)
    await second.do(c.Prompt("next"))
    assert second.items[-1].text == "Went on." and not (project / "x").exists()


async def test_passing_through_edit_mode_on_the_way_to_a_plan_grants_nothing(chat):
    session = await chat(["1. The plan", "On it."])
    await session.do(c.SetMode("edit"), c.SetMode("plan"), c.Submit("plan it"))
    await session.do(c.Answer(session.all(ev.PromptRaised)[0].request.id, "Approve"))
    assert session.state.mode == "ask"


async def test_an_open_plan_outlasts_shell_commands_and_outside_events(chat):
    session = await chat(["1. The plan", "On it."], mode="plan")
    await session.say("plan it")
    await session.do(c.RunShell("echo plum"))
    await session.settle(c.OutsideEvent("the build passed"))
    await session.do(c.Answer(next(iter(session.state.prompts)), "Approve"))
    assert session.requests[1].mentions("plum") and session.requests[1].mentions("build passed")
