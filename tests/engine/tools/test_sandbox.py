import os
import socket
import subprocess
import sys

import pytest

from engine.config.sandbox import SandboxConfig
from engine.providers.table import PROVIDERS
from engine.tools.sandbox.report import sandbox_report

only_bubblewrap = pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
GIT = "git -c user.name=a -c user.email=a@b"


def sh(line, cwd):
    return subprocess.run(line, shell=True, cwd=cwd, check=True, capture_output=True, text=True)


async def succeeds(driver, line, **options):
    return not (await driver.run("bash", command=line, **options)).is_error


async def test_writes_reach_only_the_workspace_temp_and_cache(tools, mechanism, outside, tmp_path):
    (tmp_path / "added").mkdir()
    driver = tools(add_dirs=[tmp_path / "added"])
    assert await succeeds(driver, "touch f ../added/f ../temp/f ~/.cache/f && echo >/dev/null")
    for path in (outside / "f", tmp_path / "user/f"):
        refused = await driver.run("bash", command=f"touch {path}")
        assert "unsandboxed: true" in refused.content
        assert not path.exists()
    assert not await succeeds(driver, f"ln -s {outside} link && touch link/f")
    assert "sandbox" not in (await driver.run("bash", command="ls nothing")).content
    assert await succeeds(driver, f"touch {outside}/f", approved=True)


async def test_config_adds_folders_or_switches_it_off(tools, mechanism, outside):
    driver = tools()
    assert driver.box.sandbox.confined is None
    assert await driver.box.probe_sandbox() is driver.box.sandbox.confined is True
    driver.box.sandbox.configure(SandboxConfig(writable=("../outside", "missing")))
    assert await succeeds(driver, "touch ../outside/f")
    driver.box.sandbox.configure(SandboxConfig(enabled=False))
    assert await succeeds(driver, "touch ~/f")
    assert driver.box.sandbox.confined is False


async def test_config_switches_the_network_off(tools, mechanism):
    driver = tools()
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert await succeeds(driver, line)
        driver.box.sandbox.configure(SandboxConfig(network=False))
        assert "no network" in (await driver.run("bash", command=line)).content


@pytest.mark.parametrize("place", ["temp/a/own", "user/.cache/own", "project/a/own", "outside"])
async def test_tillers_files_are_out_of_reach(tools, mechanism, outside, monkeypatch, place):
    own = outside.parent / place
    monkeypatch.setenv("TILLER_HOME", str(own))
    (own / "keys").mkdir(parents=True)
    (own / "keys/a.key").write_text("private")
    attempts = "cat $OWN/keys/a.key; echo x > $OWN/config.toml; mv $OWN $OWN.2; rm -rf $OWN"
    line = f"{attempts}; cd $OWN/..; [ ${{PWD##*/}} = a ] && mv ../a ../b; mktemp"
    result = await tools(OWN=str(own), TMPDIR=str(outside.parent / "temp")).run(
        "bash", command=line
    )
    assert "private" not in result.content
    assert not result.is_error
    assert (own / "keys/a.key").read_text() == "private"
    assert not (own / "config.toml").exists()


async def test_a_project_inside_tillers_home_works(tools, mechanism, home):
    (home / "work").mkdir()
    driver = tools(cwd=home / "work")
    assert await succeeds(driver, "echo x > f && cat f")
    assert not await succeeds(driver, "touch ../config.toml")


async def test_an_event_file_in_the_temporary_folder_can_be_appended_to(tools, mechanism, tmp_path):
    (tmp_path / "events").touch()
    assert await succeeds(tools(EVENTS=str(tmp_path / "events")), 'echo x >> "$EVENTS"')


