"""Nothing is shown, acknowledged or started that is not on disk, whichever write or sync fails."""

import errno
import os
from functools import partial
from itertools import count

import pytest

from engine.log import store
from engine.log.codec import decode_entry
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol import stream
from engine.session import actor
from engine.tools.toolbox import Toolbox
from kit.sessions import last_text, until
from kit.steps import ToolCall


class Disk:
    """Stands between the log and the system. It knows what a power cut would leave."""

    def __init__(self, monkeypatch):
        self.fails, self.failures = lambda kind: False, 0
        self._synced, self._named = {}, False
        monkeypatch.setattr(store, "os", self)
        monkeypatch.setattr(store, "sync_path", self._sync_folder)

    def __getattr__(self, name):
        return getattr(os, name)

    def write(self, fd, data):
        self._maybe_fail("write", lambda: os.write(fd, data[: len(data) // 2]))
        return os.write(fd, data)

    def fsync(self, fd):
        self._maybe_fail("fsync", lambda: None)
        os.fsync(fd)
        lines = os.pread(fd, os.fstat(fd).st_size, 0).splitlines()
        self._synced = {entry.id: entry.payload for entry in map(decode_entry, lines)}

    def _sync_folder(self, _):
        self._maybe_fail("fsync", lambda: None)
        self._named = True

    @property
    def durable(self):
        return self._synced if self._named else {}

    def _maybe_fail(self, kind, first):
        if self.fails(kind):
            self.failures += 1
            first()
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    def has(self, kind, wanted=lambda _: True):
        return any(isinstance(each, kind) and wanted(each) for each in self.durable.values())


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


def script(request):
    if last_text(request) == "go":
        return [ToolCall("write", {"path": "a", "content": "1"})]
    return "Finished."


def audit(disk, session, monkeypatch):
    """Collects what gets ahead of the disk, at the moment when it does."""
    ahead, audience = [], session.actor.audience
    deliver, run = audience.deliver, Toolbox.run

    def said(text):
        return disk.has(e.ItemAdded, lambda each: getattr(each.item, "text", "") == text)

    def is_backed(event):
        match event:
            case ev.Stream(stream.MessageHistory(entries)):
                return all(entry.id in disk.durable for entry in entries)
            case ev.TranscriptReplaced(tail):
                return all(entry.id in disk.durable for entry in tail.entries)
            case ev.PromptRaised(request):
                return disk.has(e.AskRaised, lambda ask: ask.id == request.id)
            case ev.Steered() | ev.CommandDone(2):
                return disk.has(e.MessageQueued)
            case ev.TurnStarted(user_text="go") | ev.CommandDone(1):
                return said("go")
            case ev.CommandDone(3):
                return disk.has(e.AskResolved)
            case ev.Stream(stream.ToolUse()):
                return disk.has(e.ToolStarted)
            case ev.Stream(stream.ToolResultReady()):
                return disk.has(e.ItemAdded, lambda each: hasattr(each.item, "results"))
            case ev.Stream(stream.Done(text)):
                return said(text)
            case ev.ConversationChanged(digest) if digest.queue:
                return disk.has(e.MessageQueued)
        return True

    def checked(envelope, only):
        ahead.extend([] if is_backed(envelope.event) else [envelope.event])
        deliver(envelope, only)

    async def checked_run(self, call, options):
        ahead.extend([] if disk.has(e.ToolStarted) else [call])
        return await run(self, call, options)

    monkeypatch.setattr(audience, "deliver", checked)
    monkeypatch.setattr(Toolbox, "run", checked_run)
    return ahead


def caught_up(session, disk):
    return session.state.leaf in disk.durable or not disk.has(e.ItemAdded)


async def steered_turn(session):
    """As far as it gets."""

    def answered(id):
        return [each for each in session.all(ev.CommandDone | ev.Refusal) if each.id == id]

    def stopped():
        return session.all(ev.Idle) or session.all(ev.SystemNotice)

    session.send(c.Submit("go", id=1))
    await until(lambda: session.all(ev.PromptRaised) or stopped())
    if not stopped():
        ask = session.all(ev.PromptRaised)[0].request.id
        session.send(c.Steer("a steer", id=2), c.Answer(ask, "y", id=3))
        await until(lambda: answered(3) and stopped())
        assert [len(answered(id)) for id in (1, 2, 3)] == [1, 1, 1]


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from then on"])
@pytest.mark.parametrize("kind", ["write", "fsync"])
async def test_each_write_and_each_sync_fails_in_turn(chat, project, monkeypatch, kind, lasting):
    for doomed in count():
        with monkeypatch.context() as patch:
            disk, calls = Disk(patch), count()
            disk.fails = lambda k, n=doomed, calls=calls: (
                k == kind and (next(calls) >= n if lasting else next(calls) == n)
            )
            (project / "a").unlink(missing_ok=True)
            session = await chat(script)
            ahead = audit(disk, session, patch)
            await steered_turn(session)
            await session.query(q.StatusQuery())
            assert not ahead
            assert not session.requests or disk.has(e.ItemAdded)
            if not disk.failures:
                assert session.all(stream.Done) and (project / "a").exists() and doomed > 5
                break
            assert any("Input/output" in each.text for each in session.all(ev.SystemNotice))
            await until(partial(caught_up, session, disk))
            disk.fails = lambda _: False
            await session.do(c.Cancel())
            await session.say("again")
            assert session.items[-1].text == "Finished." and not ahead
            assert not [request.problems for request in session.requests if request.problems]
            await session.end()


async def test_a_command_whose_sync_fails_is_refused_and_leaves_no_trace(chat, disk, project):
    session = await chat(script)
    await session.say("hello")
    disk.fails = lambda kind: kind == "fsync"
    await session.settle(c.Rename("lost", id=1), c.RunShell("touch RAN", id=2), c.Submit("kept"))
    assert [(each.id, each.code, each.text) for each in session.all(ev.Refusal)] == [
        (1, "unwritable", None),
        (2, "unwritable", None),
        (None, "unwritable", "kept"),
    ]
    disk.fails = lambda _: False
    await session.settle(c.Save(id=3), c.Rename("saved", id=4))
    assert [each.id for each in session.all(ev.CommandDone)] == [3, 4]
    assert session.entries(e.Renamed) == [e.Renamed("saved")] and disk.has(e.Renamed)
    assert not (project / "RAN").exists() and len(session.requests) == 1


async def test_a_session_ends_even_if_that_cannot_be_logged(chat, disk):
    session = await chat(script)
    session.send(c.Submit("go"))
    await session.next(ev.PromptRaised)
    disk.fails = lambda _: True
    await session.end()
    assert isinstance(session.events[-1], ev.Ended) and disk.has(e.AskRaised)
    disk.fails = lambda _: False
    assert (await chat(script, resume=session.id)).snapshot.pending_prompts


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("kind", [c.Detach, c.End])
async def test_a_client_that_leaves_gets_its_answer_first(chat, disk, monkeypatch, kind, fails):
    session = await chat(script)
    await session.say("hello")
    advance, decide = actor.advance, actor.decide

    def writing(current, **how):
        monkeypatch.setattr(actor, "advance", advance)
        current.record(e.Renamed("in the same step"))

    def deciding(current, command, sender):
        """Not sooner, since a job's late report makes a step too."""
        if command.id == 7:
            monkeypatch.setattr(actor, "advance", writing)
            disk.fails = lambda _: fails
        return decide(current, command, sender)

    monkeypatch.setattr(actor, "decide", deciding)
    session.send(kind(id=7))
    await session.next(ev.ClientLeft | ev.Ended)
    (answer,) = session.all(ev.CommandDone | ev.Refusal)
    assert (answer.id, isinstance(answer, ev.Refusal)) == (7, fails and kind is c.End)


async def test_a_log_that_cannot_even_be_reopened_ends_the_session_in_words(
    chat, disk, monkeypatch
):
    def read_only(_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    session = await chat([])
    disk.fails = lambda kind: kind == "fsync"
    monkeypatch.setattr(store.SessionLog, "reopened", read_only)
    session.send(c.Submit("keep this"))
    assert (await session.next(ev.Ended)).reason == "error"
    assert [(each.code, each.text) for each in session.all(ev.Refusal)] == [
        ("unwritable", "keep this")
    ]
