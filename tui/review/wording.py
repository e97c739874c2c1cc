"""What both screens say of changes."""

from collections.abc import Sequence

from engine.protocol.review import ChangedFile


def counts(added: int | None, removed: int | None) -> str:
    return " ".join(f"{sign}{count:,}" for sign, count in (("+", added), ("-", removed)) if count)


def status(file: ChangedFile) -> str:
    words = {"modified": "", "added": "new", "deleted": "deleted"}
    return words.get(file.status, f"moved from {file.old_path}")


def totals(files: Sequence[ChangedFile]) -> tuple[int, int]:
    return sum(file.added or 0 for file in files), sum(file.removed or 0 for file in files)
