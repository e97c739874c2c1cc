"""A log that could vanish from under its session, or from under a fork."""

import shutil

import pytest

from engine.log import files
from engine.protocol import commands as c
from engine.protocol import events as ev


@pytest.mark.parametrize("forked", [False, True])
async def test_a_log_that_is_deleted_while_open_is_written_again(chat, home, tmp_path, forked):
    session = await chat(lambda _: "Finished.")
    await session.say("one")
    await session.settle(*[c.Fork()] * forked)
    home.rename(tmp_path / "deleted")  # In one step, since snapshots are still being written.
    shutil.rmtree(tmp_path / "deleted/sessions")
    await session.settle(c.Fork())
    assert "was deleted while open" in session.all(ev.SystemNotice)[0].text
    await session.say("two")
    await session.end()
    assert files.log_path(session.id).stat().st_mode & 0o077 == 0
    resumed = await chat(lambda _: "Finished.", resume=session.id)
    assert [item.text for item in resumed.items[1:]] == ["one", "Finished.", "two", "Finished."]


async def test_a_fork_of_an_unused_fork_keeps_its_history(chat):
    session = await chat(lambda _: "Finished.")
    await session.say("one")
    await session.settle(c.Fork(), c.Fork())
    await session.end()
    resumed = await chat(lambda _: "Finished.", resume=session.id)
    assert [item.text for item in resumed.items[1:]] == ["one", "Finished."]
