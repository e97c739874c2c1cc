"""The manual's limits are the code's, and odd input gets an answer under caps on resources."""

import importlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from engine.paths import PYTHON
from engine.providers.draft import Draft
from engine.providers.failures import Failure
from engine.providers.wires.chat import ChatParser
from kit.sessions import MODEL

MANUAL = (Path(__file__).parent.parent / "docs" / "limits.md").read_text("utf-8")
LINK = r'\[([\d,]+) ?(\w*)\]\(\.\./([\w/]+)\.py "(\w+)"\)'
UNITS = {"": 1, "characters": 1, "s": 1, "days": 86_400, "KiB": 2**10, "MiB": 2**20}
UNITS |= {"kB": 10**3, "MB": 10**6, "GB": 10**9}
CAPPED = """
import resource, sys, tiller_launcher
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
sys.exit(tiller_launcher.main())
"""


def test_the_table_agrees_with_the_constants():
    rows = re.findall(LINK, MANUAL)
    assert len(rows) == MANUAL.count("](../") > 0
    for number, unit, module, name in rows:
        actual = getattr(importlib.import_module(module.replace("/", ".")), name)
        assert actual == int(number.replace(",", "")) * UNITS[unit], f"{name} in {module}.py"


def settings(**table):
    return ".claude/settings.json", json.dumps(table)


ODD_FILES = {
    "dotted key": (".tiller/config.toml", "a." * 400_000 + "a = 1", "over 32 parts"),
    "deep JSON": (".mcp.json", "[" * 900_000, "nested too deeply"),
    "bad servers": (".mcp.json", json.dumps({n: {"args": 1} for n in range(30_000)}), "over 100"),
    "open rule": (*settings(permissions={"deny": ["Read(" + "a " * 400_000]}), "malformed"),
    "deep matcher": (
        *settings(hooks={"Stop": [{"matcher": "(" * 9000, "hooks": []}]}),
        "not a regular expression",
    ),
    "YAML aliases": (".claude/commands/a.md", "---\na: &a [x]\nb: [*a, *a]\n---", "aliases"),
    "missing imports": ("CLAUDE.md", "".join(f"@{n}.md " for n in range(9000)), "8,980 more"),
}


@pytest.mark.parametrize("case", ODD_FILES)
def test_an_odd_file_gets_a_short_message(project, serve, case):
    name, text, said = ODD_FILES[case]
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_text(text)
    capped = [*PYTHON, "-c", CAPPED]
    flags = ["-m", MODEL, "--base-url", serve(["Hi."]).url, "--trust", "-p", "Hello"]
    done = subprocess.run([*capped, *flags], cwd=project, input="", capture_output=True, text=True)
    assert said in done.stderr and len(done.stderr) < 20_000
    assert done.returncode in (0, 2)


def test_an_event_of_endless_lines_ends_the_stream():
    parser, lines = ChatParser(Draft("x")), (b"data: " + b"a" * 1000 + b"\n") * 1000
    with pytest.raises(Failure, match="over 32 MB"):
        for _ in range(40):
            parser.feed(lines)


@pytest.mark.parametrize(("depth", "fits"), [(64, True), (65, False), (900, False), (9000, False)])
def test_deep_arguments_are_not_run(depth, fits):
    draft = Draft("x")
    draft.write(draft.open_call("c1", "read"), '{"a":' * depth + "1" + "}" * depth)
    (call,) = draft.finish().item.calls
    assert bool(call.input) == fits