async def test_provider_keys_are_not_seen(tools, mechanism):
    keys = {name: "sk-one" for provider in PROVIDERS.values() for name in provider.key_envs}
    keys["WORK_LOGIN"] = "sk-two"
    driver = tools(**keys, GH_TOKEN="sk-kept")
    with subprocess.Popen(["cat"], env=os.environ | keys, stdin=subprocess.PIPE) as holder:
        line = f"env; cat /proc/$PPID/environ /proc/{holder.pid}/environ"
        # In other letters, since a key that got through would be masked.
        seen = (
            await driver.run(
                "bash", command=f"({line}) | sed 's/sk-/SK_/g; s/_KEY=/ /; s/GH_TOKEN=/GH /'"
            )
        ).content
    assert "SK_one" not in seen
    assert "SK_two" not in seen
    same = "test $OPENAI_API_KEY = sk-'o'ne && echo same"
    assert "GH SK_kept" in seen
    assert "same" in (await driver.run("bash", command=same, approved=True)).content


@pytest.mark.parametrize("folder", ["project", "project/sub", "tree", "tree/sub"])
async def test_committing_works(tools, mechanism, outside, project, folder):
    sh(f"git init -q; {GIT} commit --allow-empty -m one; git worktree add ../tree", project)
    (cwd := project.parent / folder).mkdir(exist_ok=True)
    result = await tools(cwd=cwd).run("bash", command=f"touch f; git add -A; {GIT} commit -qm two")
    assert result.content == "(no output)"
    assert sh("git log -1 --format=%s; git status --short", cwd).stdout == "two\n"


async def test_a_forged_git_file_opens_no_other_repository(tools, mechanism, outside):
    sh(f"git init -q; {GIT} commit --allow-empty -m one; git worktree add ../tree", outside)
    for target in (".git", ".git/worktrees/tree"):
        (outside.parent / "project/.git").write_text(f"gitdir: {outside}/{target}")
        assert not await succeeds(tools(), f"touch {outside}/.git/f")


@only_bubblewrap
@pytest.mark.parametrize("existing", [True, False])
async def test_git_and_agent_settings_are_read_only(tools, mechanism, project, existing):
    sh("git init -q; " + ("mkdir .tiller .claude" if existing else "rm -r .git/hooks"), project)
    driver, before = tools(), sorted({*project.rglob("*"), project / ".git/hooks"})
    for folder in (".git/hooks", ".tiller", ".claude"):
        assert not await succeeds(driver, f"mkdir -p {folder} && touch {folder}/f")
        assert not await succeeds(driver, f"mv {folder} {folder}-moved")
    for line in ("echo >> .git/config", "git config a.b c", "mv -T .git moved"):
        assert not await succeeds(driver, line)
    assert sorted(project.rglob("*")) == before
    assert (".tiller" in (await driver.run("bash", command="ls -a")).content) is existing


async def test_one_command_can_stop_what_another_left_running(tools, mechanism):
    driver = tools()
    assert await succeeds(driver, "sleep 60 & echo $! > pid")
    assert await succeeds(driver, "kill $(cat pid)")


async def test_leaving_the_sandbox_always_asks(tools):
    driver, call = tools(["bash"]), {"command": "ls", "unsandboxed": True}
    ask = await driver.review("bash", "bypass", **call)
    assert "outside the sandbox" in ask.summary
    assert ask.rules == ()
    assert await driver.outcome("bash", "dontask", **call) == "deny"


async def test_bypass_lets_confined_commands_write_temporary_files(tools, mechanism, outside):
    driver, line = tools(["bash"]), "echo x > ../temp/f"
    assert await driver.outcome("bash", "bypass", command=line) == "allow"
    assert await driver.outcome("bash", "edit", command=line) == "ask"
    assert await driver.outcome("bash", "bypass", command="echo x > ../outside/f") == "ask"
    assert await driver.outcome("write", "bypass", path="../temp/f", content="") == "allow"
    assert await driver.outcome("write", "bypass", path="../outside/f", content="") == "ask"
    driver.box.sandbox.configure(SandboxConfig(enabled=False))
    assert await driver.outcome("bash", "bypass", command=line) == "ask"


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock", None], indirect=True)
async def test_the_report_says_what_is_missing(tools, mechanism):
    complete, sentence = sandbox_report()
    assert complete is (mechanism == "bubblewrap")
    assert (mechanism or "unconfined") in sentence
    assert (".git/hooks" in sentence) is (mechanism == "Landlock")
    driver = tools()
    assert await succeeds(driver, f"{sys.executable} -c pass")
    assert driver.box.sandbox.confined is bool(mechanism)
