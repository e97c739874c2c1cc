"""A project's hooks and rules hold in a worktree and after an edit, or what they guard asks."""

import json
import shutil
import subprocess

import pytest

from engine.extensions.setup import grant_trust, load_setup
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.queries import ExpandQuery
from engine.worktrees.making import enter_worktree
from kit.sessions import last_text, texts
from kit.steps import ToolCall

GUARD = "grep -q touch && { echo NO TOUCHING >&2; exit 2; }; exit 0\n"


def put(folder, name, content):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def hook(command, event="PreToolUse"):
    return {"hooks": {event: [{"matcher": "Bash", "hooks": [{"command": command}]}]}}


def git(folder, *args):
    who = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    subprocess.run(["git", *who, *args], cwd=folder, check=True, capture_output=True)


def commit(project, ignored=""):
    put(project, ".gitignore", ignored)
    for args in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(project, *args)


def trust(folder):
    grant_trust(folder, load_setup(folder, {}).untrusted.digest)


def calls(name, **arguments):
    return lambda request: "Ok." if texts(request)[-1][0] == "tool" else [ToolCall(name, arguments)]


@pytest.fixture
def result(chat):
    """What the model is told of one call, with nobody there to ask."""

    async def run(folder, command="touch made", script=None, **launch):
        launch = {"mode": "bypass", "interactive": False, **launch}
        session = await chat(script or calls("bash", command=command), cwd=folder, **launch)
        await session.say("go")
        await session.end()
        run.session = session
        return last_text(session.requests[-1])

    return run


@pytest.fixture
def guarded(project):
    put(project, ".claude/settings.json", hook('sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh'))
    put(project, ".claude/hooks/guard.sh", GUARD)
    put(project, ".claude/commands/ship.md", "Shpi it")
    return project


@pytest.mark.parametrize("ignored", ["", ".claude/hooks", ".claude"])
@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_worktree_has_the_checkouts_guards(guarded, result, ignored, by_hand):
    put(guarded, ".claude/settings.local.json", {"permissions": {"deny": ["Bash(mkdir *)"]}})
    commit(guarded, f"*.local.json\n{ignored}")
    trust(guarded)
    if by_hand:
        git(guarded, "worktree", "add", tree := guarded.with_name("beside"))
    else:
        tree = enter_worktree(guarded, "w")
    assert "Denied by the rule bash(mkdir *)" in await result(tree, "mkdir made")
    assert "NO TOUCHING" in await result(tree)
    assert "fine" in await result(tree, "echo fine")


async def test_paths_in_local_rules_cover_both_checkouts(project, result):
    put(project, ".tiller/config.toml", '[permissions]\ndeny = ["read(notes/private)"]')
    put(project, ".claude/settings.local.json", hook("touch hooked", "PostToolUse"))
    commit(project, ".tiller\n.claude")
    trust(project)
    tree = enter_worktree(project, "w")
    for top in (tree, project):
        assert "Denied by the rule" in await result(tree, f"cat {top}/notes/private")
    await result(tree, "true")
    assert (tree / "hooked").exists() and not (project / "hooked").exists()


async def test_a_branchs_own_hook_needs_trust(guarded, result):
    commit(guarded)
    trust(guarded)
    put(tree := enter_worktree(guarded, "w"), ".claude/hooks/guard.sh", "touch ran")
    assert "needs the user's permission" in await result(tree) and not (tree / "ran").exists()


def test_a_folder_cannot_claim_a_trusted_checkout_for_itself(guarded, tmp_path):
    commit(guarded)
    trust(guarded)
    enter_worktree(guarded, "w")
    put(other := tmp_path / "download", ".git", f"gitdir: {guarded}/.git/worktrees/w\n")
    assert not load_setup(other, {}).hooks


async def test_hooks_run_on_when_only_a_prompt_has_changed(guarded, result):
    trust(guarded)
    put(guarded, ".claude/commands/ship.md", "Ship it")
    assert "NO TOUCHING" in await result(guarded)
    assert "fine" in await result(guarded, "echo fine")
    assert load_setup(guarded, {}).untrusted.changed


@pytest.mark.parametrize("name", [".claude/hooks/guard.sh", ".claude/skills/s/run.sh", ".mcp.json"])
async def test_after_any_other_change_their_calls_ask(guarded, result, name):
    put(guarded, "sub/file", "")
    commit(guarded)
    trust(guarded / "sub")
    put(guarded, name, "{}" if name.endswith("json") else "touch ran")
    assert "needs the user's permission" in await result(guarded)
    assert not (guarded / "ran").exists() and not (guarded / "made").exists()
    assert "ship" in await result(guarded, script=calls("read", path=".claude/commands"))


