"""What a written prompt is: a command, a shell line or a message. Every front end asks here."""

from pathlib import Path
from typing import NamedTuple

from engine.prompt import mentions
from engine.prompt.marks import plain
from engine.protocol.views import Catalog
from tui.plaintext import one_line


class Slash(NamedTuple):
    name: str
    argument: str  # as written


class Shell(NamedTuple):
    line: str
    private: bool


class SendPreview(NamedTuple):
    """What Enter would do besides sending text, for the prompt to show."""

    runs: Slash | Shell | None = None
    phrases: tuple[str, ...] = ()
    offer: str = ""  # what would change if pasted text were taken as typed


def command_in(written: str, catalog: Catalog) -> Slash | Shell | None:
    """None for a message."""
    if written.startswith("!"):
        line = written.removeprefix("!").removeprefix("!")
        return Shell(plain(line).strip(), private=written.startswith("!!"))
    if written.strip() == "?":
        return Slash("help", "")
    if written.startswith("/"):
        from tui.commands import dispatch

        if found := dispatch.parse(written, catalog):
            return Slash(*found)
    return None


def preview(written: str, folder: Path, catalog: Catalog, *, commands: bool = True) -> SendPreview:
    """`commands` is false for a queued message, which stays a message however it is edited."""
    runs = command_in(written, catalog) if commands else None
    if isinstance(runs, Shell):
        if runs.private:
            return SendPreview(runs, ("Shell", "the model will not see this"))
        return SendPreview(runs, ("Shell", "the model sees the output", "!! keeps it private"))
    phrases, offer, as_typed = [], "", plain(written)
    if runs:
        from tui.commands.extras import all_commands

        if not (command := all_commands(catalog).get(runs.name)):
            return SendPreview(runs)
        phrases.append(f"Runs /{runs.name}")
        if not command.takes_prompt:
            return SendPreview(runs, tuple(phrases))
    files = mentions.attachments(written, folder, catalog.resources)
    phrases.append(mentions.summary(files))
    if commands and not runs and command_in(as_typed, catalog):
        offer = "Sent as text · Ctrl+X makes it a command"
    elif as_typed != written:
        more = mentions.attachments(as_typed, folder, catalog.resources)
        offer = mentions.summary([each for each in more if each not in files], "Ctrl+X attaches")
    return SendPreview(runs, tuple(one_line(each) for each in phrases if each), one_line(offer))
