"""Lays out one of `claude_cases`, plays its model, and notes what came of it."""

import json
import os
import re
import subprocess
from pathlib import Path

from kit.claude_cases import NOTE
from kit.steps import ToolCall

MODEL = "claude-sonnet-4-5"
RECORD = Path(__file__).parents[1] / "recorded/claude-code-outcomes.json"
_TOOLS = {"Skill": "load_skill", "Agent": "subagent"}
_FIELDS = {"file_path": "path", "prompt": "task", "subagent_type": "agent"}


def tillers_rule(rule):
    return _TOOLS.get(rule, rule.lower())


def differences(theirs, ours):
    return sorted({*theirs} - {*ours}), sorted({*ours} - {*theirs})


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _is_child(request):
    first = next(each for each in request.body["messages"] if each["role"] == "user")
    return "CHILD TASK" in json.dumps(first)


class Folder:
    def __init__(self, case, top, for_tiller):
        self.case, self._for_tiller = case, for_tiller
        self.home, self.project = top / "user", top / "above/project"
        self._left = {False: list(case.calls), True: list(case.child_calls)}
        self.project.mkdir(parents=True)
        subprocess.run(["git", "init", "-q", self.project], check=True)
        self.put({"~/note.py": NOTE, **case.files})
        self._before = self._files()

    def put(self, files):
        """In JSON, a string that starts with `~/` becomes a path."""
        for name, content in files.items():
            (path := self.locate(name)).parent.mkdir(parents=True, exist_ok=True)
            if not isinstance(content, str):
                text = json.dumps(content)
                content = re.sub(r'(?<=")~/[^"]*', lambda found: str(self.locate(found[0])), text)
            path.write_text(content)
            path.chmod(0o755)

    def tillers_arguments(self, model_url):
        rules = [f"--allow={tillers_rule(rule)}" for rule in self.case.allow]
        model = ["-m", f"anthropic/{MODEL}", "--base-url", model_url]
        return ["-p", self.case.prompt, *model, "--mode=ask", "--trust", *rules]

    def locate(self, name):
        path = self.home / name[2:] if name.startswith("~/") else self.project / name
        return Path(os.path.normpath(path))

    def script(self, request):
        left = self._left[_is_child(request)]
        if not (left and request.body.get("tools")):
            return "Finished"
        name, fields = left.pop(0)
        if "file_path" in fields:
            fields = fields | {"file_path": str(self.locate(fields["file_path"]))}
        if self._for_tiller:
            name, unknown = tillers_rule(name), ("description", "run_in_background")
            fields = {_FIELDS.get(k, k): v for k, v in fields.items() if k not in unknown}
        return [ToolCall(name, fields)]

    def outcome(self, requests):
        """As a sorted list of facts."""
        bodies = [request.body for request in requests]
        marks = {mark for text in _texts(bodies) for mark in re.findall("«[^«»]*»", text)}
        tools = {tool["name"] for body in bodies for tool in body.get("tools", ())}
        asked = [request for request in requests if request.body.get("tools")]
        after = self._files()
        return sorted(
            [
                *(f"saw {mark}" for mark in marks),
                *(f"offered {name}" for name in tools if name.startswith("mcp__")),
                *(f"made {name}" for name in after - self._before),
                *(f"removed {name}" for name in self._before - after),
                f"{sum(not _is_child(each) for each in asked)} requests",
                f"{sum(map(_is_child, asked))} requests by subagents",
            ]
        )

    def _files(self):
        found = (path.relative_to(self.project) for path in self.project.rglob("*"))
        return {str(path) for path in found if path.parts[0] not in (".git", ".claude")}
