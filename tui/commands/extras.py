"""Commands from the user's set-up: skills, Markdown commands, MCP prompts and plugins."""

from dataclasses import replace
from functools import partial

import msgspec

from engine.errors import TillerError
from engine.prompt.marks import plain
from engine.protocol.commands import DriverStart, FollowUp, PluginCommand, SubmitPrepared
from engine.protocol.queries import CatalogQuery, ExpandQuery
from engine.protocol.views import Catalog, ExtraCommand, Prepared
from tui.commands.client import SessionClient
from tui.commands.command import SlashCommand
from tui.commands.frontend import Frontend, message_in
from tui.commands.table import BY_NAME
from tui.plaintext import one_line

BUILT_IN = "tiller:"


class _PluginOutput(msgspec.Struct):
    status: int | None = None
    stdout: str = ""
    stderr: str = ""


def extra_commands(catalog: Catalog) -> dict[str, SlashCommand]:
    """By name in lower case."""
    return {each.name.lower(): _command(each) for each in catalog.commands}


def all_commands(catalog: Catalog) -> dict[str, SlashCommand]:
    """A built-in whose name the set-up has taken is `tiller:NAME`."""
    extras, found = extra_commands(catalog), {}
    for name, command in BY_NAME.items():
        usage = BUILT_IN + command.usage if command.name in extras else command.usage
        found[BUILT_IN + name if name in extras else name] = replace(command, usage=usage)
    aliases = {alias: command for command in extras.values() for alias in command.aliases}
    return found | extras | {name: each for name, each in aliases.items() if name not in found}


async def look_for(session: SessionClient, name: str) -> SlashCommand | None:
    """The set-up may still be loading, or its files may have changed."""
    if built_in := name.startswith(BUILT_IN) and BY_NAME.get(name.removeprefix(BUILT_IN)):
        return built_in

    def found() -> SlashCommand | None:
        return all_commands(session.catalog).get(name)

    # Only a built-in that would start a turn waits to learn whether the set-up has taken its name.
    if not (command := found()) or (command.takes_prompt and not session.catalog.loaded):
        await session.query(CatalogQuery(), Catalog)
    if name.startswith("mcp__"):
        await session.until(lambda: found() or not session.catalog.servers_starting)
    return found()


def _command(extra: ExtraCommand) -> SlashCommand:
    hint = one_line(extra.hint, 40) or "ARGS"
    return SlashCommand(
        f"{extra.name} {hint if hint.startswith('[') else f'[{hint}]'}",
        one_line(extra.description),
        partial(_run, extra),
        "works" if extra.kind == "plugin" else "waits",
        extra.aliases,
        values=lambda: extra.values,
        takes_prompt=extra.kind in ("prompt", "plugin_prompt"),
    )


async def _run(extra: ExtraCommand, ui: Frontend, argument: str) -> None:
    plugin, _, name = extra.name.partition(":")
    text = plain(argument)
    try:
        if extra.kind == "prompt":
            prepared = await ui.session.query(ExpandQuery(extra.name, text), Prepared)
            files = (*prepared.attachments, *(message_in(argument, ui).attachments or ()))
            ui.session.send(SubmitPrepared(prepared.messages, prepared.user_text, files))
        elif extra.kind == "interactive":
            ui.session.send(DriverStart(plugin, name, text))
        else:
            reply = await ui.session.request(lambda id: PluginCommand(id, plugin, name, text))
            _use_output(ui, extra, msgspec.convert(reply, _PluginOutput), argument)
    except TillerError:
        if argument:
            ui.give_back(f"/{extra.name} {argument}")
        raise


def _use_output(ui: Frontend, extra: ExtraCommand, output: _PluginOutput, argument: str) -> None:
    text = "\n".join(filter(None, (output.stdout.rstrip(), output.stderr.rstrip())))
    if output.status:
        ui.say(f"/{extra.name} ended with status {output.status}.\n{text}".rstrip(), "warning")
    elif extra.kind == "plugin_prompt":
        ui.session.send(FollowUp(output.stdout, message_in(argument, ui).attachments))
    else:
        ui.say(text or f"/{extra.name} printed nothing.")
