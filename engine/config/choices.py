"""`state.toml`: choices made in the app. `config.toml` is the user's and is never rewritten."""

import tomllib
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
    import tomli_w
    from filelock import FileLock

    path = choices_path()
    with FileLock(paths.make_private(path.parent) / "state.lock", mode=0o600):
        table = choices = load_choices()
        for key in keys[:-1]:
            table = table.setdefault(key, {})
        if value is None:
            table.pop(keys[-1], None)
        else:
            table[keys[-1]] = value
        paths.write_private(path, tomli_w.dumps(choices).encode())
