"""A rule or limit that was accepted holds wherever the session goes."""

import re
from dataclasses import replace

import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import ToolResultsItem
from engine.protocol.loop import LoopOptions
from engine.session.handle import SessionHandle
from engine.session.launch import Limits
from kit.sessions import MODEL, last_text, texts, until
from kit.steps import Stall, Text, ToolCall, Usage

GUARDED = {"mode": "bypass", "deny": ["bash(touch *)"]}


def bash(command):
    return [ToolCall("bash", {"command": command})]


def is_child(request):
    return request.mentions("You are a subagent")


def touches(request):
    return "Done." if texts(request)[-1][0] == "tool" else bash("touch made")


def spends(request):
    """A quarter of a dollar each time, for ever."""
    return [ToolCall("glob", {"pattern": "*"}), Usage(250, 0)]


def was_denied(session):
    return "Denied by the rule bash(touch *)" in last_text(session.requests[-1])


def notices(session):
    return " ".join(each.text for each in session.all(ev.SystemNotice))


@pytest.fixture(autouse=True)
def priced(home):
    (home / "config.toml").write_text(f'[models."{MODEL}"]\nprice = {{input = 1000, output = 0}}\n')


async def stored(chat, script=touches, **launch):
    first = await chat(script, **launch)
    await first.say("go")
    await first.end()
    return first


@pytest.mark.parametrize("fork", [False, True])
@pytest.mark.parametrize("then", [None, c.NewSession(), c.Fork()])
async def test_flags_last_as_long_as_the_mode(chat, project, tmp_path, fork, then):
    flags = {"allow": ["bash(make *)"], "add_dirs": [tmp_path], "append_system_prompt": "BRIEFLY"}
    first = await stored(chat, **GUARDED, **flags)
    later = await chat(first.server, resume=first.id, fork=fork, deny=["bash(rm *)"])
    await later.settle(*filter(None, [then]))
    await later.say("again")
    assert later.state.mode == "bypass" and was_denied(later) and not (project / "made").exists()
    assert later.requests[-1].mentions("BRIEFLY")
    assert f"--deny 'bash(touch *)' --allow 'bash(make *)' --add-dir {tmp_path}" in notices(later)
    assert "bash(rm *)" in (await later.run("permissions"))["text"]


async def test_each_session_has_its_own_rules_after_a_switch(chat, project):
    guarded = await stored(chat, **GUARDED, limits=Limits(max_cost=100))
    free = await stored(chat, guarded.server, mode="bypass")
    (project / "made").unlink()
    session = await chat(guarded.server)
    await session.settle(c.Resume(1, guarded.id))
    await session.say("go")
    assert was_denied(session)
    await session.settle(c.Resume(2, free.id))
    await session.say("go")
    assert (project / "made").exists() and session.state.terms.max_cost is None


async def test_a_parked_session_wakes_with_its_rules(chat, project):
    first = await stored(chat, **GUARDED)
    session = await chat(first.server, resume=first.id)
    session.link.close()
    session.actor.send(c.Park())
    await until(lambda: session.actor.status().lifecycle == "parked")
    session.actor.send(c.OutsideEvent("The build is green"))
    await until(lambda: len(session.requests) == 4)
    assert was_denied(session)


async def test_a_programs_fork_and_a_loops_iterations_keep_the_rules(chat, project):
    first = await stored(chat, **GUARDED)
    async with SessionHandle(replace(first.launch, mode=None, deny=(), resume=first.id)) as handle:
        fork = await handle.fork()
        await fork.finish()
    session = await chat(first.server, resume=fork.id)
    session.send(c.StartLoop(LoopOptions(objective="Make it", max_iterations=1)))
    await session.next(ev.LoopOver)
    assert len(session.requests) == 4 and was_denied(session)


async def test_a_flags_rule_can_be_forgotten_for_good(chat, project):
    session = await chat(touches, **GUARDED)
    await session.say("go")
    await session.run("permissions", "forget bash(touch *)")
    await session.settle(c.Fork())
    await session.end()
    await stored(chat, resume=session.id)
    assert (project / "made").exists()


