import asyncio
import os
import shutil
import subprocess

import msgspec
import pytest

from engine.errors import TillerError
from engine.log.snapshots import folder, pruning
from engine.log.snapshots.git import stores_dir
from engine.log.snapshots.store import Change, FileStore, SnapshotSkipped

COMMIT = "git add -A && git -c user.name=a -c user.email=a@b commit -qm first"


@pytest.fixture
def store(project):
    return FileStore(project)


@pytest.fixture
def sh(project):
    return lambda script: subprocess.run(["sh", "-ec", script], cwd=project, check=True)


@pytest.fixture
def change(store, sh):
    """Runs a script between two snapshots, of the files named or else of the whole folder."""

    async def run(script, *targets, store=store):
        before = await store.snapshot(targets or None)
        sh(script)
        return Change(before, await store.snapshot(targets or None))

    return run


def contents(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (path.read_bytes(), path.stat().st_mode)

    return {path: describe(path) for path in root.rglob("*")}


async def planned(store, *changes):
    return {file.path: (file.action, file.edited_by_user) for file in await store.plan(changes)}


async def undo(store, *changes):
    """As a session does it. Returns the change that the restore itself is."""
    plan = await store.plan(changes)
    msgspec.json.encode(plan)
    targets = [store.resolve(file) for file in plan]
    before = await store.snapshot(targets)
    await store.restore(changes, [file.path for file in plan])
    return Change(before, await store.snapshot(targets))


@pytest.mark.parametrize(
    "script",
    [
        "echo more >> a; rm -r d; mkdir -p x/y; touch x/y/z",
        "mv d/b d/c",
        "chmod +x a; chmod -x tool",
        "rm a; mkdir -p a/deep; touch a/deep/file",
        "rm -r d; echo file > d",
        "mv d e; ln -s e d",
        "rm link; ln -s tool link",
        "rm link a; echo plain > link; ln -s nowhere a",
        "touch -- '-r' 'two\nlines' ':(top)*' 'é \"q\"'",
        "touch \"$(printf 'bad\\377')\" || touch refused",
    ],
)
async def test_a_command_is_undone_and_so_is_the_undoing(store, project, sh, change, script):
    sh("echo 1 > a; mkdir d; echo 2 > d/b; echo 3 > tool; chmod +x tool; ln -s a link")
    original = contents(project)
    made = await change(script)
    changed = contents(project)
    restored = await undo(store, made)
    assert contents(project) == original
    assert await store.plan([made, restored]) == []
    await undo(store, restored)
    assert contents(project) == changed


async def test_a_folder_that_is_refilled_keeps_its_permissions(store, project, sh, change):
    sh("mkdir -m 700 d; touch d/a")
    await undo(store, await change("mv d/a d/b"))
    assert (project / "d").stat().st_mode & 0o777 == 0o700


async def test_the_plan_has_diffs_and_restores_only_what_is_chosen(store, project, sh, change):
    sh("echo one > a; echo gone > b")
    changes = [await change("echo two > a", "a"), await change("echo 3 > a; rm b; seq 9999 > c")]
    a, b, c = await store.plan(changes)
    assert (a.action, b.action, c.action) == ("restore", "create", "delete")
    assert a.diff == "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-3\n+one\n"
    assert c.diff.count("\n") < 500
    assert "-one\n+3\n" in await store.diff_since(changes)
    await store.restore(changes, ["a"])
    assert (project / "a").read_text() == "one\n"
    assert list(await planned(store, *changes)) == ["b", "c"]


async def test_the_users_edits_are_flagged_and_their_own_files_left_out(store, sh, change):
    first = await change("echo 1 | tee between after neither >/dev/null")
    sh("echo user | tee between own >/dev/null")
    second = await change("echo 2 > between", "between")
    sh("echo user > after")
    assert await planned(store, first, second) == {
        "between": ("delete", True),
        "after": ("delete", True),
        "neither": ("delete", False),
    }


@pytest.mark.parametrize("targets", [None, ["a"]])
async def test_a_change_cut_short_by_a_kill_is_flagged(store, sh, change, targets):
    killed = Change(await store.snapshot(targets), None)
    sh("echo half > a")
    later = await change("echo b > b", "b")
    assert await planned(store, killed, later) == {"a": ("delete", True), "b": ("delete", False)}


async def test_ignored_files_are_neither_kept_nor_taken_for_new_or_deleted(store, sh, change):
    sh("printf '.env\\nbuild/\\n' > .gitignore; mkdir build; touch .env build/out log")
    assert await planned(store, await change("echo x | tee .env build/new >/dev/null")) == {}
    made = await change("echo log > .gitignore")
    assert list(await planned(store, made)) == [".gitignore"]


async def test_targets_are_kept_when_ignored_outside_or_linked(store, project, sh, change):
    sh("echo .env > .gitignore; echo 1 | tee .env ../out real; chmod 600 .env; ln -s real link")
    original = contents(project.parent)
    names = (".env", "../out", "link", "new/file")
    await undo(store, await change(f"mkdir new; echo 2 | tee {' '.join(names)}", *names))
    assert contents(project.parent) == original


async def test_the_users_git_is_neither_used_nor_touched(store, project, sh, change, monkeypatch):
    sh(f"git init -q; printf 'a\\r\\n$Id: x $\\n' > a; {COMMIT}")
    sh("echo '* text eol=lf ident filter=up' > .gitattributes")
    sh("git config -f ../config filter.up.clean 'touch ran; tr a-z A-Z'")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.parent / "config"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(project / ".git/objects"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project / ".git/index"))
    original = contents(project)
    await undo(store, await change("echo new > a"))
    assert contents(project) == original


