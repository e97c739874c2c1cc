"""Plugins, with real processes."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from engine.config.permissions import PermissionsConfig
from engine.errors import TillerError
from engine.extensions.hooks import Hooks
from engine.extensions.plugins import commands, extension, host
from engine.extensions.plugins.extension import Surroundings
from engine.extensions.plugins.host import Plugins
from engine.extensions.plugins.manifest import PERMISSIONS, load_plugins
from engine.extensions.plugins.replies import Selection
from engine.masking.values import PROVIDER_KEYS
from engine.paths import PYTHON
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import Ask, RunOptions
from kit.processes import alive
from kit.sessions import until

EXAMPLES = Path(__file__).parents[4] / "examples" / "plugins"
START = {"action": "start", "run_id": "r", "models": [{"model": "a/b"}], "prompt": "Go"}
START["delay_ms"] = 1000
NEXT = {**START, "action": "next", "selection": {"model": "a/b"}}


def install(root, name, **manifest):
    (folder := root / name).mkdir(parents=True, exist_ok=True)
    (folder / "plugin.json").write_text(json.dumps({"name": name} | manifest))
    return folder


def install_puppet(root, tools=("do",), **changes):
    spec = {"command": "python3", "args": ["puppet.py", *tools], "permissions": list(PERMISSIONS)}
    spec |= {"hooks": ["pre_tool"]} | changes
    folder = install(root, "puppet", extension=spec, commands=[{"name": "go", "interactive": True}])
    shutil.copy(Path(__file__).with_name("puppet.py"), folder)
    return root


class Rig:
    def __init__(self, project):
        self.notices, self.notifications, self.changes = [], [], 0
        self.environ = dict(os.environ)
        self.box = Toolbox(project, self.environ, PermissionsConfig())
        callbacks = (self.changed, self.told, self.notices.append)
        self.plugins = Plugins(Surroundings(project, self.environ, *callbacks, PROVIDER_KEYS))

    def changed(self):
        self.changes += 1
        for tool in self.plugins.tools():
            self.box.registry.add(tool)

    def told(self, *notification):
        self.notifications.append(notification)

    async def load(self, root):
        found, problems = load_plugins(root)
        assert problems == []
        self.plugins.configure(found)
        await self.plugins.wait_ready(30)

    async def call(self, call):
        return (await self.box.run(call, RunOptions(Settings(), print))).result

    async def run(self, line):
        plugin, name, arg = re.match(r"/(\w+):(\w+) ?(.*)", line).groups()
        return await self.plugins.run_command(plugin, name, arg, self.call)

    async def order(self, **order):
        return await self.plugins.invoke("puppet", "go", json.dumps(order))

    async def decide(self, plugin="puppet", run_id="r"):
        return await self.plugins.driver_decision(plugin, run_id, "success", Selection())


@pytest.fixture
async def rig(project):
    yield (rig := Rig(project))
    await rig.plugins.aclose()


async def test_the_example_uses_every_kind_of_command_and_drives_until_green(rig, project):
    rig.environ["GREEN_COMMAND"] = "test -e fixed"
    await rig.load(EXAMPLES)
    keybind = load_plugins(EXAMPLES)[0][0].keybinds["f6"]
    assert (await rig.run("/green:which")).stdout == "test -e fixed\n"
    assert "tests for this: the parser\n" in (await rig.run("/Green:Cover the parser")).stdout
    run = (await rig.plugins.invoke("green", "fix", "")).driver
    assert (await rig.run(keybind)).stderr == "The tests failed."
    assert "not passed" in (await rig.decide("green", run.run_id)).prompt
    (project / "fixed").touch()
    assert (await rig.run(keybind)).status == 0
    await rig.plugins.call_hook(
        rig.plugins.hooks()[0], {"event": "post_tool", "tool": "edit", "result": ""}
    )
    assert await rig.decide("green", run.run_id)
    await rig.run(keybind)
    assert await rig.decide("green", run.run_id) is None
    assert rig.notices == []


@pytest.mark.parametrize(
    ("manifest", "why"),
    [
        ({"name": "a b"}, "line 1: `name` must be up to 40 letters"),
        ({"keybinds": {"f5": "go"}}, "`keybinds.f5` must be a command that starts with /"),
        ({"name": "A"}, "same name"),
        ({"commands": [{"name": "x"}]}, "needs one of"),
        ({"commands": [{"name": "x", "command": "/bin/ls"}]}, "inside the plugin"),
        ({"commands": [{"name": "x", "command": "a/../../b"}]}, "inside the plugin"),
        ({"commands": [{"name": "x", "tool": "t"}]}, "needs an `extension`"),
        ({"extension": {"command": "x", "hooks": ["pre_tool"]}}, "tools.intercept"),
        ({"extension": {"command": "x", "hook": []}}, "Did you mean `hooks`?"),
        ({"description": "x" * 300_000}, "is over 256,000 bytes"),
    ],
)
def test_a_bad_plugin_is_named_and_the_rest_load(tmp_path, manifest, why):
    (install(tmp_path, "a") / "plugin.json").write_bytes(b'\xef\xbb\xbf{"name": "a"}\r\n')
    (install(tmp_path, "bad") / "plugin.json").write_text(json.dumps({"name": "bad"} | manifest))
    found, [problem] = load_plugins(tmp_path)
    assert [plugin.name for plugin in found] == ["a"]
    assert "bad/plugin.json" in problem and why in problem


async def test_shell_commands_keep_words_as_words_and_are_bounded(rig, tmp_path, monkeypatch):
    listed = [
        {"name": "say", "command": "printf", "args": ["[%s]"]},
        {"name": "fail", "command": "sh", "args": ["-c", "yes | head -c 300000; pwd >&2; exit 3"]},
        {"name": "hang", "command": "sleep", "args": ["600"]},
        {"name": "gone", "command": "./gone"},
    ]
    folder = install(tmp_path, "p", commands=listed)
    await rig.load(tmp_path)
    assert (await rig.run("/p:say don't $(id) *;")).stdout == "[don't][$(id)][*;]"
    failed = await rig.run("/p:fail")
    assert (failed.status, failed.stderr) == (3, f"{folder}\n")
    assert failed.stdout.endswith("200,000 bytes left out ...]\n")
    for line, why in [("/p:gone", "missing"), ("/p:say \0", "null"), ("/p:no", "say, fail")]:
        with pytest.raises(TillerError, match=why):
            await rig.run(line)
    monkeypatch.setattr(commands, "COMMAND_SECONDS", 0.05)
    assert (await rig.run("/p:hang")).status is None


async def test_tools_have_legal_distinct_names_and_ask(rig, tmp_path):
    await rig.load(install_puppet(tmp_path, ["do", "a.b", "a b", "é" * 90]))
    names = {tool.name for tool in rig.plugins.tools()}
    assert len(names) == 4 and all(re.fullmatch(r"[\w-]{1,64}", n, re.ASCII) for n in names)
    verdict = await rig.box.review(ToolUseBlock("1", "plugin__puppet__do", {}), "edit")
    assert isinstance(verdict, Ask)


async def test_permissions_are_enforced(rig, tmp_path):
    await rig.load(install_puppet(tmp_path, permissions=[], hooks=[]))
    assert rig.plugins.tools() == [] and "tools.register" in rig.notices[0]
    assert not rig.plugins.hooks()
    with pytest.raises(TillerError, match=r"session\.drive"):
        await rig.order(reply={"session_driver": START})


async def test_noise_big_lines_and_crashes_are_survived(rig, tmp_path, home):
    await rig.load(install_puppet(tmp_path))
    assert len((await rig.order(noise=True, reply={"text": "x" * 10**6})).text) == 10**6
    assert rig.notifications == [("puppet", "progress", {"done": 1})]
    assert (home / "cache/plugins/puppet.log").stat().st_size == 10**6
    waiting = asyncio.create_task(rig.order(silent=True))
    for call in (rig.order(exit=7), waiting):
        with pytest.raises(TillerError, match="status 7"):
            await call
    with pytest.raises(TillerError, match="line of over"):
        await rig.order(size=17_000_000)
    assert (await rig.order(reply={"text": "back"})).text == "back"
    assert rig.changes == 1


async def test_an_extension_that_never_starts_is_reported(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(extension, "START_SECONDS", 0.05)
    await rig.load(install_puppet(tmp_path, command="sleep", args=["600"]))
    assert "did not answer initialize" in rig.notices[0]


async def test_a_driver_is_held_to_its_limits(rig, tmp_path, monkeypatch):
    await rig.load(install_puppet(tmp_path))
    for bad in ({"delay_ms": 999}, {"delay_ms": 300_001}, {"prompt": "é" * 8193}, {"models": []}):
        with pytest.raises(TillerError, match="bad reply"):
            await rig.order(reply={"session_driver": START | bad})
    cases = [
        ({"reply": {"session_driver": NEXT | {"run_id": "other"}}}, "another run"),
        ({"reply": {"session_driver": NEXT | {"selection": {"model": "c/d"}}}}, "not announce"),
        ({"reply": None}, "bad reply"),
        ({"exit": 1}, "exited"),
    ]
    for then, why in cases:
        await rig.order(reply={"session_driver": START}, then=then)
        with pytest.raises(TillerError, match=why):
            await rig.decide()
    await rig.order()
    with pytest.raises(TillerError, match="has ended"):
        await rig.decide()
    monkeypatch.setattr(host, "DECISION_SECONDS", 0.05)
    await rig.order(reply={"session_driver": START}, then={"silent": True})
    with pytest.raises(TillerError, match="did not answer"):
        await rig.decide()


async def test_a_guard_that_stops_answering_makes_calls_ask(rig, tmp_path):
    await rig.load(install_puppet(tmp_path))
    hooks = Hooks("session", tmp_path, os.environ, rig.notices.append)
    hooks.configured, hooks.runner.call_plugin = rig.plugins.hooks(), rig.plugins.call_hook
    deny = ToolUseBlock("1", "bash", {"reply": {"decision": "deny"}})
    assert (await hooks.pre_tool(deny)).deny
    hooks.configured = [replace(hook, timeout=0.05) for hook in hooks.configured]
    for call in [ToolUseBlock("2", "bash", {"silent": True})] * 3 + [deny]:
        assert (await hooks.pre_tool(call)).ask
    assert len(rig.notices) == 3 and "off for the rest" in rig.notices[-1]


async def test_removing_a_plugin_stops_all_that_it_started(rig, tmp_path):
    await rig.load(install_puppet(tmp_path))
    stuck = asyncio.create_task(rig.order(stubborn=True))
    await until(lambda: rig.notifications)
    rig.plugins.configure([])
    await rig.plugins.aclose()
    assert not any(map(alive, rig.notifications[0][2])) and rig.changes == 2
    with pytest.raises(TillerError, match="was stopped"):
        await stuck


OWNER = """
import asyncio, os, pathlib
from engine.extensions.plugins.extension import Surroundings
from engine.extensions.plugins.host import Plugins
from engine.extensions.plugins.manifest import load_plugins

