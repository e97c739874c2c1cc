"""Snapshots and searches past their limits."""

import pytest

from engine.log.listing import search_sessions
from engine.log.snapshots import folder
from engine.log.snapshots.store import Change, FileStore, SnapshotSkipped
from kit.sizes import many_files, past, sparse


@pytest.mark.parametrize("count", past(50, 10))
async def test_a_folder_that_holds_too_much(project, count):
    for number in range(count):
        sparse(project / str(number), 10_000_000)
    with pytest.raises(SnapshotSkipped, match="more than 500 MB"):
        await FileStore(project).snapshot(None)


async def test_a_folder_that_takes_too_long_to_list(project, monkeypatch):
    monkeypatch.setattr(folder, "LONGEST_WALK", 0)
    with pytest.raises(SnapshotSkipped, match="seconds to list"):
        await FileStore(project).snapshot(None)


@pytest.mark.parametrize("size", past(100_000_000))
async def test_a_file_too_large_for_an_edits_snapshot(project, size):
    with pytest.raises(SnapshotSkipped, match="f is larger than 100 MB"):
        await FileStore(project).snapshot([sparse(project / "f", size)])


async def test_large_files_are_left_out_and_only_the_first_get_a_preview(project):
    store = FileStore(project)
    before = await store.snapshot(None)
    many_files(project, 201)
    for size in past(10_000_000):
        sparse(project / f"large-{size}", size)
    plan = await store.plan([Change(before, await store.snapshot(None))])
    assert [bool(file.diff) for file in plan] == [True] * 200 + [False]


async def test_a_preview_of_many_changes_is_cut(project):
    store = FileStore(project)
    (project / "f").write_text("".join(f"{n}\n" for n in range(19_000)))
    before = await store.snapshot(None)
    (project / "f").write_text("".join(f"{n}{'x' * (n % 2)}\n" for n in range(19_000)))
    (file,) = await store.plan([Change(before, await store.snapshot(None))])
    assert "\n 2\n-3x\n+3\n" in file.diff and file.diff.endswith("The rest is not shown\n")


async def test_words_beyond_32_are_ignored(chat):
    words = [f"w{number}" for number in range(3200)]
    session = await chat(["Fine."])
    await session.say(" ".join(words[:32]))
    await session.end()
    for count in past(32):
        assert [row.id for row in search_sessions(" ".join(words[:count]), None)] == [session.id]
    assert not search_sessions(" ".join(words[1:33]), None)
