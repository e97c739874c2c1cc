"""Where a set-up file comes from, which decides its names, variables and relative paths."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from engine.tools.workspace import Workspace

_VARIABLE = re.compile(r"\$\{([\w.]+)\}")


@dataclass(frozen=True)
class Origin:
    workspace: Workspace
    project: Path | None = None  # None for the user's own
    claude: bool = False  # the file is one that Claude Code reads
    plugin: str = ""
    plugin_root: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # a plugin's

    def named(self, name: str) -> str:
        return f"{self.plugin}:{name.removeprefix(f'{self.plugin}:')}" if self.plugin else name

    def fill(self, text: str) -> str:
        """Any other `${NAME}` stays as it is."""
        known = {"CLAUDE_PROJECT_DIR": str(self.project or self.workspace.cwd), **self.variables}
        return _VARIABLE.sub(lambda found: known.get(found[1], found[0]), text)
