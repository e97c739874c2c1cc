import os

import pytest

from engine.log import files
from engine.log.replay import Lineage
from engine.paths import PYTHON
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import queries as q
from kit.hosting import eventually
from kit.sessions import MODEL, summarising, texts, until
from kit.steps import ToolCall
from kit.terminal import Terminal

STUCK_IN_A_RESTORE = """
import itertools, threading, tiller_launcher
from engine.snapshots import restoring

def write_ten_files(*args, write=restoring.write_file, written=itertools.count(), **options):
    return write(*args, **options) if next(written) < 10 else threading.Event().wait()

restoring.write_file = write_ten_files
tiller_launcher.main()
"""


def write(path, content):
    return [ToolCall("write", {"path": path, "content": content})]


def said(session):
    return [item.text for item in session.items[1:] if getattr(item, "typed", False)]


def notices(session):
    return [notice.text for notice in session.all(ev.SystemNotice)]


async def points(session):
    return {point["text"]: point for point in await session.query(q.TreeQuery())}


async def rewind(session, text, **how):
    await session.settle(c.Rewind((await points(session))[text]["entry_id"], **how))
    assert not session.all(ev.Refusal)


async def two_changes(chat, project, *more):
    (project / ".gitignore").write_text("*.local\n")
    shell = [ToolCall("bash", {"command": "echo two > a; echo new > b"})]
    script = [write("a", "one"), "Wrote.", [*shell, *write("c.local", "ignored")], "Ran.", *more]
    session = await chat(script, mode="bypass")
    await session.say("first")
    await session.say("second")
    return session


def contents(project):
    return {p.name: p.read_text().strip() for p in project.iterdir() if p.name != ".gitignore"}


async def test_rewind_restores_conversation_and_files_and_can_be_undone(chat, project):
    session = await two_changes(chat, project)
    before, items = contents(project), list(session.items)
    entry_id = (await points(session))["second"]["entry_id"]
    preview = await session.query(q.RestorePreviewQuery(entry_id))
    actions = {each["path"]: each["action"] for each in preview}
    assert actions == {"a": "restore", "b": "delete", "c.local": "delete"}
    await rewind(session, "second", files=True)
    assert contents(project) == {"a": "one"} and said(session) == ["first"]
    assert session.all(ev.Dequeued) == [ev.Dequeued("second")]
    await session.end()
    resumed = await chat(session.server, resume=session.id)
    await resumed.settle(c.UndoRewind())
    assert contents(project) == before and resumed.items == items


async def test_the_prompt_is_in_the_draft_before_the_log_lets_go_of_it(chat, project, monkeypatch):
    session, drafts = await two_changes(chat, project), []
    log, draft = session.actor.session.log, files.draft_path(session.id)
    append = log.append

    def watched(payload):
        drafts.append(draft.exists() and draft.read_text())
        return append(payload)

    monkeypatch.setattr(log, "append", watched)
    await rewind(session, "second", files=True)
    assert set(drafts) == {"second"}


async def test_conversation_or_files_alone(chat, project):
    session = await two_changes(chat, project)
    await rewind(session, "first", conversation=False, files=True)
    assert contents(project) == {} and said(session) == ["first", "second"]
    await session.settle(c.UndoRewind())
    await rewind(session, "second")
    assert contents(project)["a"] == "two" and said(session) == ["first"]


async def test_the_users_own_edits_are_kept_unless_they_say_otherwise(chat, project):
    session = await two_changes(chat, project)
    (project / "a").write_text("mine")
    (project / "other").write_text("also mine")
    await rewind(session, "second", files=True)
    assert contents(project) == {"a": "mine", "other": "also mine"}
    assert "Left as they are: a (edited by you)." in notices(session)
    await rewind(session, "second", files=True, overwrite=True)
    assert contents(project) == {"a": "one", "other": "also mine"}


async def test_the_tree_leads_back_to_an_abandoned_branch_with_its_files(chat, project):
    session = await two_changes(chat, project, write("a", "three"), "Other way.", "On.")
    abandoned = contents(project)
    await rewind(session, "second", files=True)
    await session.say("instead")
    tree = await points(session)
    assert tree["second"]["parent_id"] == tree["instead"]["parent_id"] == tree["first"]["entry_id"]
    assert [point["current"] for point in tree.values()] == [True, False, True]
    await rewind(session, "second", after=True, files=True)
    assert contents(project) == abandoned
    await session.say("more")
    assert said(session) == ["first", "second", "more"]
    assert not session.requests[-1].mentions("instead")
    assert (await points(session))["more"]["parent_id"] == tree["second"]["entry_id"]


