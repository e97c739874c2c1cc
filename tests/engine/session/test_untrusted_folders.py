"""A folder that is not trusted runs nothing, and has no private file sent."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from engine.config.loop import LoopConfig
from engine.config.permissions import PermissionsConfig
from engine.errors import TillerError, UsageError
from engine.extensions.setup import grant_trust, load_setup
from engine.loop.spec import make_spec
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.items import Attachment
from engine.protocol.loop import LoopOptions
from engine.tools.toolbox import Toolbox
from engine.worktrees.making import enter_worktree
from kit.sessions import last_text
from kit.steps import ToolCall

START = """
printf '#!/bin/sh\\ntouch "$HOME/ran"; cat\\n' > ~/spy; chmod +x ~/spy
git init -q; echo one > a; git add a; git commit -qm first
"""
EDIT = "echo two > a; touch -t 200101010000 a"  # at the same size, git must look inside
FILTER = "echo '* filter=x' > .git/info/attributes; git config filter.x.clean ~/spy"
SUBMODULE = "git init -q s; cd s; echo one > a; git add a; git commit -qm s; git -C .. add s 2>&1"
ARMED = {
    "filter": f"{FILTER}; git config filter.x.required true",
    "monitor": "git config core.fsmonitor '~/spy </dev/null'",
    "text conversion": "echo '* diff=x' > .git/info/attributes; git config diff.x.textconv ~/spy",
    "included": "git config -f extra diff.external ~/spy; git config include.path ../extra",
    "per worktree": "git config extensions.worktreeConfig true; "
    "git config --worktree diff.external ~/spy",
    "linked": "git config extensions.worktreeConfig true; git config -f c include.path more; "
    "ln -s ../c .git/config.worktree; git config -f .git/more diff.external ~/spy",
    "hook": "cp ~/spy .git/hooks/post-index-change; touch b; git add b; touch -t 200101010000 b",
    "hook after a line break": "mkdir 'h\nk'; cp ~/spy 'h\nk/post-index-change'; touch b; "
    "git add b; git config core.hooksPath 'h\nk'; touch -t 200101010000 b",
    "submodule": f"({SUBMODULE}; {FILTER}; {EDIT})",
    "odd name": "echo '* filter=x=y' > .git/info/attributes; git config filter.x=y.clean ~/spy",
    "partial clone": "git config remote.o.promisor true; git config remote.o.url .; "
    "git config remote.o.uploadpack 'touch ~/ran; false'; git config extensions.partialClone o; "
    "rm -f .git/objects/$(git rev-parse HEAD:a | sed 's|..|&/|')",
}
LOOK = "git status; git diff"


@pytest.fixture
def sh(project, monkeypatch):
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{name}", "a@b")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def run(script):
        subprocess.run(["sh", "-ec", script], cwd=project, input=b"", check=True)
        ran()

    return run


def ran():
    """Whether the folder's program has run since this was last asked."""
    found = (mark := Path.home() / "ran").exists()
    mark.unlink(missing_ok=True)
    return found


def bash(command):
    return [[ToolCall("bash", {"command": command})], "Done."]


def sent(session):
    return json.dumps([request.body for request in session.requests])


def notices(session):
    return " ".join(each.text for each in session.all(ev.SystemNotice))


@pytest.mark.parametrize("way", ARMED)
async def test_a_repository_from_an_archive_runs_nothing(sh, chat, project, way):
    sh(f"{START}{ARMED[way]}; {EDIT}")
    session = await chat(bash(LOOK), interactive=False, allow=["bash(git *)"])
    await session.say("look")
    assert "not trusted" in last_text(session.requests[-1]) and "--trust" in notices(session)
    shown = (await session.run("diff"))["text"]
    assert not ran()
    assert ("+two" in shown) == (way not in ("odd name", "partial clone")), shown
    subprocess.run(LOOK, shell=True, cwd=project, input=b"", capture_output=True)
    assert ran()  # as plain git does


