import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import TillerError
from engine.masking import Masker
from engine.paths import PYTHON
from engine.tools.jobs import table
from engine.tools.jobs.scrollback import Scrollback
from kit.processes import alive
from kit.sessions import until

SECRET = "zq-0123456789abcdef"
every_mechanism = pytest.mark.parametrize(
    "mechanism", ["bubblewrap", "Landlock", None], indirect=True
)


async def send(driver, text, expect, **options):
    """Silence ends a read, and a busy machine can be silent too early."""
    seen = (await driver.run("shell_send", session_id=1, input=text, **options)).content
    async with asyncio.timeout(30):
        while expect not in seen:
            seen += (await driver.run("shell_send", session_id=1, timeout_ms=200)).content
    return seen


@every_mechanism
async def test_a_shell_keeps_its_state_on_a_real_terminal(tools, mechanism, project):
    (project / "sub").mkdir()
    driver = tools(A_TOKEN=SECRET)
    started = await driver.run("shell_start", working_directory="sub", env={"A": "b c"}, cols=99)
    assert started.content == "tiller$ \n[session_id 1: active]"
    await send(driver, "n=6\n", "tiller$")
    await send(driver, "echo $((n * 7)) $A ${PWD##*/} $(stty size </dev/tty)\n", "42 b c sub 24 99")
    await send(driver, "printf '\\e[31m%s\\e[0m!\\n' $A_TOKEN\n", "\n«masked:A_TOKEN»!\n")
    await send(driver, "exit 3\n", "exited(3)")
    assert (await driver.run("shell_send", session_id=1, input="ls\n")).is_error


@every_mechanism
async def test_ctrl_c_interrupts_a_repl_without_ending_it(tools, mechanism):
    driver = tools()
    await driver.run("shell_start", command=f"{sys.executable} -q")
    await send(driver, "import time; print(6 * 7); time.sleep(90)\n", "42")
    await send(driver, "\x03", "KeyboardInterrupt")
    assert "active" in await send(driver, "7 * 8\n", "56")
    assert "stopped" in (await driver.run("shell_end", session_id=1)).content


async def test_endless_output_times_out_and_is_bounded(tools):
    driver = tools()
    await driver.run("shell_start")
    await driver.run("shell_send", session_id=1, input="yes\n", timeout_ms=100)
    await send(driver, "", "y\ny\n", timeout_ms=100)
    content = (await driver.run("shell_send", session_id=1, timeout_ms=100)).content
    assert content.endswith("timeout]")
    assert len(content) <= 30_000


async def test_input_larger_than_the_terminals_buffer_arrives(tools, project):
    driver = tools()
    await driver.run("shell_start", command="echo ready; head -n 1000 | wc -c")
    await send(driver, ("x" * 99 + "\n") * 1000, "100000")


async def test_five_shells_at_most_and_closing_them_spares_jobs(tools):
    driver = tools()
    await driver.run("bash", command="sleep 60", background=True)
    for _ in range(5):
        assert not (await driver.run("shell_start")).is_error
    assert "At most 5" in (await driver.run("shell_start")).content
    await driver.box.jobs.close_shells()
    assert [row.state for row in driver.box.jobs.rows()] == ["active", *["stopped"] * 5]


async def test_an_idle_shell_is_closed_but_not_one_that_works_in_silence(tools, monkeypatch):
    monkeypatch.setattr(table, "IDLE_SECONDS", 1)
    driver = tools()
    await driver.run("shell_start", command="echo begun; sleep 600")
    for line in ("sleep 600\n", "sleep 600 &\n", "true\n"):
        await driver.run("shell_start")
        await driver.run("shell_send", session_id=len(driver.box.jobs.all()), input=line)
    await until(lambda: not driver.box.jobs.get(4).running)
    assert [row.state for row in driver.box.jobs.rows()] == [*["active"] * 3, "stopped"]
    assert "idle at its prompt" in driver.box.jobs.end_of(driver.box.jobs.get(4))


async def test_typed_text_is_judged_like_a_command(tools):
    driver = tools(["bash(make *)"], ["bash(rm *)"])
    assert await driver.outcome("shell_start") == "ask"
    assert await driver.outcome("shell_start", command="make") == "allow"
    assert await driver.outcome("shell_start", command="make", env={"PATH": "."}) == "ask"
    assert await driver.outcome("shell_start", "bypass", command="rm f") == "deny"
    assert await driver.outcome("shell_start", env={"a=b": "c"}) == "invalid"
    await driver.run("shell_start")

    async def typing(text, mode="ask"):
        return await driver.outcome("shell_send", mode, session_id=1, input=text)

    assert [await typing(text) for text in ("make\n", "", "\x03")] == ["allow"] * 3
    assert await typing("rm f\n") == await typing("touch f\n", "plan") == "deny"
    for text in ("python\n", "make", "make \x15touch f\n"):
        assert await typing(text) == "ask"
    await send(driver, "cd ..\n", "tiller$")
    assert await typing("ls\n") == "ask"
    assert await tools(deny=["bash"]).outcome("shell_start", "bypass") == "deny"


async def test_an_approved_shell_is_no_way_around_the_sandbox(tools, mechanism, home):
    driver = tools()
    await driver.run("shell_start")
    await driver.run("shell_start", approved=True)
    assert await driver.outcome("shell_send", "bypass", session_id=1, input="ls\n") == "allow"
    assert await driver.outcome("shell_send", "bypass", session_id=2, input="ls\n") == "ask"
    await send(driver, f"touch {home}/f\n", "unsandboxed")
    assert not (home / "f").exists()


