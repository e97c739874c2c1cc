import os
import resource
import time

import pytest

from engine.errors import TillerError
from engine.log import files
from engine.log.lookup import latest_session
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import settings as s
from engine.protocol import stream
from engine.protocol.items import UserItem
from kit.sessions import last_text, texts
from kit.steps import Stall, Text


def notices(session):
    return " ".join(each.text for each in session.all(ev.SystemNotice))


async def test_reply_queue_and_draft_come_back(chat):
    first = await chat([[Text("Half a reply"), Stall(60)], "Rest.", "Later."])
    first.send(c.Submit("go"))
    await first.next(stream.Text)
    await first.settle(c.Steer("a steer"), c.FollowUp("a follow-up"), c.SetDraft("half typ"))
    await first.crash()
    second = await chat(first.server, resume=first.id)
    shown = second.snapshot
    assert shown.display_tail.entries[2].payload.item.text == "Half a reply"
    assert [each.text for each in shown.conversation.queue] == ["a steer", "a follow-up"]
    assert shown.draft == "half typ" and shown.conversation.interrupted
    assert len(second.requests) == 1
    await second.do(c.Continue())
    assert [text for _, text in texts(second.requests[-1])] == [
        *("go", "Half a reply", "[Request interrupted: crash]"),
        *("a steer", "Rest.", "a follow-up"),
    ]


async def test_recovering_twice_adds_nothing_more(chat):
    session = await chat([[Text("Half"), Stall(60)]])
    session.send(c.Submit("go"))
    await session.next(stream.Text)
    for _ in range(2):
        await session.crash()
        session = await chat(session.server, resume=session.id)
        assert len(session.items) == 4


async def test_a_draft_alone_is_a_session_to_continue(chat, project, home):
    first = await chat([])
    await first.settle(c.SetDraft("unsent"))
    await first.crash()
    assert (await chat([], resume=latest_session(project))).snapshot.draft == "unsent"


async def test_an_unused_session_leaves_nothing(chat, home):
    session = await chat([])
    await session.settle(c.SetDraft("typo"), c.SetDraft(""))
    await session.end()
    assert not list(home.glob("sessions/*"))


async def test_streaming_leaves_the_log_the_size_of_the_conversation(chat, home, monkeypatch):
    syncs, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: syncs.append(os.fstat(fd)) or fsync(fd))
    session = await chat([[Text("word " * 20_000, rate=20_000)]])
    await session.say("go")
    of_the_log = [
        each for each in syncs if os.path.samestat(each, files.log_path(session.id).stat())
    ]
    assert len(session.all(stream.Text)) > 4 >= len(of_the_log) >= 2
    assert sum(path.stat().st_size for path in home.glob("sessions/*")) < 105_000


async def test_damage_is_named_and_swallows_nothing(chat):
    first = await chat(["One.", "Zwei: üüü", "Three."])
    await first.say("1")
    await first.say("2")
    await first.end()
    path = files.log_path(first.id)
    lines = path.read_bytes().split(b"\n")[:-2]
    torn = lines[-1][: lines[-1].index("ü".encode()) + 1]
    path.write_bytes(damaged := b"\n".join([*lines[:4], b"\0" * 50, *lines[4:-1], torn]))
    second = await chat(first.server, resume=first.id)
    await second.say("3")
    assert "damaged lines 5, 10" in notices(second)
    await second.end()
    third = await chat(first.server, resume=first.id)
    assert [item.text for item in third.items[1:]] == ["1", "One.", "2", "3", "Three."]
    assert path.read_bytes().startswith(damaged)


async def test_a_second_writer_is_refused_and_offered_a_fork(chat):
    first = await chat(["A.", "B.", "A again."])
    await first.say("a")
    with pytest.raises(TillerError, match=f"--resume {first.id} --fork"):
        await chat(first.server, resume=first.id)
    before = files.log_path(first.id).read_bytes()
    fork = await chat(first.server, resume=first.id, fork=True)
    await fork.say("b")
    assert files.log_path(first.id).read_bytes() == before
    await first.say("a2")
    await fork.end()
    reopened = await chat(first.server, resume=fork.id)
    assert [item.text for item in reopened.items[1:]] == ["a", "A.", "b", "B."]


