"""The changes of each scope, comments on them and reverts, through a session's commands."""

import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.changes.comparing import Compared
from engine.changes.listing import Side
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol.review import Changes, Comment, Comparison, ReviewNotes
from engine.session.turn.plans import is_plan
from engine.snapshots.folder import Folder
from kit.folders import COMMIT, GIT, contents
from kit.sessions import last_text, texts, until
from kit.steps import ToolCall

START = f"git init -qb main; seq 30 > a; echo bee > b; {COMMIT}"
TWO_HUNKS = "seq 30 | sed 's/^3$/three/; s/^25$/many/' > a"


@pytest.fixture
def sh(project):
    def run(script):
        return subprocess.check_output(["bash", "-ec", script], cwd=project, text=True)

    run(START)
    return run


def running(*commands):
    """A turn for each command."""
    return [step for each in commands for step in ([ToolCall("bash", {"command": each})], "Done.")]


async def ask(session, query, kind):
    return msgspec.convert(await session.query(query), kind)


async def listed(session, scope):
    changes = await ask(session, q.ChangesQuery(scope), Changes)
    return {file.path: (file.status, file.added, file.removed) for file in changes.files}


async def reverting(session, scope, path, hunks=None):
    shown = await ask(session, q.ComparisonQuery(scope, path), Comparison)
    return c.Revert(scope, path, shown.version, hunks)


def refusals(session):
    return [each.reason for each in session.all(ev.Refusal)]


async def test_each_scope_has_its_own_changes(chat, sh):
    sh(f"git switch -qc topic; echo c > c; {COMMIT}; echo mine > mine")
    session = await chat(running("mv b d", f"{TWO_HUNKS}; echo n > n", "true"), mode="bypass")
    for prompt in ("Move it", "Change it", "Look"):
        await session.say(prompt)
    turn = {"a": ("modified", 2, 2), "n": ("added", 1, 0)}
    assert await listed(session, "turn") == turn
    assert await listed(session, " Session ") == turn | {"d": ("renamed", 0, 0)}
    assert set(await listed(session, "")) == {"a", "b", "d", "mine", "n"}
    assert set(await listed(session, "branch")) == {"a", "b", "c", "d", "mine", "n"}
    for scope in ("main..topic", "main...topic", "main topic", "HEAD^!"):
        assert await listed(session, scope) == {"c": ("added", 1, 0)}
    assert await session.query(q.FindChangeQuery("tree", "MANY")) == ["a"]
    for scope in ("nowhere", "--output=x", "a"):
        assert "Git knows no revision" in (await session.run("diff", scope))["text"]


async def test_a_turn_counts_only_what_it_changed(chat, sh):
    script = running(f"{TWO_HUNKS}; rm b", "touch a", "echo x > t; rm t")
    session = await chat(script, mode="bypass", interactive=True)
    await session.do(c.RunShell("echo mine > mine"))
    for prompt in ("Change it", "Touch it", "Try it"):
        await session.say(prompt)
    [tally] = session.entries(e.FilesChanged)
    assert (tally.files, tally.added, tally.removed) == (2, 2, 3)


async def test_a_submodule_shows_its_changed_lines(chat, sh, project):
    sh(f"git clone -q . ../lib; {GIT} submodule -q add ../lib lib; {COMMIT}; echo wasp > lib/b")
    session = await chat([])
    assert "+++ b/lib/b\n@@ -1 +1 @@\n-bee\n+wasp\n" in (await session.run("diff"))["text"]
    sh(f"cd lib; {COMMIT}; echo new > new")
    text = (await session.run("diff"))["text"]
    assert all(part in text for part in ("A submodule, moved from", "+wasp", "+++ b/lib/new"))
    await session.settle(await reverting(session, "tree", "lib/b"))
    assert (project / "lib/b").read_text() == "bee\n"


