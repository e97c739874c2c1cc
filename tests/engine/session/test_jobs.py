"""Jobs as the model meets them: how they begin, what they say, and how they end."""

import asyncio
import os
import signal
import sys

import pytest

from engine.log.lookup import latest_session
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.queries import JobsQuery
from engine.tools.sandbox import mechanisms
from kit.hosting import eventually, gate
from kit.processes import alive
from kit.serving import server_in, visit
from kit.sessions import last_text, texts, until
from kit.steps import ToolCall

needs_sandbox = pytest.mark.skipif(not mechanisms.complete(), reason="no complete sandbox here")
both_modes = pytest.mark.parametrize(
    "mode", ["bypass", pytest.param("sandbox", marks=needs_sandbox)]
)
SLEEPER = "echo $$ > pid; exec sleep 600"
# Like a dev server, it says that it restarts, and takes a moment to fail.
RELOADER = f"""exec {sys.executable} -Sc '
import time, traceback
last = open("app.py").read()
print("watching")
while not time.sleep(0.02):
    if (now := open("app.py").read()) != last:
        print("Restarting")
        time.sleep(0.4)
        try:
            exec(last := now)
        except Exception:
            traceback.print_exc()
'"""


def bash(command, **more):
    return [ToolCall("bash", {"command": command, **more})]


def times_told(request, words):
    return sum(text.count(words) for role, text in texts(request) if role != "assistant")


async def pid_in(project):
    return int(await until(lambda: (project / "pid").exists() and (project / "pid").read_text()))


@both_modes
async def test_a_command_that_outlasts_its_timeout_goes_on_and_its_end_is_told(chat, project, mode):
    build = bash(f"{gate('built')}; echo linked; exit 3", timeout=0.2)
    session = await chat([build, "Waiting.", "It failed."], mode=mode, interactive=True)
    await session.say("build")
    assert "It goes on as job 1" in last_text(session.requests[1])
    (project / "built").touch()
    await until(lambda: len(session.requests) == 3)
    assert times_told(session.requests[2], "Job 1 ended, exited(3)") == 1
    assert times_told(session.requests[2], "Its last output:\nlinked") == 1


async def test_with_nobody_there_the_timeout_stops_it(chat, project):
    session = await chat([bash(SLEEPER, timeout=1), "Done."], mode="bypass", interactive=False)
    await session.say("build")
    assert not alive(await pid_in(project)) and not await session.query(JobsQuery())


@both_modes
async def test_a_child_left_behind_is_a_job_with_its_port_and_its_log(chat, project, mode):
    command, port = server_in(project)
    line = f"{command} > log & until [ -s log ]; do sleep 0.02; done"
    session = await chat([bash(line), "Up."], mode=mode, interactive=True)
    await session.say("serve")
    (row,) = await session.query(JobsQuery(output_of=1))
    assert (row["state"], list(row["ports"]), row["output"]) == ("active", [port], "serving")


@pytest.mark.parametrize(
    "breaks",
    [
        [ToolCall("edit", {"path": "app.py", "old_string": "1", "new_string": "tea"})],
        bash("sed -i s/1/tea/ app.py"),
    ],
)
async def test_the_error_that_a_change_causes_comes_with_its_result_once(chat, project, breaks):
    (project / "app.py").write_text("x = 1\n")
    read = [ToolCall("read", {"path": "app.py"})]
    watching = [ToolCall("shell_send", {"session_id": 1})]
    script = [bash(RELOADER, background=True), watching, read, breaks, read, "Done."]
    session = await chat(script, mode="bypass")
    await session.say("go")
    assert [times_told(each, "NameError") for each in session.requests[3:]] == [0, 1, 1]


@both_modes
async def test_a_job_lives_through_a_new_session_whose_model_can_reach_it(chat, project, mode):
    command, port = server_in(project)
    ask = f"import socket; print('pid', socket.create_connection(('127.0.0.1', {port})).recv(20))"
    script = [bash(command, background=True), [ToolCall("shell_send", {"session_id": 1})], "Up."]
    script += [bash(f'{sys.executable} -Sc "{ask}"'), [ToolCall("shell_end", {"session_id": 1})]]
    session = await chat([*script, "Stopped."], mode=mode, interactive=True)
    await session.say("serve")
    visiting = asyncio.create_task(asyncio.to_thread(eventually, lambda: visit(port)))
    if mode == "sandbox":
        session.send(c.Answer((await session.next(ev.PromptRaised)).request.id, "y"))
    pid = await visiting
    await session.settle(c.NewSession())
    assert await asyncio.to_thread(visit, port) == pid  # and nobody is asked again
    assert latest_session(project) == session.id
    await session.say("check it, then stop it")
    assert times_told(session.requests[3], "Job 1 is running already") == 1
    assert f"pid b'{pid}'" in last_text(session.requests[4])
    assert not alive(pid) and not times_told(session.requests[5], "Job 1 was stopped")


@pytest.mark.parametrize(
    ("end", "told"),
    [
        ("stop", "Job 1 was stopped by the user"),
        ("signal", "Job 1 ended, exited("),
        ("quit", "Job 1 is gone"),
        ("crash", "Job 1 is gone"),
    ],
)
async def test_the_model_is_told_once_however_a_job_ends(chat, project, end, told):
    session = await chat([bash(SLEEPER, background=True), *["Fine."] * 4], mode="bypass")
    await session.say("serve")
    pid = await pid_in(project)
    if end == "stop":
        await session.run("jobs", "stop 1")
    elif end == "signal":
        os.kill(pid, signal.SIGKILL)
        await session.next(ev.Idle)
    else:
        await (session.end() if end == "quit" else session.crash())
        session = await chat(session.server, resume=session.id)
    await until(lambda: not alive(pid))
    await session.say("and?")
    await session.say("and now?")
    assert [times_told(each, told) for each in session.requests[-2:]] == [1, 1]


async def test_an_unused_session_is_not_continued_once_its_jobs_have_gone(chat, project):
    session = await chat([bash(SLEEPER, background=True), "Up."], mode="bypass")
    await session.say("serve")
    used = session.id
    await session.settle(c.NewSession())
    await session.crash()
    assert latest_session(project) == used


async def test_a_private_job_stays_unknown_to_the_next_session(chat, project):
    session = await chat(["Hello."], mode="bypass", interactive=True)
    await session.do(c.RunShell("echo error: hush; sleep 600 &", private=True))
    await session.settle(c.NewSession())
    await session.say("hello")
    assert len(await session.query(JobsQuery())) == 1
    assert not session.requests[0].mentions("hush")
