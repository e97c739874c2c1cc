"""Searches past their limits."""

from engine.log.listing import search_sessions
from kit.sizes import past


async def test_words_beyond_32_are_ignored(chat):
    words = [f"w{number}" for number in range(3200)]
    session = await chat(["Fine."])
    await session.say(" ".join(words[:32]))
    await session.end()
    for count in past(32):
        assert [row.id for row in search_sessions(" ".join(words[:count]), None)] == [session.id]
    assert not search_sessions(" ".join(words[1:33]), None)