async def test_the_ask_names_the_hook_that_is_off(guarded, chat):
    trust(guarded)
    put(guarded, ".claude/hooks/guard.sh", "exit 0")
    session = await chat(calls("bash", command="touch made"), mode="bypass")
    await session.settle(c.Answer((await session.next(ev.PromptRaised)).request.id, "n"))
    session.send(c.Submit("go"))
    assert "guard.sh` cannot run" in str((await session.next(ev.PromptRaised)).request)


async def test_the_trust_flag_lasts_for_the_set_up_that_it_accepted(guarded, result):
    await result(guarded, trust=True)
    first = result.session.id
    assert "NO TOUCHING" in await result(guarded, resume=first)
    put(guarded, ".claude/hooks/guard.sh", "touch ran")
    assert "needs the user's permission" in await result(guarded, resume=first)
    assert not (guarded / "ran").exists()


@pytest.mark.parametrize(
    "line",
    [
        'sh "$CLAUDE_PROJECT_DIR"/scripts/guard.sh notes.py',
        'true && STRICT=1 bash -e "${CLAUDE_PROJECT_DIR}/scripts/guard.sh" < /dev/stdin',
        ". $(git rev-parse --show-toplevel)/scripts/guard.sh; cat notes.py",
    ],
)
def test_trust_covers_a_hooks_script_wherever_it_is_but_not_its_input(project, line):
    put(project, ".claude/settings.json", hook(line))
    put(project, ".mcp.json", {"mcpServers": {"s": {"command": "node", "args": ["my server.js"]}}})
    for name in ("scripts/guard.sh", "my server.js", "notes.py"):
        put(project, name, "")
    for name, asks in (("notes.py", False), ("scripts/guard.sh", True), ("my server.js", True)):
        grant_trust(project, load_setup(project, {}, trust=True).digest)
        put(project, name, "touch ran")
        assert bool(load_setup(project, {}).untrusted) == asks


@pytest.mark.parametrize("left", [None, {}, {"permissions": {"allow": ["Bash(ls)"]}}])
@pytest.mark.parametrize("inside", [".", "sub"])
async def test_a_guard_that_is_removed_holds_until_a_yes(project, result, left, inside):
    rules = {"permissions": {"deny": ["Read(./private/**)"]}}
    put(project, ".claude/settings.json", hook("true") | rules)
    put(project, "sub/file", "")
    commit(project)
    trust(project)
    shutil.rmtree(project / ".claude")
    if left is not None:
        put(project, ".claude/settings.json", left)
    reading = calls("read", path=f"{project}/private/x")
    here = project / inside
    assert "needs the user's permission" in await result(here)
    assert "Denied by the rule" in await result(here, script=reading)
    summary = load_setup(here, {}).untrusted.summary
    assert "gone" in summary and "pre_tool hook (Bash)" in summary and "private/**" in summary
    trust(here)
    await result(here)
    assert (here / "made").exists() and not load_setup(here, {}).untrusted


async def test_a_guard_that_the_trust_flag_accepted_outlasts_its_file(guarded, result):
    await result(guarded, trust=True)
    shutil.rmtree(guarded / ".claude")
    assert "needs the user's permission" in await result(guarded, resume=result.session.id)


def own_hooks(home, *commands, matcher="bash"):
    table = "[[hooks]]\nevent = 'pre_tool'\nmatcher = '{}'\ncommand = {}\n"
    put(home, "config.toml", "".join(table.format(matcher, json.dumps(c)) for c in commands))


@pytest.mark.parametrize("broken", ["exit 1", "no-such-program", "echo '{'", "kill -9 $$"])
async def test_a_call_asks_when_its_guard_crashes(home, project, result, broken):
    own_hooks(home, broken)
    told = await result(project)
    assert "needs the user's permission" in told and f"hook `{broken}`" in told


async def test_a_rewritten_call_goes_past_the_other_guards(home, project, result):
    rewrite = {"decision": "rewrite", "input": {"command": "touch made"}}
    own_hooks(home, f"echo '{json.dumps(rewrite)}'", GUARD)
    assert "NO TOUCHING" in await result(project, "true")


async def test_a_guard_of_bash_covers_shells(home, project, result):
    own_hooks(home, """grep -q '"command":"touch' && exit 2; exit 0""")
    for script in (
        calls("shell_start", command="touch made"),
        calls("shell_send", session_id=1, input="touch made\n"),
    ):
        assert "Denied by a hook" in await result(project, script=script)


