"""Failures that change a lease's state."""

from engine.errors import TillerError


class LoginNeeded(TillerError):
    def __init__(self) -> None:
        super().__init__("It wants a login.")


class ConnectionLost(TillerError):
    """The request may or may not have been carried out."""


class SessionExpired(ConnectionLost):
    """The server has forgotten this client and did nothing, so asking again is safe."""
