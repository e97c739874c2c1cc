"""What was set in a session wins over `config.toml`, which wins over the defaults."""

from msgspec.structs import replace

from engine.config.session import SessionConfig
from engine.log.state import State
from engine.protocol.settings import Settings

_KEYS = SessionConfig.__struct_fields__
_NOT_INHERITED = ("context_window", "system_prompt")  # A child has its own model and role.


def in_force(state: State, config: SessionConfig, parents: Settings | None) -> Settings:
    own, values = state.settings, {}
    for key in _KEYS:
        if key not in state.chosen:
            values[key] = getattr(parents if parents and key not in _NOT_INHERITED else config, key)
    if "bash_max_timeout" in values and not parents:
        values["bash_max_timeout"] = config.longest_command
    values["worker_models"] = tuple(dict.fromkeys((*values["worker_models"], *own.worker_models)))
    return replace(own, **values)


def with_edits(held: Settings, before: Settings, now: Settings, chosen: set[str]) -> Settings:
    """A turn's settings, with what an edit of the config has changed from `before` to `now`."""
    edited = (key for key in _KEYS if getattr(before, key) != getattr(now, key))
    return replace(held, **{key: getattr(now, key) for key in edited if key not in chosen})
