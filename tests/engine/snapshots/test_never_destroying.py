"""What a restore leaves alone, asks about, or says that it cannot do."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from engine.log.files import new_id
from engine.snapshots import contents as saved
from engine.snapshots import coverage, history, planning
from kit.folders import COMMIT, GIT, contents

OLD = "touch -d '1 hour ago'"
HUGE = "truncate -s 1001M"


@pytest.mark.parametrize(
    ("before", "script", "expected"),
    [
        ("echo .env > .gitignore; echo k > .env", "mv .env .env.dev", {".env": "from .env.dev"}),
        (f"{HUGE} film", "mv film moved", {"film": "from moved"}),
        (f"{HUGE} film; echo 1 > a", "mv film a", {"film": "from a", "a": "restore"}),
        (
            f"seq 2000000 > data; {OLD} data",
            "gzip -1 data",
            {"data": "create", "data.gz": "delete"},
        ),
        (
            f"git init -q lib; echo 1 > lib/a; (cd lib; {COMMIT}); mkdir vendor",
            "mv lib vendor/",
            {"lib/": "from vendor/lib/"},
        ),
        (
            f"echo out > .gitignore; mkdir out; echo 1 > out/a; {OLD} out",
            "mv out shown",
            {"out/": "from shown/"},
        ),
    ],
)
async def test_a_move_is_undone_as_a_move(here, project, either_way, before, script, expected):
    here.sh(before)
    listing = "find . -printf '%p %y\\n' | sort; find . -type f -size +1G -printf %i"
    original, made = here.sh(listing), await here.command(script)
    changed = here.sh(listing)
    assert await here.planned(made) == expected
    restored = await here.undo(made)
    assert here.sh(listing) == original and not here.restored.left
    await here.undo(restored)
    assert here.sh(listing) == changed


async def test_a_file_moved_in_by_name_goes_back(here, project):
    here.sh("echo mine > ../thesis")
    made = await here.command("mv ../thesis .", "../thesis", "thesis")
    await here.undo(made)
    assert contents(project.parent).keys() == {"project", "thesis"}


@pytest.mark.parametrize(
    ("before", "script", "stays"),
    [
        (f"echo mine > ../thesis; {OLD} ../thesis", "mv ../thesis .", ["thesis"]),
        (f"echo mine > ../x; {OLD} ../x; echo 1 > a", "mv ../x a", ["a"]),
        (f"mkdir ../d; echo mine > ../d/x; {OLD} ../d/x", "cp -a ../d .; rm -r ../d", ["d/x"]),
        (f"{HUGE} film", "head -c9 film > film.z; rm film", ["film", "film.z"]),
        ("echo d > .gitignore; mkdir d; echo 1 > d/x", "tar cf t d; rm -r d", ["d/", "t"]),
    ],
)
async def test_the_last_copy_stays_whatever_the_user_says(here, project, before, script, stays):
    here.sh(before)
    made = await here.command(script)
    changed = contents(project)
    assert [path for path, fate in (await here.planned(made)).items() if fate == "stays"] == stays
    await here.undo(made, overwrite=True)
    assert contents(project) == changed


async def test_what_replaces_a_file_that_stays_is_asked_about_with_it(here):
    here.sh("echo mine > a")
    made = await here.command("cat a > b; echo more >> b; rm a")
    here.sh("echo other > a")
    assert await here.planned(made) == {"a": "ask, restore", "b": "ask, delete"}


async def test_the_users_edits_are_asked_about_and_their_own_files_left_out(here, either_way):
    first = await here.command("echo 1 | tee between after neither")
    here.sh("echo user | tee between own")
    second = await here.edit("echo 2 > between", "between")
    here.sh("echo user > after")
    expected = {"between": "ask, delete", "after": "ask, delete", "neither": "delete"}
    assert await here.planned(first, second) == expected
    await here.undo(first, second)
    assert contents(here.root).keys() == {"between", "after", "own"}


async def test_the_users_edit_in_a_moved_folder_goes_back_with_it(here, project):
    here.sh("mkdir d; echo 1 | tee d/a d/b")
    made = await here.command("mv d e")
    here.sh("echo mine | tee e/a e/new")
    await here.undo(made)
    assert here.sh("ls; cat d/a d/b d/new").split() == ["d", "mine", "1", "mine"]


async def test_an_edit_after_the_preview_is_left_alone(here, project):
    here.sh("echo 1 | tee a b")
    made = await here.command("echo 2 | tee a b c")
    await here.history.prepare(id := new_id(), [made], overwrite=True)
    here.sh("echo mine | tee a c")
    assert {each.path for each in (await here.history.restore(id)).left} == {"a", "c"}
    assert here.sh("cat a b c").split() == ["mine", "1", "mine"]


async def test_a_change_late_in_a_command_is_asked_about_unless_named(here, monkeypatch):
    monkeypatch.setattr(planning, "LONGEST_PAUSE", 10**7)
    made = await here.command("sleep 0.05; touch named unnamed", "named")
    assert await here.planned(made) == {"named": "delete", "unnamed": "ask, delete"}
    made = await here.command("sleep 0.05; gzip named")
    assert await here.planned(made) == {"named": "create", "named.gz": "delete"}
    made = await here.command("sleep 0.05; rm unnamed")
    assert await here.planned(made) == {"unnamed": "ask, create"}


@pytest.mark.parametrize("edit", ["echo 2 > src/a.c", "echo 1 > src/b.c"])
async def test_an_edit_during_a_busy_command_is_asked_about(here, monkeypatch, edit):
    monkeypatch.setattr(planning, "LONGEST_PAUSE", 3 * 10**8)
    here.sh("mkdir src; echo 1 > src/a.c")
    build = "for n in {1..12}; do sleep 0.03; touch src/$n.o; done"
    fates = await here.planned(await here.command(f"{build}; {edit}", "src"))
    assert "ask" in fates[edit.split()[-1]] and len(fates) == 13


async def test_a_named_folder_that_is_made_or_removed_late_is_the_commands(here, monkeypatch):
    monkeypatch.setattr(planning, "LONGEST_PAUSE", 10**7)
    here.sh("mkdir d; echo 1 > d/a")
    made = await here.command("sleep 0.05; cp -r d e; rm -r d", "d", "e")
    assert await here.planned(made) == {"d/a": "create", "e/a": "delete"}


@pytest.mark.parametrize("script", ["gzip a", "tar cf a.gz a; rm a", "mv a a.gz"])
async def test_what_replaced_a_file_stays_if_that_cannot_be_put_back(here, project, script):
    here.sh("echo mine > a")
    made = await here.command(script)
    replacement = (project / "a.gz").read_bytes()
    await here.history.prepare(id := new_id(), [made], overwrite=False)
    here.sh("mkdir a; touch a/obstacle")
    assert {each.path for each in (await here.history.restore(id)).left} == {"a", "a.gz"}
    assert (project / "a.gz").read_bytes() == replacement


async def test_a_restore_sweeps_away_only_its_own_scratch_files(here):
    here.sh("touch .tiller-notes.tmp .tiller-0123456789ab.tmp")
    await here.undo(await here.command("touch a"))
    assert contents(here.root).keys() == {".tiller-notes.tmp"}


async def test_the_mode_of_a_file_that_is_not_kept_comes_back(here):
    here.sh(f"{HUGE} film; chmod 600 film")
    await here.undo(await here.command("chmod 666 film"))
    assert here.sh("stat -c %a film") == "600\n"


async def test_a_reason_spells_out_a_name_that_is_not_text(here):
    here.sh(f"{HUGE} $'caf\\xe9'")
    plan = await here.history.plan([await here.command("echo 1 > z; rm caf*")])
    assert plan.left[-1].why == "may be the only copy of caf\\xe9"


async def test_a_file_deeper_than_pythons_calls(here):
    deep = "d/" * 600
    here.sh(f"mkdir -p {deep}")
    try:
        assert await here.planned(await here.command(f"touch {deep}a")) == {f"{deep}a": "delete"}
    finally:
        here.sh("rm -r d")


SHUT_OUT = """
import asyncio, pathlib
from kit.folders import Recorder

