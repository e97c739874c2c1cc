"""A `hooks` table: of `settings.json`, of a plugin, or in front matter."""

import re
import shlex
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from engine.config.diagnose import convert_or_explain, near_miss
from engine.config.files import BadFile
from engine.config.hooks import FoundHook, HookEvent
from engine.config.source import Keys, Source
from engine.extensions.claude.calls import matches
from engine.extensions.claude.names import EVENT_NAMES
from engine.extensions.origin import Origin
from engine.extensions.settings import FileSettings

_EVENTS = {name.lower(): event for event, name in EVENT_NAMES.items()}
# Those of moments that Tiller does not have, or that only watch. To miss one does no harm.
_ONLOOKING = (
    "CwdChanged DirectoryAdded FileChanged InstructionsLoaded MessageDisplay PermissionDenied "
    "PostModelSwitch Setup StopFailure TeammateIdle WorktreeRemove"
)
_TIMEOUT, _PROMPT_TIMEOUT = 600, 30  # seconds, as there
_ASK_WAIT = 10  # seconds. Some wait for an answer from elsewhere, which would keep the ask hidden.
_PLAIN = re.compile(r"[\w./@+-]*")


class _Handler(Struct, rename="camel"):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    allowed_env_vars: list[str] = field(default_factory=list)
    timeout: Annotated[float, Meta(gt=0)] | None = None
    on_failure: str = ""
    condition: str | None = field(default=None, name="if")
    background: bool = field(default=False, name="async")
    async_rewake: bool = False
    once: bool = False
    status_message: str = ""


class _Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class HookTable:
    """Adds a file's hooks to `found`. Raises BadFile for a mistake, since a guard would be off."""

    def __init__(self, source: Source, origin: Origin, found: FileSettings) -> None:
        self._source, self._origin, self._found = source, origin, found

    def add(self, table: object, keys: Keys) -> None:
        for name, groups in convert_or_explain(table, dict[str, Any], self._source, *keys).items():
            if not (event := _EVENTS.get(name.lower())):
                self._pass_over(name)
                continue
            listed = convert_or_explain(groups, list[_Group], self._source, *keys, name)
            for number, group in enumerate(listed):
                matcher = self._matcher(group.matcher)
                for index, fields in enumerate(group.hooks):
                    self._add_hook(event, matcher, fields, (*keys, name, number, "hooks", index))
                if event == "pre_tool" and group.hooks:
                    self._guard_notebooks(matcher)

    def _guard_notebooks(self, matcher: str | None) -> None:
        """There, notebooks have a tool of their own. Here `edit` changes them."""
        if matches(matcher, "NotebookEdit") and not matches(matcher, "edit"):
            why = "a PreToolUse hook for NotebookEdit is not run"
            guard = FoundHook("pre_tool", "(NotebookEdit)", "Edit", claude=True, unrun=why)
            self._found.hooks.append(replace(guard, condition="Edit(//**/*.ipynb)"))
            self._warn(f"{why}, so edits of notebooks ask.")

    def _pass_over(self, name: str) -> None:
        if name.lower() in _ONLOOKING.lower().split():
            self._found.unused.append(f"{name} hooks")
            return
        meant = near_miss(name, EVENT_NAMES.values(), cutoff=0.85)
        hint = f" Did you mean `{meant}`?" if meant else ""
        self._warn(f"its {name[:60]} hooks are not run.{hint}")

    def _warn(self, what: str) -> None:
        self._found.warnings.append(f"{self._source.path}: {what}")

    def _matcher(self, matcher: str | None) -> str | None:
        if not matcher or matcher.strip() in ("", "*"):
            return None
        try:
            re.compile(matcher)
        except (re.error, RecursionError, OverflowError) as error:
            problem = f"the matcher {matcher!r} is not a regular expression: {error}"
            raise BadFile(f"{self._source.place_of(matcher)}: {problem}.") from None
        return matcher

    def _add_hook(
        self, event: HookEvent, matcher: str | None, fields: dict[str, Any], keys: Keys
    ) -> None:
        name, origin = EVENT_NAMES[event], self._origin
        handler = convert_or_explain(fields, _Handler, self._source, *keys)
        kind, unrun = handler.type.lower(), ""
        if kind in ("command", "http"):
            needed = "url" if kind == "http" else "command"
            if not getattr(handler, needed).strip():
                raise BadFile(f"{self._source.place(*keys)}: a {name} hook needs a `{needed}`.")
            unknown = (key for key in fields if key not in handler.__struct_encode_fields__)
            self._found.unused += [f"a hook's `{key}`" for key in unknown]
            self._found.unused += ["waking the model by `asyncRewake`"] * handler.async_rewake
        elif event == "pre_tool":  # There, a model or a server judges each call. Here you do.
            unrun = f"a {name} hook of type {kind[:40]} is not run"
            self._warn(f"{unrun}, so the calls that it guards ask.")
        else:
            return self._warn(f"a {name} hook of type {kind[:40]} is not run.")
        usual = _PROMPT_TIMEOUT if event == "user_prompt" else _TIMEOUT
        hook = FoundHook(
            event,
            origin.fill(handler.url) if kind == "http" else self._line(handler) or f"({kind})",
            matcher,
            _environment(origin),
            min(handler.timeout or usual, _ASK_WAIT if event == "permission_request" else 86_400),
            folder=str(origin.project) if origin.project else None,
            claude=True,
            blocks_on_failure=handler.on_failure.lower() == "block",
            condition=handler.condition,
            background=kind == "command" and (handler.background or handler.async_rewake),
            once=handler.once,
            headers=_headers(handler, origin) if kind == "http" else None,
            unrun=unrun,
        )
        self._found.hooks.append(hook)

    def _line(self, handler: _Handler) -> str:
        if handler.args is not None:
            return shlex.join(map(self._origin.fill, (handler.command, *handler.args)))
        line = handler.command
        # The shell fills in the others, whatever they hold. These may stand in single quotes.
        for name, value in self._origin.variables.items():
            if name.startswith("CLAUDE_PLUGIN_") and _PLAIN.fullmatch(value):
                line = line.replace(f"${{{name}}}", value)
        return line


def _environment(origin: Origin) -> dict[str, str]:
    return {
        re.sub(r"\W", "_", name.replace("user_config.", "CLAUDE_PLUGIN_OPTION_")).upper(): value
        for name, value in origin.variables.items()
    }


def _headers(handler: _Handler, origin: Origin) -> dict[str, str]:
    """The variables that may be sent are left as `${NAME}`, until the hook runs."""

    def kept(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return f"${{{name}}}" if name in handler.allowed_env_vars else ""

    return {
        name: re.sub(r"\$(?:\{(\w+)\}|(\w+))", kept, origin.fill(value))
        for name, value in handler.headers.items()
    }