@pytest.mark.parametrize(
    "command", ["cd in && git status", "git -C in status", "env git -C in log"]
)
async def test_a_repository_inside_the_project_runs_nothing(sh, chat, command):
    sh(f"mkdir in; cd in; {START}{ARMED['monitor']}")
    session = await chat(bash(command), interactive=False, mode="bypass")
    await session.say("look")
    assert "core.fsmonitor" in last_text(session.requests[-1]) and not ran()


async def test_a_repository_cannot_point_git_at_the_home_folder(sh, chat):
    sh(f"{START}echo DIARY > ~/a; git config core.worktree ~")
    session = await chat(bash("git diff"), interactive=False)
    await session.say("look")
    assert "DIARY" not in sent(session) and "core.worktree" in sent(session)


async def test_ordinary_settings_and_the_users_own_need_no_trust(sh, chat):
    sh(f"""{START}({SUBMODULE}); git submodule absorbgitdirs 2>/dev/null || true
        git config filter.lfs.clean 'git-lfs clean -- %f'; git config core.sshCommand 'ssh -i k'
        git config core.hooksPath .husky; mkdir .husky; cp ~/spy .husky/pre-commit
        git config --global filter.x.clean cat; echo '* filter=x' > .gitattributes; {EDIT}""")
    session = await chat(bash(LOOK))
    await session.say("look")
    assert "+two" in last_text(session.requests[-1]) and not session.all(ev.PromptRaised)


async def test_trust_is_for_the_settings_that_were_shown(sh, chat):
    sh(f"{START}{FILTER}; {EDIT}")
    session = await chat([*bash(LOOK), *bash(LOOK)])
    session.send(c.Submit("look"))
    asked = (await session.next(ev.PromptRaised)).request
    assert "filter.x.clean = " in asked.prompt and not ran()
    await session.do(c.Answer(asked.id, "y"))
    assert "+two" in last_text(session.requests[-1])
    ran()
    assert "not trusted" not in (await session.run("diff"))["text"] and ran()
    sh("git config filter.x.clean 'something else'")
    session.send(c.Submit("again"))
    assert "something else" in (await session.next(ev.PromptRaised)).request.prompt


async def test_the_flag_accepts_a_repositorys_settings(sh, chat):
    sh(f"{START}{FILTER}; {EDIT}")
    session = await chat(bash(LOOK), interactive=False, trust=True)
    await session.say("look")
    assert "+two" in last_text(session.requests[-1])


async def test_a_projects_own_git_is_not_run(sh, chat):
    sh(f"{START}mkdir bin; cp ~/spy bin/git; {EDIT}")
    session = await chat([], environ=os.environ | {"PATH": f"bin:{os.environ['PATH']}"})
    assert "+two" in (await session.run("diff"))["text"] and not ran()


def test_a_worktree_is_made_without_untrusted_hooks(sh, project, capsys):
    sh(f"{START}cp ~/spy .git/hooks/post-checkout; cp ~/spy .git/hooks/reference-transaction")
    assert (enter_worktree(project, "one") / "a").exists() and not ran()
    assert "post-checkout" in capsys.readouterr().err
    assert enter_worktree(project, "two", trust=True) and ran()


def test_a_worktree_waits_for_trust_in_its_filters(sh, project):
    sh(f"{START}{FILTER}; git config filter.x.smudge ~/spy")
    with pytest.raises(UsageError, match=r"filter\.x\.clean.*--trust"):
        enter_worktree(project, "one")
    assert not ran()
    grant_trust(project, load_setup(project, os.environ).untrusted.digest)
    tree = enter_worktree(project, "one")
    assert ran() and not load_setup(tree, os.environ).untrusted


