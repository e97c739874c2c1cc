"""Instruction files: `AGENTS.md`, or else `CLAUDE.md`."""

from dataclasses import dataclass
from pathlib import Path

MAX_CHARS = 100_000
_NAMES = ("agents.md", "claude.md")


@dataclass(frozen=True)
class Instructions:
    path: Path
    text: str


def instruction_file(folder: Path) -> Path | None:
    for name in _NAMES:
        any_case = "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in name)
        if found := sorted(path for path in folder.glob(any_case) if path.is_file()):
            return found[0]
    return None


def load_instructions(cwd: Path) -> tuple[list[Instructions], list[str]]:
    """The instructions that apply in a folder, and warnings for the user."""
    if not (path := instruction_file(cwd)):
        return [], []
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARS + 1)
    except UnicodeDecodeError:
        return [], [f"{path} is not UTF-8 text, so the model does not see it. Save it as UTF-8."]
    except OSError as error:
        return [], [f"Cannot read {path}, so the model does not see it: {error.strerror}."]
    warnings = []
    if len(text) > MAX_CHARS:
        warnings.append(f"The model sees only the first {MAX_CHARS:,} characters of {path}.")
    return [Instructions(path, text[:MAX_CHARS].strip())], warnings
