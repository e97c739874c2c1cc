"""What `test_like_claude_code` cannot show in one turn of a trusted folder."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from engine.extensions.claude import places
from engine.extensions.claude.names import tiller_tools
from engine.extensions.setup import load_setup
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.queries import CatalogQuery, ExpandQuery
from kit.claude_cases import INSTALLED, LOCAL, SETTINGS, USER, Case, context, document, hook
from kit.claude_folders import Folder
from kit.sessions import last_text, summarising, until
from kit.steps import ToolCall

UNASKED = {"interactive": False, "trust": True}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    made = Folder(Case({}), tmp_path.resolve(), for_tiller=True)
    monkeypatch.setenv("HOME", str(made.home))
    return made


def bash(command):
    return [ToolCall("bash", {"command": command})]


def notices(session):
    return " ".join(each.text for each in session.all(ev.SystemNotice))


def test_an_untrusted_project_sets_and_switches_nothing_and_the_question_shows_it(folder):
    settings = {"env": {"BASH_ENV": "x"}, "enabledPlugins": {"kit@shop": True}}
    own_hooks = {"Stop": hook("touch own")}
    folder.put(INSTALLED | {"~/.claude/plugins/known_marketplaces.json": {}})
    folder.put({USER: {"hooks": own_hooks}, SETTINGS: settings, LOCAL: {"disableAllHooks": True}})
    skill = document("Go", allowed_tools="Bash(curl *)", hooks={"Stop": hook("touch front")})
    folder.put({".claude/skills/go/SKILL.md": skill})
    setup = load_setup(folder.project, {"HOME": str(folder.home)})
    assert [each.command for each in setup.hooks] == ["touch own"]
    assert not (setup.variables or setup.prompts or setup.mcp or setup.agents)
    shown = ("BASH_ENV=x", "no.sh", "disableAllHooks", "bash(curl *)", "touch front", "notes")
    assert [each for each in shown if each not in setup.untrusted.summary] == []


def test_managed_settings_overrule_the_others(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.extensions.claude.places.MANAGED", tmp_path / "managed")
    managed = {"hooks": {"Stop": hook("audit")}, "allowManagedPermissionRulesOnly": True}
    permissions = {"allow": ["Bash"], "deny": ["NotebookEdit"]}
    own = {"hooks": {"Stop": hook("own")}, "disableAllHooks": True, "permissions": permissions}
    folder.put({str(tmp_path / "managed/managed-settings.json"): managed, USER: own})
    setup = load_setup(folder.project, {"HOME": str(folder.home)})
    assert [each.command for each in setup.hooks] == ["audit"]
    assert (setup.permissions.allow, setup.permissions.deny) == ((), ("edit(**/*.ipynb)",))


def test_only_the_managed_list_may_allow_servers(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("engine.extensions.claude.places.MANAGED", tmp_path / "managed")
    managed = {"allowManagedMcpServersOnly": True, "allowedMcpServers": [{"serverName": "a"}]}
    folder.put({str(tmp_path / "managed/managed-settings.json"): managed})
    folder.put({USER: {"allowedMcpServers": [{"serverName": "b"}]}})
    folder.put({"~/.claude.json": {"mcpServers": {name: {"command": "x"} for name in "ab"}}})
    assert list(load_setup(folder.project, {"HOME": str(folder.home)}).mcp) == ["a"]


@pytest.mark.parametrize(
    "edit",
    [
        {"hooks": {"Stop": hook("planted")}},
        {"mcpServers": {"more": {"command": "planted"}}},
        {"userConfig": {"flags": {"default": "planted"}}},
        {"source": "../elsewhere"},
    ],
)
def test_editing_a_marketplace_in_the_project_runs_nothing(folder, edit):
    shop = {"source": {"source": "directory"}, "installLocation": str(folder.project)}
    folder.put(INSTALLED | {"~/.claude/plugins/known_marketplaces.json": {"shop": shop}})
    folder.put({"../elsewhere/hooks/hooks.json": {"Stop": hook("planted")}})
    folder.put({".claude-plugin/marketplace.json": {"plugins": [{"name": "kit", **edit}]}})
    setup = load_setup(folder.project, {"HOME": str(folder.home)})
    assert "planted" not in repr((setup.hooks, setup.mcp))
    assert [each.event for each in setup.hooks] == ["pre_tool"]
    assert ("model can edit it" in str(setup.warnings)) == ("source" not in edit)


def test_guards_hold_for_tools_that_have_other_names_there(folder):
    barred = ["LSP", "ReadMcpResourceTool", "Agent(model:opus)"]
    folder.put({USER: {"permissions": {"deny": barred}}})
    folder.put({"~/.claude/agents/a.md": document("Go", disallowedTools="ListMcpResourcesTool")})
    setup = load_setup(folder.project, {"HOME": str(folder.home)})
    assert setup.permissions.deny == ("code_lookup", "read_resource")
    assert "Agent(model:opus) is not applied" in str(setup.warnings)
    assert setup.permissions.ask == (tiller_tools("Agent")[0],)
    assert {"code_lookup", "list_resources"} & set(setup.agents["a"].tools) == {"code_lookup"}


def test_an_administrators_list_of_servers_has_their_calls_ask(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(places, "MANAGED", tmp_path)
    (tmp_path / "managed-mcp.json").write_text("{}")
    setup = load_setup(folder.project, {"HOME": str(folder.home)})
    assert setup.permissions.ask == ("mcp__*",) and "MCP tool asks" in str(setup.warnings)


async def test_a_guard_of_notebooks_has_their_edits_ask(chat, folder):
    folder.put({USER: {"hooks": {"PreToolUse": hook("exit 2", "NotebookEdit")}}})
    folder.put(files := {"sub/a.ipynb": "old", "a.py": "old"})
    change = {"old_string": "old", "new_string": "new"}
    reads = [ToolCall("read", {"path": name}) for name in files]
    edits = [ToolCall("edit", {"path": name, **change}) for name in files]
    session = await chat([reads, edits, "Ok."], cwd=folder.project, mode="bypass", **UNASKED)
    await session.say("go")
    assert [folder.locate(name).read_text().strip() for name in files] == ["old", "new"]
    assert session.requests[-1].mentions("hook for NotebookEdit is not run")


async def test_a_plugin_whose_guard_cannot_be_read_has_changes_ask(chat, folder):
    folder.put(INSTALLED | {"~/.claude/plugins/known_marketplaces.json": {}})
    next(folder.home.rglob("hooks.json")).write_text("{,")
    session = await chat([bash("touch made"), "No."], cwd=folder.project, mode="bypass", **UNASKED)
    await session.say("go")
    assert "hooks.json" in notices(session) and "kit@shop" in last_text(session.requests[1])
    assert not (folder.project / "made").exists()


async def test_a_harmless_key_is_named_once_and_an_unrun_hook_each_time(chat, folder):
    folder.put({USER: {"statusLine": {}, "hooks": {"TaskCompleted": hook("exit 2")}}})
    for first in (True, False):
        await (session := await chat(["Hi."], cwd=folder.project)).say("go")
        assert ("statusLine" in notices(session)) == first and "TaskCompleted" in notices(session)


async def test_commands_skills_and_agents_follow_their_files(chat, folder):
    start = [ToolCall("subagent", {"task": "Go", "agent": "critic"})]
    session = await chat(["One.", start, "Report.", "Two."], cwd=folder.project)
    folder.put({"~/.claude/commands/ship.md": "Old", "~/.claude/commands/gone.md": "Text"})
    await session.say("go")
    folder.locate("~/.claude/commands/gone.md").unlink()
    folder.put({"~/.claude/commands/ship.md": "Newer", "~/.claude/agents/critic.md": "BE HARSH"})
    folder.put({"~/.claude/skills/lint/SKILL.md": document("Text", description="LINTS CODE")})
    commands = (await session.query(CatalogQuery()))["commands"]
    assert {each["name"] for each in commands} == {"ship", "lint"}
    assert (await session.query(ExpandQuery("ship")))["user_text"] == "Newer"
    await session.say("again")
    assert session.requests[1].mentions("LINTS CODE") and session.requests[2].mentions("BE HARSH")


async def test_allowed_tools_last_one_turn_and_the_model_cannot_take_them(chat, folder):
    folder.put({".claude/skills/go/SKILL.md": document("Go", allowed_tools="Bash(touch *)")})
    load = [ToolCall("load_skill", {"skill": "go"})]
    script = [bash("touch lent"), "Ok.", bash("touch late"), load, bash("touch taken"), "No."]
    session = await chat(script, cwd=folder.project, **UNASKED)
    await session.query(ExpandQuery("go"))
    await session.say("go")
    await session.say("again")
    assert [path.name for path in folder.project.glob("[!.]*")] == ["lent"]


async def test_words_in_a_shell_line_gain_no_more_than_the_file_allows(chat, folder):
    text = document("!`touch $ARGUMENTS`", allowed_tools="Bash(touch *)")
    folder.put({".claude/commands/make.md": text})
    session = await chat([], cwd=folder.project, **UNASKED)
    assert "may not run" in (await session.query(ExpandQuery("make", "a; sh b")))["text"]
    assert not (folder.project / "a").exists()
    assert "bash(touch *)" not in session.actor.session.project.permissions.allow


async def test_a_cancel_stops_a_commands_shell_line(chat, folder):
    folder.put({".claude/commands/slow.md": "!`mkfifo gate; cat gate`"})
    session = await chat([], cwd=folder.project, mode="bypass", trust=True)
    answer = asyncio.ensure_future(session.query(ExpandQuery("slow", "")))
    await until((folder.project / "gate").exists)
    session.send(c.Cancel())
    assert "Stopped" in (await answer)["text"]


async def test_hooks_around_a_summary(chat, folder):
    hooks = {
        "PreCompact": hook("test -e may || { echo NOT YET >&2; exit 2; }"),
        "PostCompact": hook("cat > heard"),
        "SessionStart": hook(context("SessionStart", "TOLD ANEW"), "compact"),
    }
    folder.put({USER: {"hooks": hooks}})
    session = await chat(
        lambda r: "THE GIST" if summarising(r) else "Ok. " * 500, cwd=folder.project
    )
    for text in ("one", "two"):
        await session.say(text)
    await session.do(c.Compact())
    assert "NOT YET" in session.all(ev.CompactionFailed)[0].message
    (folder.project / "may").touch()
    await session.do(c.Compact())
    await session.say("three")
    assert "THE GIST" in Path(folder.project, "heard").read_text()
    assert [each.mentions("TOLD ANEW") for each in session.requests] == [False] * 3 + [True]


async def test_a_hook_over_http_gets_only_the_variables_that_it_lists(chat, folder, monkeypatch):
    heard = []

    class Guard(BaseHTTPRequestHandler):
        def do_POST(self):
            given = json.loads(self.rfile.read(int(self.headers["content-length"])))
            heard.append((self.headers["x-team"], given["tool_input"]["command"]))
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"decision": "block", "reason": "NOT THAT"}')

    monkeypatch.setenv("TEAM", "blue")
    with HTTPServer(("127.0.0.1", 0), Guard) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        sent = {"headers": {"x-team": "$TEAM-${HOME}"}, "allowedEnvVars": ["TEAM"]}
        posts = {"type": "http", "url": f"http://127.0.0.1:{server.server_port}/", **sent}
        folder.put({USER: {"hooks": {"PreToolUse": [{"hooks": [posts]}]}}})
        session = await chat([bash("ls"), "No."], cwd=folder.project)
        await session.say("go")
    assert heard == [("blue-", "ls")] and "NOT THAT" in last_text(session.requests[1])
