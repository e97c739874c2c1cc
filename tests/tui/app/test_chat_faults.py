"""Whatever goes wrong inside a tool, a hook or a plugin is told, and the session goes on."""

import json
import sys

import pytest

from kit.screens import chatting, pin_surroundings
from kit.sessions import last_text
from kit.steps import ToolCall

READ = [ToolCall("read", {"path": "notes"})]
PLUGIN = """\
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {} if request["method"] == "initialize" else 1 / 0
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, home, project):
    pin_surroundings(monkeypatch, home, project)
    (project / "notes").write_text("plum")


@pytest.mark.parametrize("method", ["needs", "run"])
async def test_a_tool_that_raises(serve, home, project, monkeypatch, method):
    monkeypatch.setattr(f"engine.tools.builtin.read.Read.{method}", lambda *_: 1 / 0)
    server = serve([READ, "It broke.", "Still here."])
    async with chatting(project, server) as chat:
        await chat.ask("Read it", "It broke.")
        assert "ZeroDivisionError" in chat.text
        await chat.ask("Are you there?", "Still here.")
    assert "ZeroDivisionError" in last_text(server.requests[1])
    assert "Traceback" in (home / "errors.log").read_text()


async def test_a_hook_that_raises(serve, home, project, monkeypatch):
    hook = f"[[hooks]]\nevent = 'pre_tool'\ncommand = '{sys.executable} -c 1/0'"
    pin_surroundings(monkeypatch, home, project, config=hook)
    server = serve([READ, "Read it."])
    async with chatting(project, server) as chat:
        await chat.send("Go")
        await chat.dialog("Allow this read?")
        await chat.see("ZeroDivisionError")
        await chat.press("y")
        await chat.see("Read it.")
    assert "plum" in last_text(server.requests[1])
    assert "ZeroDivisionError" in (home / "errors.log").read_text()


async def test_a_plugin_that_raises(serve, home, project):
    manifest = {
        "name": "frail",
        "commands": [{"name": "go", "interactive": True}],
        "extension": {"runtime": "process", "command": "python3", "args": ["frail.py"]},
    }
    (folder := home / "plugins/frail").mkdir(parents=True)
    (folder / "plugin.json").write_text(json.dumps(manifest))
    (folder / "frail.py").write_text(PLUGIN)
    async with chatting(project, serve(["Still here."])) as chat:
        await chat.send("/frail:go")
        await chat.see("exited")
        await chat.ask("Are you there?", "Still here.")
    (log,) = home.rglob("frail.log")
    assert "ZeroDivisionError" in log.read_text()