async def test_nested_repositories_are_entered(store, sh, change):
    sh(f"git init -q inner; cd inner; echo skip > .gitignore; echo 1 > a; {COMMIT}")
    made = await change("echo 2 > inner/a; touch inner/skip; git init -q new; touch new/b")
    assert list(await planned(store, made)) == ["inner/a", "new/b"]


@pytest.mark.parametrize(("rule", "kept"), [("*.o", ["a"]), ("sub/", ["a", "a.o"])])
async def test_a_subfolder_follows_the_rules_above_it(project, sh, change, rule, kept):
    sh(f"git init -q; echo '{rule}' > .gitignore; mkdir -p sub/dir; touch sub/dir/.keep")
    store = FileStore(project / "sub/dir")
    made = await change("touch outside sub/dir/a sub/dir/a.o", store=store)
    assert list(await planned(store, made)) == kept


async def test_tillers_own_files_are_left_out(store, project, change, monkeypatch):
    monkeypatch.setenv("TILLER_HOME", str(project / "home"))
    assert list(await planned(store, await change("touch a"))) == ["a"]


async def test_an_oversized_file_is_never_taken_for_deleted(store, sh, change, monkeypatch):
    monkeypatch.setattr(folder, "LARGEST_FILE", 50)
    sh("seq 99 > shrinks; echo 1 > grows")
    assert await planned(store, await change("seq 99 > grows; echo 1 > shrinks")) == {}


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_BYTES"])
async def test_a_folder_over_a_limit_is_skipped_but_edits_are_not(
    store, sh, change, monkeypatch, limit
):
    sh("echo 1 | tee a b c")
    with monkeypatch.context() as patch:
        patch.setattr(folder, limit, 2)
        with pytest.raises(SnapshotSkipped, match="more than"):
            await store.snapshot(None)
    with pytest.raises(SnapshotSkipped, match="more than"):
        await store.snapshot(None)
    assert list(await planned(store, await change("echo 2 > a", "a"))) == ["a"]


async def test_the_home_folder_and_a_missing_git_are_named(store, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    with pytest.raises(SnapshotSkipped, match="home folder"):
        await store.snapshot(None)
    monkeypatch.setenv("PATH", str(project))
    with pytest.raises(SnapshotSkipped, match="git is not installed"):
        await store.snapshot([project / "a"])


async def test_a_restore_does_not_write_through_the_users_link(store, project, sh, change):
    sh("mkdir d ../elsewhere; echo 1 > d/a; echo 1 > b")
    made = await change("echo 2 | tee d/a b")
    sh("rm -r d; ln -s ../elsewhere d")
    with pytest.raises(TillerError, match=r"d/a .*symbolic link"):
        await store.restore([made], ["d/a", "b"])
    assert not (project / "d/a").exists()
    assert (project / "b").read_text() == "1\n"


async def test_sessions_share_a_store(store, project, sh):
    sh("echo 1 > a")
    calls = [FileStore(project).snapshot(targets) for targets in (None, ["a"]) * 3]
    ids = await asyncio.gather(*calls)
    sh("echo 2 > a")
    for id in ids:
        assert await planned(store, Change(id, None)) == {"a": ("restore", True)}


async def test_a_cancel_a_kill_or_damage_does_not_block_the_store(store, sh, change):
    sh("touch a")
    task = asyncio.create_task(store.snapshot(None))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    await store.snapshot(None)
    (index,) = stores_dir().glob("*/index")
    index.with_suffix(".lock").touch()
    index.write_bytes(b"junk")
    assert list(await planned(store, await change("rm a"))) == ["a"]
    shutil.rmtree(stores_dir())
    assert list(await planned(store, await change("touch b"))) == ["b"]


async def test_old_snapshots_are_pruned_once_a_day(store, change, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("time.time_ns", lambda: 10**18)
        old = await change("echo old > a", "a")
    new = await change("echo new > b", "b")
    objects = len(list(stores_dir().glob("*/objects/??/*")))
    await store.prune()
    assert len(list(stores_dir().glob("*/objects/??/*"))) < objects
    with pytest.raises(TillerError, match="pruned"):
        await store.plan([old, new])
    monkeypatch.setattr(pruning, "MOST_BYTES", 0)
    await store.prune()
    assert list(await planned(store, new)) == ["b"]
    os.utime(stores_dir() / "pruned", (0, 0))
    await store.prune()
    assert not [path for path in stores_dir().iterdir() if path.is_dir()]
