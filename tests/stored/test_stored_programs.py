"""The examples of 0.1.0, and the code blocks of its manual, named by page and position."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from engine.config.load import config_path, load_config
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol.loop import LoopOptions
from kit.sessions import MODEL, TILLER, last_text
from kit.steps import HttpError, Text, ToolCall
from themes.loader import load_theme

STORED = Path(__file__).parent / "0.1.0"
DOCS, EXAMPLES = STORED / "docs", STORED / "examples"
ROOT = Path(__file__).parents[2]
SCHEMAS = ROOT / "docs/reference/schema"
COMPLETE = "LOOP_COMPLETE"


def bash(command):
    return [ToolCall("bash", {"command": command})]


@pytest.fixture
def run(serve, home, project):
    """Runs a program for a user who has chosen a model. Returns its output and the requests."""

    def run(script, *argv, config=""):
        server = serve(script)
        config += f'\nmodel = "{MODEL}"\n[providers.openai-chat]\nbase_url = "{server.url}"\n'
        (home / "config.toml").write_text(config)
        environ = {**os.environ, "PATH": f"{Path(TILLER).parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(
            argv, cwd=project, env=environ, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, server.requests

    return run


@pytest.fixture
def repository(project):
    (project / "main.py").write_text("print('before')\n")
    commit = "git -c user.name=Test -c user.email=test@example.com commit -qm first"
    subprocess.run(f"git init -q && git add . && {commit}", shell=True, cwd=project, check=True)


def test_the_python_program(run):
    def script(request):
        return "Short." if request.mentions("one sentence") else [Text("Long " * 9, rate=5)]

    assert run(script, sys.executable, DOCS / "python-api-1.py", MODEL)[0] == "Short.\n"


def test_the_rpc_client(run):
    script = [bash("touch made"), "It steers."]
    output, requests = run(script, sys.executable, EXAMPLES / "rpc_client.py", "What is it?")
    assert output == "It steers.\n" and "nobody is here" in last_text(requests[1])


def test_a_command_piped_to_the_rpc_gets_events_of_the_old_schema(run):
    script = [[Text("Looking."), ToolCall("glob", {"pattern": "*"})], bash("touch x"), "It steers."]
    output, _ = run(script, "sh", "-e", DOCS / "protocol-1.sh")
    schema = json.loads((DOCS / "schema/events.json").read_text())
    known = {tag for name, tag in shapes(schema) if name == "ev"}
    envelopes = [json.loads(line) for line in output.splitlines()]
    for envelope in envelopes:
        if envelope["event"]["ev"] in known:
            jsonschema.Draft202012Validator(schema).validate(envelope)
    assert '"type":"done","text":"It steers."' in output and envelopes[-1]["event"]["ev"] == "ended"


def shapes(schema):
    """The tagged objects of a schema, by their tag's field and value."""
    return {
        (name, field["enum"][0]): shape
        for shape in schema["$defs"].values()
        for name, field in shape.get("properties", {}).items()
        if len(field.get("enum", ())) == 1
    }


@pytest.mark.parametrize("name", ["commands.json", "events.json"])
def test_no_message_goes_no_field_goes_unannounced_and_no_command_needs_more(name):
    old, new = (json.loads((folder / name).read_text()) for folder in (DOCS / "schema", SCHEMAS))
    tagged = shapes(new)
    assert len(shapes(old)) > 50 and not shapes(old).keys() - tagged.keys()
    pairs = [(shape, tagged[tag]) for tag, shape in shapes(old).items()]
    pairs += [(shape, new["$defs"].get(title, shape)) for title, shape in old["$defs"].items()]
    for then, now in pairs:
        for field in then["properties"].keys() - now["properties"].keys():
            assert f"`{field}`" in (ROOT / "CHANGELOG.md").read_text("utf-8"), then["title"]
        if name == "commands.json":
            assert set(now["required"]) <= set(then["required"]), then["title"]


def test_the_one_shot_script(run, repository, project):
    (project / "main.py").write_text("print('after')\n")
    script = ["Reviewed.", [ToolCall("write", {"path": "fix", "content": "x"})], "Fixed."]
    output, requests = run(script, "sh", "-e", DOCS / "scripting-1.sh")
    assert output == "Reviewed.\nFixed.\n" and (project / "fix").exists()
    assert requests[-1].mentions("+print('after')")


def test_the_line_mode_script(run, repository):
    output, [request] = run(["It prints."], "sh", "-e", DOCS / "line-mode-1.sh")
    assert request.mentions("print('before')") and "tokens" in output.split("It prints.")[1].lower()


def test_the_loop_with_a_preset_and_a_check(run, project):
    (project / "test_made.py").write_text("import os\ndef test(): assert os.path.exists('made')\n")
    (project / "pytest.ini").write_text("[pytest]\naddopts = --disable-plugin-autoload\n")
    fix = [ToolCall("write", {"path": "made", "content": "x"}), *bash("tiller emit fix.done")]
    script = [fix, "Fixed.", bash("tiller emit fix.verified"), COMPLETE]
    assert len(run(script, "sh", "-e", DOCS / "loop-1.sh")[1]) == 4


