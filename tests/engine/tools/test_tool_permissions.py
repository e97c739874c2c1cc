import pytest

from engine.config.permissions import PermissionsConfig
from engine.errors import UsageError
from engine.protocol.items import MODES, ToolUseBlock
from engine.tools.tool import Arguments, Output, Tool

QUESTION = {"header": "h", "prompt": "p", "options": [{"label": "a"}, {"label": "b"}]}


def writing(path):
    return {"path": str(path), "content": "x"}


@pytest.mark.parametrize(
    ("tool", "arguments", "outcomes"),
    [
        # ask, edit, plan, dontask, bypass
        ("read", {"path": "f"}, "allow allow allow allow allow"),
        ("read", {"path": "../f"}, "ask ask ask deny allow"),
        ("glob", {"pattern": "../*"}, "ask ask ask deny allow"),
        ("grep", {"pattern": "x", "path": "out"}, "ask ask ask deny allow"),
        ("read", {"path": "src/.ENV"}, "deny deny deny deny deny"),
        ("read", {"path": "innocent"}, "deny deny deny deny deny"),
        ("edit", {"path": ".env", "old_string": "a", "new_string": "b"}, "deny " * 5),
        ("write", writing("f"), "ask allow deny deny allow"),
        ("write", writing("src/f"), "allow allow deny allow allow"),
        ("write", writing("src/../f"), "ask allow deny deny allow"),
        ("write", writing("src/conftest.py"), "ask ask deny deny allow"),
        ("write", writing("src/AGENTS.md"), "ask ask deny deny ask"),
        ("write", writing("out/f"), "ask ask deny deny ask"),
        ("bash", {"command": "git status"}, "allow allow allow allow allow"),
        ("bash", {"command": "pytest -q"}, "allow allow ask allow allow"),
        ("bash", {"command": "pytestx"}, "ask ask ask deny allow"),
        ("bash", {"command": "pytest > f"}, "ask allow deny deny allow"),
        ("bash", {"command": "echo x >> $HOME/.bashrc"}, "ask ask deny deny ask"),
        ("bash", {"command": "cp f .git/hooks/pre-commit"}, "ask ask deny deny ask"),
        ("bash", {"command": "$program"}, "ask ask ask deny ask"),
        ("todo_write", {"todos": []}, "allow allow allow allow allow"),
        ("ask_user", QUESTION, "question " * 5),
    ],
)
async def test_modes(tools, outside, project, tool, arguments, outcomes):
    (project / "out").symlink_to("..")
    (project / "innocent").symlink_to(".env")
    driver = tools(["Bash(pytest:*)", "EDIT(src/**)"], ["Read(.env)"])
    modes = [mode for mode in MODES if mode != "sandbox"]  # which depends on the machine
    assert [await driver.outcome(tool, mode, **arguments) for mode in modes] == outcomes.split()


async def test_without_deny_rules_bypass_runs_what_cannot_be_analysed(tools):
    assert await tools().outcome("bash", "bypass", command="f() { $x; }; f") == "allow"


async def test_tillers_own_files_are_protected_even_inside_the_workspace(tools, home):
    driver = tools(["edit"], add_dirs=[home.parent])
    assert await driver.outcome("write", **writing(home.parent / "f")) == "allow"
    ask = await driver.review("write", "bypass", **writing(home / "config.toml"))
    assert "Tiller's own" in ask.protected_why
    assert ask.rules == ()


async def test_an_allowed_folder_that_is_a_link_allows_nothing_else(tools, project):
    (project / "src").symlink_to(".")
    assert await tools(["edit(src/**)"]).outcome("write", **writing("src/f")) == "ask"


@pytest.mark.parametrize("rule", ["", "bash(rm *", "read()", "bash(a && b)", "bash(echo ')", "a b"])
async def test_a_malformed_rule_is_named_and_the_old_rules_stay(tools, rule):
    driver = tools(deny=["bash"])
    with pytest.raises(UsageError, match="malformed") as error:
        driver.box.set_permissions(PermissionsConfig(deny=(rule,)))
    assert repr(rule) in str(error.value)
    assert await driver.outcome("bash", "bypass", command="ls") == "deny"


