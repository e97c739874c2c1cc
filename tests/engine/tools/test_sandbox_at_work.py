"""Everyday tools in the sandbox, with no config."""

import asyncio
import os
import shutil
import signal
import socket
import sys

import psutil
import pytest

from engine.config.sandbox import SandboxConfig
from engine.errors import TillerError
from engine.tools.sandbox import mechanisms, network, standing
from kit.sessions import until

REPOSITORY = "git init -q; echo a > a; git add a; git commit -qm one"
SERVE = f"{sys.executable} -S serve.py"
SERVER = """import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
open(sys.argv[1], "w")
while True:
    with server.accept()[0] as client:
        client.sendall(b"served")
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def test_git_tracks_branches_and_carries_protected_files(sandboxed, by_user, project):
    by_user(
        f"{REPOSITORY}; mkdir .claude; echo 1 > .claude/notes.md; git add -A; git commit -qm two;"
        "git switch -qc topic; echo 2 > .claude/notes.md; echo 2 > AGENTS.md; git add -A;"
        "git commit -qm three; git switch -q main; git clone -q --bare . ../temp/origin;"
        "git branch -D topic; git remote add origin ../temp/origin; git fetch -q"
    )
    driver = sandboxed()
    await driver.works("git switch topic")
    assert by_user("git status -s; git rev-parse --abbrev-ref @{u}") == "origin/topic\n"
    await driver.works("git switch main && sh -c 'touch new'")
    assert by_user("git status -s; cat .claude/notes.md") == "?? new\n1\n"
    await driver.works("git stash -u && sh -c 'test ! -e new' && git stash pop")
    await driver.works("git switch -c mine && git push -u origin mine")
    assert by_user("git status -s; git rev-parse --abbrev-ref @{u}") == "?? new\norigin/mine\n"
    assert "sandbox" in await driver.fails("echo git switch topic | sh")


async def test_a_rebase_goes_on_after_a_conflict_and_hooks_run(sandboxed, by_user, project):
    by_user(
        f"{REPOSITORY}; git switch -qc side; echo b > a; git commit -qam side; git switch -q main;"
        "echo c > a; git commit -qam main; git switch -q side;"
        "printf '#!/bin/sh\\ntouch hooked' | install /dev/stdin .git/hooks/post-commit"
    )
    driver = sandboxed()
    await driver.fails("git rebase main")
    await driver.works("echo d > a && git add a && git rebase --continue")
    assert by_user("git log --format=%s; git status -s") == "side\nmain\none\n?? hooked\n"
    assert "empty commit message" in await driver.fails("git commit --allow-empty")


async def test_submodules_worktrees_and_sparse_checkouts_work(sandboxed, by_user):
    by_user(
        f"{REPOSITORY}; git clone -q . ../temp/lib; git submodule -q add $PWD/../temp/lib lib;"
        "mkdir x y; touch x/f y/f; git add -A; git commit -qm two; git worktree add -q ../temp/w;"
        "git worktree add -q ../outside/far"
    )
    driver = sandboxed()
    await driver.works("git submodule deinit -f lib")
    await driver.works("git submodule update --init && test -e lib/a")
    await driver.works("git worktree remove ../temp/w")
    await driver.works("git worktree remove ../outside/far", yes=True)
    await driver.works("git sparse-checkout set x && test ! -e y")
    assert by_user("git status -s; git worktree list | wc -l") == "1\n"


@pytest.mark.parametrize(
    "set_up",
    [
        pytest.param(
            "mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id; git config gpg.format ssh;"
            "git config user.signingkey ~/.ssh/id.pub;"
            "git config gpg.ssh.allowedSignersFile ~/.ssh/allowed_signers;"
            "echo a@b.test $(cat ~/.ssh/id.pub) > ~/.ssh/allowed_signers",
            marks=needs("ssh-keygen"),
            id="ssh",
        ),
        pytest.param(
            "gpg --batch --passphrase '' --quick-gen-key 'A <a@b.test>' ed25519",
            marks=needs("gpg"),
            id="gpg",
        ),
    ],
)
async def test_commits_are_signed_with_a_key_that_stays_hidden(sandboxed, by_user, set_up):
    try:
        by_user(f"{REPOSITORY}; git config commit.gpgsign true; {set_up}")
        driver = sandboxed()
        await driver.works("git commit --allow-empty -m two && git tag -sm v v1")
        by_user("git verify-commit HEAD; git verify-tag v1")
        await driver.works("git verify-commit HEAD")
        line = (
            "echo anything | $(git config gpg.openpgp.program) --status-fd=2 -bsau 'A <a@b.test>'"
        )
        assert "SIGNATURE-----" not in await driver.fails(line)
    finally:
        by_user("gpgconf --kill all || true")


@needs("npm")
async def test_npm_installs_a_local_package(sandboxed, by_user, project):
    by_user(
        """mkdir package; echo '{"name": "tiny", "version": "1.0.0"}' > package/package.json;"""
        "tar czf tiny.tgz package; echo {} > package.json"
    )
    await sandboxed().works("npm install ./tiny.tgz")
    assert (project / "node_modules/tiny/package.json").exists()


@needs("make")
async def test_the_users_cache_is_read_but_another_is_written(sandboxed, by_user):
    by_user("mkdir -p ~/.cache/{browsers,pip}; echo big > ~/.cache/browsers/b")
    by_user("printf 'all:\\n\\tcd $$XDG_CACHE_HOME; mkdir pip; cat browsers/b' > Makefile")
    assert (await sandboxed().works("make -s")) == "big"


async def test_commands_share_a_localhost_that_opens_after_one_yes(sandboxed, project):
    (project / "serve.py").write_text(SERVER)
    driver, port, asked = sandboxed(), free_port(), []
    driver.box.sandbox.ask_about_port = lambda *question: asked.append(question)
    await driver.works(f"{SERVE} {port}", background=True)
    await until((project / str(port)).exists)
    assert await driver.works(f"cat < /dev/tcp/127.0.0.1/{port}") == "served"
    assert (
        await driver.works(f"cat < /dev/tcp/127.0.0.1/{port}", network=True, yes=True) == "served"
    )

    async def browse():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        page = await reader.read()
        writer.close()
        return page

    first = asyncio.create_task(browse())
    await until(lambda: asked)
    assert not first.done()
    asked[0][1](True)
    assert [await first, await browse()] == [b"served"] * 2
    assert [question[0] for question in asked] == [port]


async def test_a_server_with_the_network_answers_commands_without(sandboxed, project):
    (project / "serve.py").write_text(SERVER)
    driver, port = sandboxed(), free_port()
    await driver.works(f"{SERVE} {port}", background=True, network=True, yes=True)
    await until((project / str(port)).exists)
    assert await driver.works(f"cat < /dev/tcp/127.0.0.1/{port}") == "served"


async def test_one_sandbox_serves_until_it_is_outdated_or_killed(sandboxed, by_user, project):
    driver = sandboxed()
    first = await driver.works("touch a; echo $PPID")
    assert await driver.works("touch b; echo $PPID") == first
    by_user("cd ..; mv project old; mkdir project")
    second = await driver.works("touch c; echo $PPID")
    assert os.listdir(project) == ["c"]
    os.kill(int(second), signal.SIGKILL)
    await until(lambda: not os.path.exists(f"/proc/{second}"))
    await driver.works("touch d")


async def test_a_sandbox_stands_by_before_the_first_command_and_goes_when_idle(
    sandboxed, monkeypatch
):
    driver, before = sandboxed(), set(psutil.Process().children())
    await driver.box.ready_for_commands(strict=True)
    started = set(psutil.Process().children()) - before
    assert started
    monkeypatch.setattr(standing, "IDLE_SECONDS", 0.2)
    assert not (await driver.run("bash", command="true")).is_error
    await until(lambda: not any(each.is_running() for each in started))


async def test_the_probe_tries_the_network_that_will_be_used(tools, outside, monkeypatch):
    def refused(self):
        raise TillerError("loopback: Failed RTM_NEWADDR")

    if not mechanisms.works("Landlock"):
        pytest.skip("needs Landlock")
    monkeypatch.setattr(network.PrivateNetwork, "__init__", refused)
    monkeypatch.setattr(mechanisms, "works", mechanisms.works.__wrapped__)
    driver = tools()
    driver.box.sandbox.configure(SandboxConfig(network=False))
    assert (await driver.run("bash", command="echo runs")).content == "runs"
    assert "not complete" in (await driver.review("bash", "sandbox", command="make")).why