def test_the_loops_rpc(run):
    output, [request] = run([COMPLETE], "sh", "-e", DOCS / "loop-rpc-1.sh")
    events = [json.loads(line) for line in output.splitlines()]
    assert {"type": "response", "command": "prompt", "id": "1", "success": True} in events
    assert events[-1]["reason"] == "completed" and request.mentions("Make the tests pass")


def test_a_loop_in_a_worktree_stops_and_is_continued(run, repository, home):
    write = [ToolCall("write", {"path": "export.py", "content": "x"})]
    script = [write, [HttpError(400)], COMPLETE]
    config = 'mode = "edit"\nloop.max_consecutive_failures = 1'
    _, requests = run(script, "sh", DOCS / "loop-4.sh", config=config)
    assert [*home.glob("**/worktrees/*/export/export.py")]
    assert requests[2].mentions("Add a CSV export")


async def test_the_loop_with_its_own_hats(chat, project):
    shutil.copy(DOCS / "loop-2.toml", project / "loop.toml")
    session = await chat(["Written.", bash("tiller emit draft.approved"), COMPLETE], mode="edit")
    session.send(c.StartLoop(LoopOptions(objective="Write the manual")))
    loop = (await session.next(ev.LoopOver)).loop
    assert [each.hat for each in loop.iterations] == ["writer", "editor"]
    assert loop.outcome.exit_status == 0


async def test_the_green_plugin_drives_turns_until_the_tests_pass(chat, home, project):
    shutil.copytree(EXAMPLES / "plugins", home / "plugins")
    (project / "Makefile").write_text("test:\n\ttest -e fixed\n")
    tests = [ToolCall("plugin__green__run_tests", {})]
    session = await chat([tests, bash("touch fixed"), tests, "Fixed."], mode="bypass")
    for name, expected in {"which": "make test", "test": "tests failed", "cover": "tests"}.items():
        session.send(c.PluginCommand(1, "green", name))
        value = (await session.next(ev.QueryResult)).value
        assert expected in value["stdout"] + value["stderr"]
    await session.do(c.DriverStart("green", "fix"))
    assert "tests passed" in last_text(session.requests[-1])
    assert session.all(ev.DriverRevoked) == [ev.DriverRevoked("stopped")]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    path.chmod(0o755)


async def test_the_plugin_skill_command_agent_and_hook_of_a_project(chat, project):
    for source, place in {
        "plugins-1.json": "plugins/notes/plugin.json",
        "skills-1.md": "skills/release/SKILL.md",
        "skills-2.md": "commands/review.md",
        "subagents-1.md": "agents/critic.md",
        "hooks-1.toml": "config.toml",
    }.items():
        put(project / ".tiller" / place, (DOCS / source).read_text())
    put(project / ".tiller/plugins/notes/find-notes", "#!/bin/sh\necho found $1")
    denial = "{'decision': 'deny', 'message': 'STRICT=' + os.environ['STRICT']}"
    put(project / ".tiller/hooks/guard.py", f"import json, os; print(json.dumps({denial}))")
    critic = ToolCall("subagent", {"task": "Look", "agent": "critic"})
    script = [[ToolCall("write", {"path": "x", "content": "x"})], [critic], "Sound.", "Done."]
    session = await chat(script, mode="edit", trust=True)
    await session.say("Go")
    assert "STRICT=1" in last_text(session.requests[1]) and not (project / "x").exists()
    assert session.requests[2].mentions("Look for what breaks")
    assert "scripts/check.sh" in str(await session.query(q.ExpandQuery("release")))
    assert "request 7, looking at tests" in str(
        await session.query(q.ExpandQuery("review", "7 tests"))
    )
    session.send(c.PluginCommand(0, "notes", "find", "TODO"))
    assert (await session.next(ev.QueryResult, lambda e: e.id == 0)).value[
        "stdout"
    ] == "found TODO\n"


async def test_the_log_written_by_hand(chat, home):
    put(home / "sessions/demo.jsonl", (DOCS / "log-format-1.json").read_text())
    session = await chat(["Hi."], resume="demo")
    await session.say("Again")
    assert session.requests[0].mentions("Hello")


def test_the_theme(tmp_path):
    shutil.copy(DOCS / "themes-1.toml", tmp_path / "mine.toml")
    assert load_theme("mine", tmp_path).colours.accent == "#ff9e64"


@pytest.mark.parametrize(
    "name", sorted({path.name for path in DOCS.glob("*.toml")} - {"loop-2.toml", "themes-1.toml"})
)
def test_a_config_is_accepted(name):
    defaults = load_config()
    shutil.copy(DOCS / name, config_path())
    assert (load_config() == defaults) == (name == "background-1.toml")  # which lists the defaults
