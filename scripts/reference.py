"""Writes the tables of docs/commands.md and docs/keys.md. With --check, only compares them."""

import re
import sys
from pathlib import Path

from tui.commands import reference
from tui.commands.table import COMMANDS
from tui.keymap import Keymap

DOCS = Path(__file__).parent.parent / "docs"
TABLE = re.compile(r"(?<=<!-- scripts/reference.py writes this table -->\n\n)(\|.*\n)+")


def main() -> None:
    tables = {
        "commands.md": reference.command_table(COMMANDS),
        "keys.md": reference.key_table(Keymap(), {}),
    }
    for name, table in tables.items():
        page = (DOCS / name).read_text("utf-8")
        before, _, after = TABLE.split(page)
        fresh = f"{before}{table}\n{after}"
        if "--check" not in sys.argv:
            (DOCS / name).write_text(fresh, "utf-8")
        elif fresh != page:
            sys.exit(f"docs/{name} is out of date. Run scripts/reference.py.")


if __name__ == "__main__":
    main()
