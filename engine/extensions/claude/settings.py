"""Claude Code's `settings.json`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from engine.config.diagnose import convert_or_explain, near_miss
from engine.config.files import BadFile
from engine.config.hooks import FoundHook
from engine.config.source import Keys, read_json
from engine.errors import UsageError
from engine.extensions.claude.hook_tables import HookTable
from engine.extensions.claude.names import tiller_tools
from engine.extensions.claude.options import Options
from engine.extensions.claude.rules import IN_BACKGROUND, translate_rule
from engine.extensions.origin import Origin
from engine.extensions.settings import RULE_KINDS, FileSettings, RuleKind, folder_rule
from engine.tools.permissions.rules import parse_rule

T = TypeVar("T")
_GUARDS = ("permissions", "hooks", "disableAllHooks")
_OPTIONS = {key.lower(): key for key in Options.__struct_encode_fields__}
# Tiller does what these ask for anyway: trusting a folder agrees to its servers.
_MET = ("$schema", "enableallprojectmcpservers", "enabledmcpjsonservers", "extraknownmarketplaces")
_SANDBOX_RULES = {"denyRead": "Read", "denyWrite": "Edit"}


class ClaudeSettings:
    """Reads one file."""

    def __init__(self, path: Path, origin: Origin, *, managed: bool = False) -> None:
        self._path, self._origin, self._workspace = path, origin, origin.workspace
        self._source = read_json(path)
        self._found = FileSettings(managed=managed)

    def load(self) -> FileSettings:
        found, options = self._found, {}
        for key, value in self._shaped(self._source.data, dict[str, Any], ()).items():
            if (folded := key.lower()) == "permissions":
                self._add_permissions(value, (key,))
            elif folded == "hooks":
                HookTable(self._source, self._origin, found).add(value, (key,))
            elif folded == "sandbox":
                self._add_sandbox(self._shaped(value, dict[str, Any], (key,)))
            elif folded == "agent":
                self._warn("`agent` has no effect, so the session has all its tools.")
            elif folded in _OPTIONS and (found.managed or not folded.startswith("allowmanaged")):
                options[_OPTIONS[folded]] = value
            elif folded not in _MET:
                self._pass_over(key, (key,), _GUARDS)
        found.options = self._shaped(options, Options, ())
        for name, value in found.options.variables.items():
            if not name or "=" in name or "\0" in name + value:
                raise BadFile(f"{self._source.place('env')}: {name!r} cannot be a variable.")
        found.unused += [f"env.{n}" for n in found.options.env if n not in found.options.variables]
        found.hooks = [
            replace(hook, binding=True) if found.managed else hook for hook in found.hooks
        ]
        return found

    def _shaped(self, value: object, shape: type[T], keys: Keys) -> T:
        return convert_or_explain(value, shape, self._source, *keys)

    def _warn(self, what: str) -> None:
        self._found.warnings.append(f"{self._path}: {what}")

    def _pass_over(self, what: str, keys: Keys, known: Iterable[str]) -> None:
        """A misspelt key is refused, since a guard would be off."""
        if meant := near_miss(str(keys[-1]), known):
            problem = f"unknown key `{keys[-1]}`. Did you mean `{meant}`?"
            raise BadFile(f"{self._source.place(*keys)}: {problem}")
        self._found.unused.append(what)

    def _add_permissions(self, permissions: object, keys: Keys) -> None:
        for key, value in self._shaped(permissions, dict[str, Any], keys).items():
            if kind := next((kind for kind in RULE_KINDS if kind == key.lower()), None):
                for text in self._shaped(value, list[str], (*keys, key)):
                    self._add_rule(kind, text)
            elif key.lower() == "additionaldirectories":
                self._add_folders(self._shaped(value, list[str], (*keys, key)))
            elif key.lower() == "defaultmode" and str(value).lower() in ("plan", "dontask"):
                self._warn(f"`defaultMode` has no effect. Start with --mode {str(value).lower()}.")
            elif key.lower() == "disablebypasspermissionsmode":
                self._warn(f"`{key}` has no effect: --mode bypass still works.")
            elif value:
                self._pass_over(f"permissions.{key}", (*keys, key), RULE_KINDS)

    def _add_folders(self, names: list[str]) -> None:
        start = self._origin.project or self._workspace.cwd
        for name in names:
            folder = self._workspace.locate(name) if name.startswith("~") else start / name
            self._found.rules.append(("allow", folder_rule(Path(os.path.normpath(folder)))))
        self._found.unused += ["changing `additionalDirectories` (use --add-dir)"] * bool(names)

    def _add_sandbox(self, sandbox: dict[str, Any]) -> None:
        """Tiller has its own, which enforces the rules that name files."""
        keys = ("sandbox", "filesystem")
        paths = self._shaped(sandbox.get("filesystem", {}), dict[str, Any], keys)
        for key, tool in _SANDBOX_RULES.items():
            for name in self._shaped(paths.get(key, []), list[str], (*keys, key)):
                absolute = name.startswith("/") and not name.startswith("//")
                self._add_rule("ask", f"{tool}({'/' * absolute}{name})")
        self._found.unused.append("`sandbox` (Tiller's own holds in --mode sandbox)")

    def _add_rule(self, kind: RuleKind, text: str) -> None:
        if kind != "allow" and IN_BACKGROUND.fullmatch(text):
            why = f"the rule {text.strip()} is not applied"
            hook = FoundHook("pre_tool", text, claude=True, condition=text, unrun=why, binding=True)
            self._found.hooks.append(hook)
            return self._warn(f"{why}, so the calls that it covers ask.")
        rules = translate_rule(text, kind, self._origin.project, self._workspace.cwd)
        try:
            for rule in rules:
                parse_rule(rule, self._workspace, deny=kind != "allow")
        except UsageError as error:
            if kind != "allow":
                return self._ask_instead(kind, text, error)
            rules = []
        self._found.rules += [(kind, rule) for rule in rules]
        if not rules and kind != "allow" and (tools := tiller_tools(text.split("(")[0].strip())):
            if "dangerouslydisablesandbox" in text.lower():
                return self._warn(f"{kind} {text[:60]} is not applied. Leaving the sandbox asks.")
            self._found.rules.append(("ask", tools[0]))
            self._warn(f"{kind} {text[:60]} is not applied, so every {tools[0]} call asks.")
        elif not rules:
            self._found.unused.append(f"{kind} {text[:60]}")

    def _ask_instead(self, kind: RuleKind, text: str, error: UsageError) -> None:
        """A rule about a pipeline has no equal here, and dropping it would be more permissive."""
        if not (program := re.fullmatch(r"\s*bash\(\s*([\w*./-]++).*\)\s*", text, re.I | re.S)):
            raise BadFile(f"{self._source.place_of(text)}: {error}")
        self._found.rules.append(("ask", f"bash({program[1]} *)"))
        self._warn(f"{kind} {text[:200]} is not one command, so every `{program[1]}` asks.")
