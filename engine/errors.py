"""Errors whose text is written for the user: the cause, then the way out."""

import os
import re
from typing import Literal

# For programs, and for front ends that offer a way out. Unknown ones are to be read as "refused".
ErrorCode = Literal[
    "refused",
    "usage",
    "busy",
    "not_owner",
    "no_model",
    "no_such_session",
    "session_locked",
    "nothing_to_continue",
    "unwritable",
    "cancelled",
    "moving",
    "ended",
]


class TillerError(Exception):
    """Shown as it is, never as a traceback."""

    code: ErrorCode = "refused"

    def __init__(self, message: object = "", code: ErrorCode | None = None) -> None:
        super().__init__(message)
        if code:
            self.code = code


class UsageError(TillerError):
    """Bad flags or bad config. The command exits with status 2."""

    code = "usage"


def cause_of(error: BaseException) -> str:
    """For the middle of a sentence. Libraries pass the system's errors on as text, with numbers."""
    if numbered := re.match(r"(?:Multiple exceptions: )?\[Errno (-?\d+)\] (.*)", str(error)):
        number = int(numbered[1])
        return os.strerror(number) if number > 0 else numbered[2]  # Below 0, a look-up failed.
    return str(error).strip(" .")
