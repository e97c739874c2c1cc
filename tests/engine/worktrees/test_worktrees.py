"""Worktrees from start to finish, against the real git."""

import os

import pytest

from engine.config.choices import save_choice
from engine.config.consent import Consent
from engine.errors import TillerError
from engine.extensions.setup import grant_trust, load_setup
from engine.host import finding
from engine.log.listing import list_sessions
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.queries import ChangesQuery
from engine.tools.sandbox import mechanisms
from engine.worktrees import finishing, places
from engine.worktrees.making import enter_worktree, name_for
from engine.worktrees.progress import progress_at
from kit.folders import repository
from kit.sessions import last_text, until
from kit.steps import ToolCall
from tui.commands.worktree_ends import on_leaving

NOBODY = Consent()


@pytest.fixture
def sh(project, monkeypatch):
    return repository(project, monkeypatch)


def bash(command):
    return [ToolCall("bash", {"command": command})]


def merge(tree):
    return finishing.merge(progress_at(tree, NOBODY), "The work", NOBODY)


def test_it_lives_outside_with_the_ignored_files_that_are_named(sh, project):
    sh(
        "printf '.env*\\nlocal/\\nnode_modules/\\n*.local.md\\n' > .gitignore;"
        "git add .; git commit -qm i;"
        "mkdir -p web local node_modules/x .tiller; echo mine > CLAUDE.local.md;"
        "touch .env web/.env.test node_modules/x/.env local/key local/db loose.cfg"
    )

    def given(name):
        tree = enter_worktree(project, name)
        assert not tree.is_relative_to(project) and sh("git status -s", tree) == ""
        return set(sh("git ls-files -oi --exclude-standard", tree).split())

    assert given("usual") == {".env", "web/.env.test", "CLAUDE.local.md"}
    (project / ".tiller/config.toml").write_text('[worktree]\ncopy = ["local/key", "*.cfg"]')
    (project / ".worktreeinclude").write_bytes(b"\xef\xbb\xbf/.env\r\n\r\n# local/db\r\n")
    assert given("named") == {".env", "local/key", "CLAUDE.local.md"}
    assert name_for("Named!", project) == "named-2" and name_for("…", project) == "task"


def test_a_file_that_the_worktree_would_commit_is_not_copied(sh, project):
    sh("echo .env > .gitignore; echo .env.b > .git/info/exclude; touch .env .env.b")
    warnings = []
    tree = enter_worktree(project, "one", warn=warnings.append)
    assert sh("git status -s --ignored", tree) == "!! .env.b\n"
    assert len(warnings) == 1 and "would commit it in the worktree: .env." in warnings[0]


async def test_one_made_inside_the_project_opens_there_with_its_rules(sh, project, chat):
    sh("git worktree add -qb tiller/old .tiller/worktrees/old")
    old = enter_worktree(project, "old")
    assert old == project / ".tiller/worktrees/old"
    save_choice("always_allow", str(old), value=["bash(touch *)"])
    session = await chat([bash("touch made"), "Done."], cwd=old)
    await session.say("go")
    assert (old / "made").exists() and await finding.resolve("old", project) == session.id


async def test_a_repository_shares_its_rules_and_says_where_things_are(sh, project, chat):
    sh("echo data/ > .git/info/exclude; mkdir data; touch data/x")
    one, two = enter_worktree(project, "one"), enter_worktree(project, "two")
    first = await chat([bash("make check"), bash("git switch -qc topic"), "Done."], cwd=one)
    first.send(c.Submit("go"))
    for value in ("always", "y"):
        first.send(c.Answer((await first.next(ev.PromptRaised)).request.id, value))
    await until(lambda: first.state.git_branch == "topic")
    system = first.requests[0].body["messages"][0]["content"]
    assert f"worktree of {project}" in system and "only there: data/" in system
    for folder in (project, two):
        session = await chat([bash("make check"), "Done."], cwd=folder)
        await session.say("go")
        assert not session.all(ev.PromptRaised)
    assert [row.branch for row in list_sessions()] == ["tiller/two", "main", "topic"]


async def test_the_set_up_runs_once_trusted_and_until_it_succeeds(sh, project, chat):
    command = (
        'echo run >> runs; test -e "$TILLER_MAIN_CHECKOUT/ready" || { echo NOT READY; exit 3; }'
    )
    (project / ".tiller").mkdir()
    (project / ".tiller/config.toml").write_text(f"[worktree]\nsetup = '{command}'")
    tree = enter_worktree(project, "one")

    async def request(folder=tree):
        session = await chat(["Done."], cwd=folder, interactive=False)
        await session.say("go")
        return session.requests[0]

    await request()
    assert not (tree / "runs").exists()
    wish = load_setup(tree, os.environ).untrusted
    assert f"each new worktree runs: {command}" in wish.summary
    grant_trust(tree, wish.digest)
    assert "status 3" in (told := last_text(await request())) and "NOT READY\n" in told
    (project / "ready").touch()
    for folder in (tree, tree, project):
        assert not (await request(folder)).mentions("NOT READY")
    assert (tree / "runs").read_text() == "run\nrun\n" and not (project / "runs").exists()
    # Trust that was given in a worktree is the repository's, so an edit counts as a change.
    (project / ".tiller/config.toml").write_text("[worktree]\nsetup = 'other'")
    assert load_setup(project, os.environ).untrusted.changed