async def test_a_full_disk_stops_the_turn_and_damages_nothing(chat):
    session = await chat(["Fine.", [Text("long " * 2000, 16)], "Recovered."])
    await session.say("1")
    path, limits = files.log_path(session.id), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 1000, limits[1]))
    try:
        await session.say("2")
        session.send(c.Submit("refused " * 500))
        refusal = await session.next(ev.Refusal)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write to" in session.all(stream.Failed)[0].message
    assert refusal.text == "refused " * 500
    await session.say("3")
    await session.end()
    reopened = await chat(session.server, resume=session.id)
    await reopened.settle()
    assert [item.text[:5] for item in reopened.items[3:]] == ["2", "long ", "3", "Recov"]
    assert not notices(reopened)


async def test_an_unusable_folder_refuses_the_message_and_returns_it(chat, home):
    (home / "sessions").write_text("in the way")
    session = await chat(["Unreached."])
    session.send(c.Submit("my words"))
    refusal = await session.next(ev.Refusal)
    assert refusal.text == "my words" and "writable" in refusal.reason
    assert not session.requests


async def test_resuming_restores_settings_unless_flags_override(chat):
    first = await chat(["a", "b"], model="openai/fake-model", mode="edit")
    first.send(c.Set(1, s.ReasoningLevel("HIGH")), c.Set(2, s.SystemPrompt("Be a pirate.")))
    await first.do(c.Rename("  My Work "), c.Submit("1"))
    await first.end()
    old = time.time() - 40 * 86400
    os.utime(files.log_path(first.id), (old, old))
    second = await chat(first.server, resume="my work", model=None, base_url=None)
    view = second.snapshot.view
    assert (view.model, view.mode, view.reasoning_level) == ("openai/fake-model", "edit", "high")
    await second.say("2")
    assert second.requests[1].mentions("Be a pirate.")
    await second.end()
    third = await chat(first.server, resume=first.id[:6], mode="ask")
    assert (third.snapshot.view.model, third.snapshot.view.mode) == (
        "openai-chat/fake-model",
        "ask",
    )


async def test_a_session_resumes_in_its_own_folder_while_that_exists(chat, project, tmp_path):
    first = await chat(["a"])
    await first.say("1")
    await first.end()
    for folder, said in ((project, "not in the current folder"), (tmp_path.resolve(), "is gone")):
        session = await chat([], resume=first.id, cwd=tmp_path)
        await session.settle()
        assert session.snapshot.meta.cwd == str(folder) and said in notices(session)
        await session.end()
        if project.exists():
            project.rmdir()


async def test_new_and_resume_switch_sessions(chat):
    session = await chat([[Text("Cut"), Stall(60)], "Fresh.", "Back."], mode="edit")
    session.send(c.Submit("old"))
    await session.next(stream.Text)
    old = session.id
    session.send(c.Resume(1, old))
    assert (await session.next(ev.QueryResult)).value["kind"] == "error"
    session.send(c.NewSession(), c.Submit("new"))
    await session.next(stream.Done)
    assert session.all(ev.Cleared) == [ev.Cleared(session.id)] and session.state.mode == "edit"
    assert texts(session.requests[1]) == [("user", "new")]
    session.send(c.Resume(2, "no such session"))
    assert "tiller sessions" in (await session.next(ev.QueryResult)).value["text"]
    await session.do(c.Resume(3, old), c.Submit("again"))
    assert session.id == old and UserItem("old") in session.items
    assert last_text(session.requests[2]) == "again"


async def test_the_users_own_command_is_shown_as_outcome_unknown(chat):
    session = await chat([])
    await session.settle(c.RunShell("sleep 60"))
    await session.crash()
    resumed = await chat([], resume=session.id)
    [note] = resumed.entries(e.Noted)
    assert note.title == "$ sleep 60" and "unknown" in note.text and not resumed.state.user_shell
