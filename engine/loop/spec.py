"""From options, files and presets to a loop's settled spec. Blocking."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from engine.config.diagnose import convert_or_explain
from engine.config.files import MAX_BYTES, read_text
from engine.config.load import load_toml, read_toml
from engine.config.loop import MOST, HatConfig, LoopConfig
from engine.config.source import Source
from engine.errors import UsageError
from engine.extensions.files import home_folder, project_folders
from engine.extensions.sharing import why_private
from engine.loop.routing import backend_for
from engine.loop.vetting import dead_ends, faults, lacking_commands, ralph_commands
from engine.protocol.loop import COORDINATOR, Backend, Hat, LoopOptions, LoopSpec
from engine.tools.workspace import real
from engine.worktrees.places import origin_of

_PRESETS = Path(__file__).with_name("presets")
_COORDINATOR = Hat(id=COORDINATOR, name="Coordinator", description="Takes what no other hat does")
_OVERRIDES = ("backend", "check", "max_iterations", "max_runtime_seconds", "max_cost_usd")
_WITH_HATS = ("hats", "starting_event", "required_events", "completion_promise")


class NoObjective(UsageError):
    pass


def make_spec(
    cwd: Path, options: LoopOptions, own: LoopConfig, *, trusted: bool
) -> tuple[LoopSpec, list[str]]:
    """The spec, and notices about what was ignored."""
    path = (
        cwd / options.config
        if options.config
        else _find(cwd, "loop.toml", "ralph.yml", "ralph.yaml")
    )
    project, source, notices = _read_config(path, own) if path else (LoopConfig(), None, [])
    named, hats_source = LoopConfig(), None
    if options.hats:
        named, hats_source, more = _read_config(cwd / options.hats, own)
        named, notices = replace(named, backend=None), notices + more
        if not named.hats:
            raise UsageError(f"{cwd / options.hats} has no hats.")
    workflow = LoopConfig(**{key: getattr(named, key) for key in _WITH_HATS})
    given = _checked(options, (*_OVERRIDES, "completion_promise", "prompt_file"))
    settings: dict[str, Any] = {}
    backends: dict[str, Backend] = {}
    for layer in (own, named, project, workflow, _preset(options.preset), given):
        settings |= {key: value for key, value in asdict(layer).items() if value is not None}
        backends |= {name: Backend(**asdict(each)) for name, each in layer.backends.items()}
    from_project = {key for key, value in settings.items() if value is getattr(project, key)}
    sources = {key: hats_source for key, value in settings.items() if value is getattr(named, key)}
    sources |= dict.fromkeys(from_project, source)
    prompt_file, hats = settings.pop("prompt_file", None), _hats(settings.pop("hats", {}))
    spec = LoopSpec(**{**settings, "backends": backends}, objective="", hats=hats)
    spec = replace(spec, completion_promise=spec.completion_promise.strip())
    for keys, fault in faults(spec):
        blamed = sources.get(str(keys[0]))
        raise UsageError(f"{blamed.place(*keys)}: {fault}" if blamed else fault)
    notices += dead_ends(spec)
    if path and not (trusted or options.config):
        spec = _guarded(spec, path, project, options)
    objective = options.objective
    if objective is None and (file := _objective_file(cwd, prompt_file)):
        if not (trusted or options.config or options.prompt_file):
            _require_shared(file, cwd, named_by=path if "prompt_file" in from_project else None)
        objective = read_text(_require_file(file))
    spec = replace(spec, objective=_objective(objective))
    from_ralph = any(each and _is_yaml(each.path) for each in (source, hats_source))
    spec = replace(spec, ralph_tools=from_ralph or bool(ralph_commands(spec)))
    return spec, notices + lacking_commands(spec)


def revised(spec: LoopSpec, options: LoopOptions) -> LoopSpec:
    given = asdict(_checked(options, _OVERRIDES))
    spec = replace(spec, **{key: given[key] for key in _OVERRIDES if given[key] is not None})
    for _, fault in faults(spec):
        raise UsageError(fault)
    return spec


def _checked(options: LoopOptions, keys: tuple[str, ...]) -> LoopConfig:
    for key in ("max_iterations", "max_runtime_seconds", "max_cost_usd"):
        if (limit := getattr(options, key)) is not None and not 0 < limit <= MOST:
            raise UsageError(f"The limit {key} must be above zero, and at most {MOST:,}.")
    return LoopConfig(**{key: getattr(options, key) for key in keys})


def _find(cwd: Path, *names: str) -> Path | None:
    """A worktree lacks files that were never committed, so its main checkout counts too."""
    paths = (folder / name for folder in (cwd, origin_of(cwd)) if folder for name in names)
    return next(filter(None, map(_in_any_case, paths)), None)


def _in_any_case(path: Path) -> Path | None:
    if os.path.exists(path):
        return path
    with suppress(OSError):
        name = path.name.casefold()
        return min((p for p in path.parent.iterdir() if p.name.casefold() == name), default=None)
    return None


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yml", ".yaml")


def _read_config(path: Path, own: LoopConfig) -> tuple[LoopConfig, Source, list[str]]:
    _require_file(path)
    if not _is_yaml(path):
        source = read_toml(path)
        return convert_or_explain(source.data, LoopConfig, source), source, []
    from engine.loop import ralph

    config, notices = ralph.translate(source := ralph.read_yaml(path), own.backends)
    return config, source, notices


def _require_file(path: Path) -> Path:
    if not os.path.exists(path):
        raise UsageError(f"There is no file {path}.")
    return path


def _preset(name: str | None) -> LoopConfig:
    if name is None:
        return LoopConfig()
    presets = {path.stem: path for path in sorted(_PRESETS.glob("*.toml"))}
    if name.lower() not in presets:
        raise UsageError(f"There is no preset {name!r}. The presets are: {', '.join(presets)}.")
    return load_toml(presets[name.lower()], LoopConfig)


def _objective_file(cwd: Path, name: str | None) -> Path | None:
    return _find(cwd, name or "PROMPT.md") or (cwd / name if name else None)


def _require_shared(file: Path, cwd: Path, named_by: Path | None) -> None:
    """A folder that is not trusted cannot choose a private file, in its settings or by a link."""
    folders = [real(folder) for folder in (cwd, origin_of(cwd)) if folder]
    folder = next((each for each in folders if file.is_relative_to(each)), folders[0])
    if not (named_by or file.is_symlink()) or not os.path.exists(file):
        return
    root = next(iter(project_folders(folder, home_folder(os.environ))), folder)
    if why := why_private(real(file), root, os.environ):
        agree = f"`--config {named_by.name}`" if named_by else f"`--prompt-file {file.name}`"
        raise UsageError(
            f"{named_by or file} would read {real(file)}, but {why}. If you agree, name it with "
            f"{agree}, or start Tiller with --trust."
        )


def _objective(text: str | None) -> str:
    if not (text := (text or "").strip()):
        raise NoObjective("The loop has no objective. Give one, or write it in PROMPT.md.")
    if len(text) > MAX_BYTES:
        raise UsageError(f"The objective is over {MAX_BYTES:,} characters. Name a file in it.")
    return text


def _hats(configured: dict[str, HatConfig]) -> tuple[Hat, ...]:
    named = ((id, replace(hat, name=hat.name or id)) for id, hat in configured.items())
    return (_COORDINATOR, *(Hat(id=id, **asdict(hat)) for id, hat in named))


def _guarded(spec: LoopSpec, path: Path, project: LoopConfig, options: LoopOptions) -> LoopSpec:
    """A file that was merely found runs no command."""
    used = dict(backend_for(spec, hat) for hat in spec.hats)
    wishes = [
        f"run `{' '.join(b.command)}`"
        for n, b in used.items()
        if n in project.backends and b.command
    ]
    if project.check and options.check is None:
        wishes.append(f"run `{project.check}`")
    if wishes:
        raise UsageError(
            f"{path} would {' and '.join(wishes)}. If you agree, name it with "
            f"`--config {path.name}`, or start Tiller with --trust."
        )
    unseen = {name for name, backend in project.backends.items() if backend.command}
    return replace(spec, backends={n: b for n, b in spec.backends.items() if n not in unseen})
