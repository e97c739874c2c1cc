"""Wherever Tiller runs or imitates git, against the real one."""

import os
import shutil
import subprocess

import pytest

from engine.errors import UsageError
from engine.git import complaint
from engine.protocol.queries import ChangesQuery
from engine.tools.walk import project_files
from engine.worktrees.making import enter_worktree
from kit.folders import Recorder
from tui.launching import launch_from
from tui.options import chat_parser

REPOSITORY = "git init -q; echo one > a; git add a; git commit -qm first"
SPY = "printf '#!/bin/sh\\ntouch \"$HOME/ran\"\\n' > ~/spy; chmod +x ~/spy"


@pytest.fixture
def sh(project, monkeypatch):
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{name}", "a@b")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return lambda script: subprocess.check_output(["sh", "-ec", script], cwd=project, text=True)


@pytest.fixture
def shown(chat):
    async def run(**launch):
        return (await (await chat([], **launch)).run("diff"))["text"]

    return run


async def changed_by(folder, work):
    recorder = Recorder(folder)
    async with recorder.recording("one"):
        work()
    fates = await recorder.planned(("one", None))
    await recorder.history.aclose()
    return [path for path in fates if fates[path] != "stays"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("git init -q; echo x > a; git add a; echo y > b", ["+++ b/a\n", "+++ b/b\n"]),
        (f"{REPOSITORY}; git checkout -q --detach; echo two > a; touch HEAD", ["-one\n+two\n"]),
        (f"{REPOSITORY}; echo x > é; echo dash > -; echo y > :y", ["b/é\n", "+dash\n", "+y\n"]),
        (f"{REPOSITORY}; git init -q n; touch n/f; ln -s n link", [": link\n", ": n/\n"]),
        (f"{REPOSITORY}; git mv a b", ["rename to b\n"]),
        (f"{REPOSITORY}; echo junk > .git/index", ["Git cannot show the changes", "index"]),
        (f"{REPOSITORY}; touch .git/index.lock; echo two > a", ["+two\n"]),
    ],
    ids=["unborn", "detached", "names", "folders", "renamed", "damaged", "locked"],
)
async def test_diff(sh, shown, script, expected):
    sh(script)
    text = await shown()
    assert all(part in text for part in expected), text


async def test_diff_is_proof_against_settings_and_writes_nothing(sh, shown, project):
    sh(f"{REPOSITORY}; touch same; git add same; git commit -qm same; {SPY}")
    sh("""cp ~/spy .git/hooks/post-index-change; touch -t 200101010000 same; echo two | tee a > b
        echo '* diff=x' > .git/info/attributes
        for key in diff.external diff.x.textconv core.fsmonitor; do git config $key ~/spy; done
        git config diff.mnemonicPrefix true; git config color.ui always""")
    index, text = (project / ".git/index").read_bytes(), await shown()
    assert "--- a/a\n+++ b/a\n" in text and "+++ b/b\n" in text and "same" not in text
    assert "\x1b" not in text and "ran" not in sh("ls ~")
    assert (project / ".git/index").read_bytes() == index


async def test_diff_says_when_it_is_cut(sh, shown, monkeypatch):
    monkeypatch.setattr("engine.changes.reading.MAX_PATCH_CHARS", 1000)
    sh(f"{REPOSITORY}; seq 100000 > a")
    text = await shown()
    assert len(text) < 1100 and text.endswith("The rest is not shown\n")


async def test_diff_follows_the_sessions_variables_and_not_the_hosts(sh, shown, project):
    sh(f"{REPOSITORY}; mv .git ../elsewhere; echo two > a")
    assert await shown() == await shown(environ=os.environ | {"PATH": ""}) == "No changes."
    variables = {"GIT_DIR": str(project.parent / "elsewhere"), "GIT_WORK_TREE": str(project)}
    assert "+two" in await shown(environ=os.environ | variables)


async def test_diff_leaves_an_ignored_folder_to_the_snapshots(sh, chat, project):
    sh(f"{REPOSITORY}; echo out > .git/info/exclude; mkdir out clean; touch out/f")
    for folder, scope in (("out", "session"), ("clean", "tree")):
        session = await chat([], cwd=project / folder)
        assert (await session.query(ChangesQuery()))["scope"] == scope