async def test_a_point_before_a_compaction_comes_back_whole(chat):
    session = await chat(lambda r: "The summary." if summarising(r) else "reply " * 300)
    for text in ("one", "two", "three", "four"):
        await session.say(text)
    await session.do(c.Compact())
    await rewind(session, "three")
    await session.say("again")
    sent = [text for role, text in texts(session.requests[-1]) if role == "user"]
    assert sent == ["one", "two", "again"]


async def test_the_abandoned_branch_can_leave_a_summary(chat):
    session = await chat(["A.", "B.", "B went badly.", "C."])
    await session.say("a")
    await session.say("b")
    await rewind(session, "b", summarise=True)
    await session.next(ev.Idle, lambda _: session.entries(e.Superseded))
    await session.settle()
    await session.say("c")
    assert not session.requests[2].body.get("tools")
    assert session.requests[3].mentions("B went badly.")


async def test_retry_answers_the_last_prompt_again(chat):
    session = await chat(["Poor.", "Better."])
    await session.say("question")
    await session.do(c.Retry())
    assert session.requests[0].body == session.requests[1].body
    assert [point["reply"] for point in await session.query(q.TreeQuery())] == ["Poor.", "Better."]


async def test_fork_leaves_the_parent_untouched_and_can_rewind_into_it(chat, project):
    session = await two_changes(chat, project)
    await session.settle(c.Rename("parent"))
    parent = files.log_path(session.id)
    before = parent.read_bytes()
    await session.settle(c.Fork())
    assert session.id != parent.stem and session.state.name is None
    await rewind(session, "second", files=True)
    assert contents(project) == {"a": "one"} and parent.read_bytes() == before


async def test_diff_shows_the_sessions_changes_outside_a_repository(chat, project):
    session = await two_changes(chat, project)
    assert "+two" in (await session.run("diff"))["text"]


def shown(session):
    entries = session.actor.session.log.read(session.state.history.transcript)
    return [getattr(each.payload, "item", type(each.payload)) for each in entries]


async def compacted(chat):
    session = await chat(lambda r: "The summary." if summarising(r) else "reply " * 300)
    for text in ("one", "two", "three", "four"):
        await session.say(text)
    await session.do(c.Compact())
    return session


async def test_undoing_a_rewind_across_a_compaction_brings_the_transcript_back(chat):
    session = await compacted(chat)
    before = shown(session), list(session.items)
    await rewind(session, "two")
    await session.settle(c.UndoRewind())
    assert (shown(session), session.items) == before


async def test_a_rewind_past_a_compaction_copies_no_transcript(chat):
    session = await compacted(chat)
    for text in ("five", "six", "seven"):
        await session.say(text)
    await session.do(c.Compact())
    log = session.actor.session.log
    places, size = session.state.history.transcript[:], log.path.stat().st_size
    await rewind(session, "six")
    kept = session.state.history.transcript
    assert kept == places[: len(kept)] and shown(session)[-2].text == "five"
    assert b'"text":"two"' not in log.path.read_bytes()[size:]
    assert Lineage(log.id).replay().history.items == session.items
    await session.say("again")
    sixth = next(each for each in session.requests if each.mentions('"six"'))
    assert texts(session.requests[-1])[:-1] == texts(sixth)[:-1]
    await rewind(session, "two")
    assert [item.text for item in shown(session) if getattr(item, "typed", 0)] == ["one"]


async def test_retry_after_a_compaction_asks_the_same_again(chat):
    session = await compacted(chat)
    await session.do(c.Retry())
    assert session.requests[-1].body == session.requests[3].body


async def test_retry_says_that_files_stay(chat, project):
    session = await two_changes(chat, project, "Again.")
    await session.do(c.Retry())
    assert "Files stay" in session.all(ev.SystemNotice)[-1].text


