"""What no format may hold."""

from engine.protocol import entries as e


def is_private(payload: e.Payload) -> bool:
    """A `!!command` leaves these two. A `!command` is an item as well."""
    is_output = isinstance(payload, e.Noted) and payload.private
    return is_output or isinstance(payload, e.UserShellSet)
