"""From what the user typed to a command of the table."""

import os
import re

from engine.config.diagnose import near_miss
from engine.errors import TillerError
from engine.prompt.marks import plain
from engine.protocol.views import Catalog
from tui.commands.command import SlashCommand
from tui.commands.extras import BUILT_IN, all_commands, look_for
from tui.commands.frontend import Frontend, in_engine
from tui.commands.menus import Choice, Menu
from tui.completion import Completion

_COMMAND = re.compile(r"/(\S*)(?:(?<!/)\s+(.*))?", re.DOTALL)
_NAME = re.compile(r"[\w:-]+")
_NO_EXTRAS = Catalog()


def parse(text: str, catalog: Catalog = _NO_EXTRAS) -> tuple[str, str] | None:
    """A command's name and argument, or None for a message, such as "/etc/hosts is wrong"."""
    if not (match := _COMMAND.fullmatch(text.rstrip())):
        return None
    name = match[1].lower() or "help"
    if name not in all_commands(catalog) and (
        not _NAME.fullmatch(name) or os.path.exists(f"/{match[1]}")
    ):
        return None
    return name, match[2] or ""


async def run(ui: Frontend, name: str, argument: str = "") -> None:
    """Raises TillerError if the command cannot run, with its argument back in the prompt."""
    line = f"/{name} {argument}".strip()
    try:
        command = await _admit(ui, name, argument)
    except TillerError:
        if argument:
            ui.give_back(line)
        raise
    if command.mid_turn == "waits" and ui.session.busy:
        ui.say(f"/{name} will run when this turn ends.")
        if not await ui.session.turn_finished():
            return ui.give_back(line)
    argument = argument if command.takes_prompt else plain(argument)
    if not command.run:
        await in_engine(ui, command.name.removeprefix(BUILT_IN), argument)
    elif work := command.run(ui, argument):
        await work


async def _admit(ui: Frontend, name: str, argument: str) -> SlashCommand:
    if not (command := await look_for(ui.session, name)):
        guess = near_miss(name, all_commands(ui.session.catalog), cutoff=0.6)
        advice = f"Did you mean /{guess}?" if guess else "/help lists them."
        raise TillerError(f"There is no command /{name}. {advice}")
    if command.mid_turn == "refused" and ui.session.busy:
        stop = ui.keymap.label("cancel")
        raise TillerError(
            f"/{command.name} cannot run during a turn. Wait, or stop it with {stop}."
        )
    if command.needs_argument and not argument:
        raise TillerError(f"That needs more: /{command.usage}")
    if argument and not command.argument:
        raise TillerError(f"/{name} takes nothing after it.")
    return command


def complete(text: str, catalog: Catalog = _NO_EXTRAS) -> list[Completion]:
    """Ways to finish a prompt that begins with a slash. Each value is the whole prompt."""
    typed, space, argument = text[1:].lower().partition(" ")
    commands = all_commands(catalog)
    if space:
        values = commands[typed].completions if typed in commands else ()
        return [
            Completion(f"/{typed} {value}", value, "", True)
            for value in sorted(values, key=lambda value: value != argument)
            if argument in value
        ]
    found: dict[str, Completion] = {}
    names = [name for name in commands if typed in name]
    for name in sorted(names, key=lambda name: (name != typed, not name.startswith(typed))):
        command = commands[name]
        value = f"/{name} " if command.needs_argument else f"/{name}"
        label = f"/{name} {command.argument}".strip()
        completion = Completion(value, label, command.summary, not command.needs_argument)
        found.setdefault(command.name, completion)
    return list(found.values())


async def palette(ui: Frontend) -> None:
    commands = {each.name.lower(): each for each in all_commands(ui.session.catalog).values()}
    rows = [Choice(name, f"/{name}", command.summary) for name, command in commands.items()]
    if not (name := await ui.pick(Menu("Commands", rows, searchable=True))):
        return
    if commands[name].needs_argument:
        ui.give_back(f"/{name} ")
    else:
        await run(ui, name)
