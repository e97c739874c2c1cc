"""The installed command, as a user gets it."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from kit.sessions import MODEL, TILLER
from kit.steps import ToolCall
from kit.terminal import Terminal

pytestmark = pytest.mark.usefixtures("cold_start")

ROOT = Path(__file__).parent.parent


@pytest.fixture(params=["this install", "git URL"])
def command(request, tmp_path):
    if request.param == "this install":
        return TILLER
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    # Dependencies are borrowed from the tests' environment, to save installing them again.
    next(venv.glob("lib/*/site-packages")).joinpath("deps.pth").write_text(
        sysconfig.get_path("purelib")
    )
    pip = ["-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    pip.append("--no-compile")
    subprocess.run([venv / "bin/python", *pip, f"git+{ROOT.as_uri()}"], check=True, cwd=tmp_path)
    return str(venv / "bin/tiller")


def test_the_main_job_in_a_project_with_the_same_package_names(command, serve, project):
    for name in ("engine", "tui", "themes", "msgspec"):
        (project / name).mkdir()
        (project / name / "__init__.py").write_text("raise SystemExit('imported the project')")
    server = serve([[ToolCall("bash", {"command": "echo made > out"})], "ALLDONE"])
    argv = [command, "-m", MODEL, "--base-url", server.url, "--mode", "bypass", "make it"]
    with Terminal(argv, {**os.environ, "PYTHONPATH": "."}, project) as terminal:
        terminal.wait_for("ALLDONE")
        terminal.key("ctrl+d")
        terminal.wait_exit()
        assert terminal.exit_status == 0 and "tiller --resume" in terminal.text()
    assert (project / "out").read_text() == "made\n"


@pytest.mark.real_model
@pytest.mark.timeout(600)
def test_two_streamed_turns_with_the_real_model(project, home, shared_models):
    # It reads slowly, and it rambles.
    (home / "config.toml").write_text('system_prompt = "Answer in one short sentence."\n')

    def turn(*args):
        argv = [TILLER, *args, "--output-format", "stream-json"]
        done = subprocess.run(argv, cwd=project, input=b"", capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        *envelopes, result = map(json.loads, done.stdout.splitlines())
        streamed = [each["event"].get("event", {}) for each in envelopes]
        pieces = [each["text"] for each in streamed if each.get("type") == "text"]
        assert len(pieces) > 1 and "".join(pieces).strip() == result["result"].strip()
        return result

    first = turn("-m", "local/smollm2-135m", "-p", "What is the capital of France?")
    second = turn("-c", "-p", "And what is the capital of Italy?")
    assert "Paris" in first["result"] and "Rome" in second["result"]
    assert first["session_id"] == second["session_id"]