async def main():
    here = pathlib.Path.cwd()
    tell = lambda *told: print(*told[2], flush=True)
    plugins = Plugins(Surroundings(here, os.environ, int, tell, print, ()))
    plugins.configure(load_plugins(here)[0])
    await plugins.invoke("puppet", "go", '{"stubborn": true}')

asyncio.run(main())
"""


async def test_nothing_outlives_a_killed_tiller(tmp_path):
    argv = [*PYTHON, "-c", OWNER]
    with subprocess.Popen(argv, cwd=install_puppet(tmp_path), stdout=subprocess.PIPE) as owner:
        pids = [int(word) for word in owner.stdout.readline().split()]
        assert len(pids) == 3 and all(map(alive, pids))
        owner.kill()
    await until(lambda: not any(map(alive, pids)))


async def test_a_command_or_a_call_that_never_ends_is_given_up(rig, tmp_path, monkeypatch):
    await rig.load(install_puppet(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(host, "INVOKE_SECONDS", 0.05)
        patch.setattr("engine.extensions.plugins.tool.CALL_SECONDS", 0.05)
        with pytest.raises(TillerError, match=r"did not answer command\.invoke"):
            await rig.order(silent=True)
        result = await rig.call(ToolUseBlock("1", "plugin__puppet__do", {"silent": True}))
    assert result.is_error and "did not answer tool.call" in result.content
    assert (await rig.order(reply={"text": "back"})).text == "back"