async def test_a_long_list_is_made_without_reading_its_files(chat, sh, monkeypatch):
    sh(f"for n in $(seq 201); do echo one > f$n; done; {COMMIT}")
    sh("for n in $(seq 201); do echo two >> f$n; done; touch -d yesterday a")
    compared, begin = [], Compared.__init__
    monkeypatch.setattr(Compared, "__init__", lambda *a: compared.append(a[1]) or begin(*a))
    session = await chat([])
    assert not (await ask(session, q.ChangesQuery(), Changes)).counted
    await session.query(q.ComparisonQuery("tree", "f7"))
    assert compared == ["f7"]
    changes = await ask(session, q.ChangesQuery(counted=True), Changes)
    assert [(file.added, file.removed) for file in changes.files] == [(1, 0)] * 201
    sh("echo three >> f1")
    changes = await ask(session, q.ChangesQuery(), Changes)
    assert changes.counted and changes.files[0].added == 2 and set(compared) == {"f7", "f1", "a"}


async def test_comments_outlast_a_kill_follow_their_lines_and_go_as_one_message(chat, sh):
    sh(TWO_HUNKS)
    session = await chat([])
    await session.settle(
        c.SetComment(Comment("1", "a", "Why a word?", 25, 26, quote=("-25", "+many", " 26"))),
        c.SetComment(Comment("2", "a", "Here too. See @b", 3, 3, quote=("+three",))),
        c.SetComment(Comment("3", "b", "Dropped")),
        c.SetComment(Comment("3", "b", " ")),
    )
    await session.crash()
    sh("seq -1 30 | sed 's/^25$/many/' > a")
    session = await chat(["Mended."], resume=session.id)
    await session.do(c.SendComments("Nearly there."))
    assert last_text(session.requests[0]) == (
        "I have reviewed the changes. Please address these 2 comments.\n\nNearly there.\n\n"
        "1. a:3 (these lines have changed since)\n```diff\n+three\n```\nHere too. See @b\n\n"
        "2. a:27-28\n```diff\n-25\n+many\n 26\n```\nWhy a word?"
    )
    assert await ask(session, q.ReviewNotesQuery(), ReviewNotes) == ReviewNotes()


async def test_during_a_turn_comments_steer_and_a_revert_is_told(chat, sh, project):
    sh(TWO_HUNKS)
    session = await chat(
        running("touch ../on; until [ -e ../go ]; do sleep .02; done"), mode="bypass"
    )
    session.send(c.Submit("Work"))
    await until((project.parent / "on").exists)
    revert = await reverting(session, "tree", "a", (0,))
    await session.settle(revert, c.SetComment(Comment("1", "b", "Rename it.")), c.SendComments())
    (project.parent / "go").touch()
    await session.next(ev.Idle)
    _, request = session.requests
    assert request.mentions("The user reverted the change at a:3") and not request.problems
    assert any(text.endswith("1. b\nRename it.") for _, text in texts(request))
    assert "three" not in sh("cat a")


async def test_a_quote_gives_the_model_no_secret_and_no_forbidden_file(chat, sh):
    sh("echo API_TOKEN=abcd1234efgh5678 > .env; echo classified > b")
    session = await chat(["Fine."], deny=("read(b)",))
    await session.settle(
        c.SetComment(Comment("1", ".env", "Move it", 1, 1, quote=("+API_TOKEN=abcd1234efgh5678",))),
        c.SetComment(Comment("2", "b", "Look", 1, 1, quote=("+classified",))),
    )
    sh("seq 9 >> b")
    await session.settle(await reverting(session, "tree", "b"))
    await session.do(c.SendComments())
    [request] = session.requests
    assert request.mentions("+API_TOKEN=") and request.mentions("reverted the changes to b")
    assert not request.mentions("abcd1234") and not request.mentions("classified")


async def test_a_hunk_is_reverted_alone_and_comes_back_after_a_restart(chat, sh):
    session = await chat(running(TWO_HUNKS), mode="bypass")
    await session.say("Change it")
    await session.settle(await reverting(session, "turn", "a", (1,)))
    assert sh("cat a") == sh("seq 30 | sed s/^3$/three/")
    await session.crash()
    session = await chat(["Fine."], resume=session.id)
    await session.settle(c.UndoRevert())
    assert "many" in sh("cat a")
    await session.say("Go on")
    told = "\n".join(text for _, text in texts(session.requests[0]))
    assert "-many\n+25" in told and "brought back the change at a:25" in told


