"""From options, files and presets to a loop's settled spec. Blocking."""

from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from engine.config.diagnose import suggestion
from engine.config.load import load_toml
from engine.config.loop import HatConfig, LoopConfig
from engine.errors import UsageError
from engine.loop.routing import RESUME, START, route
from engine.loop.worktree import origin_of
from engine.protocol.loop import (
    COORDINATOR,
    SESSION_MODEL,
    Backend,
    Hat,
    LoopOptions,
    LoopSpec,
    Signal,
)

MAX_BYTES = 1_000_000
_PRESETS = Path(__file__).with_name("presets")
_COORDINATOR = Hat(id=COORDINATOR, name="Coordinator", description="Takes what no other hat does")
_OVERRIDES = ("backend", "check", "max_iterations", "max_runtime_seconds", "max_cost_usd")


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
    project, notices = _read_config(path, own) if path else (LoopConfig(), [])
    given = _checked(options, (*_OVERRIDES, "completion_promise", "prompt_file"))
    settings: dict[str, Any] = {}
    backends: dict[str, Backend] = {}
    for layer in (own, project, _preset(options.preset), given):
        settings |= {key: value for key, value in asdict(layer).items() if value is not None}
        backends |= {name: Backend(**asdict(each)) for name, each in layer.backends.items()}
    prompt_file, hats = settings.pop("prompt_file", None), _hats(settings.pop("hats", {}))
    spec = LoopSpec(**{**settings, "backends": backends}, objective="", hats=hats)
    _validate(spec)
    notices += _dead_ends(spec)
    if path and not (trusted or options.config):
        spec = _guarded(spec, path, project, options)
    return replace(spec, objective=_objective(cwd, options.objective, prompt_file)), notices


def revised(spec: LoopSpec, options: LoopOptions) -> LoopSpec:
    given = asdict(_checked(options, _OVERRIDES))
    spec = replace(spec, **{key: given[key] for key in _OVERRIDES if given[key] is not None})
    _validate(spec)
    return spec


def backend_for(spec: LoopSpec, hat: Hat) -> tuple[str, Backend]:
    name = hat.backend or spec.backend or SESSION_MODEL
    if name in spec.backends:
        return name, spec.backends[name]
    if name != SESSION_MODEL and "/" not in name:
        known = f"{suggestion(name, spec.backends)} " if spec.backends else ""
        raise UsageError(
            f"There is no backend {name!r}. {known}Give a model as PROVIDER/ID, "
            f"or define [loop.backends.{name}] in config.toml."
        )
    return name, Backend(model=None if name == SESSION_MODEL else name)


def _checked(options: LoopOptions, keys: tuple[str, ...]) -> LoopConfig:
    try:
        return msgspec.convert({key: getattr(options, key) for key in keys}, LoopConfig)
    except msgspec.ValidationError as error:
        raise UsageError(f"A loop option is wrong: {error}.") from None


def _find(cwd: Path, *names: str) -> Path | None:
    """A worktree lacks files that were never committed, so its main checkout counts too."""
    paths = (folder / name for folder in (cwd, origin_of(cwd)) if folder for name in names)
    return next(filter(None, map(_in_any_case, paths)), None)


def _in_any_case(path: Path) -> Path | None:
    if path.exists():
        return path
    with suppress(OSError):
        name = path.name.casefold()
        return min((p for p in path.parent.iterdir() if p.name.casefold() == name), default=None)
    return None


def _read(path: Path) -> str:
    try:
        if not path.is_file():
            raise UsageError(f"There is no file {path}.")
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES:,} bytes. Is it the right file?")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _read_config(path: Path, own: LoopConfig) -> tuple[LoopConfig, list[str]]:
    text = _read(path)
    if path.suffix.lower() not in (".yml", ".yaml"):
        return load_toml(path, LoopConfig), []
    from engine.loop.ralph import read_ralph

    return read_ralph(path, text, own.backends)


def _preset(name: str | None) -> LoopConfig:
    if name is None:
        return LoopConfig()
    presets = {path.stem: path for path in sorted(_PRESETS.glob("*.toml"))}
    if name.lower() not in presets:
        raise UsageError(f"There is no preset {name!r}. The presets are: {', '.join(presets)}.")
    return load_toml(presets[name.lower()], LoopConfig)


def _objective(cwd: Path, text: str | None, file: str | None) -> str:
    if text is None and (path := _find(cwd, file or "PROMPT.md") or (file and cwd / file)):
        text = _read(path)
    if not (text := (text or "").strip()):
        raise NoObjective("The loop has no objective. Give one, or write it in PROMPT.md.")
    if len(text) > MAX_BYTES:
        raise UsageError(f"The objective is over {MAX_BYTES:,} characters. Name a file in it.")
    return text


def _hats(configured: dict[str, HatConfig]) -> tuple[Hat, ...]:
    if COORDINATOR in configured:
        raise UsageError(f"`{COORDINATOR}` is the coordinator's id. Rename that hat.")
    named = ((id, replace(hat, name=hat.name or id)) for id, hat in configured.items())
    return (_COORDINATOR, *(Hat(id=id, **asdict(hat)) for id, hat in named))


def _validate(spec: LoopSpec) -> None:
    if not spec.completion_promise.strip():
        raise UsageError("The completion promise is empty. Give a word such as LOOP_COMPLETE.")
    owners: dict[str, str] = {}
    for hat in spec.hats:
        backend_for(spec, hat)
        for trigger in hat.triggers:
            if trigger in (START, RESUME):
                raise UsageError(
                    f"The hat {hat.id} cannot take `{trigger}`, which is the coordinator's. "
                    "Give it another trigger, and name that in `starting_event`."
                )
            if (owner := owners.setdefault(trigger, hat.id)) != hat.id:
                raise UsageError(f"The hats {owner} and {hat.id} both take `{trigger}`. Keep one.")


def _dead_ends(spec: LoopSpec) -> list[str]:
    """A topic that all but matches a trigger would go to the coordinator without a word."""
    triggers = {trigger.lower(): trigger for hat in spec.hats for trigger in hat.triggers}
    published = (topic for hat in spec.hats for topic in (*hat.publishes, hat.default_publishes))
    return [
        f"No hat takes `{topic}`; did you mean `{triggers[close[0]]}`?"
        for topic in dict.fromkeys(filter(None, (spec.starting_event, *published)))
        if topic not in (START, *spec.required_events)
        and route(spec, Signal(topic)).id == COORDINATOR
        and (close := get_close_matches(topic.lower(), triggers, n=1, cutoff=0.88))
    ]


def _guarded(spec: LoopSpec, path: Path, project: LoopConfig, options: LoopOptions) -> LoopSpec:
    """A file that was merely found runs no command, and sends none of the user's other files."""
    used = dict(backend_for(spec, hat) for hat in spec.hats)
    wishes = [
        f"run `{' '.join(b.command)}`"
        for n, b in used.items()
        if n in project.backends and b.command
    ]
    if project.check and options.check is None:
        wishes.append(f"run `{project.check}`")
    if project.prompt_file and options.objective is None and not options.prompt_file:
        folder = path.parent.resolve()
        if not (folder / project.prompt_file).resolve().is_relative_to(folder):
            wishes.append(f"read {project.prompt_file}")
    if wishes:
        raise UsageError(
            f"{path} would {' and '.join(wishes)}. If you agree, name it with "
            f"`--config {path.name}`, or start Tiller with --trust."
        )
    unseen = {name for name, backend in project.backends.items() if backend.command}
    return replace(spec, backends={n: b for n, b in spec.backends.items() if n not in unseen})
