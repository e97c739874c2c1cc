"""Set-up files and hooks past their limits."""

import json

import pytest

from engine.config.hooks import HookConfig
from engine.errors import UsageError
from engine.extensions.hooks import Hooks
from engine.extensions.instructions import load_instructions
from engine.extensions.setup import load_setup
from engine.extensions.skills import SkillTool
from engine.protocol.items import ToolUseBlock
from kit.sizes import many_files, past, sparse

SKILL = ".claude/skills/a/SKILL.md"


@pytest.fixture
def outcome(project, environ):
    def load():
        try:
            setup = load_setup(project, environ, trust=True)
        except UsageError as error:
            return f"Refused: {error}"
        assert not (setup.skills or setup.commands or setup.agents or setup.mcp or setup.plugins)
        return "\n".join((*setup.warnings, *setup.remarks))

    return load


@pytest.mark.parametrize(
    ("name", "limit", "refused"),
    [
        (".tiller/config.toml", 1_000_000, True),
        (".claude/settings.json", 1_000_000, True),
        (".mcp.json", 1_000_000, False),
        (SKILL, 256_000, False),
        (".claude/commands/a.md", 256_000, False),
        (".claude/agents/a.md", 256_000, False),
        (".tiller/plugins/a/plugin.json", 256_000, False),
        (".claude/hooks/model.bin", 200_000_000, True),
    ],
)
def test_a_file_that_is_too_large_is_named(project, outcome, name, limit, refused):
    for size in past(limit, 20):
        sparse(project / name, size)
        said = outcome()
        assert name in said and f"over {limit:,} bytes" in said
        assert said.startswith("Refused") == refused


@pytest.mark.parametrize(
    ("name", "sizes", "text", "said"),
    [
        (SKILL, past(32_000, 7), lambda n: f"---\na: {'b' * (n - 5)}\n---", "over 32,000"),
        (SKILL, past(10), lambda n: f"---\na: {'[' * (n - 1)}{']' * (n - 1)}\n---", "deep nesting"),
        (".tiller/config.toml", past(32), lambda n: ".".join("a" * n) + "=1", "over 32 parts"),
        (
            ".mcp.json",
            past(100),
            lambda n: json.dumps({f"s{k}": {"command": "a"} for k in range(n)}),
            "over 100 servers",
        ),
    ],
    ids=["front matter", "its nesting", "dotted key", "servers"],
)
def test_a_file_that_holds_too_much_is_named(project, put, outcome, name, sizes, text, said):
    for size in sizes:
        put(project / name, text(size))
        assert name in outcome() and said in outcome()


def test_a_folder_with_too_many_files_is_named(project, environ, outcome):
    folder = many_files(project / ".claude", 20_001)
    assert outcome().startswith(f"Refused: {folder} holds over 20,000 files")
    assert "set-up is ignored" in load_setup(project, environ).warnings[0]


@pytest.mark.parametrize("size", past(1024, 30))
def test_a_description_is_cut(project, environ, put, size):
    put(project / SKILL, f"---\ndescription: {'d' * size}\n---")
    tool = SkillTool(load_setup(project, environ, trust=True).skills)
    assert tool.description.endswith(f"- a: {'d' * 1024}")


@pytest.mark.parametrize("size", past(100_000))
def test_instructions_are_cut_and_then_left_out(project, environ, size):
    for name in ("CLAUDE.md", "1.md", "2.md", "3.md"):
        sparse(project / name, size, b"@1.md @2.md @3.md ")
    found, warnings = load_instructions(project, environ)
    assert [len(each.text) for each in found] == [100_000] * 3
    assert all("only the first 100,000" in warning for warning in warnings[:3])
    assert "3.md: the instructions exceed 300,000" in warnings[3]


@pytest.mark.parametrize(
    ("command", "sizes", "reason", "warned"),
    [
        ("yes | tr -d '\\n' | head -c {} >&2; exit 2", past(10_000), "y" * 10_000, ""),
        ("(echo {{}}; yes '') | head -c {}", past(2_000_000), None, "over 2,000,000 bytes"),
    ],
    ids=["reason", "output"],
)
async def test_a_hook_that_says_too_much(project, environ, command, sizes, reason, warned):
    for size in sizes:
        warnings = []
        hooks = Hooks("s", project, environ, warnings.append)
        hooks.configured = [HookConfig("pre_tool", command.format(size))]
        verdict = await hooks.pre_tool(ToolUseBlock("1", "read", {"path": "a"}))
        await hooks.end_session(0)
        assert verdict.deny == reason and warned in "".join(warnings)


@pytest.mark.parametrize(
    ("settings", "rest"),
    [
        ({f"key{n}": 1 for n in range(3000)}, "key19 and 2,980 more."),
        ({"permissions": {"allow": [f"Bash(a{n} | b)" for n in range(3000)]}}, "and 2,980 more."),
        ({"permissions": {"deny": [f"Bash(a{n} | b)" for n in range(3000)]}}, "And 2,990 more"),
    ],
    ids=["keys", "allow rules", "deny rules"],
)
def test_only_the_first_faults_of_a_file_are_named(project, put, outcome, settings, rest):
    put(project / ".claude/settings.json", json.dumps(settings))
    said = outcome().replace(str(project), "")
    assert rest in said and len(said) < 2000


def test_only_the_first_misspelt_keys_are_named(project, environ, put):
    keys = "".join(f"description{n}: a\n" for n in range(1000))
    put(project / SKILL, f"---\ndescription: a\n{keys}---")
    *named, rest = load_setup(project, environ, trust=True).warnings
    assert len(named) == 10 and rest == "And 990 more about the set-up."
