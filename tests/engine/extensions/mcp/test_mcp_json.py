import json

import pytest

from engine.extensions.mcp.mcp_json import load_mcp_json
from engine.extensions.mcp.variables import expand


def load(project, data, **environ):
    (path := project / ".mcp.json").write_bytes(data)
    return load_mcp_json(path, environ)


def test_bad_servers_are_named_and_the_rest_load(project):
    entries = {
        "good": {"command": "x", "env": {"PORT": 80}, "autoApprove": []},
        "web": {"type": "Streamable-HTTP", "url": "${BASE:-http://127.0.0.1}/mcp"},
        "off": {"command": "${ABSENT}", "disabled": True},
        "empty": {},
        "unset": {"command": "${ABSENT}"},
        "args": {"command": "x", "args": "y"},
        "mixed": {"type": "sse", "command": "x"},
        "number": 3,
    }
    text = json.dumps({"mcpServers": entries}, indent=1).replace("\n", "\r\n")
    servers, warnings = load(project, text.encode("utf-8-sig"))
    assert list(servers) == ["good", "web", "off"]
    assert servers["good"].env == {"PORT": "80"}
    assert (servers["web"].type, servers["off"].enabled) == ("http", False)
    assert [warning.split("'")[1] for warning in warnings] == list(entries)[3:]
    assert "ABSENT is not set" in warnings[1]


def test_variables_are_expanded_exactly_once(project):
    entry = {"command": "x", "args": ["${A}", "${EMPTY:-d}", "${EMPTY}", "$A $1"]}
    environ = {"A": "${B}", "B": "no", "EMPTY": ""}
    servers, _ = load(project, json.dumps({"mcpServers": {"s": entry}}).encode(), **environ)
    assert expand(servers["s"], environ).args == ("${B}", "d", "", "$A $1")


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b'{\n"a": }', "line 2"),
        (b"[]", "must look like"),
        (b"\xff{}", "line 1: not UTF-8"),
        (b"[" * 100_000, "not valid JSON"),
        (b" " * 1_000_001, "is over"),
    ],
    ids=range(5),
)
def test_a_bad_file_gives_one_warning(project, data, said):
    servers, (warning,) = load(project, data)
    assert not servers and said in warning and ".mcp.json" in warning


def test_an_empty_file_has_no_servers(project):
    assert load(project, b"\n") == ({}, [])