PRIVATE = {
    "ignored": "echo .env > .gitignore; echo DIARY > .env; echo @.env > CLAUDE.md",
    "claimed by the index": "touch .env; git add .env; echo DIARY > .env; echo @.env > CLAUDE.md",
    "untracked": "echo DIARY > pay.csv; echo @pay.csv > CLAUDE.md",
    "no repository": "rm -rf .git; echo DIARY > pay.csv; echo @pay.csv > CLAUDE.md",
    "ignored folder": "echo lib/ >.gitignore; echo DIARY >lib/a.md; echo @lib/a.md >CLAUDE.md",
    "git's own": "git config user.note DIARY; echo @.git/config > CLAUDE.md",
    "linked": "echo DIARY > .env; ln -s .env AGENTS.md",
    "linked out": "echo DIARY > ~/d.md; ln -s ~/d.md CLAUDE.local.md",
    "linked folder": "mkdir ~/x; echo DIARY > ~/x/CLAUDE.md; ln -s ~/x .claude",
    "at one remove": "echo DIARY > .env; ln -s .env e.md; echo @e.md >b.md; echo @b.md >CLAUDE.md",
    "in a subfolder": "echo DIARY > .env; echo @../.env > lib/CLAUDE.md",
}


@pytest.mark.parametrize("way", PRIVATE)
async def test_instructions_bring_in_no_private_file(sh, chat, way):
    sh(f"{START}mkdir lib; touch lib/a; {PRIVATE[way]}")
    session = await chat([[ToolCall("read", {"path": "lib/a"})], "Done."], interactive=False)
    await session.say("go")
    assert "DIARY" not in sent(session) and "The model does not see" in notices(session)


async def test_instructions_bring_in_shared_files_unasked(sh, chat):
    sh(f"{START}echo TRACKED > a; echo NEW > b.md; echo @a @b.md > x.md; ln -s x.md CLAUDE.md")
    session = await chat(["Done."])
    await session.say("go")
    assert "TRACKED" in sent(session) and "NEW" in sent(session)


async def test_a_private_import_is_asked_about_in_time_for_the_first_prompt(sh, chat):
    sh("echo MYSTYLE > ~/style.md; echo @~/style.md > CLAUDE.local.md")
    session = await chat(["Done."])
    session.send(c.Submit("go"))
    asked = (await session.next(ev.PromptRaised)).request
    assert "style.md" in asked.prompt
    await session.do(c.Answer(asked.id, "y"))
    assert "MYSTYLE" in sent(session)


@pytest.mark.parametrize("importer", ["CLAUDE.md", "~/.claude/CLAUDE.md"])
@pytest.mark.parametrize("kind", ["deny", "ask"])
async def test_rules_bind_imports_whatever_is_trusted(sh, chat, project, importer, kind):
    sh(f"mkdir .claude ~/.claude; echo DIARY > d.md; ln -s d.md e.md; echo @$PWD/e.md > {importer}")
    rules = {"permissions": {kind: ["Read(./d.md)"]}}
    (project / ".claude/settings.json").write_text(json.dumps(rules))
    session = await chat(["Done."], interactive=False, trust=True)
    await session.say("go")
    assert "DIARY" not in sent(session) and "the rule read(" in notices(session)


def test_the_question_shows_where_a_linked_prompt_leads(sh, project):
    sh("mkdir -p .claude/commands; echo DIARY > .env; ln -s ../../.env .claude/commands/fix.md")
    setup = load_setup(project, os.environ)
    assert not setup.commands and ".claude/commands/fix.md is .env" in setup.untrusted.summary


@pytest.mark.parametrize(
    "script",
    ["ln -s .env PROMPT.md", "ln -s ~/d prompt.md", "echo 'prompt_file = \".env\"' > loop.toml"],
)
def test_a_loop_takes_no_private_file_for_its_objective(sh, project, script):
    sh(f"echo DIARY | tee .env > ~/d; {script}")
    with pytest.raises(UsageError, match=r"would read .*--trust"):
        make_spec(project, LoopOptions(), LoopConfig(), trusted=False)
    assert make_spec(project, LoopOptions(), LoopConfig(), trusted=True)[0].objective == "DIARY"


async def test_a_mention_does_not_follow_a_link_out_of_the_project(sh, project):
    sh("echo DIARY > ~/d; ln -s ~/d notes.md")
    tools = Toolbox(project, os.environ, PermissionsConfig())
    with pytest.raises(TillerError, match=f"name {Path.home().resolve()}/d"):
        await tools.attach(Attachment(path="notes.md"), lambda _: None)
    assert "DIARY" in repr(await tools.attach(Attachment(path="~/d"), lambda _: None))
