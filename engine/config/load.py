"""Reading TOML into typed sections, with errors that name the file, the line and the cause."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from engine import paths
from engine.config.files import BadFile, read_text
from engine.config.schema import Config
from engine.config.source import Source

T = TypeVar("T")

MAX_KEY_PARTS = 32  # tomllib's time and memory grow with the square of their number
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+"""


def config_path() -> Path:
    return paths.config_dir() / "config.toml"


def load_config() -> Config:
    return load_toml(config_path(), Config)


def load_toml(path: Path, shape: type[T]) -> T:
    source = read_toml(path)
    return converted(source.data, shape, source)


def converted(data: Any, shape: type[T], source: Source) -> T:
    try:
        return msgspec.convert(data, shape)
    except (ValueError, RecursionError):
        from engine.config.diagnose import convert_or_explain

        return convert_or_explain(data, shape, source)


def read_toml(path: Path) -> Source:
    """A missing file counts as an empty one."""
    text = _text(path)
    return Source(path, text, tomllib.loads, parse_toml(path, text))


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.count(".") >= MAX_KEY_PARTS and re.search(_KEY_PART * MAX_KEY_PARTS, line):
            problem = f"a key has over {MAX_KEY_PARTS} parts. Is it the right file?"
            raise BadFile(f"{path}, line {number}: {problem}")
    try:
        # With a line end after it, a mistake in the last line gets a number too.
        return tomllib.loads(f"{text}\n")
    except RecursionError:
        raise BadFile(f"{path} is not valid TOML: its values are nested too deeply.") from None
    except ValueError as error:
        raise BadFile(f"{path} is not valid TOML: {error}. Fix that line.") from None


def _text(path: Path) -> str:
    try:
        path.stat()
    except FileNotFoundError:
        return ""
    except OSError:
        pass  # reading it names the cause
    return read_text(path)
