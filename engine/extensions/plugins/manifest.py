"""`plugin.json`: what a plugin offers and what it would run. Reading one runs nothing."""

import shlex
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from engine.config.diagnose import convert_or_explain
from engine.config.files import BadFile
from engine.config.hooks import HookEvent
from engine.config.source import read_json

MAX_BYTES = 256_000

Name = Annotated[
    str,
    Meta(
        pattern=r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,39}\Z",
        description="up to 40 letters, digits, _ and -, with a letter or digit first",
    ),
]
SlashCommand = Annotated[str, Meta(pattern=r"\A/\S", description="a command that starts with /")]
Program = Annotated[str, Meta(min_length=1)]
Kind = Literal["shell", "tool", "skill", "interactive"]
Permission = Literal[
    "tools.register", "tools.intercept", "prompts.read", "session.lifecycle", "session.drive"
]

PERMISSIONS: dict[Permission, str] = {
    "tools.register": "offer tools to the model",
    "tools.intercept": "see, deny and rewrite tool calls and their results",
    "prompts.read": "see your prompts and add context to them",
    "session.lifecycle": "follow the session, add context at its start and extend turns",
    "session.drive": "start turns by itself after you run one of its commands",
}
HOOK_PERMISSIONS: dict[HookEvent, Permission] = {
    "pre_tool": "tools.intercept",
    "post_tool": "tools.intercept",
    "user_prompt": "prompts.read",
    "notification": "session.lifecycle",
    "stop": "session.lifecycle",
    "session_start": "session.lifecycle",
    "session_end": "session.lifecycle",
    "pre_compact": "session.lifecycle",
    "post_compact": "prompts.read",  # it is given the summary
    "post_tool_failure": "tools.intercept",
    "permission_request": "tools.intercept",
    "prompt_expansion": "prompts.read",
    "subagent_start": "session.lifecycle",
    "subagent_stop": "session.lifecycle",
}


class Command(Struct, frozen=True, forbid_unknown_fields=True):
    name: Name
    description: str = ""
    command: Program | None = None
    args: tuple[str, ...] = ()
    tool: str | None = None
    input: dict[str, Any] = field(default_factory=dict)
    skill: str | None = None
    prompt: str | None = None
    interactive: bool = False
    subcommands: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if sum(map(bool, (self.command, self.tool, self.prompt, self.interactive))) != 1:
            raise ValueError("A command needs one of `command`, `tool`, `prompt` or `interactive`")
        if self.command:
            _check_program(self.command)

    @property
    def kind(self) -> Kind:
        if self.command:
            return "shell"
        if self.tool:
            return "tool"
        return "skill" if self.prompt else "interactive"


class ExtensionSpec(Struct, frozen=True, forbid_unknown_fields=True):
    command: Program
    runtime: Literal["process"] = "process"
    args: tuple[str, ...] = ()
    permissions: tuple[Permission, ...] = ()
    hooks: tuple[HookEvent, ...] = ()

    def __post_init__(self) -> None:
        _check_program(self.command)
        for event in self.hooks:
            if (needed := HOOK_PERMISSIONS[event]) not in self.permissions:
                raise ValueError(f"The hook `{event}` needs the permission `{needed}`")


class _Manifest(Struct, frozen=True, kw_only=True):
    """Other top-level fields, such as `author`, are free."""

    name: Name
    version: str = ""
    description: str = ""
    commands: tuple[Command, ...] = ()
    keybinds: dict[str, SlashCommand] = field(default_factory=dict)
    extension: ExtensionSpec | None = None
    provider_keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        seen = set()
        for command in self.commands:
            if command.name.lower() in seen:
                raise ValueError(f"Two commands are named `{command.name}`")
            seen.add(command.name.lower())
            if command.kind in ("tool", "interactive") and not self.extension:
                raise ValueError(f"The command `{command.name}` needs an `extension`")


class Plugin(_Manifest, frozen=True, kw_only=True):
    folder: Path

    def describe(self) -> list[str]:
        """What it would run, a line each."""
        lines = []
        if extension := self.extension:
            lines.append(f"starts {shlex.join((extension.command, *extension.args))}")
            lines += [f"may {PERMISSIONS[name]}" for name in extension.permissions]
        lines += [
            f"runs {shlex.join((each.command, *each.args))} on /{self.name}:{each.name}"
            for each in self.commands
            if each.command
        ]
        lines += [f"gets your key {name}" for name in self.provider_keys]
        lines += [f"binds {key} to {line}" for key, line in self.keybinds.items()]
        return [f"Plugin {self.name} {line}" for line in lines or ["adds prompts only"]]


def load_plugins(folder: Path) -> tuple[list[Plugin], list[str]]:
    """The plugins in the subfolders, and a message for each that cannot be used. Blocking."""
    plugins: dict[str, Plugin] = {}
    problems = []
    for path in sorted(folder.glob("*/plugin.json")):
        try:
            plugin = _read(path)
            if twin := plugins.get(plugin.name.lower()):
                raise BadFile(f"{path}: {twin.folder} has the same name. Rename one.")
            plugins[plugin.name.lower()] = plugin
        except BadFile as error:
            problems.append(f"Skipped the plugin {error}")
    return list(plugins.values()), problems


def _read(path: Path) -> Plugin:
    source = read_json(path, MAX_BYTES)
    manifest = convert_or_explain(source.data, _Manifest, source)
    return Plugin(folder=path.parent.absolute(), **msgspec.structs.asdict(manifest))


def _check_program(program: str) -> None:
    path = PurePosixPath(program)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"`{program}` must be a name on PATH or a path inside the plugin")
