"""Errors whose text is written for the user: the cause, then the way out."""


class TillerError(Exception):
    """Shown as it is, never as a traceback."""


class UsageError(TillerError):
    """Bad flags or bad config. The command exits with status 2."""