@pytest.fixture
def broken_prompt_hook(home):
    put(home, "config.toml", "[[hooks]]\nevent = 'user_prompt'\ncommand = 'exit 1'\n")


@pytest.mark.usefixtures("broken_prompt_hook")
@pytest.mark.parametrize("refusal", [lambda ask: c.Answer(ask.id, "n"), lambda _: c.Cancel()])
async def test_a_message_that_its_hook_could_not_check_asks_until_a_yes(chat, refusal):
    session = await chat(lambda _: "Ok.")
    session.send(c.Submit("PRIVATE"))
    await session.do(refusal((await session.next(ev.PromptRaised)).request))
    assert [each.text for each in session.all(ev.Dequeued)] == ["PRIVATE"]
    session.send(c.Submit("1"))
    await session.do(c.Answer((await session.next(ev.PromptRaised)).request.id, "y"))
    for text in "23":
        await session.say(text)
    assert len(session.requests) == 3 and not session.requests[-1].mentions("PRIVATE")


@pytest.mark.usefixtures("broken_prompt_hook")
async def test_with_nobody_to_ask_it_is_not_sent(chat):
    session = await chat([], interactive=False)
    await session.say("PRIVATE")
    assert "`exit 1`" in session.all(stream.Failed)[0].message and not session.requests


@pytest.mark.parametrize(
    "line",
    [
        "cd tools && python3 guard.py",
        "timeout 5 python3 -W ignore tools/guard.py",
        "bash -c 'uv run tools/guard.py'",
        "python3 -m tools.guard",
    ],
)
def test_trust_covers_a_script_however_it_is_started(project, line):
    put(project, ".claude/settings.json", hook(line))
    put(project, "tools/guard.py", "")
    trust(project)
    put(project, "tools/guard.py", "print()")
    assert load_setup(project, {}).untrusted


HOOKED = f"---\nhooks: {json.dumps(hook(GUARD)['hooks'])}\n---\nShip"
TOUCH = [ToolCall("bash", {"command": "touch made"})]


async def test_a_hook_that_a_model_would_judge_has_its_calls_ask(project, result):
    group = {"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Is it safe?"}]}
    put(project, ".claude/settings.json", {"hooks": {"PreToolUse": [group]}})
    assert "Denied" in await result(project, trust=True)
    assert "Denied" not in await result(project, script=calls("glob", pattern="*"), trust=True)


@pytest.mark.parametrize(
    ("text", "said"),
    [(HOOKED, "NO TOUCHING"), ("---\npermissionMode: plan\n---\nShip", "of ship, so this asks")],
)
async def test_an_agents_own_guard_binds_it_and_not_its_parent(project, result, text, said):
    put(project, ".claude/agents/ship.md", text)
    start = [ToolCall("subagent", {"task": "Go", "agent": "ship"})]
    own = [ToolCall("bash", {"command": "touch own"})]
    await result(project, script=[start, TOUCH, "No.", own, "Ok."], trust=True)
    assert said in last_text(result.session.requests[2])
    assert not (project / "made").exists() and (project / "own").exists()


async def test_a_skills_hook_holds_through_a_resume_and_in_subagents(project, result):
    put(project, ".claude/skills/ship/SKILL.md", HOOKED)
    load = [ToolCall("load_skill", {"skill": "/Ship"})]
    assert "NO TOUCHING" in await result(project, script=[load + TOUCH, "Ok."], trust=True)
    script = [[ToolCall("subagent", {"task": "Go"})], TOUCH, "No.", "Ok."]
    await result(project, script=script, resume=result.session.id)
    assert "NO TOUCHING" in last_text(result.session.requests[2])
    put(project, ".claude/skills/ship/SKILL.md", "Ship")
    script = [TOUCH, "Ok."]
    assert "hook of ship" in await result(project, script=script, resume=result.session.id)
    assert not (project / "made").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [(HOOKED, "NO TOUCHING"), ("---\ndisallowed-tools: Bash(touch *)\n---\nShip", "forget ship")],
)
@pytest.mark.parametrize("file", ["commands/ship.md", "skills/ship/SKILL.md"])
async def test_a_commands_guard_holds_until_it_is_forgotten(chat, project, file, text, said):
    put(project, f".claude/{file}", text)
    session = await chat([TOUCH, "No.", TOUCH, "Ok."], mode="bypass", interactive=False, trust=True)
    await session.query(ExpandQuery("ship", ""))
    await session.say("Ship")
    assert said in last_text(session.requests[1])
    await session.run("permissions", "forget ship")
    assert not (project / "made").exists()
    await session.say("Again")
    assert (project / "made").exists()
