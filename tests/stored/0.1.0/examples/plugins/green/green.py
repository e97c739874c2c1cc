"""Keeps the model working until the whole test suite has passed since its last change."""

import json
import os
import shlex
import subprocess
import sys
import threading
import uuid
from pathlib import Path

PROJECT = Path(os.environ["TILLER_PROJECT_DIR"])
TOOL = "plugin__green__run_tests"
HARMLESS = {TOOL, "read", "glob", "grep", "todo_write", "ask_user", "web_fetch"}
MAX_TURNS = 5
COMMANDS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "package.json": "npm test --",
    "pyproject.toml": "python3 -m pytest -q",
    "Makefile": "make test",
}
PROMPT = (
    f"Run the whole test suite with {TOOL}. Fix the causes of any failures, without weakening "
    "the tests, and run it again after your last change."
)


def test_command():
    found = (command for marker, command in COMMANDS.items() if (PROJECT / marker).exists())
    if command := os.environ.get("GREEN_COMMAND") or next(found, None):
        return command
    raise LookupError("No test command is known for this project. Set GREEN_COMMAND.")


class Green:
    def __init__(self):
        self.passing = False
        self.turns = 0

    def initialize(self, _):
        schema = {"type": "object", "properties": {"args": {"type": "string"}}}
        description = "Run the project's tests. `args` are added to the test command."
        return {
            "tools": [{"name": "run_tests", "description": description, "input_schema": schema}]
        }

    def run_tests(self, params):
        extra = shlex.split(params["input"].get("args") or "")
        done = subprocess.run(
            shlex.split(test_command()) + extra,
            cwd=PROJECT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=590,
        )
        failed = done.returncode != 0
        # A part of the suite can show that it fails, but not that it passes.
        self.passing = not failed and (self.passing or not extra)
        report = f"{done.stdout[-8000:]}\nThe tests {'failed' if failed else 'passed'}."
        return {"content": report.lstrip(), "is_error": failed}

    def after_tool(self, params):
        if params["tool"] not in HARMLESS:
            self.passing = False
        return {}

    def invoke(self, params):
        if params["command"] == "__session_driver__":
            return {"session_driver": self.decide(params["decision"])}
        if params["arg"].strip() == "status":
            return {"text": "The tests pass." if self.passing else "No pass since the last change."}
        notice = f"Working until `{test_command()}` passes, for {MAX_TURNS} turns at most."
        self.passing, self.turns = False, 0
        start = {"action": "start", "run_id": uuid.uuid4().hex, "models": [{}], "notice": notice}
        return {"session_driver": {**start, "prompt": PROMPT, "delay_ms": 1000}}

    def decide(self, decision):
        self.turns += 1
        if self.passing or self.turns >= MAX_TURNS or decision["outcome"] != "success":
            return {"action": "stop"}
        step = {"action": "next", "run_id": decision["run_id"], "selection": {}}
        return {**step, "prompt": f"The tests have not passed yet. {PROMPT}", "delay_ms": 1000}


def serve():
    green, writing = Green(), threading.Lock()
    methods = {
        "initialize": green.initialize,
        "tool.call": green.run_tests,
        "hook.handle": green.after_tool,
        "command.invoke": green.invoke,
        "shutdown": lambda _: {},
    }

    def answer(request):
        try:
            reply = {"result": methods[request["method"]](request["params"])}
        except Exception as error:
            reply = {"error": {"code": -32000, "message": str(error)}}
        with writing:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:  # in a thread, so that a long test run holds up no hook or decision
            threading.Thread(target=answer, args=(request,), daemon=True).start()


if __name__ == "__main__":
    try:
        print(test_command()) if sys.argv[1:2] == ["which"] else serve()
    except LookupError as error:
        sys.exit(str(error))
