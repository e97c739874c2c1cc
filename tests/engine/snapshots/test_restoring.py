"""A restore gives back exact bytes and modes."""

import os
import shutil

import msgspec
import pytest

from engine.errors import TillerError
from engine.snapshots.store import BORROWED, Store, store_of, stores_dir
from kit.folders import COMMIT, GIT, PACK, contents

FILES = """echo 1 > a; mkdir -p d/e; echo 2 > d/b; echo 4 > d/e/f; echo 3 > tool; chmod +x tool
ln -s a link; mkdir -m 700 keys; (umask 077; echo 5 > keys/pem)"""
SCRIPTS = [
    "echo more >> a; rm -r d; mkdir -p x/y; touch x/y/z",
    "mv d/b d/c; mv d g; echo 6 >> g/e/f; touch g/new",
    "mv a t; mv tool a; mv t tool",
    "mv d old; mkdir d; echo new > d/b; mv a b; echo other > a",
    "mv d t; mkdir d; mv t d/inside; mv keys/pem tool",
    "chmod 640 a; chmod -x tool; chmod 555 d; rm -r keys; mkdir empty",
    "rm a; mkdir -p a/deep; touch a/deep/file; rm -r d; echo file > d",
    "mv d e; ln -s e d; rm link; ln -s tool link",
    "rm link a; echo plain > link; ln -s nowhere a; ln -f d/b tool",
    "touch -- '-r' 'two\nlines' ':(top)*' 'é \"q\"'; touch \"$(printf 'bad\\377')\" || true",
    "head -c 3000000 /dev/urandom > a; cp a big; cp -p tool twin",
]


def borrowed(root):
    store = Store(store_of(bytes(root)))
    rows = store.db.execute("SELECT name FROM known WHERE pool = ?", (BORROWED,)).fetchall()
    store.close()
    return sorted(name.decode() for (name,) in rows)


@pytest.mark.parametrize("script", SCRIPTS)
async def test_a_command_is_undone_and_so_is_the_undoing(here, project, either_way, script):
    here.sh(FILES)
    original = contents(project)
    made = await here.command(script)
    changed = contents(project)
    msgspec.json.encode(await here.history.plan([made]))
    restored = await here.undo(made)
    assert contents(project) == original and not here.restored.left
    assert await here.planned(made, restored) == {}
    await here.undo(restored)
    assert contents(project) == changed


async def test_many_commands_are_undone_at_once(here, project):
    here.sh(f"{FILES}; git init -q; {COMMIT}; {PACK}")
    original = contents(project)
    made = [await here.command(f"set +e; {script}; true 2>/dev/null") for script in SCRIPTS]
    await here.undo(*made)
    assert contents(project) == original


async def test_the_plan_has_diffs(here):
    here.sh("echo one > a; echo gone > b")
    made = [await here.edit("echo two > a", "a"), await here.command("echo 3>a; rm b; seq 9999 >c")]
    a, b, c = (await here.history.plan(made)).changes
    assert (a.action, b.action, c.action) == ("restore", "create", "delete")
    assert a.diff == "--- a/a\n+++ b/a\n@@ -0,0 +1 @@\n+one\n"
    assert c.diff.count("\n") < 500 and c.diff.endswith("The rest is not shown\n")
    assert "+gone\n" in b.diff


async def test_only_the_first_files_get_a_diff(here):
    plan = await here.history.plan([await here.command("seq 201 | xargs -I_ sh -c 'echo > _'")])
    assert [bool(each.diff) for each in plan.changes] == [True] * 200 + [False]


async def test_named_files_are_kept_when_ignored_outside_or_linked(here, project):
    here.sh("mkdir out; echo out > .gitignore; echo 1 | tee out/x ../far real; ln -s real link")
    original = contents(project.parent)
    names = ("out/x", "../far", "link", "new/file")
    await here.undo(await here.edit(f"mkdir new; echo 2 | tee {' '.join(names)}", *names))
    assert contents(project.parent) == original


@pytest.mark.parametrize("fate", ["rm -rf .git", f"{GIT} commit -qa --amend -m x; git gc -q"])
async def test_clean_files_are_borrowed_and_outlive_the_repository(here, project, fate):
    here.sh(f"git init -q; echo one > a; seq 400000 > big; echo same > same; {COMMIT}; {PACK}")
    original = contents(project)
    made = await here.command(f"echo two > a; rm big; {fate} --prune=now 2>/dev/null || {fate}")
    assert borrowed(project) == ["same"]
    later = await here.command("rm -rf .git same")
    await here.undo(made, later)
    assert contents(project) == original


@pytest.mark.parametrize(
    "conversion",
    [
        "echo '* text eol=lf' > .gitattributes",
        "echo '* ident' > .gitattributes",
        "echo 'a filter=up' > .git/info/attributes; git config filter.up.clean 'tr a-z A-Z'",
        "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.autocrlf GIT_CONFIG_VALUE_0=true",
    ],
)
async def test_what_git_converts_comes_back_as_it_was(here, project, conversion):
    here.sh(f"git init -q; printf 'a\\r\\n$Id: x $\\r\\n' > a; {conversion}; {COMMIT}; {PACK}")
    original = contents(project)
    await here.undo(await here.command("echo new > a"))
    assert contents(project) == original


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
async def test_lfs_files_come_back_whole(here, project):
    here.sh(f"git init -q; git lfs install --local; git lfs track a; seq 999 > a; {COMMIT}; {PACK}")
    original = contents(project)
    await here.undo(await here.command("rm a"))
    assert contents(project) == original


