import os

import pytest

from engine.log.store import SessionLocked, SessionLog


async def test_closing_frees_the_lock_though_a_starting_child_has_the_descriptor(chat):
    session = await chat(["Hello."])
    await session.say("hi")
    with open(os.dup(session.actor.session.log._fd), "rb"):
        with pytest.raises(SessionLocked):
            SessionLog.open(session.id)
        await session.end()
        log = SessionLog.open(session.id)
        assert log.state.history.last.text == "Hello."
        log.close()
