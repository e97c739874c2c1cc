"""What every format starts from: lines of the log, and a way to mask all that they hold."""

from collections.abc import Callable
from typing import Any

from engine.protocol import entries as e


def is_private(payload: e.Payload) -> bool:
    """A `!!command` leaves these two. A `!command` is an item as well."""
    is_output = isinstance(payload, e.Noted) and payload.private
    return is_output or isinstance(payload, e.UserShellSet)


def map_strings(data: Any, change: Callable[[str], str]) -> Any:
    """Masking has to come before any escaping, which would disguise a secret."""
    if isinstance(data, str):
        return change(data)
    if isinstance(data, dict):
        return {change(key): map_strings(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [map_strings(value, change) for value in data]
    return data