async def main():
    here = Recorder(pathlib.Path.cwd())
    here.sh("mkdir shut open; touch shut/mine; echo 1 > open/a; chmod 0 shut")
    assert await here.planned(await here.command("chmod 700 shut")) == {"shut/": "restore"}
    plan = await here.history.plan([await here.command("echo 2 > open/a; chmod 0 open")])
    assert "not recorded" in plan.caveats[0]
    here.sh("chmod 700 open")

asyncio.run(main())
"""


def test_folders_that_cannot_be_read(project):
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.geteuid() == 0)
    if as_user and subprocess.run(["env", *as_user, "true"]).returncode:
        pytest.skip("root can read any folder")
    environ = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([*as_user, sys.executable, "-c", SHUT_OUT], cwd=project, env=environ, check=True)


async def test_a_change_while_tiller_is_suspended_is_asked_about(here, monkeypatch):
    monkeypatch.setattr(history, "_HEARTBEAT", 0.01)
    made = await here.command("sleep 0.05; touch named", "named")  # which holds up the event loop
    assert await here.planned(made) == {"named": "ask, delete"}


async def test_another_sessions_work_is_left_alone_or_asked_about(here, recorder, project):
    other = recorder(project)
    async with here.recording(id := new_id()):
        here.sh("touch ours")
        edit = await other.edit("echo 1 > feature", "feature")
        named = await other.command("touch named", "named")
        both = await other.command("touch unclear")
    assert await here.planned((id, None)) == {"ours": "delete", "unclear": "ask, delete"}
    expected = {"feature": "delete", "named": "delete", "unclear": "ask, delete"}
    assert await other.planned(edit, named, both) == expected


async def test_overlapping_calls_of_one_session_are_undone_in_order(here, project):
    here.sh("echo 0 > a")
    async with here.recording(id := new_id()):
        edit = await here.edit("echo 1 > a", "a")
        here.sh("echo 2 > a")
    await here.undo((id, None), edit)
    assert (project / "a").read_text() == "0\n"


async def test_tracked_and_small_ignored_files_are_kept_and_the_rest_named(here, monkeypatch):
    here.sh(f"""git init -q; printf '.env\\n*.bin\\nbuild/\\ncache/\\n' > .gitignore
        mkdir build cache; echo 1 | tee a .env build/tool build/out cache/x
        truncate -s 12M data.bin other.bin; git add -f data.bin build/tool; {COMMIT}""")
    script = "mkdir -p d/cache; echo 2 | tee -a a .env *.bin build/tool cache/x d/cache/x"
    made = await here.command(script)
    restored = dict.fromkeys(["a", ".env", "data.bin", "build/tool"], "restore")
    assert await here.planned(made) == restored | {"other.bin": "stays", "d/cache/": "stays"}
    assert "ignored folders" in (await here.history.plan([made])).scope


async def test_a_file_is_covered_from_when_git_tracks_it(here, either_way):
    here.sh("git init -q; echo build > .gitignore; mkdir build; echo 1 > build/a")
    assert await here.planned(await here.command("git add -f build/a")) == {}
    assert await here.planned(await here.command("echo 2 > build/a")) == {"build/a": "restore"}


async def test_a_change_of_the_rules_creates_and_hides_nothing(here, either_way):
    here.sh("echo out > .gitignore; mkdir out src; touch out/a src/b")
    made = await here.command("echo src > .gitignore; rm src/b")
    assert await here.planned(made) == {".gitignore": "restore", "src/b": "create"}
    assert await here.planned(await here.command("rm out/a")) == {"out/a": "create"}


async def test_build_output_does_not_crowd_out_other_ignored_files(here):
    here.sh("printf '*.o\\n.env\\n' > .gitignore; seq -f %g.o 300 | xargs touch")
    await here.command("echo 1 > .env")
    fates = await here.planned(await here.command("rm .env *.o"))
    assert fates.pop(".env") == "create"
    assert sorted(fates.values()) == ["create"] * 100 + ["stays"] * 200


async def test_past_the_budget_large_untracked_files_are_left_out_first(here, monkeypatch):
    await here.command("true")
    monkeypatch.setattr(coverage, "MOST_UNTRACKED_BYTES", 3_000_000)
    await here.command("truncate -s 2M a b; echo 1 > c")
    made = await here.command("echo 2 | tee -a a b c")
    assert await here.planned(made) == {"a": "restore", "b": "stays", "c": "restore"}
    await here.command("truncate -s 1000000 {1..4}")
    assert await here.planned(await here.command("echo | tee 3 4")) == {
        "3": "restore",
        "4": "stays",
    }


async def test_an_edit_that_cannot_be_saved_says_so(here, monkeypatch):
    here.sh(f"{HUGE} film; echo 1 > a")
    assert await here.planned(await here.edit("echo > film", "film")) == {"film": "stays"}
    await here.history.aclose()
    assert "film is unreadable, over 100 MB" in here.warnings[0]


async def test_saving_never_fills_the_disk(here, monkeypatch):
    monkeypatch.setattr(saved, "LEAST_FREE", 10**18)
    here.sh("echo 1 > a")
    await here.edit("echo 2 > a", "a")
    assert "too much for the disk" in here.warnings[0]


@pytest.mark.parametrize(("rule", "fates"), [("out/", {"a"}), ("sub/", {"a", "out/b"})])
async def test_a_subfolder_follows_the_rules_above_it(here, recorder, project, rule, fates):
    here.sh(f"git init -q; echo '{rule}' > .gitignore; mkdir -p sub/dir/out")
    below = recorder(project / "sub/dir")
    assert (await below.planned(await below.command("touch ../../far a out/b"))).keys() == fates


@pytest.mark.parametrize(
    "script", ["git mv a b", f"echo 2 > a; {COMMIT}", "git sparse-checkout set none"]
)
async def test_the_plan_says_that_git_stays_as_it_is(here, script):
    here.sh(f"git init -q; echo 1 > a; {COMMIT}")
    quiet = await here.history.plan([await here.command("touch c")])
    assert not quiet.caveats and "index and HEAD" in quiet.scope
    (caveat,) = (await here.history.plan([await here.command(script)])).caveats
    assert "index or HEAD" in caveat


async def test_undoing_a_submodules_checkout_leaves_a_clean_tree(here, recorder, project):
    here.sh(f"""git init -q lib; (cd lib; echo 1 > a; {COMMIT}); git init -q top; cd top
        {GIT} submodule -q add ../lib m; {COMMIT}; cd ..; git clone -q top work""")
    work = recorder(project / "work")
    await work.undo(await work.command(f"{GIT} submodule -q update --init"))
    assert work.sh("git status --porcelain; ls -A m") == ""


async def test_tillers_own_files_are_left_out(here, project, monkeypatch):
    monkeypatch.setenv("TILLER_HOME", str(project / "home"))
    assert await here.planned(await here.command("touch a home/b")) == {"a": "delete"}


async def test_the_home_folder_is_not_copied_but_named_files_are(here, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    made = await here.command("touch a b", "a")
    assert "home folder" in here.warnings[0]
    assert await here.planned(made) == {"a": "delete"}
    assert "not recorded" in (await here.history.plan([made])).caveats[0]


async def test_more_events_than_the_kernel_holds(here, project):
    with open("/proc/sys/fs/inotify/max_queued_events") as file:
        most = int(file.read())
    here.sh("touch a b")
    async with here.recording(id := new_id(), "last"):
        for number in range(most + 1):
            os.utime(project / "ab"[number % 2], (time.time(), time.time()))
        here.sh("touch last")
    assert await here.planned((id, None)) == {"last": "delete"}


async def test_a_call_that_is_cancelled_while_it_waits_changes_nothing(here):
    async def call():
        async with here.recording("one"):
            here.sh("touch never")

    task = asyncio.create_task(call())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    here.sh("touch mine")
    assert await here.history.plan([("one", None)]) == await here.history.plan([])
    assert await here.planned(await here.command("touch a")) == {"a": "delete"}
