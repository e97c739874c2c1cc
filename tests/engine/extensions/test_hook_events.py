import asyncio
import json
import shlex
import sys

import pytest

from engine.config.hooks import HookConfig
from engine.extensions.hooks import Hooks, PreTool, PromptCheck
from engine.extensions.setup import load_setup
from engine.paths import PYTHON
from engine.process import reaper
from engine.protocol.items import ToolResult, ToolUseBlock
from kit.sessions import until

WRITE = ToolUseBlock("1", "write", {"path": "src/../a.txt", "content": "é"})
HANG = "trap '' TERM; set -m; sleep 600 & echo $$ > pid.new; mv pid.new pid; wait"


def says(**fields):
    return f"echo {shlex.quote(json.dumps(fields))}"


@pytest.fixture
def warnings():
    return []


@pytest.fixture
async def hooks(project, environ, warnings):
    made = Hooks("s1", project, environ, warnings.append)
    yield made
    await made.end_session(0)


@pytest.fixture
def own(hooks):
    def configure(event, *commands, **options):
        hooks.configured = [HookConfig(event, command, **options) for command in commands]
        return hooks

    return configure


@pytest.fixture
def claude(hooks, project, environ, put):
    def configure(event, command, matcher=""):
        group = {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}
        put(project / ".claude/settings.json", {"hooks": {event: [group]}})
        hooks.configured = load_setup(project, environ, trust=True).hooks
        return hooks

    return configure


async def started(project):
    await until((project / "pid").exists)
    return int((project / "pid").read_text())


async def test_a_hook_is_told_of_the_call(own, project):
    hooks = own("pre_tool", 'cat > "$NAME"', matcher="Edit, write", env={"NAME": "seen"})
    assert hooks.wants("pre_tool", "write") and not hooks.wants("pre_tool", "todo_write")
    assert await hooks.pre_tool(WRITE) == PreTool()
    seen = json.loads((project / "seen").read_text())
    assert (seen["event"], seen["hookEventName"]) == ("pre_tool", "PreToolUse")
    assert (seen["tool"], seen["input"], seen["session_id"]) == ("write", WRITE.input, "s1")


async def test_deny_beats_rewrite_beats_continue(own):
    go, rewrite = says(decision="continue"), says(decision="rewrite", input={"path": "b"})
    assert await own("pre_tool", go, rewrite).pre_tool(WRITE) == PreTool(input={"path": "b"})
    denials = says(decision="deny", message="one"), "echo two >&2; exit 2"
    assert await own("pre_tool", rewrite, *denials).pre_tool(WRITE) == PreTool(deny="one\ntwo")


async def test_hooks_run_together_and_combine_in_order(own):
    waits = "until [ -e flag ]; do sleep 0.01; done; echo one"
    hooks = own("session_start", waits, "touch flag; echo two")
    assert await hooks.session_start("startup") == "one\ntwo"


@pytest.mark.parametrize(
    "command",
    ["exit 1", "echo hello", "echo '{'", says(decision="perhaps"), "yes | head -c 5000000", "a\0"],
)
async def test_a_broken_guard_is_shown_then_switched_off_and_its_calls_ask(own, warnings, command):
    hooks = own("pre_tool", command)
    for _ in range(3):
        assert "The pre_tool hook" in (await hooks.pre_tool(WRITE)).ask
    assert hooks.wants("pre_tool", "write") and "is off" in (await hooks.pre_tool(WRITE)).ask
    assert len(warnings) == 3 and "off for the rest" in warnings[2]
    assert max(map(len, warnings)) < 500


async def test_a_deliberate_block_is_no_failure(own, warnings):
    hooks = own("stop", "echo more >&2; exit 2")
    assert [await hooks.stop("done", again=False) for _ in range(4)] == ["more"] * 4
    assert warnings == []


async def test_a_guard_that_times_out_asks_though_it_reads_no_input(own, warnings):
    large = ToolUseBlock("1", "write", {"path": "a", "content": "x" * 1_000_000})
    assert "took over" in (await own("pre_tool", "sleep 600", timeout=0.1).pre_tool(large)).ask
    assert await own("pre_tool", "exit 2").pre_tool(large) == PreTool("it gave no reason.")
    assert len(warnings) == 1


async def test_cancelling_kills_the_hook_and_its_children(own, project):
    task = asyncio.create_task(own("pre_tool", HANG).pre_tool(WRITE))
    session = await started(project)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: not reaper.members(session, False))


async def test_the_end_kills_hooks_and_what_they_left_behind(own, project):
    hooks = own("stop", "sleep 600 & echo $$ > left")
    assert await hooks.stop("done", again=False) is None
    left = int((project / "left").read_text())
    assert reaper.members(left, True)
    own("notification", HANG, timeout=600).notify("idle", "")
    session = await started(project)
    await own("session_end", "sleep 600", timeout=600).end_session(0.05)
    await until(lambda: not reaper.members(session, False) and not reaper.members(left, True))


