"""`state.toml`: choices made in the app. `config.toml` is the user's and is never rewritten."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from engine import paths
from engine.errors import UsageError, cause_of


def choices_path() -> Path:
    return paths.data_dir() / "state.toml"


def load_choices() -> dict[str, Any]:
    path = choices_path()
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read {path}: {cause_of(error)}. Fix or delete that file."
        ) from None


@contextmanager
def editing_choices() -> Iterator[dict[str, Any]]:
    """The choices as they are now. No other instance writes until the changes are saved."""
    import tomli_w

    path = choices_path()
    with paths.locked(path.with_suffix(".lock")):
        yield (choices := load_choices())
        paths.write_private(path, tomli_w.dumps(choices).encode(), sync=True)


def save_choice(*keys: str, value: object) -> None:
    """Set one value, such as `save_choice("theme", value="nord")`. None removes it."""
    with editing_choices() as table:
        for key in keys[:-1]:
            table = table.setdefault(key, {})
        if value is None:
            table.pop(keys[-1], None)
        else:
            table[keys[-1]] = value