@pytest.mark.parametrize("path", ["f", "a [1]/b*/f"])
async def test_always_lasts_until_it_is_forgotten(tools, path):
    (rule,) = (await tools().review("write", **writing(path))).rules
    tools().box.rules.remember([rule])
    later = tools()
    assert await later.outcome("write", **writing(path)) == "allow"
    assert await later.outcome("write", **writing("other/f")) == "ask"
    assert rule in later.box.rules.describe()
    assert later.box.rules.forget(rule)
    assert await later.outcome("write", **writing(path)) == "ask"


class Remote(Tool):
    name, description, arguments = "mcp__Files__list", "", Arguments

    async def run(self, args, context, options):
        return Output("listed")


@pytest.mark.parametrize(
    ("rule", "outcome"), [("mcp__files__*", "allow"), ("mcp__files", "allow"), ("mcp__f__*", "ask")]
)
async def test_an_added_tool_needs_a_rule(tools, rule, outcome):
    driver = tools([rule])
    driver.box.registry.add(Remote())
    assert await driver.outcome(Remote.name) == outcome


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (ToolUseBlock("1", "Read_file", {}), "Did you mean read?"),
        (ToolUseBlock("1", "read", {}), "missing required field `path`"),
        (ToolUseBlock("1", "bash", {"command": "ls"}, problem="cut off"), "cut off"),
        (ToolUseBlock("1", "bash", {"command": "x" * 200_000}), "over the limit"),
        (ToolUseBlock("1", "ask_user", {**QUESTION, "options": []}), "length >= 2"),
        (
            ToolUseBlock(
                "1", "todo_write", {"todos": [{"content": "a", "status": "in_progress"}] * 2}
            ),
            "only one",
        ),
    ],
)
async def test_a_wrong_call_says_what_is_wrong(tools, call, reason):
    verdict = await tools().box.review(call, "bypass")
    assert not verdict.denied
    assert reason in verdict.reason


@pytest.mark.parametrize(("line", "mutates"), [("ls | wc", False), ("ls > f", True), ("$x", True)])
async def test_only_lines_that_may_write_count_as_mutating(tools, line, mutates):
    box, call = tools().box, ToolUseBlock("1", "bash", {"command": line})
    assert box.mutates(call)
    await box.review(call, "bypass")
    assert box.mutates(call) is mutates


async def test_compact_specs_hold_only_the_arguments_that_a_small_model_needs(tools):
    specs = {
        spec.name: list(spec.input_schema["properties"])
        for spec in tools().box.registry.specs(True)
    }
    assert specs == {
        "read": ["path"],
        "bash": ["command"],
        "write": ["path", "content"],
        "edit": ["path", "old_string", "new_string", "replace_all"],
        "grep": ["pattern"],
    }


async def test_ask_rules_come_after_deny_and_before_allow_and_the_mode(tools):
    ask = ["bash(git push *)", "read(notes)", "edit(src/**)", "glob"]
    driver = tools(["bash", "edit"], ["bash(git push -f *)"], ask=ask)
    for tool, arguments in [
        ("bash", {"command": "true && git -C . push"}),
        ("bash", {"command": "git $verb"}),
        ("bash", {"command": "cat notes"}),
        ("write", writing("src/f")),
        ("glob", {"pattern": "*"}),
    ]:
        assert (await driver.review(tool, "bypass", **arguments)).rules == ()
        assert await driver.outcome(tool, "dontask", **arguments) == "deny"
    assert await driver.outcome("bash", "bypass", command="git push -f") == "deny"
    assert await driver.outcome("bash", "bypass", command="git pull") == "allow"


async def test_a_hook_can_demand_a_yes_but_not_lift_a_denial(tools):
    box = tools(deny=["bash(rm *)"]).box
    listing, removal = (ToolUseBlock("1", "bash", {"command": line}) for line in ("ls", "rm f"))
    ask = await box.review(listing, "bypass", must_ask="Look first.")
    assert (ask.why, ask.rules) == ("Look first.", ())
    assert (await box.review(listing, "dontask", must_ask="Look first.")).denied
    assert (await box.review(removal, "bypass", must_ask="Look first.")).denied


async def test_file_tools_name_what_they_touch(tools, project):
    box = tools().box
    assert box.touched(ToolUseBlock("1", "write", writing("a/f"))) == [project / "a/f"]
    assert box.touched(ToolUseBlock("1", "glob", {"pattern": "a/*.py"})) == [project / "a"]
    assert box.touched(ToolUseBlock("1", "bash", {"command": "cat a/f"})) == []
    assert box.touched(ToolUseBlock("1", "read", {})) == []
