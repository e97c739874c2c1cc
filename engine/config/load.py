"""Reading TOML into typed sections, with errors that name the file, the line and the cause."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from engine import paths
from engine.config.schema import Config
from engine.errors import UsageError

MAX_BYTES = 1_000_000

T = TypeVar("T")


def config_path() -> Path:
    return paths.config_dir() / "config.toml"


def load_config() -> Config:
    return load_toml(config_path(), Config)


def load_toml(path: Path, shape: type[T]) -> T:
    """A missing file counts as an empty one."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES:,} bytes. Is it the right file?")
        text = path.read_text("utf-8-sig")
        table = tomllib.loads(text)
    except FileNotFoundError:
        text, table = "", {}
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Fix that line.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError:
        from engine.config.diagnose import convert_or_explain

        return convert_or_explain(table, shape, path, text)
