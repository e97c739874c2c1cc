"""The store itself: what it costs, damage to it, pruning and forgetting."""

import shutil
import time

import pytest

from engine.errors import TillerError
from engine.snapshots import history, keeper, looking, pruning
from engine.snapshots.store import stores_dir


@pytest.fixture(autouse=True)
def no_pruning_meanwhile(monkeypatch):
    """It would have the store open, in a thread of its own, as these tests handle its files."""
    monkeypatch.setattr(history, "_prune_aside", lambda: None)


def stored():
    return b"".join(path.read_bytes() for path in stores_dir().rglob("*") if path.is_file())


async def test_a_command_looks_only_at_what_has_changed(here, monkeypatch):
    here.sh("mkdir -p a/b c; touch a/b/1 a/2 c/3")
    await here.command("true")
    listed = []
    monkeypatch.setattr(looking.Watcher, "add", lambda _, folder: listed.append(folder))
    made = await here.command("echo 1 > a/b/1; mkdir c/new")
    assert listed == [bytes(here.root / "c/new")]
    assert await here.history.changed_paths([made]) == ["a/b/1"]


async def test_only_the_latest_copy_of_the_users_own_edits_is_kept(here):
    for number in range(3):
        here.sh(f"seq {400000 + number} > big")
        await here.command("true")
    assert len(list(stores_dir().glob("*/large/*"))) == 1


async def test_the_store_is_private(here):
    await here.command("seq 400000 > big")
    assert not [path for path in stores_dir().rglob("*") if path.stat().st_mode & 0o077]


async def test_the_store_can_be_deleted_in_a_session(here):
    early = await here.command("echo 1 > a")
    shutil.rmtree(stores_dir())
    late = await here.command("rm a")
    assert await here.planned(early, late) == {"a": "create"} and not here.warnings
    assert "1 call" in (await here.history.plan([early, late])).caveats[0]


async def test_a_damaged_store_is_named_and_the_call_goes_ahead(here, recorder, project):
    await here.command("true")
    await here.history.aclose()
    for path in stores_dir().glob("*/store.db*"):
        path.write_bytes(b"junk" * 9999)
    later = recorder(project)
    async with later.recording("one"):
        later.sh("touch a")
    assert (project / "a").exists() and f"delete {stores_dir()}" in later.warnings[0]
    with pytest.raises(TillerError, match="not a database"):
        await later.planned(("one", None))


async def test_it_works_without_git(here, monkeypatch):
    here.sh("git init -q; echo 1 > a; git add a; mkdir ../bin; ln -s $(command -v bash) ../bin")
    monkeypatch.setenv("PATH", str(here.root.parent / "bin"))
    assert await here.planned(await here.command("echo 2 > a")) == {"a": "restore"}


@pytest.mark.parametrize("limit", ["age", "size"])
async def test_pruning_spares_open_sessions(here, recorder, project, monkeypatch, limit):
    closed = recorder(project)
    old = await closed.command("echo $((6 * 7))old > a; true")
    await closed.command("rm a")
    live = await here.command("echo new > b")
    await closed.history.aclose()
    pruning.prune()
    assert b"42old" in stored()
    if limit == "age":
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 40 * pruning.DAY)
    else:
        monkeypatch.setattr(pruning, "MOST_BYTES", 0)
    pruning.prune()
    assert b"42old" not in stored()
    assert await here.planned(old, live) == {"b": "delete"}
    await here.history.aclose()
    pruning.prune()
    assert not list(stores_dir().glob("*/store.db"))


@pytest.mark.parametrize("closed", [True, False])
async def test_a_large_folder_costs_no_other_its_snapshots(recorder, project, monkeypatch, closed):
    for name in ("small", "large"):
        (project / name).mkdir()
    small, large = recorder(project / "small"), recorder(project / "large")
    made = await small.command("touch a")
    await small.history.aclose()
    large.sh("seq 1500000 > data")
    await large.command("true")
    if closed:
        await large.history.aclose()
    monkeypatch.setattr(pruning, "MOST_BYTES", 5_000_000)
    pruning.prune()
    assert await recorder(small.root).planned(made) == {"a": "delete"}


@pytest.mark.parametrize(
    ("script", "small"), [("touch a", True), ("touch {0..200}", False), ("truncate -s 9M a", False)]
)
async def test_only_a_large_folder_takes_a_process_to_learn(here, monkeypatch, script, small):
    started, learner = [], keeper.Learner
    monkeypatch.setattr(keeper, "Learner", lambda *args: started.append(1) or learner(*args))
    here.sh(script)
    assert await here.planned(await here.command("touch new")) == {"new": "delete"}
    assert len(started) == (not small)


async def test_a_write_to_the_index_costs_nothing_for_ignored_files(here, monkeypatch):
    here.sh("git init -q; echo '*.o' > .gitignore; touch {1..110}.o a")
    await here.command("true")
    seen, status_of = [], looking.status_of
    monkeypatch.setattr(looking, "status_of", lambda path: seen.append(path) or status_of(path))
    await here.command("git add a; touch b")
    assert {path.rpartition(b"/")[2] for path in seen} == {b"b"}


def test_pruning_is_due_once_a_day(monkeypatch):
    stores_dir().mkdir()
    assert [pruning.is_due(), pruning.is_due()] == [True, False]
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 2 * pruning.DAY)
    assert pruning.is_due()


async def test_a_forgotten_sessions_files_are_gone_but_not_anothers(here, recorder, project):
    here.sh("echo outside > ../far; echo needed > b")
    doomed = recorder(project)
    await doomed.command("echo private > a")
    await doomed.command("rm a; echo later > ../far", "../far")
    await doomed.history.aclose()
    made = await here.command("rm b")
    pruning.forget([doomed.id], [])
    assert not [word for word in (b"private", b"outside", b"later") if word in stored()]
    await here.undo(made)
    assert (project / "b").read_text() == "needed\n"
    await here.history.aclose()
    pruning.forget([here.id], [])
    assert not list(stores_dir().glob("*/store.db"))
