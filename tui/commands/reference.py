"""What /help and /keys tell."""

from collections.abc import Iterable, Mapping

from engine.protocol.views import Report
from tui.commands.command import SlashCommand
from tui.keymap import Keymap

_MID_TURN_MARKS = {"works": "", "waits": " ¹", "refused": " ²"}
_ESSENTIALS = ("model", "mode", "diff", "rewind", "new", "resume", "keys", "quit")
_FIRST_KEYS = {
    "send": "sends, or steers a turn",
    "cancel": "stops it",
    "newline": "starts a new line",
    "cycle_mode": "changes the mode",
}


def command_help(commands: Iterable[SlashCommand], keymap: Keymap) -> Report:
    rank = {name: number for number, name in enumerate(_ESSENTIALS)}
    rows = [
        (f"/{each.usage}", each.summary + _MID_TURN_MARKS[each.mid_turn])
        for each in sorted(commands, key=lambda each: rank.get(each.name, len(rank)))
    ]
    keys = [f"{key} {does}." for name, does in _FIRST_KEYS.items() if (key := keymap.label(name))]
    intro = " ".join([*keys, "@ attaches a file, and ! runs a shell command."])
    hint = "During a turn, ¹ waits for its end and ² is refused."
    return Report(intro, rows, hint=hint, title="Help")


def key_help(keymap: Keymap, keybinds: Mapping[str, str]) -> Report:
    rows = [(", ".join(keymap.labels(name)), does, name) for name, does in keymap.offered.items()]
    rows += [(key.title(), line, "") for key, line in keymap.unclaimed(keybinds).items()]
    return Report(rows=rows, columns=("Key", "Does", "Name in [keys]"), title="Keys")
