"""Checks of config.toml, state.toml, the set-up and the API keys."""

import os
from collections.abc import Callable, Iterator, Sized
from functools import partial
from pathlib import Path

from engine import paths
from engine.config.choices import choices_path, load_choices
from engine.config.load import config_path, load_config
from engine.config.permissions import PermissionsConfig
from engine.config.schema import Config
from engine.errors import TillerError
from engine.extensions.setup import load_setup
from engine.protocol.settings import Settings
from engine.providers import keys
from engine.providers.registry import key_providers, open_model
from engine.providers.table import endpoint_of, provider_names
from engine.session.launch import Launch
from engine.session.parts.models import initial_model
from engine.tools.permissions.aimless import aimless_guards
from engine.tools.permissions.rulebook import Rulebook
from engine.tools.permissions.rules import parse_rule
from engine.tools.workspace import Workspace
from themes.loader import load_theme, own_theme_files, theme_names
from tui.commands.wording import plural
from tui.doctor.finding import Finding, ok, problem, warning
from tui.keymap import Keymap


def config_file() -> Iterator[Finding]:
    config, path = load_config(), config_path()
    rule = partial(parse_rule, workspace=_workspace())
    trials: list[Callable[[], object]] = [
        *(partial(rule, text, deny=False) for text in config.permissions.allow),
        *(partial(rule, text, deny=True) for text in config.permissions.deny),
        *(partial(endpoint_of, name, config, os.environ) for name in config.providers),
        partial(Keymap, config.keys),
    ]
    if config.theme and config.theme.strip().lower() not in theme_names():
        trials.append(partial(load_theme, config.theme))
    if config.model:
        trials.append(partial(open_model, config.model, config, os.environ))
    for aimless in aimless_guards(path, config.permissions):
        yield warning(aimless, "Correct or remove it.")
    for ignored in paths.config_ignored():
        yield warning(ignored, "Keep one config folder.")
    if mistakes := dict.fromkeys(filter(None, map(_mistake, trials))):
        yield from (problem(mistake, f"Edit {path}.") for mistake in mistakes)
    else:
        yield ok(f"{path} is valid." if path.exists() else f"Using the defaults: no {path}.")


def state_file() -> Iterator[Finding]:
    theme = str(load_choices().get("theme", "")).lower()
    Rulebook(_workspace(), PermissionsConfig())
    path = choices_path()
    if theme and theme not in theme_names() and (mistake := _mistake(partial(load_theme, theme))):
        yield warning(mistake, "Choose another with /theme.")
    else:
        yield ok(f"{path} is valid." if path.exists() else "No choices are saved yet.")


def theme_files() -> Iterator[Finding]:
    if not (own := own_theme_files()):
        yield ok("There are none of your own.")
    for name, path in own.items():
        if mistake := _mistake(partial(load_theme, name)):
            stops_start = name == (_usable_config().theme or "").strip().lower()
            yield (problem if stops_start else warning)(mistake, f"Edit {path}.")
        else:
            yield ok(f"{path} is valid.")


def set_up() -> Iterator[Finding]:
    """That of this folder. Nothing in it is run."""
    setup = load_setup(Path.cwd(), os.environ)
    if setup.untrusted:
        yield warning("This folder's set-up is not trusted.", "Start tiller here, which asks.")
    # The check of config.toml has reported those about it.
    own = {*paths.config_ignored(), *aimless_guards(config_path(), _usable_config().permissions)}
    yield from (warning(each) for each in setup.warnings if each not in own)
    parts: dict[str, Sized] = {
        "skill": setup.skills,
        "command": setup.commands,
        "agent": setup.agents,
        "hook": setup.hooks,
        "MCP server": setup.mcp,
    }
    counts = ", ".join(plural(len(found), kind) for kind, found in parts.items() if found)
    yield ok(f"Beside config.toml, it has {counts or 'no skills, commands, hooks or servers'}.")
    yield from map(ok, setup.remarks)


def api_keys() -> Iterator[Finding]:
    config = _usable_config()
    without, locked = [], False
    for provider in key_providers(config):
        try:
            source = _key_source(provider, config, ask_keyring=not locked)
        except keys.KeyringLocked:
            source, locked = None, True
        if source:
            yield ok(f"{provider} has a key, from {source}.")
        else:
            without.append(provider)
    if locked:
        unknown = f"The system keyring is locked. It may hold keys for {', '.join(without)}."
        yield warning(unknown, "Unlock it, or set the providers' variables.")
    elif without:
        yield ok(f"No key for {', '.join(without)}. /login stores one.")


def model() -> Iterator[Finding]:
    config = _usable_config()
    choice = initial_model(Launch(cwd=Path.cwd()), Settings(), config)
    if not choice.model:
        yield warning("No model is chosen.", "Start tiller, which offers some.")
        return
    open_model(choice.model, config, os.environ, choice.base_url)
    provider = choice.model.partition("/")[0].strip()
    provider = provider if provider in provider_names(config) else provider.lower()
    if provider != "local":
        endpoint = endpoint_of(provider, config, os.environ, choice.base_url)
        if keys.lacks_key(endpoint):
            fix = f"Set {endpoint.key_envs[0]}, or give a key with /login."
            yield problem(f"{choice.model} needs a key, and there is none.", fix)
            return
    yield ok(f"New sessions use {choice.model}.")


def _key_source(provider: str, config: Config, ask_keyring: bool) -> str | None:
    endpoint = endpoint_of(provider, config, os.environ)
    if endpoint.options.api_key_command:
        return "its api_key_command"
    if endpoint.key_variables:
        return f"the variable {endpoint.key_variables[0]}"
    if any(keys.stored_keys(provider, ask_keyring=False)):
        return f"the file {keys.key_file(provider)}"
    return "the system keyring" if any(keys.stored_keys(provider, ask_keyring)) else None


def _usable_config() -> Config:
    """A broken config is reported once, by its own check."""
    try:
        return load_config()
    except TillerError:
        return Config()


def _workspace() -> Workspace:
    return Workspace(Path.cwd(), os.environ, ())


def _mistake(trial: Callable[[], object]) -> str | None:
    try:
        trial()
    except TillerError as error:
        return str(error)
    return None
