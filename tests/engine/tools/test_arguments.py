"""Each argument is honoured, or named."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.arguments import Schema
from engine.tools.builtin import BUILT_IN
from engine.tools.registry import Registry, Taker

TODO = {"content": "a", "status": "pending"}
EDIT = {"path": "f", "old_string": "a", "new_string": "b"}
WORDS = st.sampled_from(
    [
        *("type", "properties", "items", "anyOf", "$ref", "#", "object", "array", "integer", "[1]"),
        *("command", "cmd", "path", "edits", "name", "arguments", "view_range", "timeout_ms", "-n"),
        *("questions", "output_mode", "start_line", "read", "tool_call", "{}", "NaN"),
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 5) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@pytest.mark.parametrize(
    ("tool", "theirs", "ours"),
    [
        ("read", {"file_path": "f", "limit": "5"}, {"path": "f", "limit": 5}),
        ("read", {"path": None, "filePath": "f"}, {"path": "f"}),
        ("read", {"path": "f", "file_path": "f"}, {"path": "f"}),
        ("read", {"path": "f", "view_range": [3, 4]}, {"path": "f", "offset": 3, "limit": 2}),
        ("read", {"path": "f", "end_line": 9}, {"path": "f", "offset": 1, "limit": 9}),
        ("write", {"path": "f", "file_text": "[1]"}, {"path": "f", "content": "[1]"}),
        ("edit", {"filePath": "f", "oldString": "a", "new_str": "b"}, EDIT),
        ("edit", {"path": "f", "edits": [{"oldText": "a", "newText": "b"}]}, EDIT),
        ("edit", EDIT | {"replaceAll": "True"}, EDIT | {"replace_all": True}),
        ("bash", {"cmd": "ls", "workdir": "d"}, {"command": "ls", "working_directory": "d"}),
        ("bash", {"command": "ls", "run_in_background": True}, {"command": "ls", "background": 1}),
        (
            "bash",
            {"command": ["ls", "a b"], "timeout_ms": 500},
            {"command": "ls 'a b'", "timeout": 0.5},
        ),
        ("bash", {"command": ["bash", "-lc", "ls | wc"]}, {"command": "ls | wc"}),
        ("grep", {"query": 404, "-i": True, "-n": True}, {"pattern": "404", "ignore_case": True}),
        ("grep", {"-C": 2, "-A": 3, "include": "*.c"}, {"context": 2, "after": 3, "glob": "*.c"}),
        ("grep", {"type": "rust", "head_limit": 2}, {"glob": "*.rs", "limit": 2}),
        ("grep", {"output_mode": "files_with_matches"}, {"output_mode": "files"}),
        ("todo_write", {"todos": json.dumps([TODO])}, {"todos": [TODO]}),
        ("todo_write", {"plan": [{"step": "a", "status": "pending"}]}, {"todos": [TODO]}),
        ("todo_write", {"todos": ['{"activeForm": "b"}']}, {"todos": [{"active_form": "b"}]}),
        (
            "ask_user",
            {"questions": [{"question": "?", "multiSelect": True}]},
            {"prompt": "?", "multi": 1},
        ),
        ("shell_send", {"session_id": "1", "chars": "y"}, {"session_id": 1, "input": "y"}),
        ("apply_patch", {"patchText": "p"}, {"input": "p"}),
    ],
)
def test_other_agents_arguments_are_understood(tool, theirs, ours):
    assert Registry(BUILT_IN).understood(ToolUseBlock("1", tool, theirs)).input == ours


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        (
            "bash",
            {"command": "touch f", "dry_run": True},
            "it has no `dry_run`. It takes: command, ",
        ),
        ("bash", {"command": "ls", "cmd": "touch f"}, "it has no `cmd` (use `command`, once)"),
        ("read", {"path": "f", "ofset": 2}, "use `offset`"),
        ("read", {"path": "f", "offset": "soon"}, "Expected `int`, got `str` - at `offset`"),
        ("grep", {"pattern": "a", "multiline": True}, "no `multiline`"),
        ("todo_write", {"todos": [TODO | {"due": 1}]}, "`todos[0].due` (there it takes content, "),
        ("todo_write", {"todos": "[{"}, "Expected `array`"),
        ("exec_command", {"cmd": "ls"}, "Did you mean bash?"),
        ("tool_call", {"name": "bash", "command": "ls"}, "no `command`"),
        ("tool_call", {"name": "tool_call"}, "Name the tool"),
    ],
)
async def test_what_is_not_understood_is_refused_by_name(tools, project, tool, arguments, said):
    assert said in (await tools().review(tool, "bypass", **arguments)).reason
    assert (await tools().run(tool, **arguments)).is_error and not (project / "f").exists()


async def test_a_remark_does_not_stop_a_call_but_is_named(tools):
    result = await tools().run("bash", command="echo hi", description="Greet", nothing=None)
    assert result.content == "hi\n[Not among the arguments of bash: `description`.]"


@given(JSON, JSON)
def test_no_schema_or_value_breaks_the_reading(schema, value):
    fitted = Schema(schema).fitted(value)
    assert Schema(schema).fitted(fitted) == fitted
    assert all(str(stray) for stray in Schema(schema).strays(fitted))


@given(
    st.sampled_from([*(tool.name for tool in BUILT_IN), "tool_call"]), st.dictionaries(WORDS, JSON)
)
def test_hooks_see_the_call_that_runs(tool, arguments):
    registry = Registry(BUILT_IN)
    call = registry.understood(ToolUseBlock("1", tool, arguments))
    assert registry.understood(call) is call


def test_descriptions_give_the_limits_in_force():
    taker = Taker(Settings(bash_timeout=77, bash_max_timeout=88, max_tool_output=9999))
    said = {spec.name: spec.description for spec in Registry(BUILT_IN).specs(False, taker)}
    assert "77 by default, 88 at most" in said["bash"] and "9999 bytes" in said["read"]