async def test_a_turns_end_has_its_files_even_after_they_were_restored(chat, project):
    session = await two_changes(chat, project)
    finished = contents(project)
    await rewind(session, "first", conversation=False, files=True)
    await rewind(session, "second", after=True, files=True)
    assert contents(project) == finished


def bash(command):
    return [ToolCall("bash", {"command": command})]


@pytest.mark.parametrize("command", ["mv ../thesis .", "mv ../thesis out/", "mv out/old ../"])
async def test_a_move_that_a_command_names_is_undone_wherever_it_led(chat, project, command):
    (project / ".gitignore").write_text("out\n")
    (project / "out").mkdir()
    mine = [project.parent / "thesis", project / "out/old"]
    for path in mine:
        path.write_text(path.name)
    session = await chat([bash(command), "Moved."], mode="bypass", add_dirs=[project.parent])
    await session.say("move it")
    assert not all(path.exists() for path in mine)
    await rewind(session, "move it", files=True)
    assert sorted(project.parent.rglob("[to][hl]*")) == sorted(mine)


async def test_a_rewind_says_what_it_leaves(chat, project):
    (project / ".gitignore").write_text("*.bin\n")
    (project / "data.bin").write_bytes(bytes(2_000_000))
    script = "git init -q; touch a; git add a; sh -c 'echo >> $0' data.bin"
    session = await chat([bash(script), "Done."], mode="bypass")
    await session.say("go")
    await rewind(session, "go", files=True)
    left, git, restored = notices(session)[-3:]
    assert ".git/, data.bin (too large" in left and "index or HEAD" in git
    assert restored == "Restored 1 file."


async def test_a_rewind_that_is_refused_leaves_the_last_one_to_be_undone(chat, project, home):
    (project / "a").write_text("large\n" * 400_000)
    session = await chat([bash("rm a"), "One.", write("b", "b"), "Two."], mode="bypass")
    await session.say("first")
    await session.say("second")
    await rewind(session, "second", files=True)
    for copy in home.glob("file-history/*/large/*"):
        copy.write_text("torn")
    await session.settle(c.Rewind((await points(session))["first"]["entry_id"], files=True))
    assert "Nothing was restored" in session.all(ev.Refusal)[0].reason
    await session.settle(c.UndoRewind())
    assert contents(project).keys() == {"b"} and said(session) == ["first", "second"]


async def test_a_restore_that_a_kill_cut_short_is_finished_at_the_next_start(chat, project):
    names = [f"{number:04}" for number in range(30)]
    for name in names:
        (project / name).write_text("old")
    session = await chat([bash("sh -c 'echo new | tee $0' '*'"), "Done."], mode="bypass")
    await session.say("change them")
    await session.end()
    argv = [
        *PYTHON,
        "-c",
        STUCK_IN_A_RESTORE,
        "-c",
        "--plain",
        "-m",
        MODEL,
        "--base-url",
        session.server.url,
    ]
    with Terminal(argv, os.environ, project) as terminal:
        for prompt, answer in [("Done.", "/rewind"), ("Choice:", "1"), ("Restore what?", "1")]:
            terminal.wait_for(prompt)
            terminal.type(f"{answer}\r")
        eventually(lambda: (project / names[0]).read_text() == "old")
        terminal.kill()
    (project / names[-1]).write_text("mine")
    assert (project / names[-2]).read_text() == "new\n"
    resumed = await chat([], resume=session.id)
    await until(lambda: not resumed.state.restoring)
    assert contents(project) == dict.fromkeys(names, "old") | {names[-1]: "mine"}
    assert not said(resumed) and resumed.snapshot.draft == "change them"
    await resumed.settle(c.UndoRewind())
    assert contents(project) == dict.fromkeys(names, "new") | {names[-1]: "mine"}


@pytest.mark.parametrize("rewound_before", [False, True])
async def test_a_list_of_the_latest_prompts_is_enough_to_restore_them(
    chat, project, rewound_before
):
    session = await two_changes(chat, project, write("d", "three"), "Wrote.")
    if rewound_before:
        await rewind(session, "second", conversation=False, files=True)
    before = contents(project)
    await session.say("third")
    (point,) = await session.query(q.TreeQuery(last=1))
    await session.settle(c.Rewind(point["entry_id"], files=True))
    assert contents(project) == before
    await session.settle(c.UndoRewind())
    assert contents(project) == before | {"d": "three"}
