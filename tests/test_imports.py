"""What imports what. Every addition to a way of starting is paid for at every start."""

import os
import re
import subprocess
import sys

import pytest

from kit.hosting import eventually
from kit.sessions import MODEL, TILLER
from kit.terminal import Terminal

pytestmark = pytest.mark.usefixtures("cold_start")

TRACED = {"PYTHONPROFILEIMPORTTIME": "1"}
BASE = {"engine.errors", "engine.version", "tiller_launcher", "tui.cli", "tui.options"}
CONFIG = {"engine.config", "engine.paths", "engine.protocol", "msgspec", "typing_extensions"}
EARLY_PROMPT = BASE | {"engine.paths", "tui.app", "tui.terminal"}
HTTP = {"engine.network", "httpcore2", "anyio", "h11", "sniffio", "socksio", "truststore"}
ONE_SHOT = (
    BASE | CONFIG | HTTP | {"engine.prompt", "tui.launching", "tui.headless", "tui.plaintext"}
)
ONE_SHOT |= {
    f"engine.{name}"
    for name in [
        "media",
        "client",
        "decoding",
        "extensions",
        "faults",
        "git",
        "log",
        "ignores",
        "masking",
        "process",
        "providers",
        "repository",
        "session",
        "surrogates",
        "text",
        "tools",
    ]
}


def imported(trace):
    """Libraries by name, and Tiller's own code by package."""
    names = re.findall(r"import time: +\d+ \| +\d+ \| +([\w.]+)", trace.partition("| site")[2])
    parts = [name.split(".") for name in names]
    found = {".".join(part[: 2 if part[0] in ("engine", "tui") else 1]) for part in parts}
    probed = {"org", "annotationlib", "backports_abc", "textual_speedups"}  # tried, and not there
    probed |= {"h2", "trio"}
    return {name for name in found if name[0] != "_"} - {
        *sys.stdlib_module_names,
        *probed,
        "engine",
        "tui",
    }


def traced(*args, cwd):
    done = subprocess.run(
        [TILLER, *args], cwd=cwd, env=os.environ | TRACED, input="", capture_output=True, text=True
    )
    assert done.returncode == 0
    return done.stderr


def test_version(project):
    assert imported(traced("--version", cwd=project)) == BASE


def test_one_shot(project, serve):
    trace = traced("-m", MODEL, "--base-url", serve(["Yes."]).url, "-p", "well?", cwd=project)
    in_the_background = {"engine.snapshots", "engine.line_diff", "engine.writing"}
    assert imported(trace) - in_the_background == ONE_SHOT  # those load if the reply takes a while


def test_the_early_prompt_and_then_the_app(project, serve):
    argv = [TILLER, "-m", MODEL, "--base-url", serve([]).url]
    with Terminal(argv, os.environ | TRACED, project) as terminal:
        eventually(lambda: b"anything" in terminal.raw_output)
        trace = terminal.raw_output.decode(errors="replace").partition("anything")[0]
    assert imported(trace.partition("❯")[0]) == EARLY_PROMPT
    libraries = {name for name in imported(trace) if not name.startswith(("engine.", "tui."))}
    assert libraries - BASE - CONFIG - HTTP == {"textual", "rich", "platformdirs", "themes"}
    assert "tui.headless" not in imported(trace)


def test_no_import_circle_has_more_than_three_files():
    """grimp sees the imports that are inside functions, and those that are only for types."""
    grimp = pytest.importorskip("grimp", reason="comes with `make check`")
    graph = grimp.build_graph("engine", "tui", "themes", cache_dir=None)
    assert graph.direct_import_exists(importer="tui.cli", imported="engine.host.chat")  # for types
    assert graph.direct_import_exists(importer="tui.cli", imported="tui.line.main")  # in a function
    reached = {module: graph.find_upstream_modules(module) for module in graph.modules}
    circles = {
        frozenset({module, *(other for other in others if module in reached[other])})
        for module, others in reached.items()
    }
    assert [sorted(circle) for circle in circles if len(circle) > 3] == []
