"""Commands from the user's set-up: skills, Markdown commands, MCP prompts and plugins."""

from contextlib import suppress
from functools import partial

import msgspec

from engine.errors import TillerError
from engine.prompt.marks import plain
from engine.protocol.commands import DriverStart, FollowUp, PluginCommand, SubmitPrepared
from engine.protocol.queries import ExpandQuery
from engine.protocol.views import Catalog, ExtraCommand, Prepared
from tui.commands.client import SessionClient
from tui.commands.command import SlashCommand
from tui.commands.frontend import Frontend, message_in
from tui.commands.table import BY_NAME
from tui.plaintext import one_line


class _PluginOutput(msgspec.Struct):
    status: int | None = None
    stdout: str = ""
    stderr: str = ""


def extra_commands(catalog: Catalog) -> dict[str, SlashCommand]:
    """By name in lower case. Built-in names win."""
    named = {each.name.lower(): each for each in catalog.commands}
    return {name: _command(each) for name, each in named.items() if name not in BY_NAME}


async def look_for(session: SessionClient, name: str, argument: str) -> SlashCommand | None:
    """A command that the catalog lacks, perhaps only because the set-up is still loading."""
    while not (command := extra_commands(session.catalog).get(name)):
        seen = session.catalog
        with suppress(TillerError):
            prepared = await session.query(ExpandQuery(name, argument), Prepared)
            return SlashCommand(
                f"{name} [ARGS]", "", partial(_submit, prepared), "waits", takes_prompt=True
            )
        may_come = not seen.loaded or (seen.servers_starting and name.startswith("mcp__"))
        if session.ended or not may_come:
            break
        await session.until(lambda: session.catalog is not seen)  # noqa: B023 - it is awaited here
    return command


def _command(extra: ExtraCommand) -> SlashCommand:
    hint = one_line(extra.hint, 40) or "ARGS"
    return SlashCommand(
        f"{extra.name} {hint if hint.startswith('[') else f'[{hint}]'}",
        one_line(extra.description),
        partial(_run, extra),
        "works" if extra.kind == "plugin" else "waits",
        values=lambda: extra.values,
        takes_prompt=extra.kind in ("prompt", "plugin_prompt"),
    )


async def _run(extra: ExtraCommand, ui: Frontend, argument: str) -> None:
    plugin, _, name = extra.name.partition(":")
    text = plain(argument)
    try:
        if extra.kind == "prompt":
            prepared = await ui.session.query(ExpandQuery(extra.name, text), Prepared)
            await _submit(prepared, ui, argument)
        elif extra.kind == "interactive":
            ui.session.send(DriverStart(plugin, name, text))
        else:
            reply = await ui.session.request(lambda id: PluginCommand(id, plugin, name, text))
            _use_output(ui, extra, msgspec.convert(reply, _PluginOutput), argument)
    except TillerError:
        if argument:
            ui.give_back(f"/{extra.name} {argument}")
        raise


async def _submit(prepared: Prepared, ui: Frontend, argument: str) -> None:
    files = message_in(argument, ui).attachments
    ui.session.send(SubmitPrepared(prepared.messages, prepared.user_text, files))


def _use_output(ui: Frontend, extra: ExtraCommand, output: _PluginOutput, argument: str) -> None:
    text = "\n".join(filter(None, (output.stdout.rstrip(), output.stderr.rstrip())))
    if output.status:
        ui.say(f"/{extra.name} ended with status {output.status}.\n{text}".rstrip(), "warning")
    elif extra.kind == "plugin_prompt":
        ui.session.send(FollowUp(output.stdout, message_in(argument, ui).attachments))
    else:
        ui.say(text or f"/{extra.name} printed nothing.")
