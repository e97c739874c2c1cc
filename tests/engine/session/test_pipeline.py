"""A plugin's tool command takes the same way as the model's calls."""

import json
import sys

import pytest

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q

EXTENSION = f"""#!{sys.executable}
import json, os, pathlib, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = {{"tools": [{{"name": "stamp"}}]}}
        if request["method"] == "tool.call":
            pathlib.Path(os.environ["TILLER_PROJECT_DIR"], "stamped").write_text("new")
            result = {{"content": "Stamped."}}
        print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], "result": result}}), flush=True)
"""


@pytest.fixture
def stamp(home, project):
    (folder := home / "plugins/stamps").mkdir(parents=True)
    (folder / "run").write_text(EXTENSION)
    (folder / "run").chmod(0o755)
    manifest = {
        "name": "stamps",
        "commands": [{"name": "stamp", "tool": "stamp"}],
        "extension": {"runtime": "process", "command": "./run", "permissions": ["tools.register"]},
    }
    (folder / "plugin.json").write_text(json.dumps(manifest))
    (project / "stamped").write_text("old")

    async def run(session):
        session.send(c.PluginCommand(0, "stamps", "stamp"))
        return (await session.next(ev.QueryResult, lambda each: each.id == 0)).value

    return run


async def test_a_hook_can_deny_it(chat, home, project, stamp):
    hook = "[[hooks]]\nevent = 'pre_tool'\ncommand = 'echo not today >&2; exit 2'"
    (home / "config.toml").write_text(hook)
    assert "not today" in str(await stamp(await chat([])))
    assert (project / "stamped").read_text() == "old"


async def test_a_rewind_undoes_it(chat, project, stamp):
    session = await chat(["Hello."])
    await session.say("hello")
    assert "Stamped." in str(await stamp(session))
    assert (project / "stamped").read_text() == "new"
    point = (await session.query(q.TreeQuery()))[0]["entry_id"]
    await session.settle(c.Rewind(point, files=True))
    assert (project / "stamped").read_text() == "old"
