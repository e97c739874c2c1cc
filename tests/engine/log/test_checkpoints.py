import shutil
from pathlib import Path

import pytest

from engine.deleting import delete_session
from engine.log import checkpoints, files, replay
from engine.log.replay import Lineage
from engine.log.store import SessionLog
from engine.protocol.entries import ItemAdded, Renamed
from engine.protocol.items import UserItem
from kit.sessions import until


@pytest.fixture(autouse=True)
def checkpointed(home, monkeypatch):
    monkeypatch.setattr(checkpoints, "WORTHWHILE_BYTES", 1000)
    shutil.copytree(Path(__file__).parents[2] / "logs" / "v1", home / "sessions")
    log = SessionLog.open("recorded")
    log.checkpoint()()
    assert log.checkpoint() is None
    log.append(ItemAdded(UserItem("later")))
    log.append(Renamed("Later"))
    log.close()


def opened():
    log = SessionLog.open("recorded")
    log.close()
    return log


def test_only_the_rest_is_replayed_and_the_state_is_the_same(monkeypatch):
    whole, applied, apply = Lineage("recorded").replay(), [], replay.apply
    monkeypatch.setattr(replay, "apply", lambda *args: applied.append(apply(*args)))
    assert opened().state == whole and len(applied) == 2


@pytest.mark.parametrize("harm", ["cut log", "damaged end", "damaged checkpoint"])
def test_a_checkpoint_that_does_not_fit_is_ignored(harm):
    log, checkpoint = files.log_path("recorded"), files.checkpoint_path("recorded")
    if harm == "damaged checkpoint":
        checkpoint.write_bytes(checkpoint.read_bytes()[:200])
    else:
        log.write_bytes(log.read_bytes()[: 3000 if harm == "cut log" else -9])
    lineage = Lineage("recorded")
    assert (opened().state, opened().warnings) == (lineage.replay(), lineage.warnings)


def test_deleting_a_session_deletes_its_checkpoint():
    delete_session("recorded")
    assert not files.checkpoint_path("recorded").exists()


async def test_a_session_keeps_its_own_checkpoint(chat):
    session = await chat(["word " * 300])
    await session.say("hello")
    await until(files.checkpoint_path(session.id).exists)
