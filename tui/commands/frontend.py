"""What commands need of a front end."""

from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from engine.client.client import Client
from engine.prompt import mentions
from engine.prompt.marks import plain
from engine.protocol.items import Attachment
from engine.protocol.review import Changes, ReviewNotes
from engine.protocol.views import ContextReport, JobRow, PromptRequest, Report
from tui.commands.client import SessionClient
from tui.commands.menus import Choice, Menu
from tui.keymap import Keymap

Level = Literal["info", "warning", "error"]


GO_THERE = "\0"  # in place of an answer: the user wants to see the session that asks


class Origin(NamedTuple):
    """What it takes to judge a prompt that comes from another session."""

    title: str
    place: str
    asked: str  # the user's latest message there
    said: str  # the model's last words before it asked


class Frontend(Protocol):
    session: SessionClient
    keymap: Keymap
    reviewed: str  # the scope of the last review

    def say(self, text: str, level: Level = "info") -> None:
        """Add a note to the transcript. The model never sees it."""

    def give_back(self, text: str) -> None:
        """Put text in the prompt, keeping what is there."""

    async def pick(self, menu: Menu) -> str | None:
        """The chosen value, or None if the user backs out."""

    async def ask_for(self, origin: Origin, request: PromptRequest) -> str | None:
        """Put another session's prompt. None leaves it waiting."""

    def show_report(self, report: Report) -> None: ...

    async def show_diff(self, diff: str) -> None: ...

    async def review(self, session: Client, changes: Changes, notes: ReviewNotes) -> None:
        """The session may be another than the one shown."""

    async def show_context(self, report: ContextReport) -> None: ...

    async def show_child(self, title: str, session_id: str) -> None:
        """Show the transcript of a subagent, or of a loop's iteration."""

    async def show_jobs(self, rows: list[JobRow], first: int | None) -> None:
        """Show the jobs, or the one numbered `first`."""

    async def copy(self, text: str) -> str:
        """Says how that went, and returns those words."""

    async def edit_file(self, path: Path, line: int | None = None) -> None:
        """Open the user's editor and wait until it closes."""

    def last_reply(self) -> str: ...

    def theme_name(self) -> str: ...

    def use_theme(self, name: str) -> None: ...

    def toggle_todos(self) -> None: ...

    def toggle_mouse(self) -> None: ...

    def quit(self) -> None:
        """It asks first, if jobs are running."""


class Outgoing(NamedTuple):
    text: str
    attachments: tuple[Attachment, ...]


def message_in(written: str, ui: Frontend) -> Outgoing:
    """Also warns of mentions that attach nothing."""
    folder, resources = Path(ui.session.conversation.cwd), ui.session.catalog.resources
    if remark := mentions.remark_on_misses(written, folder, resources):
        ui.say(remark, "warning")
    return Outgoing(plain(written), mentions.attachments(written, folder, resources))


async def confirm(ui: Frontend, title: str, intro: str, *, yes: str) -> bool:
    return await ui.pick(Menu(title, [Choice("y", yes), Choice("n", "Cancel")], intro)) == "y"


async def in_engine(ui: Frontend, name: str, arg: str, files: tuple[Attachment, ...] = ()) -> None:
    """Run one of the session's commands, and show its answer."""
    result = await ui.session.run(name, arg, files)
    if result.kind == "unhandled":
        ui.say(result.text or "This session does not know that command.", "warning")
    elif result.report:
        ui.show_report(result.report)
    elif result.text:
        ui.say(result.text)


async def listed(ui: Frontend, name: str, arg: str) -> list[str]:
    """The names in the report of one of the session's commands."""
    found = (await ui.session.run(name, arg)).report or Report()
    return [row[0] for row in found.rows]
