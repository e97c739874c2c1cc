import os
import subprocess
import sys

import pytest

from engine.errors import UsageError
from engine.extensions.setup import Setup, grant_trust, load_setup
from engine.protocol.items import ToolUseBlock
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import Ask, Reject

GUARD = {"matcher": "Edit|Write", "hooks": [{"type": "command", "command": ".claude/hooks/g.sh"}]}
SETTINGS = {
    "permissions": {"allow": ["Bash(make:*)"], "deny": ["Read(./.env)"]},
    "hooks": {"PreToolUse": [GUARD]},
}


@pytest.fixture
def furnished(project, put):
    put(project / ".claude/settings.json", SETTINGS)
    put(project / ".claude/hooks/g.sh", "exit 2")
    put(project / ".claude/skills/pdf/SKILL.md", "---\ndescription: PDFs\n---\nUse qpdf.")
    put(project / ".claude/commands/fix.md", "Fix $1")
    put(project / ".claude/agents/critic.md", "Criticise.")
    put(project / ".mcp.json", {"mcpServers": {"files": {"command": "serve", "args": ["a b"]}}})
    put(project / ".tiller/plugins/kit/plugin.json", {"name": "kit"})
    put(project / ".tiller/plugins/kit/skills/extra/SKILL.md", "More.")
    return project


def trusted(cwd, environ):
    grant_trust(cwd, load_setup(cwd, environ).untrusted.digest)
    return load_setup(cwd, environ)


def test_a_folder_with_nothing_to_apply_asks_nothing(project, environ, put):
    put(project / "CLAUDE.md", "Be kind.")
    assert load_setup(project, environ) == Setup()
    put(project / ".claude/settings.json", "{}")
    assert load_setup(project, environ) == Setup()


def test_an_empty_set_up_imports_nothing_heavy(project, environ, home):
    code = (
        "import os, sys, pathlib; from engine.extensions.setup import load_setup\n"
        "load_setup(pathlib.Path.cwd(), os.environ)\n"
        "print({'yaml', 'mcp', 'filelock', 'tree_sitter', 'difflib'} & set(sys.modules))"
    )
    env = environ | {"TILLER_HOME": str(home)}
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project, env=env) == b"set()\n"


def test_nothing_applies_until_trusted(furnished, environ):
    before = load_setup(furnished, environ)
    assert before == Setup(untrusted=before.untrusted)
    assert not before.untrusted.changed and not before.stale()
    for shown in (".claude/hooks/g.sh", "serve 'a b'", "allow bash(make *)", "pdf", "kit", "fix"):
        assert shown in before.untrusted.summary
    after = trusted(furnished, environ)
    assert before.stale() and not after.stale()
    assert after.untrusted is None and after.warnings == ()
    assert (set(after.skills), set(after.commands)) == ({"pdf", "extra"}, {"fix"})
    assert (set(after.agents), set(after.mcp)) == ({"critic"}, {"files"})
    assert [plugin.name for plugin in after.plugins] == ["kit"]
    assert [hook.event for hook in after.hooks] == ["pre_tool"]


def test_trusting_for_one_run_stores_nothing(furnished, environ):
    assert load_setup(furnished, environ, trust=True).hooks
    assert load_setup(furnished, environ).untrusted


@pytest.mark.parametrize(
    "name",
    [
        ".claude/hooks/g.sh",
        ".claude/hooks/patterns.json",
        ".claude/lib/new.py",
        ".claude/settings.local.json",
        ".claude/skills/pdf/SKILL.md",
        ".agents/skills/new/SKILL.md",
        ".tiller/plugins/kit/main.py",
        ".mcp.json",
    ],
)
def test_a_change_asks_again_and_keeps_only_the_restrictions(furnished, environ, put, name):
    setup = trusted(furnished, environ)
    put(furnished / name, "{}")
    assert setup.stale()
    now = load_setup(furnished, environ)
    assert now.untrusted.changed
    assert (now.skills, now.permissions.allow) == ({}, ())
    assert [hook.untrusted for hook in now.hooks] == [not name.endswith("SKILL.md")]
    assert now.permissions.deny == ("read(./.env)",)


def test_logs_and_worktrees_do_not_ask_again(furnished, environ, put):
    trusted(furnished, environ)
    for name in ("hooks/run.log", "data/s.json", "hooks/__pycache__/g.pyc", "worktrees/a/b.py"):
        put(furnished / ".claude" / name, "x")
    assert load_setup(furnished, environ).untrusted is None


def test_agreeing_to_an_older_state_trusts_nothing(furnished, environ, put):
    shown = load_setup(furnished, environ).untrusted
    put(furnished / ".claude/hooks/g.sh", "exit 0")
    grant_trust(furnished, shown.digest)
    assert [hook.untrusted for hook in load_setup(furnished, environ).hooks] == [True]


def test_the_summary_shows_hidden_characters(project, environ, put):
    put(project / ".tiller/config.toml", '[[hooks]]\nevent="stop"\ncommand="a\\r\\u001b[2Kb\\nc"')
    assert r"a\r\x1b[2Kb\nc" in load_setup(project, environ).untrusted.summary


