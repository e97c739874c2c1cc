import asyncio
import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.masking import Masker
from engine.paths import PYTHON
from engine.tools.output import SPILL_BYTES
from kit.processes import alive
from kit.sessions import until

SECRET = "sk-sk-0123456789abcdef"


async def test_nothing_waits_for_input_or_an_editor(tools):
    driver = tools(EDITOR="vi", GIT_EDITOR="vi")
    commit = "git init -q; git -c user.name=a -c user.email=a@b commit --allow-empty"
    assert "editor" in (await driver.run("bash", command=commit)).content
    assert (await driver.run("bash", command="cat")).content == "(no output)"
    assert (await driver.run("bash", command="cat /dev/tty")).is_error


async def test_a_timeout_keeps_the_output_so_far(tools):
    result = await tools().run("bash", command="echo begun; sleep 60", timeout=1)
    assert result.is_error
    assert result.content == "begun\n[Timed out after 1 s and was stopped.]"


@pytest.mark.parametrize("child", ["sleep 90", "while :; do echo x; sleep 0.01; done"])
async def test_a_background_child_is_reported_and_ends_with_the_session(tools, project, child):
    driver = tools()
    result = await driver.run("bash", command=f"{child} & echo $! > pid")
    pid = (project / "pid").read_text().strip()
    assert pid in result.content.splitlines()[-1]
    assert alive(pid)
    await driver.box.aclose()
    assert not alive(pid)


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")
async def test_an_untraceable_child_does_not_hold_up_the_call(tools, project):
    line = "setsid env -i sh -c 'echo $$ > pid; exec sleep 90' & until [ -s pid ]; do :; done"
    result = await tools().run("bash", command=line)
    psutil.Process(int((project / "pid").read_text())).kill()
    assert "detached" in result.content


async def test_cancelling_stops_every_child_even_a_stubborn_one(tools):
    driver = tools()
    line = "trap '' TERM; sleep 60 & a=$!; set -m; sleep 60 & echo $a $!; wait"
    task = asyncio.create_task(driver.run("bash", command=line))
    await until(lambda: driver.live)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [alive(pid) for pid in driver.live[0].split()] == [False, False]


async def test_commands_do_not_outlive_a_killed_tiller(project):
    program = """
import asyncio, os, pathlib
from engine.config.permissions import PermissionsConfig
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import RunOptions
box = Toolbox(pathlib.Path.cwd(), os.environ, PermissionsConfig())
options = RunOptions(Settings(), lambda text: print(text, flush=True), by_user=True)
asyncio.run(box.run(ToolUseBlock("1", "bash", {"command": "sleep 60 & echo $$ $!; wait"}), options))
"""
    argv = [*PYTHON, "-c", program]
    with subprocess.Popen(argv, cwd=project, stdout=subprocess.PIPE) as tiller:
        shell, child = tiller.stdout.readline().split()
        tiller.kill()
    await until(lambda: not alive(shell) and not alive(child))


async def test_huge_output_keeps_its_ends_and_a_capped_spill_file(tools):
    driver = tools()
    line = "echo first; yes | head -c 200000000; head -c 20000000 /dev/zero | tr '\\0' x; echo last"
    before = psutil.Process().memory_info().rss
    content = (await driver.run("bash", command=line)).content
    assert psutil.Process().memory_info().rss - before < 100e6
    assert content.startswith("first\n")
    assert content.endswith("xlast")
    assert len(content) <= 30_000
    assert max(map(len, driver.live)) < 9000
    spill = Path(re.search(r" in (\S+) \.\.\.\]", content)[1])
    assert spill.stat().st_size == SPILL_BYTES
    assert await driver.outcome("read", path=str(spill)) == "allow"


async def test_binary_output_is_flagged(tools):
    result = await tools().run("bash", command=r"printf '\x89PNG\0\xff'; exit 3")
    assert result.content.splitlines()[1:] == ["[The output is binary data.]", "[Exit status 3.]"]


async def test_live_output_is_masked(tools):
    driver = tools(A_TOKEN=SECRET)
    await driver.run("bash", command='printf "${A_TOKEN:0:9}"; sleep 0.1; echo "${A_TOKEN:9}"')
    assert "".join(driver.live) == "«masked:A_TOKEN»\n"


@given(st.lists(st.sampled_from([SECRET, "sk-", "s", "\n"])).map("".join), st.integers(1, 30))
def test_masking_does_not_depend_on_where_output_is_cut(text, size):
    masker, shown, held = Masker({"A_TOKEN": SECRET}), "", ""
    for start in range(0, len(text), size):
        ready, held = masker.mask_stream(held + text[start : start + size])
        shown += ready
    assert shown + masker.mask(held) == masker.mask(text)
