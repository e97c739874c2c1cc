"""The command line with which Ralph's front end starts a loop, such as `-c ralph.yml run --rpc`."""

import argparse
import os
import shlex
from functools import partial

from engine.config.load import load_config
from engine.errors import UsageError
from engine.protocol.loop import SESSION_MODEL
from tui.headless.stdio import warn

_BEFORE_RUN = {"-c": "--ralph-config", "--config": "--ralph-config", "-H": "-H", "--hats": "-H"}
_SWITCHES = (
    "-v",
    "--verbose",
    "-q",
    "--quiet",
    "--skip-preflight",
    "--exclusive",
    "--no-auto-merge",
)
_WITH_VALUES = ("--idle-timeout", "--loop-id", "--record-session", "--backend-args")
_AGENTS = ("auto", "amp", "claude", "codex", "copilot", "gemini", "kiro", "opencode", "pi", "roo")
_NEAREST_PRESETS = {"code-assist": "build", "pdd-to-code-assist": "build", "debug": "fix"}
_YAML = (".yml", ".yaml")


def with_run_first(argv: list[str]) -> list[str]:
    """Unchanged if it is the chat's, as `tiller -c now run` is."""
    at = 0
    while at + 1 < len(argv) and argv[at] in _BEFORE_RUN:
        at += 2
    names, values, rest = argv[:at:2], argv[1:at:2], argv[at + 1 :]
    if not names or argv[at : at + 1] != ["run"]:
        return argv
    if set(names) == {"-c"} and "--rpc" not in rest and not values[0].lower().endswith(_YAML):
        return argv
    if "--" in rest:
        end = rest.index("--")
        rest = [*rest[:end], f"--backend-args={shlex.join(rest[end + 1 :])}"]
    return ["run", *(f"{_BEFORE_RUN[n]}={v}" for n, v in zip(names, values, strict=True)), *rest]


def add_ralph_flags(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, help=argparse.SUPPRESS)
    add("--ralph-config", dest="ralph_configs", action="append", default=[])
    add("-H", dest="ralph_hats")
    for name in _SWITCHES:
        add(name, dest="ralph_ignored", action="append_const", const=name, default=[])
    for name in _WITH_VALUES:
        add(name, dest="ralph_ignored", action="append", type=f"{name} {{}}".format)


def adopt_ralph_flags(flags: argparse.Namespace) -> bool:
    """Puts Tiller's own in their place. False if there are none."""
    if flags.latest and (flags.goal or "").lower().endswith(_YAML):  # `run -c ralph.yml`
        flags.ralph_configs, flags.latest, flags.goal = [flags.goal], False, None
    if not (flags.ralph_configs or flags.ralph_hats or flags.ralph_ignored):
        return False
    overrides = [each for each in flags.ralph_configs if each.startswith("core.") and "=" in each]
    first, *more = [each for each in flags.ralph_configs if each not in overrides] or ["ralph.yml"]
    if ignored := [*flags.ralph_ignored, *(f"-c {each}" for each in (*overrides, *more))]:
        warn(f"These have no effect in Tiller: {', '.join(ignored)}.")
    going_on = flags.latest or flags.resume is not None
    name = (flags.backend or "").lower()
    if name in _AGENTS and name not in map(str.lower, load_config().loop.backends):
        warn(f"config.toml has no [loop.backends.{name}], so Tiller's own model does the work.")
        flags.backend = SESSION_MODEL
    if going_on:  # The front end repeats what the loop began with.
        flags.objective = flags.prompt_file = flags.completion_promise = None
        return True
    if flags.ralph_configs and (first != "ralph.yml" or os.path.exists(first)):
        flags.config = _local(first)
    if flags.ralph_hats:
        _choose_hats(flags, flags.ralph_hats)
    return True


def _choose_hats(flags: argparse.Namespace, source: str) -> None:
    name = source.removeprefix("builtin:").lower()
    if os.path.isfile(source) or name.endswith((*_YAML, ".toml")):
        flags.hats = _local(source)
    elif preset := _NEAREST_PRESETS.get(name):
        warn(f"Ralph's {name} is not part of Tiller, whose own preset `{preset}` stands in for it.")
        flags.preset = preset
    else:
        raise UsageError(
            f"Ralph's {source} is not part of Tiller. Save its YAML file, and give -H that path."
        )


def _local(source: str) -> str:
    if "://" in source:
        raise UsageError(f"Tiller does not fetch {source}. Save it as a file, and name that.")
    return source