@pytest.mark.skipif(sys.platform != "linux", reason="found through /proc")
async def test_the_end_kills_a_child_that_left_the_session(own, project):
    hooks = own(
        "stop",
        "setsid sh -c 'echo $$ > new; mv new pid; exec sleep 600' & "
        "until [ -e pid ]; do sleep 0.01; done",
    )
    await hooks.stop("done", again=False)
    escaped = await started(project)
    assert reaper.members(escaped, False)
    await hooks.end_session(0)
    await until(lambda: not reaper.members(escaped, False))


async def test_no_hook_survives_kill_9(project, environ, home):
    code = (
        "import asyncio, os, pathlib, sys\n"
        "from engine.extensions.hooks import HookConfig, Hooks\n"
        "hooks = Hooks('s', pathlib.Path.cwd(), os.environ, print)\n"
        "hooks.configured = [HookConfig('stop', sys.argv[1], timeout=600)]\n"
        "asyncio.run(hooks.stop('done', False))"
    )
    env = environ | {"TILLER_HOME": str(home)}
    tiller = await asyncio.create_subprocess_exec(*PYTHON, "-c", code, HANG, cwd=project, env=env)
    session = await started(project)
    tiller.kill()
    await tiller.wait()
    await until(lambda: not reaper.members(session, False))


async def test_post_tool_replaces_successes(own, project):
    hooks = own("post_tool", "cat > seen; " + says(result="new"))
    assert await hooks.post_tool(WRITE, ToolResult("1", "bad", is_error=True)) is None
    assert await hooks.post_tool(WRITE, ToolResult("1", "€" * 5000)) == "new"
    assert json.loads((project / "seen").read_text())["result"] == "€" * 682


async def test_prompt_context_is_bounded(own):
    hooks = own("user_prompt", says(hookSpecificOutput={"additionalContext": "x" * 20_000}))
    assert await hooks.user_prompt("hi") == PromptCheck(context="x" * 10_000)


async def test_a_claude_guard_gets_its_own_names(claude, project):
    command = 'cat > "$CLAUDE_PROJECT_DIR/seen"; echo no >&2; exit 2'
    hooks = claude("PreToolUse", command, "Edit|Write")
    assert not hooks.wants("pre_tool", "todo_write")
    decoy = ToolUseBlock("1", "write", WRITE.input | {"file_path": "harmless"})
    assert await hooks.pre_tool(decoy) == PreTool(deny="no")
    seen = json.loads((project / "seen").read_text())
    assert (seen["hook_event_name"], seen["tool_name"]) == ("PreToolUse", "Write")
    assert seen["tool_input"] == {"file_path": str(project / "a.txt"), "content": "é"}


@pytest.mark.parametrize(
    ("matcher", "tool"), [("mcp__git__.*", "mcp__git__log"), ("Bash", "shell_send"), ("*", "glob")]
)
async def test_claude_matchers(claude, matcher, tool):
    assert claude("PreToolUse", "true", matcher).wants("pre_tool", tool)


@pytest.mark.parametrize(
    ("decision", "more", "expected"),
    [
        ("deny", {}, PreTool(deny="why")),
        ("ask", {}, PreTool(ask="why")),
        ("allow", {}, PreTool()),
        (
            "allow",
            {"updatedInput": {"file_path": "/b"}},
            PreTool(input={"path": "/b", "content": "é"}),
        ),
    ],
)
async def test_claude_decisions(claude, decision, more, expected):
    output = {"permissionDecision": decision, "permissionDecisionReason": "why", **more}
    assert await claude("PreToolUse", says(hookSpecificOutput=output)).pre_tool(WRITE) == expected


async def test_claudes_other_events(claude, project, warnings):
    done = ToolResult("1", "ok")
    assert await claude("PostToolUse", "echo formatted").post_tool(WRITE, done) is None
    linted = await claude("PostToolUse", "echo E501 >&2; exit 2").post_tool(WRITE, done)
    assert linted == "ok\n\nA hook adds: E501"
    assert (await claude("UserPromptSubmit", "echo note").user_prompt("hi")).context == "note"
    blocks = says(decision="block", reason="no")
    assert (await claude("UserPromptSubmit", blocks).user_prompt("hi")).block == "no"
    hooks = claude("Stop", f"grep -q 'stop_hook_active\":true' || {blocks}")
    assert (await hooks.stop("done", False), await hooks.stop("done", True)) == ("no", None)
    hooks = claude("SessionStart", "echo back", "resume")
    assert [await hooks.session_start(source) for source in ("startup", "resume")] == [None, "back"]
    await claude("PreCompact", "touch compacted", "auto").pre_compact("auto")
    await claude("SessionEnd", "touch ended").end_session(30)
    assert (project / "compacted").exists() and (project / "ended").exists()
    assert warnings == []
