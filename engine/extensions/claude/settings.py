"""Claude Code's `settings.json`."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from engine.config.diagnose import convert_or_explain, near_miss
from engine.config.files import BadFile
from engine.config.hooks import FoundHook, HookEvent
from engine.config.source import Keys, read_json
from engine.errors import UsageError
from engine.extensions.claude import calls
from engine.extensions.claude.names import ALL_TOOLS, EVENT_NAMES
from engine.extensions.claude.rules import translate_rule
from engine.extensions.settings import RULE_KINDS, FileSettings, RuleKind, first_few
from engine.tools.permissions.rules import parse_rule
from engine.tools.workspace import Workspace

T = TypeVar("T")
MAX_IGNORED = 20
_EVENTS = {name.lower(): event for event, name in EVENT_NAMES.items()}
_READ = ("$schema", "permissions", "hooks", "disableAllHooks")


class _Handler(Struct, rename="camel"):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: Annotated[float, Meta(gt=0)] = 10
    on_failure: str = ""


class _Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class ClaudeSettings:
    """Reads one file. `project` is None for the user's own."""

    def __init__(self, path: Path, project: Path | None, workspace: Workspace) -> None:
        self._path, self._project, self._workspace = path, project, workspace
        self._source = read_json(path)
        self._found = FileSettings()
        self._ignored: list[str] = []

    def load(self) -> FileSettings:
        table = self._shaped(self._source.data, dict[str, Any], ())
        hooks_off = any(k.lower() == "disableallhooks" and v is True for k, v in table.items())
        for key, value in table.items():
            if key.lower() == "permissions":
                self._add_permissions(value, (key,))
            elif key.lower() == "hooks" and not hooks_off:
                self._add_hooks(value, (key,))
            elif key.lower() not in map(str.lower, _READ):
                self._ignore(key, (key,), _READ)
        if self._ignored:
            names = first_few(self._ignored, MAX_IGNORED)
            self._found.warnings.append(f"Ignored in {self._path}: {names}.")
        return self._found

    def _shaped(self, value: object, shape: type[T], keys: Keys) -> T:
        return convert_or_explain(value, shape, self._source, *keys)

    def _ignore(self, what: str, keys: Keys, known: Iterable[str]) -> None:
        """A misspelt key is refused, since a guard would be off."""
        if meant := near_miss(str(keys[-1]), known):
            problem = f"unknown key `{keys[-1]}`. Did you mean `{meant}`?"
            raise BadFile(f"{self._source.place(*keys)}: {problem}")
        self._ignored.append(what)

    def _add_permissions(self, permissions: object, keys: Keys) -> None:
        for key, rules in self._shaped(permissions, dict[str, Any], keys).items():
            if kind := next((kind for kind in RULE_KINDS if kind == key.lower()), None):
                for text in self._shaped(rules, list[str], (*keys, key)):
                    self._add_rule(kind, text)
            elif rules:
                self._ignore(f"permissions.{key}", (*keys, key), RULE_KINDS)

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
        if not (program := re.fullmatch(r"\s*bash\(\s*([\w*./-]++).*\)\s*", text, re.I | re.S)):
            raise BadFile(f"{self._source.place_of(text)}: {error}")
        self._found.rules.append(("ask", f"bash({program[1]} *)"))
        self._found.warnings.append(
            f"{self._path}: {kind} {text[:200]} is not one command, so every `{program[1]}` asks."
        )

    def _add_hooks(self, hooks: object, keys: Keys) -> None:
        for name, groups in self._shaped(hooks, dict[str, Any], keys).items():
            if not (event := _EVENTS.get(name.lower())):
                self._ignore_event(name)
                continue
            for number, group in enumerate(self._shaped(groups, list[_Group], (*keys, name))):
                matcher = self._matcher(group.matcher)
                for index, fields in enumerate(group.hooks):
                    self._add_hook(event, matcher, fields, (*keys, name, number, "hooks", index))

    def _ignore_event(self, name: str) -> None:
        """Real events are as alike as `PreCompact` and `PostCompact`, so this only suggests."""
        meant = near_miss(name, EVENT_NAMES.values(), cutoff=0.85)
        hint = f" (did you mean `{meant}`?)" if meant else ""
        self._ignored.append(f"{name} hooks{hint}")

    def _matcher(self, matcher: str | None) -> str | None:
        if not matcher or matcher.strip() in ("", "*"):
            return None
        try:
            re.compile(matcher)
        except (re.error, RecursionError, OverflowError) as error:
            problem = f"the matcher {matcher!r} is not a regular expression: {error}"
            raise BadFile(f"{self._source.place_of(matcher)}: {problem}.") from None
        return matcher

    def _ask_for_hook(self, type: str, matcher: str | None) -> None:
        """There, a model judges each call. Here the user does."""
        tools = [tool for tool in ALL_TOOLS if calls.matches(matcher, tool)]
        if calls.matches(matcher, "mcp__server__tool") or "mcp_" in (matcher or ""):
            tools.append("mcp__*")
        self._found.rules += [("ask", tool) for tool in tools]
        what = f"a PreToolUse hook of type {type} is not run, so the calls that it guards ask"
        self._found.warnings.append(f"{self._path}: {what}.")

    def _add_hook(
        self, event: HookEvent, matcher: str | None, fields: dict[str, Any], keys: Keys
    ) -> None:
        name = EVENT_NAMES[event]
        handler = self._shaped(fields, _Handler, keys)
        if event == "pre_tool" and handler.type.lower() in ("prompt", "agent"):
            return self._ask_for_hook(handler.type, matcher)
        if handler.type.lower() != "command":
            self._ignored.append(f"a {name} hook of type {handler.type}")
            return
        if not (command := handler.command).strip():
            raise BadFile(f"{self._source.place(*keys)}: a {name} hook needs a `command`.")
        self._ignored += [
            f"a hook's `{key}`" for key in fields if key not in handler.__struct_encode_fields__
        ]
        if handler.args is not None:
            root = str(self._project or self._workspace.cwd)
            words = (command, *handler.args)
            command = shlex.join(word.replace("${CLAUDE_PROJECT_DIR}", root) for word in words)
        folder = str(self._project) if self._project else None
        timeout = min(handler.timeout, 86_400)
        strict = handler.on_failure.lower() == "block"
        hook = FoundHook(event, command, matcher, {}, timeout, folder, True, strict)
        self._found.hooks.append(hook)
