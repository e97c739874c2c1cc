"""Writes the manual's references of commands, keys and config. With --check, only compares them."""

import re
import sys
from pathlib import Path

from config_reference import config_reference

from tui.commands import reference
from tui.commands.table import COMMANDS
from tui.keymap import Keymap
from tui.review.keys import BINDINGS

DOCS = Path(__file__).parent.parent / "docs"
TABLE = re.compile(r"(?<=<!-- scripts/reference.py writes this table -->\n\n)(?:\|.*\n)+")
REST = re.compile(r"(?<=<!-- scripts/reference.py writes the rest of this page -->\n\n).*", re.S)


def table(head: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
        for row in (head, ["---"] * len(head), *rows)
    )


def main() -> None:
    commands = [
        (f"`/{c.usage}`", c.summary, c.mid_turn, ", ".join(f"`/{alias}`" for alias in c.aliases))
        for c in COMMANDS
    ]
    keys = [(key, does, f"`{name}`") for key, does, name in reference.key_help(Keymap(), {}).rows]
    parts = {
        "commands.md": (TABLE, table(("Command", "Does", "During a turn", "Also"), commands)),
        "keys.md": (TABLE, table(("Key", "Does", "Name in `[keys]`"), keys)),
        "review.md": (TABLE, table(("Key", "Does"), [(b.label, b.does) for b in BINDINGS])),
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