@pytest.mark.parametrize("fork", [False, True])
async def test_a_cost_limit_counts_on_until_a_new_one_is_given(chat, fork):
    first = await stored(chat, [[Text("One."), Usage(500, 0)]], limits=Limits(max_cost=1))
    later = await stored(chat, spends, resume=first.id, fork=fork)
    assert len(later.requests) == 2
    assert "$1 " in later.all(stream.Failed)[0].message
    assert not (await stored(chat, spends, resume=later.id)).requests
    more = await stored(chat, spends, resume=later.id, limits=Limits(max_cost=0.75))
    assert len(more.requests) == 3


async def test_the_request_limit_lasts_and_a_move_does_not_reset_it(chat):
    first = await stored(chat, spends, limits=Limits(max_requests=3))
    here = await chat([bash("touch made")], resume=first.id)
    here.send(c.Submit("go"))
    ask = (await here.next(ev.PromptRaised)).request
    here.send(c.HandOver())
    await here.next(ev.Ended)
    moved = here.actor.relaunch()
    there = await chat(spends, resume=first.id, carry_on=True, limits=moved.limits)
    await there.do(c.Answer(ask.id, "y"))
    assert len(there.requests) == 2


def ten_subagents(tool):
    def script(request):
        if is_child(request):
            return [Stall(0.01), *spends(request)]
        if len(texts(request)) > 1:
            return spends(request)
        return [*(ToolCall(tool, {"task": f"Part {n}"}) for n in range(10)), Usage(1, 0)]

    return script


@pytest.mark.parametrize("tool", ["subagent", "subagent_start"])
@pytest.mark.parametrize(
    ("limits", "most"),
    [(Limits(max_requests=2), 2), (Limits(max_cost=1), 5), (Limits(max_cost=4), 17)],
)
async def test_limits_cover_subagents(chat, home, tool, limits, most):
    session = await chat(ten_subagents(tool), limits=limits)
    await session.say("go")
    await until(lambda: not session.actor.session.running.children)
    assert len(session.requests) == most


async def test_subagents_still_run_side_by_side_far_from_a_cost_limit(chat):
    def script(request):
        if not is_child(request):
            return ten_subagents("subagent")(request)
        return spends(request) if len(texts(request)) == 1 else [Stall(60)]

    session = await chat(script, limits=Limits(max_cost=1000))
    session.send(c.Submit("go"))
    await until(lambda: len(session.requests) == 21)


async def test_an_agent_resumed_after_a_restart_has_only_its_own_tools(chat, home, project):
    (home / "agents").mkdir()
    (home / "agents/critic.md").write_text("---\ndescription: d\ntools: read\n---\nONLYLOOK")
    start = [ToolCall("subagent", {"task": "Look", "agent": "critic"})]
    first = await stored(chat, [start, "Looked.", "Thanks."], mode="bypass")
    [results] = [item for item in first.items if isinstance(item, ToolResultsItem)]
    handle = re.search(r"handle_id: (\w+)", results.results[0].content)[1]
    parent = [[ToolCall("subagent_resume", {"handle_id": handle, "message": "More"})]]
    later = await chat(
        lambda r: touches(r) if is_child(r) else parent.pop() if parent else "Ok.", resume=first.id
    )
    later.send(c.Submit("go"))
    await later.next(stream.SubagentDone)
    last = [request for request in later.requests if is_child(request)][-1]
    assert "do not have the tool bash" in last_text(last) and last.mentions("ONLYLOOK")


async def test_a_rule_added_while_a_subagent_works_binds_it(chat, home, project):
    def script(request):
        if not is_child(request):
            return "Ok." if len(texts(request)) > 1 else [ToolCall("subagent", {"task": "Go"})]
        (home / "config.toml").write_text('[permissions]\ndeny = ["bash(touch *)"]\n')
        return touches(request)

    session = await chat(script, mode="bypass")
    await session.say("go")
    assert len(session.requests) == 4 and not (project / "made").exists()