async def test_a_job_reports_its_end_once_and_only_if_nobody_stopped_it(tools, mechanism):
    driver, reports = tools(A_TOKEN=SECRET), []
    driver.box.jobs.on_end = reports.append
    await driver.run("bash", command="sleep 60", background=True)
    assert await driver.outcome("shell_send", session_id=1, input="x") == "invalid"
    await driver.run("shell_end", session_id="1")
    started = await driver.run("bash", command="echo $A_TOKEN; exit 4", background=True)
    assert "job 2" in started.content
    await until(lambda: reports)
    assert reports == [
        "Job 2 ended, exited(4): echo $A_TOKEN; exit 4\nIts last output:\n«masked:A_TOKEN»"
    ]
    with pytest.raises(TillerError, match="There are: 1, 2"):
        driver.box.jobs.output(9)


async def test_a_running_command_can_be_sent_to_the_background(tools, project):
    driver = tools()
    assert not driver.box.jobs.send_to_background()
    line = "echo one; until [ -e go ]; do sleep 0.02; done; echo two"
    call = asyncio.create_task(driver.run("bash", command=line))
    await until(lambda: driver.live)
    assert driver.box.jobs.send_to_background()
    result = await call
    assert result.content.startswith("one\n")
    assert "as job 1" in result.content
    assert not result.is_error
    (project / "go").touch()
    await until(lambda: not driver.box.jobs.running)
    assert await send(driver, "", "two") == "two\n[session_id 1: exited(0)]"
    assert driver.box.jobs.output(1) == "one\ntwo\n"


TILLER = """
import asyncio, os, pathlib, sys
from engine.config.permissions import PermissionsConfig
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.sandbox import mechanisms
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import RunOptions

mechanisms.works = lambda name, network=True: name == sys.argv[1]
CHILDREN = "setsid sleep 90 & echo $! >> pids; nohup sleep 90 >/dev/null & echo $! >> pids"
KEPT = "echo $$ > kept; until [ -e go ]; do sleep 0.02; done; echo later; exec sleep 90"

async def main():
    box = Toolbox(pathlib.Path.cwd(), os.environ, PermissionsConfig())
    async def run(name, **arguments):
        await box.run(ToolUseBlock("1", name, arguments), RunOptions(Settings(), lambda _: None))
    await run("bash", command=CHILDREN)
    await run("bash", command=CHILDREN + "; wait", background=True)
    await run("shell_start")
    await run("shell_send", session_id=2, input=f"sh -c '{CHILDREN}'; echo $$ >> pids\\n")
    if sys.argv[2] == "keep":
        await run("bash", command=KEPT, background=True)
        while not os.path.exists("kept"):  # until it has named itself to the reaper
            await asyncio.sleep(0.01)
        print(box.jobs.keep(3), end="")
    print(flush=True)
    await asyncio.to_thread(input)
    await box.aclose()

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can trace a detached child")
@every_mechanism
@pytest.mark.parametrize(("end", "keep"), [("quit", "keep"), ("kill", "keep"), ("kill", "")])
async def test_nothing_outlives_tiller_but_a_kept_job(project, mechanism, end, keep):
    argv = [*PYTHON, "-c", TILLER, str(mechanism), keep]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environ = os.environ | {"HOME": str(project.parent), "TMPDIR": str(project.parent)}
    with subprocess.Popen(argv, cwd=project, env=environ, text=True, **pipes) as tiller:
        output = Path(tiller.stdout.readline().strip())
        await until(lambda: len((project / "pids").read_text().split()) == 7)
        pids = (project / "pids").read_text().split()
        assert all(map(alive, pids))
        if end == "kill":
            tiller.kill()
        else:
            tiller.communicate("\n", timeout=30)
    await until(lambda: not any(map(alive, pids)))
    if not keep:
        await until(lambda: not list(project.glob(".*")))
        return
    (project / "go").touch()
    await until(lambda: output.read_text() == "later\n")
    os.kill(int((project / "kept").read_text()), signal.SIGKILL)


PIECES = [SECRET, "é", "\x1b[1;31m", "\x1b]0;title\a", "\r\n", "zq", " "]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.integers(1, 30))
def test_what_is_read_does_not_depend_on_where_output_is_cut(text, size):
    scrollback, data, seen = Scrollback(Masker({"A_TOKEN": SECRET})), text.encode(), ""
    for start in range(0, len(data), size):
        scrollback.feed(data[start : start + size])
        seen += scrollback.news(final=False)
    assert seen + scrollback.news(final=True) == scrollback.text()
    assert "\x1b" not in seen


async def test_a_line_that_the_terminal_would_cut_is_refused(tools, project):
    driver = tools()
    await driver.run("shell_start", command="echo ready; cat > typed")
    result = await driver.run("shell_send", session_id=1, input="x" * 5000 + "\n")
    assert result.is_error
    assert "Nothing was typed" in result.content
    await driver.run("shell_send", session_id=1, input=(lines := ("y" * 1000 + "\n") * 5))
    await until(lambda: (project / "typed").read_text() == lines)
    half = {"session_id": 1, "input": "z" * 3000, "timeout_ms": 1}
    assert not (await driver.run("shell_send", **half)).is_error
    assert "Nothing was typed" in (await driver.run("shell_send", **half)).content
