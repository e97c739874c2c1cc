"""A command's folder, its folded output, and the user's own shell."""

import asyncio
import re
import shutil
from pathlib import Path

import pytest

from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.verdicts import RunOptions
from kit.sessions import until

FAILURE = """\
{rule} test_{name} {rule}

    def test_{name}():
>       assert total({number}) == {number}.5
E       {error}

tests/test_cart.py:{number}: AssertionError
"""
START_UP = {"bash": ".bashrc", "zsh": ".zshrc", "fish": ".config/fish/config.fish"}


async def test_a_command_runs_and_is_judged_in_its_folder(tools, project):
    (project / "my app").mkdir()
    driver, inside = tools(deny=["read(my app/key)"]), {"working_directory": "my app"}
    result = await driver.run("bash", command="pwd; echo $PWD", **inside)
    assert result.content.split("\n") == [str(project / "my app")] * 2
    assert await driver.outcome("bash", command="cat key", **inside) == "deny"
    assert (await driver.review("bash", command="make", **inside)).command == "cd 'my app'\nmake"
    assert await driver.outcome("bash", command="ls", working_directory="..") == "ask"
    wrong = await driver.review("bash", command="ls", working_directory="myapp")
    assert "Did you mean my app?" in wrong.reason


@pytest.mark.parametrize("count", [120, 1000])
async def test_repeats_are_folded_and_the_odd_one_stays(tools, project, count):
    failures = [
        FAILURE.format(
            rule="_" * (30 - n % 7),
            name="abcdefg"[n % 7 :] + str(n),
            number=n,
            error="KeyError: 'sku'" if n == 77 else f"assert {n} == {n}.5",
        )
        for n in range(count)
    ]
    (project / "log").write_text(whole := "".join(failures) + f"{count} failed\n")
    said = (await tools().run("bash", command="touch ran; cat log; exit 1")).content
    assert said.startswith(failures[0]) and len(said) < 2000
    assert "def test_abcdefg77():\n>       assert total(77) == 77.5\nE       KeyError" in said
    assert f"{count} failed\n[Repeats are folded" in said and said.endswith("[Exit status 1.]")
    assert Path(re.search(r"output is in (.*)\]", said)[1]).read_text() == whole
    assert "folded" not in (await tools().run("bash", command="cat log")).content


@pytest.fixture(params=START_UP)
def own(request, tools, project):
    """Runs a `!command`, after writing the shell's start-up file."""
    if not (shell := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    (file := project.parent / "user" / START_UP[request.param]).parent.mkdir(parents=True)
    options = RunOptions(Settings(), print, approved=True, by_user=True, own_shell=True)

    async def run(command, start_up=""):
        file.write_text(start_up)
        call = ToolUseBlock("1", "bash", {"command": command})
        return (await tools(SHELL=shell).box.run(call, options)).result

    return run


async def test_the_users_command_has_their_aliases_and_none_of_their_noise(own, project):
    result = await own("hi; pwd", "echo Welcome; cd /; alias hi='echo hello'\n")
    assert result.content == f"hello\n{project}" and not result.is_error
    assert (await own("sh -c 'exit 3'")).content == "[Exit status 3.]"


@pytest.mark.parametrize("line", ["yes | head -1", "echo y; exit", "echo 'y' # (", "echo y & wait"])
async def test_the_shell_adds_nothing_to_the_users_output(own, line):
    assert (await own(line)).content == "y"


async def test_a_start_up_file_that_takes_over_is_no_success(own):
    result = await own("true", "echo Leaving; exec true\n")
    assert result.is_error and re.search(r"Leaving\n\[\w+ did not reach", result.content)


async def test_cancelling_the_users_command_ends_the_whole_line(own, project):
    running = asyncio.create_task(own("sh -c 'touch begun; exec sleep 60'; touch after"))
    await until((project / "begun").exists)
    running.cancel()
    await asyncio.wait([running])
    assert not (project / "after").exists()
