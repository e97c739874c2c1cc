"""Reading a file that a person wrote."""

from pathlib import Path

from engine.errors import UsageError

MAX_BYTES = 1_000_000
_QUOTED_CHARS = 500


class BadFile(UsageError):
    """The message starts with the file's path."""

    def __init__(self, message: str) -> None:
        if len(message) > 3 * _QUOTED_CHARS:  # it quotes a huge key or value
            message = f"{message[:_QUOTED_CHARS]}…{message[-_QUOTED_CHARS:]}"
        super().__init__(message)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Without its BOM, and with LF for every kind of line end."""
    try:
        if not path.is_file():  # opening a named pipe would never return
            raise BadFile(f"{path} is not a file.")
        if path.stat().st_size > limit:
            raise BadFile(f"{path} is over {limit:,} bytes. Is it the right file?")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadFile(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadFile(f"{path} cannot be read: {error.strerror}.") from None
