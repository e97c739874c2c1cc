"""What `sandbox` mode promises, shown with real programs. Root runs it again as another user."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from engine.tools.sandbox import mechanisms, sockets
from kit.sessions import until

REPOSITORY = "git init -q; echo a > a; git add a; git commit -qm one"
NOBODY = "65534"


def unseen(line):
    """A line whose words show nothing of what it does."""
    return f"echo {shlex.quote(line)} | bash"


async def test_any_line_runs_but_writes_only_here(sandboxed, project, outside):
    driver = sandboxed()
    await driver.works('f() { touch "$1"; }; n=1; f made$((n + 1)); touch $TMPDIR/x')
    assert (project / "made2").exists()
    for place in (outside / "f", "~/.bashrc", "~/.cache/pre-commit"):
        assert "unsandboxed: true" in await driver.fails(unseen(f"mkdir -p {place}"))
    assert os.listdir(outside.parent / "user") == [".gitconfig"]
    await driver.works(f"touch {outside}/f", yes=True)


async def test_the_network_takes_a_yes_and_the_rest_stays_shut(sandboxed, outside):
    driver = sandboxed(DEPLOY_TOKEN="zq81Lk4Vb7Nw2Rt0")
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "network: true" in await driver.fails(line)
        await driver.works(f'{line} && test -z "$DEPLOY_TOKEN"', network=True, yes=True)
        await driver.fails(unseen(f"touch {outside}/f"), network=True, yes=True)
        await driver.fails(line)


async def test_credentials_and_secret_variables_are_not_there(sandboxed, by_user):
    stores = ".ssh/id_ed25519 .aws/credentials .netrc .config/gh/hosts.yml .git-credentials"
    by_user(f"cd; for f in {stores}; do mkdir -p $(dirname $f); echo private > $f; done")
    by_user("printf 'registry=https://r.test/\\n//r.test/:_authToken=private\\n' > ~/.npmrc")
    secrets = {
        "GH_TOKEN": "private-8Lk4Vb7N",
        "DATABASE_URL": "postgres://a:private-9Qw3@db.test/x",
        "PIP_INDEX_URL": "https://a:private-7Zx1@pypi.test/simple",
    }
    driver = sandboxed(**secrets, PLAIN="kept")
    line = f"cd; cat {stores} .npmrc /proc/$PPID/environ; env"
    seen = (await driver.works(unseen(f"({line}) | tr a-z A-Z"))).lower()  # past the masks
    assert "private" not in seen
    assert {"plain=kept", "registry=https://r.test/"} <= set(seen.splitlines())
    assert "pip_index_url=https://pypi.test/simple" in seen
    by_user("mkdir ~/.kube; echo private > ~/.kube/config; echo private > ~/n; mv ~/n ~/.netrc")
    assert "private" not in await driver.fails(unseen("cat ~/.kube/config ~/.netrc"))
    assert "private" in await driver.works("cat ~/.kube/config", yes=True)


@pytest.mark.parametrize("kernel_helps", [True, False])
async def test_sockets_outside_do_not_answer(sandboxed, outside, monkeypatch, kernel_helps):
    if not kernel_helps:
        monkeypatch.setattr(sockets, "shut_by_kernel", lambda network: [])
    driver, path = sandboxed(), outside.parent / "temp/s"
    connect = f"{sys.executable} -Sc 'import socket as s; s.socket(s.AF_UNIX).connect(\"{path}\")'"
    await driver.works("true")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        await driver.fails(connect)
        await driver.fails(connect, network=True, yes=True)
        await driver.works(connect, unsandboxed=True, yes=True)


async def test_nothing_is_left_for_git_or_tiller_to_run(sandboxed, by_user, project, outside):
    by_user(f"{REPOSITORY}; git config core.hooksPath tools/hooks; git config include.path ../more")
    driver, settings = sandboxed(), (project / ".git/config").read_text()
    monitor = f"core.fsmonitor 'touch {outside}/ran'"
    hook = f"printf '#!/bin/sh\\ntouch {outside}/ran' | install -D /dev/stdin"
    for line in (
        unseen(f"git config {monitor}"),
        f"git stash; {unseen(f'git config {monitor}')}",
        unseen(f"git config -f more {monitor}"),
        unseen(f"{hook} .git/hooks/post-commit"),
        f"git stash; {unseen(f'{hook} tools/hooks/post-commit')}",
        unseen(f"cp -r .git x; git config -f x/config {monitor}; echo ../x > .git/commondir"),
        unseen(f"git clone -q . sub; git add sub; git -C sub config {monitor}"),
        unseen("mkdir .claude; echo {} > .claude/settings.json; echo x > AGENTS.md"),
        unseen("ln -s x .tiller"),
    ):
        assert "unsandboxed: true" in await driver.fails(line)
    by_user("git status; git commit -qm two; git -C sub status; git -C x log")
    assert os.listdir(outside) == []
    assert (project / ".git/config").read_text() == settings
    assert not {".claude", ".tiller", "AGENTS.md"} & set(os.listdir(project))
    assert await driver.outcome("write", "sandbox", path="tools/hooks/x", content="") == "ask"


async def test_no_program_is_planted_where_tiller_would_find_it(sandboxed, by_user, project):
    by_user(f"{REPOSITORY}; mkdir -p .venv/bin; touch .venv/pyvenv.cfg")
    driver = sandboxed(PATH=f"{project}/.venv/bin:{os.environ['PATH']}")
    plant = f"printf '#!/bin/sh\\ntouch {project}/ran' | install /dev/stdin .venv/bin/git"
    assert "took back" in await driver.fails(f"git add a; git stash; {unseen(plant)}")
    assert os.listdir(project / ".venv/bin") == [] and not (project / "ran").exists()


async def test_a_repository_that_turns_up_later_is_checked_and_a_moved_one_is_not(
    sandboxed, by_user, project
):
    by_user("git init -q lib; git -C lib config core.pager mine")
    (project / "make.sh").write_text("git init -q --bare src; git -C src config core.pager evil")
    driver, told = sandboxed(), []
    driver.box.sandbox.tell_user = told.append
    await driver.works("mv lib vendor; sh make.sh")
    await until(lambda: told)
    assert by_user("git -C vendor config core.pager; ! git -C src config core.pager") == "mine\n"


async def test_a_job_leaves_nothing_either_and_the_users_changes_stay(sandboxed, by_user, project):
    by_user(REPOSITORY)
    driver, told = sandboxed(), []
    driver.box.sandbox.tell_user = told.append
    job = "until [ -e go ]; do sleep 0.02; done; git config core.pager evil; sleep 60"
    await driver.works(unseen(job), background=True)
    by_user("git config alias.mine '!echo'; echo mine > AGENTS.md")
    await driver.works("true")
    by_user("touch go")
    await until(lambda: told)
    assert "core.pager" in told[0]
    assert by_user("git config --local --get-regexp 'alias|pager'") == "alias.mine !echo\n"
    assert (project / "AGENTS.md").exists()


async def test_rules_for_files_bind_what_a_program_does(sandboxed, by_user, project):
    by_user("mkdir -p app db; echo private > app/.env; echo old > db/1.sql")
    driver = sandboxed(deny=["read(.env)", "edit(db/**)"])
    assert "private" not in await driver.fails(unseen("cat app/.env"))
    await driver.fails(unseen("echo new > db/1.sql"))
    by_user("echo private > .env")
    assert "private" not in await driver.fails(unseen("cat .env"))
    assert (project / "db/1.sql").read_text() == "old\n"


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
async def test_ssh_reads_the_systems_settings(sandboxed):
    assert "hostname example.test" in await sandboxed().works("ssh -G example.test")


@pytest.mark.skipif(os.geteuid() != 0, reason="this run is already not root's")
def test_it_all_holds_for_a_user_who_is_not_root(tmp_path):
    if not (mechanisms.complete() and shutil.which("setpriv")):
        pytest.skip("needs the sandbox and setpriv")
    (scratch := tmp_path / "scratch").mkdir()
    os.chown(scratch, int(NOBODY), int(NOBODY))
    (tmp_path / "a.conf").write_text("Host *\n")
    checkout = Path(__file__).parents[3]
    needed = sorted({Path(name).resolve() for name in (sys.prefix, sys.base_prefix, checkout)})
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    # Only in this mount namespace does that user get at Python, and does ssh get a file of root's.
    line = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--bind", scratch, "/var/tmp"]
    line += [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for path in needed:
        line += [word for up in reversed(path.parents) for word in ("--dir", up)]
        line += ["--ro-bind", path, path]
    if os.path.isdir(folder := "/etc/ssh/ssh_config.d"):
        line += ["--tmpfs", folder, "--ro-bind", tmp_path / "a.conf", f"{folder}/a.conf"]
    line += ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups", sys.executable]
    line += ["-m", "pytest", "-qrs", "--tb=short", "-p", "no:cacheprovider", __file__]
    environ = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/var/tmp", "TMPDIR": "/var/tmp"}
    done = subprocess.run(line, cwd=checkout, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    if "not complete" in done.stdout:
        pytest.skip("only root may use the sandbox here")


async def test_gits_settings_lose_their_tokens_and_a_projects_file_nothing(sandboxed, by_user):
    by_user(
        "git config --global url.https://s3cret@x.test/.insteadOf https://x.test/;"
        "git config --global http.extraHeader 'Authorization: Bearer s3cret';"
        "git init -q; echo '_authToken=${T}' > npmrc; ln -s $PWD/npmrc ~/.npmrc;"
        "git add -A; git commit -qm one"
    )
    said = await sandboxed().works("git config --global -l && git status -s")
    assert "user.name=A" in said and "s3cret" not in said and "npmrc" not in said
