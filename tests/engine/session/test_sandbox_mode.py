import asyncio
import socket
import sys

import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.session.views import view
from engine.tools.sandbox import mechanisms
from kit.sessions import last_text, until
from kit.steps import ToolCall

needs_sandbox = pytest.mark.skipif(not mechanisms.complete(), reason="no complete sandbox here")


def bash(command, **more):
    return [ToolCall("bash", {"command": command, **more})]


@needs_sandbox
async def test_fixing_testing_and_committing_asks_nothing(chat, project):
    (project / "add.py").write_text("def add(a, b):\n    return a - b\n")
    check = bash(f"{sys.executable} -Sc 'from add import add; assert add(1, 2) == 3'")
    edit = ToolCall("edit", {"path": "add.py", "old_string": "-", "new_string": "+"})
    commit = "git init -q; git add add.py; git -c user.name=a -c user.email=a@b commit -m Fix"
    script = [check, [ToolCall("read", {"path": "add.py"})], [edit], check, bash(commit), "Fixed."]
    session = await chat(script, default_mode="sandbox")
    await session.say("fix it")
    assert session.state.mode == "sandbox" and not session.all(ev.PromptRaised)
    assert session.requests[1].mentions("AssertionError")
    assert "1 file changed" in last_text(session.requests[5])


@needs_sandbox
async def test_a_yes_to_the_network_outlasts_a_crash_and_gives_no_more(chat):
    line = 'test -z "$A_TOKEN" && echo still confined'
    environ = {"PATH": "/usr/bin:/bin", "A_TOKEN": "zq81Lk4Vb7Nw2Rt0", "OPENAI_API_KEY": "test-key"}
    first = await chat([bash(line, network=True), "Done."], mode="sandbox", environ=environ)
    first.send(c.Submit("go"))
    request = (await first.next(ev.PromptRaised)).request
    assert request.reach == "network"
    await first.crash()
    second = await chat(first.server, resume=first.id, environ=environ)
    await second.do(c.Answer(request.id, "y"))
    assert last_text(second.requests[1]).startswith("still confined")


@needs_sandbox
async def test_a_jobs_port_is_put_to_the_user_when_something_connects(chat):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = f"import socket as s; s.create_server(('', {port})).accept()[0].send(b'hi')"
    job = bash(f"{sys.executable} -Sc \"{serve}; __import__('time').sleep(60)\"", background=True)
    session = await chat([job, "Started."], mode="sandbox")
    await session.say("serve")

    def connected():
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            return None

    with await until(connected) as browser:
        request = (await session.next(ev.PromptRaised)).request
        assert str(port) in request.title
        session.send(c.Answer(request.id, "y"))
        assert await asyncio.to_thread(browser.recv, 2) == b"hi"


@pytest.mark.parametrize("installed", [True, False])
async def test_without_a_complete_sandbox_ask_stays_and_one_start_says_so(
    chat, monkeypatch, installed
):
    monkeypatch.setattr(mechanisms, "may_be_complete", lambda: installed)
    monkeypatch.setattr(mechanisms, "complete", lambda: False)
    first = await chat([], default_mode="sandbox")
    await until(lambda: first.all(ev.SystemNotice))
    assert first.state.mode == "ask"
    second = await chat(["Hi."], default_mode="sandbox")
    await second.say("hi")
    await until(lambda: second.state.mode == "ask")
    assert not second.all(ev.SystemNotice)


async def test_one_line_of_config_brings_ask_back(chat, home):
    (home / "config.toml").write_text('mode = "ask"')
    session = await chat([], default_mode="sandbox")
    assert view(session.actor.session).modes == ("ask", "edit", "plan")
    assert session.state.mode == "ask"


@needs_sandbox
@pytest.mark.parametrize(("answer", "mode"), [("Approve", "sandbox"), ("approve Ask\nMine", "ask")])
async def test_a_plan_is_carried_out_in_the_chosen_mode(chat, answer, mode):
    session = await chat(["1. The plan", "On it."], default_mode="sandbox")
    await session.do(c.SetMode("plan"), c.Submit("plan it"))
    request = session.all(ev.PromptRaised)[0].request
    assert request.modes == ("sandbox", "edit", "ask")
    await session.settle(c.Answer(request.id, "Approve bypass"))
    assert session.state.mode == "plan" and request.id in session.state.prompts
    await session.do(c.Answer(request.id, answer))
    assert session.state.mode == mode