async def test_an_edit_that_git_was_told_to_overlook_is_kept(here, project):
    here.sh(f"git init -q; echo 1 > a; {COMMIT}; git update-index --assume-unchanged a; {PACK}")
    here.sh("echo 2 > a")
    await here.undo(await here.command("rm a"))
    assert (project / "a").read_text() == "2\n"


async def test_the_repository_is_not_written_locked_or_obeyed(here, project, monkeypatch):
    here.sh(f"git init -q; echo 1 > a; echo '* filter=x' > .gitattributes; {COMMIT}; {PACK}")
    here.sh("for k in core.fsmonitor filter.x.clean; do git config $k 'touch ../ran'; done")
    here.sh("touch a .git/index.lock")
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(project / ".git/objects"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project / ".git/other"))

    def repository():
        return {path: path.stat().st_mtime_ns for path in (project / ".git").rglob("*")}

    before = repository()
    await here.undo(await here.command("echo new > a"))
    assert (project / "a").read_text() == "1\n"
    assert repository() == before and not (project.parent / "ran").exists()


@pytest.mark.parametrize(
    ("layout", "root"),
    [
        ("true", "main/sub"),
        ("git worktree add -q ../linked; touch .git/worktrees/*/index -d tomorrow", "linked"),
        (
            f"git init -q ../top; cd ../top; {GIT} submodule -q add ../main m; git -C m gc -q; "
            "touch .git/modules/m/index -d tomorrow",
            "top",
        ),
    ],
    ids=["subfolder", "worktree", "submodule"],
)
async def test_other_kinds_of_checkout(here, recorder, project, layout, root):
    here.sh(
        "git init -q main; cd main; mkdir sub; echo 1 > sub/a; echo 2 > sub/b; "
        f"{COMMIT}; {PACK}; {layout}"
    )
    there, original = recorder(project / root), contents(project)
    await there.undo(await there.command("find . -name a -delete"))
    assert contents(project) == original and borrowed(project / root) == ["b"]


async def test_files_are_copied_where_packs_cannot_be_linked(here, project, monkeypatch, tmp_path):
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("needs a second file system")
    monkeypatch.setenv("TILLER_HOME", f"/dev/shm/tiller-test-{here.id}")
    try:
        here.sh(f"git init -q; echo 1 > a; echo 2 > b; {COMMIT}; {PACK}")
        await here.undo(await here.command("rm -rf .git a"))
        assert (project / "a").read_text() == "1\n" and not borrowed(project)
        await here.history.aclose()
    finally:
        shutil.rmtree(os.environ["TILLER_HOME"])


async def test_packs_that_the_repository_has_dropped_are_given_up(here, recorder, project):
    here.sh(f"git init -q; echo 1 > a; {COMMIT}; {PACK}")
    made = await here.command(f"echo 2 > b; {COMMIT}; {PACK}")
    await here.history.aclose()
    later = recorder(project)
    await later.undo(made, await later.command("rm a"))
    assert contents(project).keys() == {"a"}
    assert {pack.stat().st_nlink for pack in stores_dir().glob("*/borrowed/*/pack/*")} == {2}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("script", ["echo 2 > d/a", "rm -r d", "chown -R 0:0 d"])
async def test_owners_come_back(here, project, script):
    here.sh("mkdir d; echo 1 > d/a; chown -R 1000:1001 d")
    await here.undo(await here.command(script))
    assert here.sh("stat -c %u:%g d d/a").split() == ["1000:1001"] * 2


async def test_a_change_through_a_hard_link_is_seen_at_both_names(here, project):
    here.sh("echo 1 > a")
    await here.command("ln a b")
    await here.command("echo 2 > b")
    await here.undo(await here.command("rm a"))
    assert (project / "a").read_text() == "2\n"


async def test_a_restore_does_not_write_through_the_users_link(here, project):
    here.sh("mkdir d ../elsewhere; echo 1 > d/a; echo 1 > b")
    made = await here.command("echo 2 | tee d/a b")
    here.sh("rm -r d; ln -s ../elsewhere d")
    await here.undo(made, overwrite=True)
    assert [(each.path, "link" in each.why) for each in here.restored.left] == [("d/a", True)]
    assert not (project / "d/a").exists() and (project / "b").read_text() == "1\n"


async def test_a_damaged_copy_stops_the_restore_before_it_begins(here, project):
    here.sh("seq 400000 > data")
    made = await here.command("gzip data")
    for copy in stores_dir().glob("*/large/*"):
        copy.write_bytes(b"torn")
    with pytest.raises(TillerError, match=r"Nothing was restored: .*data: its saved copy"):
        await here.undo(made)
    assert contents(project).keys() == {"data.gz"}


async def test_a_deleted_working_folder_comes_back(here, project, either_way):
    here.sh(FILES)
    original = contents(project)
    await here.undo(await here.command(f"rm -r {project}"))
    assert contents(project) == original
    assert await here.planned(await here.command("rm d/b")) == {"d/b": "create"}