def test_a_merge_never_leaves_the_users_checkout_half_done(sh, project):
    tree = enter_worktree(project, "one")
    sh("echo theirs > a; echo new > b", tree)
    sh("echo unsaved > a")
    with pytest.raises(TillerError, match=r"Nothing was merged into main.*overwritten"):
        merge(tree)
    assert sh("git status -s; cat a") == " M a\nunsaved\n"

    sh("git commit -qam mine; echo draft > c")
    assert merge(tree) == ("a",)
    assert sh("git status -s") == "?? c\n" and sh("git status -s", tree) == ""
    assert finishing.begin_merge(progress_at(tree, NOBODY), NOBODY) == ("a",)
    sh("git add a", tree)  # with its markers
    assert merge(tree) == ("a",)
    sh("echo both > a", tree)
    assert merge(tree) == ()
    assert sh("cat a b c; git log --first-parent --format=%s -2") == (
        "both\nnew\ndraft\nMerge branch 'tiller/one'\nmine\n"
    )
    assert not progress_at(tree, NOBODY).has_work


def test_only_what_was_agreed_to_is_removed(sh, project):
    tree = enter_worktree(project, "one")
    sh("git commit -q --allow-empty -m work", tree)
    agreed = progress_at(tree, NOBODY)
    for since, undo in (("touch new", "rm new"), ("git commit -q --allow-empty -m more", "true")):
        sh(since, tree)
        with pytest.raises(TillerError, match="changed meanwhile"):
            finishing.remove(agreed, NOBODY)
        sh(undo, tree)
    finishing.remove(progress_at(tree, NOBODY), NOBODY, keep_branch=True)
    assert not tree.exists() and progress_at(enter_worktree(project, "one"), NOBODY).commits == 2


@pytest.mark.parametrize("start", ["git init -q lib", "git submodule add -q ../lib"])
def test_commits_of_a_repository_inside_it_do_not_go_unasked(sh, project, start):
    sh("git clone -q . ../lib")
    tree = enter_worktree(project, "one")
    sh(
        start.replace("git", "git -c protocol.file.allow=always").replace("..", f"{project}/.."),
        tree,
    )
    assert not progress_at(tree, NOBODY).nested
    agreed = progress_at(tree, NOBODY)._replace(changed=())
    sh("cd lib; echo work > b; git add b; git commit -qm work", tree)
    assert progress_at(tree, NOBODY).nested == ("lib",)
    assert merge(tree) == ()
    with pytest.raises(TillerError, match="stays"):
        finishing.remove(agreed, NOBODY)
    finishing.remove(progress_at(tree, NOBODY), NOBODY)
    assert not tree.exists()


async def test_a_name_that_is_used_again_starts_with_no_session(sh, project, chat):
    tree = enter_worktree(project, "one")
    await (await chat(["Hello."], cwd=tree)).say("Old work")
    assert finding.residents([tree], [])[0].title == "Old work"
    assert not finishing.is_unused(progress_at(tree, NOBODY))
    finishing.remove(progress_at(tree, NOBODY), NOBODY)
    assert enter_worktree(project, "one") == tree and not finding.residents([tree], [])[0].latest
    assert finishing.is_unused(progress_at(tree, NOBODY))


async def test_the_branch_review_shows_just_what_a_merge_would_bring(sh, project, chat):
    sh("git checkout -qb topic; touch of-topic; git add .; git commit -qm topic")
    tree = enter_worktree(project, "one")
    sh("touch committed; git add .; git commit -qm one; touch loose", tree)
    sh("touch later; git add .; git commit -qm later")
    session = await chat([], cwd=tree)
    for _ in ("before a merge", "during it"):
        changes = await session.query(ChangesQuery("branch"))
        assert [file["path"] for file in changes["files"]] == ["committed", "loose"]
        sh("git merge --no-commit topic 2>&1 || true", tree)
    assert (tree / "later").exists()


def test_leaving_tidies_an_unused_one_and_names_the_rest(sh, project):
    sh("printf '.env\\nout\\nown/\\n' > .git/info/exclude; mkdir own; touch .env own/.env")
    uses = {
        "unused": "true",
        "edited": "echo more >> a",
        "committed": "git commit -q --allow-empty -m work",
        "built": "touch out",
        "configured": "touch -d tomorrow .env",
        "deeper": "touch -d tomorrow own/.env",
    }
    trees = {name: enter_worktree(project, name) for name in uses}
    for name, script in uses.items():
        sh(script, trees[name])
    said = "\n".join(on_leaving(map(str, trees.values()), NOBODY))
    assert [name for name, tree in trees.items() if not tree.exists()] == ["unused"]
    assert "unused" not in sh("git branch") and "(tiller/edited · 1 file changed)" in said
    assert all(f"/worktree {name}" in said for name in [*uses][1:])


@pytest.mark.skipif(not mechanisms.complete(), reason="no complete sandbox here")
async def test_the_sandbox_lets_git_work_from_a_subfolder_of_one(sh, project, chat):
    (project / "web").mkdir()
    other = enter_worktree(project, "other")
    script = f"touch b; git add b; git commit -qm b; git worktree prune; touch {other}/$(echo x)"
    script += f"; echo {{}} > {other.parent}/$(echo .one.json)"
    folder = enter_worktree(project / "web", "one")
    await (await chat([bash(script), "Done."], cwd=folder, mode="sandbox")).say("go")
    assert sh("git log --format=%s -1 tiller/one; git worktree list | wc -l").split() == ["b", "3"]
    assert not (other / "x").exists() and places.record_of(folder.parent).base == "main"
