"""Reading TOML into typed sections, with errors that name the file, the line and the cause."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from engine import paths
from engine.config.files import BadFile, read_text
from engine.config.schema import Config

if TYPE_CHECKING:
    from engine.config.source import Source

T = TypeVar("T")


def config_path() -> Path:
    return paths.config_dir() / "config.toml"


def load_config() -> Config:
    return load_toml(config_path(), Config)


def load_toml(path: Path, shape: type[T]) -> T:
    """A missing file counts as an empty one."""
    try:
        return msgspec.convert(tomllib.loads(_text(path)), shape)
    except (ValueError, RecursionError):
        from engine.config.diagnose import convert_or_explain

        source = read_toml(path)
        return convert_or_explain(source.data, shape, source)


def read_toml(path: Path) -> "Source":
    from engine.config.source import Source

    text = _text(path)
    try:
        # With a line end after it, a mistake in the last line gets a number too.
        return Source(path, text, tomllib.loads, tomllib.loads(f"{text}\n"))
    except (ValueError, RecursionError) as error:
        raise BadFile(f"{path} is not valid TOML: {error}. Fix that line.") from None


def _text(path: Path) -> str:
    try:
        path.stat()
    except FileNotFoundError:
        return ""
    except OSError:
        pass  # reading it names the cause
    return read_text(path)
