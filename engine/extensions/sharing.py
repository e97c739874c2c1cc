"""Which files a project shares with everyone, so that even an untrusted one may send them."""

import re
from collections.abc import Mapping
from pathlib import Path

from engine.masking.files import may_hold_secrets
from engine.repository import is_tracked
from engine.tools.walk import is_ignored

_INSTRUCTIONS = re.compile(r"(agents|claude|claude\.local)\.md", re.I)
_DOCUMENT = re.compile(r".+\.(md|mdx|markdown|rst)|readme(\.txt)?|package\.json", re.I)


def why_private(target: Path, root: Path, environ: Mapping[str, str]) -> str | None:
    """Both paths are free of links. Blocking."""
    if not target.is_relative_to(root):
        return "it is outside the project"
    # An archive's index can claim to track a file that the user has yet to fill in.
    if may_hold_secrets(target.name) or ".git" in target.relative_to(root).parts:
        return "it may hold secrets"
    if _INSTRUCTIONS.fullmatch(target.name):
        return None
    if _DOCUMENT.fullmatch(target.name) and not is_ignored(target, root):
        return None
    return None if is_tracked(target, root, environ) else "git does not track it"