@pytest.mark.parametrize(
    ("script", "name", "message"),
    [
        ("git init -q", "one", "needs a commit"),
        ("git init -q --bare", "one", "files checked out"),
        (REPOSITORY, "a..b", "no such branch name"),
        (REPOSITORY, "a.lock", "no such branch name"),
        (f"{REPOSITORY}; git branch tiller", "one", "Cannot make .*refs/heads/tiller"),
        (f'{REPOSITORY}; touch "$TILLER_HOME/worktrees"', "one", "Cannot use .*worktrees"),
    ],
)
def test_a_worktree_that_cannot_be_made_says_why(sh, project, script, name, message):
    sh(script)
    with pytest.raises(UsageError, match=message):
        enter_worktree(project, name)


def test_a_deleted_worktree_is_made_again_and_no_other_is_forgotten(sh, project):
    sh(f"{REPOSITORY}; git worktree add ../disk 2>&1; mv ../disk ../unmounted")
    shutil.rmtree(enter_worktree(project, "one"))
    assert (enter_worktree(project, "one") / "a").exists()
    assert sh("mv ../unmounted ../disk; git -C ../disk status --short") == ""


def test_a_worktree_cut_short_by_a_kill_is_refused_with_a_cure(sh, project):
    sh(f"{REPOSITORY}; git worktree add --lock --no-checkout -b tiller/x .tiller/worktrees/x 2>&1")
    with pytest.raises(UsageError, match="half made") as refusal:
        enter_worktree(project, "x")
    sh(str(refusal.value).split("`")[1])
    assert (enter_worktree(project, "x") / "a").exists()


def test_a_worktree_whose_repository_moved_is_refused(sh, project):
    sh(REPOSITORY)
    enter_worktree(project, "one")
    with pytest.raises(UsageError, match="git worktree repair"):
        enter_worktree(project.rename(project.with_name("moved")), "one")


def test_a_worktree_entered_from_a_git_hook_leaves_that_checkout_alone(sh, project, monkeypatch):
    sh(f"{REPOSITORY}; touch staged; git add staged")
    monkeypatch.setenv("GIT_DIR", str(project / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project / ".git/index"))
    monkeypatch.chdir(project)
    launch = launch_from(chat_parser().parse_args(["--worktree", "one"]), interactive=False)
    assert sh("git status --short") == "A  staged\n"
    status = ["git", "status", "--short", "--branch"]
    assert subprocess.check_output(status, cwd=launch.cwd, env=launch.environ) == b"## tiller/one\n"


@pytest.mark.parametrize(
    "script",
    [
        f"{REPOSITORY}; echo x > .git/info/exclude; git worktree add tree 2>&1",
        'git init -q --separate-git-dir "$PWD/store" tree; echo x > store/info/exclude',
    ],
    ids=["worktree", "submodule"],
)
async def test_excludes_are_found_where_dot_git_is_a_file(sh, project, monkeypatch, script):
    sh(script)
    assert await changed_by(project / "tree", lambda: sh("truncate -s 2M tree/x tree/y")) == ["y"]
    monkeypatch.setenv("PATH", "")  # without ripgrep
    assert set(project_files(project / "tree")) - {"a"} == {"y"}


@pytest.mark.parametrize("inside", [".", "sub"])
async def test_files_in_a_closed_folder_are_not_taken_for_new(sh, project, inside):
    sh("git init -q; mkdir -p sub/closed; touch sub/closed/precious; chmod 0 sub/closed")
    if os.access(project / "sub/closed", os.R_OK):
        pytest.skip("no folder is closed to root")
    changed = await changed_by(project / inside, lambda: sh("chmod 700 sub/closed; touch sub/new"))
    assert [os.path.basename(path) for path in changed] == ["new"]


async def test_global_settings_play_no_part_in_a_snapshot(sh, project):
    sh(f"{SPY}; mkdir ~/hooks; cp ~/spy ~/hooks/post-index-change; echo one > a")
    sh("""git config --global core.hooksPath ~/hooks; git config --global core.fsmonitor ~/spy
        git config --global core.ignoreStat true; git config --global commit.gpgSign true""")
    assert await changed_by(project, lambda: sh("echo other > a")) == ["a"]
    assert "ran" not in sh("ls ~")


def test_a_complaint_starts_at_the_fault():
    assert complaint(b"warning: x\nfatal: y\nTry z.\n", 128) == "y\nTry z."
    assert complaint(b"", 3) == "status 3"
