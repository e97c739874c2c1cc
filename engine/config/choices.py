"""`state.toml`: choices made in the app. `config.toml` is the user's and is never rewritten."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from engine import paths
from engine.errors import UsageError


def choices_path() -> Path:
    return paths.data_dir() / "state.toml"


def load_choices() -> dict[str, Any]:
    path = choices_path()
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Fix or delete that file.") from None


def save_choice(*keys: str, value: object) -> None:
    """Set one value, such as `save_choice("theme", value="nord")`. None removes it."""
    change_choice(*keys, change=lambda _: value)


def change_choice(*keys: str, change: Callable[[Any], object]) -> None:
    """`change` gets the value as it is now, and no other instance writes until it is saved."""
    import tomli_w

    path = choices_path()
    with paths.locked(path.with_suffix(".lock")):
        table = choices = load_choices()
        for key in keys[:-1]:
            table = table.setdefault(key, {})
        if (value := change(table.get(keys[-1]))) is None:
            table.pop(keys[-1], None)
        else:
            table[keys[-1]] = value
        paths.write_private(path, tomli_w.dumps(choices).encode())
