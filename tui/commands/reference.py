"""The command and key tables as Markdown, for /help, /keys and the manual."""

import re
from collections.abc import Iterable, Mapping, Sequence

from engine.text import literal
from tui.commands.command import SlashCommand
from tui.keymap import Keymap

_MID_TURN_MARKS = {"works": "", "waits": " ¹", "refused": " ²"}


def help_text(commands: Iterable[SlashCommand], keymap: Keymap) -> str:
    rows = (
        (_code(f"/{each.usage}"), literal(each.summary) + _MID_TURN_MARKS[each.mid_turn])
        for each in commands
    )
    scrolls = "page_up" in keymap.offered and keymap.label("page_up")
    return (
        f"{_table(('Command', 'Does'), rows)}\n\n"
        "During a turn, ¹ waits for its end and ² is refused. "
        "Begin with `/model`, `/mode`, `/new` and `/resume`"
        f"{f'; {scrolls} scrolls up' if scrolls else ''}. "
        "`@` attaches a file, `!` runs a shell command and `/keys` lists the keys."
    )


def command_table(commands: Iterable[SlashCommand]) -> str:
    return _table(
        ("Command", "Does", "During a turn", "Also"),
        (
            (
                f"`/{each.usage}`",
                each.summary,
                each.mid_turn,
                ", ".join(f"`/{alias}`" for alias in each.aliases),
            )
            for each in commands
        ),
    )


def key_table(keymap: Keymap, keybinds: Mapping[str, str]) -> str:
    rows = [
        (", ".join(keymap.labels(name)), description, f"`{name}`")
        for name, description in keymap.offered.items()
    ]
    rows += [(key.title(), _code(line), "") for key, line in keymap.unclaimed(keybinds).items()]
    return _table(("Key", "Does", "Name in `[keys]`"), rows)


def _code(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())}`"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in row) + " |"
        for row in (head, ["---"] * len(head), *rows)
    )
