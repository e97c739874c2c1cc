"""Writes the manual's references of commands, keys and config. With --check, only compares them."""

import re
import sys
from pathlib import Path

from config_reference import config_reference

from tui.commands import reference
from tui.commands.table import COMMANDS
from tui.keymap import Keymap

DOCS = Path(__file__).parent.parent / "docs"
TABLE = re.compile(r"(?<=<!-- scripts/reference.py writes this table -->\n\n)(?:\|.*\n)+")
REST = re.compile(r"(?<=<!-- scripts/reference.py writes the rest of this page -->\n\n).*", re.S)


def main() -> None:
    parts = {
        "commands.md": (TABLE, reference.command_table(COMMANDS)),
        "keys.md": (TABLE, reference.key_table(Keymap(), {})),
        "configuration.md": (REST, config_reference()),
    }
    for name, (place, text) in parts.items():
        page = (DOCS / name).read_text("utf-8")
        before, after = place.split(page)
        fresh = f"{before}{text}\n{after}"
        if "--check" not in sys.argv:
            (DOCS / name).write_text(fresh, "utf-8")
        elif fresh != page:
            sys.exit(f"docs/{name} is out of date. Run scripts/reference.py.")


if __name__ == "__main__":
    main()
