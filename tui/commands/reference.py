"""What /help and /keys tell."""

from collections.abc import Iterable, Mapping

from engine.protocol.views import Report
from tui.commands.command import SlashCommand
from tui.keymap import Keymap

_MID_TURN_MARKS = {"works": "", "waits": " ¹", "refused": " ²"}


def command_help(commands: Iterable[SlashCommand], keymap: Keymap) -> Report:
    rows = [(f"/{each.usage}", each.summary + _MID_TURN_MARKS[each.mid_turn]) for each in commands]
    scrolls = "page_up" in keymap.offered and keymap.label("page_up")
    hint = (
        "During a turn, ¹ waits for its end and ² is refused. Begin with /model, /mode, /new and "
        f"/resume{f'; {scrolls} scrolls up' if scrolls else ''}. "
        "@ attaches a file, ! runs a shell command and /keys lists the keys."
    )
    return Report(rows=rows, columns=("Command", "Does"), hint=hint)


def key_help(keymap: Keymap, keybinds: Mapping[str, str]) -> Report:
    rows = [(", ".join(keymap.labels(name)), does, name) for name, does in keymap.offered.items()]
    rows += [(key.title(), line, "") for key, line in keymap.unclaimed(keybinds).items()]
    return Report(rows=rows, columns=("Key", "Does", "Name in [keys]"))
