"""A session and its snapshots as 0.1.0 stored them. It was killed during its third turn."""

import shutil
from pathlib import Path

import pytest

from engine.protocol import commands as c
from engine.protocol import queries as q
from engine.snapshots import pruning, upgrading
from engine.snapshots.store import store_name
from kit.folders import contents

STORED = Path(__file__).parents[2] / "stored/0.1.0/rewind"
AT_FIRST = "echo .env > .gitignore; echo KEY=1 > .env.dev; echo one > a; printf 'x\\r\\n' > gone"
AT_FIRST += "; echo run > tool; ln -s a link"
SINCE = "echo two > a; rm gone link; chmod +x tool; mkdir -p d/e; echo new > d/e/f"
SINCE += "; echo half > killed"


@pytest.fixture
def old_store(home, project):
    shutil.copytree(STORED / "sessions", home / "sessions")
    return shutil.copytree(STORED / "store", home / "snapshots" / store_name(bytes(project)))


async def test_its_files_are_restored_and_that_is_undone(old_store, here, chat, project):
    here.sh(AT_FIRST)
    original = contents(project)
    here.sh(SINCE)
    changed = contents(project)
    session = await chat([], resume=next(STORED.glob("sessions/*.jsonl")).stem)
    first = (await session.query(q.TreeQuery()))[0]["entry_id"]
    plan = await session.query(q.RestorePlanQuery(first))
    assert [each["path"] for each in plan["changes"] if each["edited_by_user"]] == ["killed"]
    assert [each["path"] for each in plan["left"]] == [".env", ".env.dev"]
    await session.settle(c.Rewind(first, files=True, overwrite=True))
    assert contents(project) == original
    await session.settle(c.UndoRewind())
    assert contents(project) == changed


def test_they_go_with_their_session_or_with_age(old_store, monkeypatch):
    first, *others = sorted(ref.name for ref in old_store.glob("refs/snapshots/*"))
    objects = len(list(old_store.glob("objects/??/*")))
    pruning.forget([], [first])
    assert len(list(old_store.glob("objects/??/*"))) < objects
    monkeypatch.setattr("time.time", lambda: upgrading.taken_at(others[-1]) / 1e9 + 29 * 86400)
    pruning.prune()
    assert old_store.exists()
    monkeypatch.setattr("time.time", lambda: upgrading.taken_at(others[-1]) / 1e9 + 31 * 86400)
    pruning.prune()
    assert not old_store.exists()
