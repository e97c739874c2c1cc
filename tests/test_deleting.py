"""A deleted session leaves nothing in Tiller's folders, apart from what another needs."""

import json

from engine import paths
from engine.deleting import delete_session
from engine.log.listing import search_sessions
from engine.prompt.history import History
from engine.prompt.marks import as_text
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.loop import LoopOptions
from engine.snapshots import pruning
from kit.sessions import texts
from kit.steps import ToolCall
from tui.cli import main


def holding(word, *folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path.name for path in found if word.encode() in bytes(path) + path.read_bytes()]


def busy(request):
    """Each prompt's word goes into a file that is then removed, long output and a subagent."""
    role, text = texts(request)[-1]
    if role == "tool" or text.startswith("Task"):
        return "Done."
    word = text.split()[-1]
    return [
        ToolCall("write", {"path": "note", "content": word}),
        ToolCall("bash", {"command": f"rm note; yes {word} | head -n 9000"}),
        ToolCall("subagent", {"task": f"Task {word}"}),
    ]


def typed(session, text):
    history = History()
    history.session_id = session.id
    history.add(text)
    return history


async def work(session, word):
    typed(session, f"note {word}")
    await session.say(f"note {word}")


async def test_nothing_is_left(chat, home, capsys):
    doomed, kept = await chat(busy, mode="bypass"), await chat(busy, mode="bypass")
    await work(kept, "marimba")
    await doomed.run("trace", "on")
    await work(doomed, "xylophone")
    paths.write_private(image := paths.cache_dir() / "clipboard/0123abcd.png", b"xylophone")
    await doomed.settle(c.SetDraft(f"unsent xylophone @{image}"))
    on_screen = typed(doomed, "a xylophone that was cleared")
    typed(doomed, "note marimba")
    await doomed.end()
    assert len(search_sessions("xylophone")) == 1 and len(on_screen.entries()) == 3
    assert len(holding("xylophone", home)) >= 8 and holding(doomed.id, home)

    assert main(["sessions", "--delete", doomed.id]) == 0
    assert holding("xylophone", home) == holding(doomed.id, home) == []
    assert on_screen.entries() == ["note marimba"]
    assert len(holding("marimba", home)) >= 6
    assert [row.id for row in search_sessions("marimba")] == [kept.id]


async def test_a_fork_keeps_what_it_inherited_and_no_more(chat, home):
    parent = await chat(busy, mode="bypass")
    await work(parent, "marimba")
    fork = await chat(["Still here."], resume=parent.id, fork=True)
    await work(parent, "xylophone")
    await parent.end()
    before = set(holding("marimba", home))
    delete_session(parent.id)
    assert holding("xylophone", home) == []
    gone = before - set(holding("marimba", home))
    assert gone <= {"history.jsonl", f"{parent.id}.jsonl", "store.db-wal"}
    await fork.end()
    fork = await chat(["Still here."], resume=fork.id)
    await fork.say("And now?")
    assert "note marimba" in dict(map(reversed, texts(fork.requests[0])))
    assert not fork.actor.session.log.warnings
    await fork.end()
    delete_session(fork.id)
    assert holding("marimba", home) == []


async def test_what_an_earlier_release_left_is_found_by_its_words(chat, home):
    output = paths.cache_dir() / "output/0123456789ab.txt"
    paths.write_private(output, b"xylophone")
    session = await chat([f"See {output}", "Yes."])
    await session.do(c.Submit("/x @xylophone"))
    await session.do(c.Submit("plan a xylophone"))
    await session.do(c.RunShell("echo xylophone", private=True))
    await session.end()
    prompts = [as_text("/x @xylophone"), "/plan a xylophone", "!! echo xylophone", "plan", "/help"]
    (home / "history.jsonl").write_text("\n".join(map(json.dumps, prompts)))
    delete_session(session.id)
    assert holding("xylophone", home) == [] and History().entries() == ["plan", "/help"]


async def test_a_loops_notes_and_iterations_go(chat, home, project):
    note = ToolCall("bash", {"command": 'echo xylophone > "$TILLER_SCRATCHPAD"'})
    session = await chat([[note], "LOOP_COMPLETE"], mode="bypass")
    session.send(c.StartLoop(LoopOptions(objective="Tune the xylophone")))
    await session.next(ev.LoopOver)
    await session.end()
    assert holding("xylophone", project) == ["scratchpad.md"]
    assert len(list(paths.sessions_dir().glob("*.jsonl"))) == 2
    delete_session(session.id)
    assert holding("xylophone", home, project) == []


async def test_the_next_deletion_finishes_one_that_failed(chat, home, monkeypatch, capsys):
    first, second = await chat(busy, mode="bypass"), await chat(["Hi."])
    await work(first, "xylophone")
    await second.say("Hello")
    await first.end()
    await second.end()
    with monkeypatch.context() as patch:
        patch.setattr(pruning, "forget", lambda *_: (home / "absent").read_bytes())
        assert main(["sessions", "--delete", first.id]) == 1
    assert "Cannot delete" in capsys.readouterr().err
    delete_session(second.id)
    assert holding("xylophone", home) == []
