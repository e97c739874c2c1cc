"""Where Claude Code keeps what belongs to no project."""

import sys
from collections.abc import Mapping
from pathlib import Path

from engine.extensions.files import home_folder

MANAGED = Path(  # an administrator's
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)


def claude_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or home_folder(environ) / ".claude").absolute()


def state_file(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or home_folder(environ), ".claude.json")
