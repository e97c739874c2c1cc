"""Claude Code's `settings.json`."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from engine.config.hooks import FoundHook, HookEvent
from engine.errors import UsageError
from engine.extensions.claude.names import EVENT_NAMES
from engine.extensions.claude.rules import translate_rule
from engine.extensions.files import BadFile, read_text
from engine.extensions.settings import RULE_KINDS, FileSettings, RuleKind
from engine.tools.permissions.rules import parse_rule
from engine.tools.workspace import Workspace

T = TypeVar("T")
_EVENTS = {name.lower(): event for event, name in EVENT_NAMES.items()}
_READ = ("$schema", "permissions", "hooks", "disableallhooks")


class _Handler(Struct):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: Annotated[float, Meta(gt=0)] = 10


class _Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class ClaudeSettings:
    """Reads one file. `project` is None for the user's own."""

    def __init__(self, path: Path, project: Path | None, workspace: Workspace) -> None:
        self._path, self._project, self._workspace = path, project, workspace
        self._found = FileSettings()
        self._ignored: list[str] = []

    def load(self) -> FileSettings:
        table = self._shaped(self._parse(), dict[str, Any], "the file")
        self._ignored += [key for key in table if key.lower() not in _READ]
        table = {key.lower(): value for key, value in table.items()}
        self._add_permissions(table.get("permissions", {}))
        if table.get("disableallhooks") is not True:
            self._add_hooks(table.get("hooks", {}))
        if self._ignored:
            names = ", ".join(dict.fromkeys(self._ignored))
            self._found.warnings.append(f"Ignored in {self._path}: {names}.")
        return self._found

    def _parse(self) -> object:
        text = read_text(self._path)
        try:
            return json.loads(text) if text.strip() else {}
        except json.JSONDecodeError as error:
            where = f"{self._path}, line {error.lineno}"
            raise BadFile(f"{where}: not valid JSON: {error.msg}. Fix that line.") from None
        except (RecursionError, ValueError):
            raise BadFile(f"{self._path} is nested too deeply, or has a huge number.") from None

    def _shaped(self, value: object, shape: type[T], name: str) -> T:
        try:
            return msgspec.convert(value, shape)
        except msgspec.ValidationError as error:
            raise BadFile(f"{self._path}: in {name}: {error}. Fix that value.") from None

    def _add_permissions(self, permissions: object) -> None:
        for key, rules in self._shaped(permissions, dict[str, Any], "`permissions`").items():
            if kind := next((kind for kind in RULE_KINDS if kind == key.lower()), None):
                for text in self._shaped(rules, list[str], f"`permissions.{key}`"):
                    self._add_rule(kind, text)
            elif rules:
                self._ignored.append(f"permissions.{key}")

    def _add_rule(self, kind: RuleKind, text: str) -> None:
        rules = translate_rule(text, kind, self._project, self._workspace.cwd)
        try:
            for rule in rules:
                parse_rule(rule, self._workspace, deny=kind != "allow")
        except UsageError as error:
            if kind != "allow":
                return self._ask_instead(kind, text, error)
            rules = []
        self._found.rules += [(kind, rule) for rule in rules]
        if not rules:
            self._ignored.append(f"{kind} {text[:60]}")

    def _ask_instead(self, kind: RuleKind, text: str, error: UsageError) -> None:
        """A rule about a pipeline has no equal here, and dropping it would be more permissive."""
        if not (program := re.fullmatch(r"\s*bash\(\s*([\w*./-]+).*\)\s*", text, re.I | re.S)):
            raise BadFile(f"{self._path}: {error}")
        self._found.rules.append(("ask", f"bash({program[1]} *)"))
        self._found.warnings.append(
            f"{self._path}: {kind} {text} is not one command, so every `{program[1]}` asks."
        )

    def _add_hooks(self, hooks: object) -> None:
        for name, groups in self._shaped(hooks, dict[str, Any], "`hooks`").items():
            if not (event := _EVENTS.get(name.lower())):
                self._ignored.append(f"{name} hooks")
                continue
            for group in self._shaped(groups, list[_Group], f"`hooks.{name}`"):
                matcher = self._matcher(group.matcher)
                for fields in group.hooks:
                    self._add_hook(event, matcher, fields)

    def _matcher(self, matcher: str | None) -> str | None:
        if not matcher or matcher.strip() in ("", "*"):
            return None
        try:
            re.compile(matcher)
        except re.error as error:
            problem = f"the matcher {matcher!r} is not a regular expression: {error}"
            raise BadFile(f"{self._path}: {problem}.") from None
        return matcher

    def _add_hook(self, event: HookEvent, matcher: str | None, fields: dict[str, Any]) -> None:
        name = EVENT_NAMES[event]
        handler = self._shaped(fields, _Handler, f"`hooks.{name}`")
        if handler.type.lower() != "command":
            self._ignored.append(f"a {name} hook of type {handler.type}")
            return
        if not (command := handler.command).strip():
            raise BadFile(f"{self._path}: a {name} hook needs a `command`.")
        self._ignored += [
            f"a hook's `{key}`" for key in fields if key not in handler.__struct_fields__
        ]
        if handler.args is not None:
            root = str(self._project or self._workspace.cwd)
            words = (command, *handler.args)
            command = shlex.join(word.replace("${CLAUDE_PROJECT_DIR}", root) for word in words)
        folder = str(self._project) if self._project else None
        timeout = min(handler.timeout, 86_400)
        self._found.hooks.append(FoundHook(event, command, matcher, {}, timeout, folder, True))
