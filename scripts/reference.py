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
REST = re.compile(r"(?<=<!-- scripts/reference.py writes the rest of this page -->\n\n).*", re.S)


def table_of(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- scripts/reference.py writes the {name} -->\n\n)(?:\|.*\n)+")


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
    command_table = table(("Command", "Does", "During a turn", "Also"), commands)
    review_keys = [(b.label, b.does) for b in BINDINGS]
    parts = [
        ("commands.md", table_of("commands"), command_table),
        ("commands.md", table_of("keys"), table(("Key", "Does", "Name in `[keys]`"), keys)),
        ("review.md", table_of("keys"), table(("Key", "Does"), review_keys)),
        ("configuration.md", REST, config_reference()),
    ]
    for name, place, text in parts:
        page = (DOCS / name).read_text("utf-8")
        before, after = place.split(page)
        fresh = f"{before}{text}\n{after}"
        if "--check" not in sys.argv:
            (DOCS / name).write_text(fresh, "utf-8")
        elif fresh != page:
            sys.exit(f"docs/{name} is out of date. Run scripts/reference.py.")


if __name__ == "__main__":
    main()