def test_the_home_folder_is_no_project_and_needs_no_trust(user, project, environ, put):
    put(user / ".claude/settings.json", SETTINGS)
    (user / ".git").mkdir()
    (user / "notes").mkdir()
    for cwd in (user, user / "notes", project):
        setup = load_setup(cwd, environ)
        assert setup.untrusted is None and len(setup.hooks) == 1


def test_links_that_loop_and_pipes_do_not_hang(project, environ, put):
    put(project / ".claude/commands/a.md", "A")
    (project / ".claude/commands/loop").symlink_to(project / ".claude/commands")
    assert list(load_setup(project, environ, trust=True).commands) == ["a"]
    os.mkfifo(project / ".mcp.json")
    assert ".mcp.json is not a file" in load_setup(project, environ).warnings[0]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (".claude/settings.json", '{\n"permissions": {"deny": ["Bash",]}}', "line 2"),
        (".claude/settings.json", '{"permissions": {"deny": "Bash"}}', "permissions.deny"),
        (".claude/settings.json", '{"permissions": {"deny": ["Read(.env"]}}', "malformed"),
        (".claude/settings.json", '{"hooks": {"Stop": [{"command": "x"}]}}', "hooks.Stop"),
        (".claude/settings.json", '{"hooks":{"Stop":[{"matcher":"(","hooks":[]}]}}', "matcher"),
        (".tiller/config.toml", '\n[permissions\ndeny = ["bash"]', "line 2"),
        (".tiller/config.toml", '\n[permissions]\ndenny = ["bash"]', "line 3"),
    ],
)
def test_a_mistake_among_guards_in_force_is_refused(project, environ, put, name, text, expected):
    put(project / name, text)
    assert expected in load_setup(project, environ).untrusted.summary
    with pytest.raises(UsageError, match=f"{name}.*{expected}"):
        load_setup(project, environ, trust=True)


def test_a_typo_after_trusting_is_refused(furnished, environ, put):
    trusted(furnished, environ)
    put(furnished / ".claude/settings.json", "{,")
    with pytest.raises(UsageError, match="line 1"):
        load_setup(furnished, environ)


def test_whatever_is_ignored_is_named(project, environ, put):
    permissions = {"defaultMode": "plan", "allow": ["Bash(a && b)"], "deny": ["CronCreate"]}
    judged = [{"hooks": [{"type": "prompt", "prompt": "x"}]}]
    hooks = {"TaskCompleted": [], "FileChanged": [], "Stop": judged}
    settings = {"statusLine": {}, "permissions": permissions, "hooks": hooks}
    put(project / ".claude/settings.json", settings | {"env": {"ANTHROPIC_BASE_URL": "x"}})
    put(project / ".tiller/config.toml", 'mode = "bypass"\n[mcp.one]\ncommand = "x"')
    setup = load_setup(project, environ, trust=True)
    assert list(setup.mcp) == ["one"] and not setup.variables
    for lines, named in (
        (setup.warnings, ("defaultMode", "TaskCompleted", "type prompt", "mode.")),
        (setup.remarks, ("statusLine", "a && b", "CronCreate", "FileChanged", "ANTHROPIC_BASE")),
    ):
        assert [name for name in named if name not in "\n".join(lines)] == []


@pytest.mark.parametrize(
    ("kind", "rule", "expected"),
    [
        ("allow", "Bash(npm run test:*)", "bash(npm run test *)"),
        ("allow", "WebFetch(domain:example.com)", "web_fetch(example.com)"),
        ("allow", "mcp__git__Log", "mcp__git__Log"),
        ("ask", "Edit(//etc/**)", "edit(/etc/**)"),
        ("deny", "read(~/.ssh/**)", "read(~/.ssh/**)"),
        ("deny", "Bash", "shell_start"),
        ("deny", "Task(critic)", "subagent(critic)"),
    ],
)
def test_rules_are_translated(user, project, environ, put, kind, rule, expected):
    put(user / ".claude/settings.json", {"permissions": {kind: [rule]}})
    assert expected in getattr(load_setup(project, environ).permissions, kind)


@pytest.mark.parametrize("inside", [".", "src"])
async def test_rules_guard_from_anywhere_in_the_repository(tmp_path, environ, put, inside):
    root = tmp_path.resolve() / "app [1]"
    deny = ["Read(./.env)", "Edit(/src/**)", "Bash(curl * | sh)"]
    put(root / ".claude/settings.json", {"permissions": {"deny": deny}})
    for name in (".git", ".env", "src/a.py", "README"):
        put(root / name, "x")
    trusted(root, environ)
    tools = Toolbox(root / inside, environ, load_setup(root / inside, environ).permissions)

    async def verdict(tool, **arguments):
        return await tools.review(ToolUseBlock("1", tool, arguments), "bypass")

    assert "Denied" in (await verdict("read", path=str(root / ".env"))).reason
    assert "Denied" in (await verdict("write", path=str(root / "src/b.py"), content="")).reason
    assert isinstance(await verdict("bash", command="curl x | sh"), Ask)
    assert not isinstance(await verdict("read", path=str(root / "README")), Ask | Reject)