async def test_whole_files_are_reverted_and_brought_back(chat, sh, project):
    sh(f"seq 99 > c; echo run > x; ln -s a l; printf '\\0a' > bin; {COMMIT}")
    original = contents(project)
    sh("rm b; git mv c d; chmod +x x; ln -sf x l; printf '\\0b' > bin; echo only > new")
    changed, session = contents(project), await chat([])
    paths = list(await listed(session, "tree"))
    for path in paths:
        await session.settle(await reverting(session, "tree", path))
    assert contents(project) == original
    await session.settle(*[c.UndoRevert()] * len(paths))
    assert contents(project) == changed and not refusals(session)


async def test_newer_work_is_never_reverted_over(chat, sh):
    sh(TWO_HUNKS)
    session = await chat([])
    stale = await reverting(session, "tree", "a")
    sh("echo mine >> a")
    await session.settle(stale, await reverting(session, "tree", "a", (0,)))
    sh("echo more >> a")
    await session.settle(c.UndoRevert(), await reverting(session, "HEAD^!", "a"))
    shown, undone, committed = refusals(session)
    assert "changed since it was shown" in shown and "a has changed since" in undone
    assert "are commits" in committed and sh("cat a").endswith("mine\nmore\n")


async def test_a_write_just_after_a_revert_is_not_taken_for_part_of_it(chat, sh, monkeypatch):
    sh(TWO_HUNKS)
    session, end = await chat([]), Folder.end
    monkeypatch.setattr(Folder, "end", lambda *a, **k: (sh("echo mine >> a"), end(*a, **k)))
    await session.settle(await reverting(session, "tree", "a", (0,)), c.UndoRevert())
    assert "a has changed since" in refusals(session)[0] and sh("cat a").endswith("30\nmine\n")


async def test_a_file_is_seen_until_it_changes(chat, sh):
    async def is_seen():
        return (await ask(session, q.ChangesQuery(), Changes)).files[0].seen

    sh(TWO_HUNKS)
    session = await chat([])
    await session.settle(c.MarkSeen("a", (await reverting(session, "tree", "a")).version))
    sh("touch -d yesterday a")
    assert await is_seen()
    sh("echo more >> a")
    assert not await is_seen()


lines = st.lists(st.sampled_from(["a\n", "b\n", "\n", "  é\n", "}\n", "c\n", "d\n"]), min_size=1)
savings = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


@given(lines, lines, st.sampled_from(["", "end"]), st.sampled_from(savings))
def test_reverting_every_hunk_gives_the_old_bytes(old, new, end, saving):
    def side(text):
        return Side(0o100644, "", text.replace("\n", saving[1]).encode(saving[0]))

    before, after = side("".join(old)), side("".join(new) + end)
    compared = Compared("a", before, after)
    assert compared.without(range(len(compared.hunks))) == before.data
    assert compared.without(()) == after.data


@pytest.mark.parametrize(
    ("reply", "offered"),
    [
        ("# Plan\n\nWhy does it fail? The slice.\n\n1. Strip it.", True),
        ("1. Strip the newline.\n2. Add a test.\n\nShall I go ahead?", True),
        ("I will replace `a ? b : c` with an if.", True),
        ("Which database do you use?", False),
        ("Which one do you mean?\n\n1. The parser\n2. The printer", False),
        ("Two things first:\n\n1. Which database?\n2. Which port?", False),
        ("どのデータベースを使いますか？教えてください。", False),
        ("", False),
    ],
)
def test_only_a_plan_is_offered(reply, offered):
    assert is_plan(reply) == offered


async def test_a_question_in_plan_mode_just_ends_the_turn(chat):
    session = await chat(
        ["Which parser do you mean?", "# Plan\n\nFix it."], mode="plan", interactive=True
    )
    await session.say("Fix the parser")
    assert not session.entries(e.QuestionRaised)
    session.send(c.Submit("The first"))
    await until(lambda: session.entries(e.QuestionRaised))
