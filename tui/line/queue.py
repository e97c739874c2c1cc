"""Editing the messages that wait."""

from engine.prompt.returning import as_written
from engine.protocol.commands import DropQueued, EditQueued
from engine.protocol.items import QueueKind
from tui.commands.frontend import message_in
from tui.commands.menus import Choice, Menu
from tui.line.frontend import LineFrontend
from tui.line.status import QUEUE_KINDS


async def edit_queue(ui: LineFrontend) -> None:
    queue = {each.id: each for each in ui.session.conversation.queue}
    rows = [Choice(id, each.text, QUEUE_KINDS[each.kind]) for id, each in queue.items()]
    if not (id := await ui.pick(Menu("Change which queued message?", rows))):
        return
    other: QueueKind = "follow_up" if queue[id].kind == "steer" else "steer"
    ways = [
        Choice("edit", "Edit it"),
        Choice("switch", f"Make it a {QUEUE_KINDS[other]}"),
        Choice("first", "Move it to the front"),
        Choice("drop", "Drop it"),
    ]
    match await ui.pick(Menu("Do what with it?", ways)):
        case "edit":
            edit = EditQueued(id)
            ui.session.send(EditQueued(id, held=True))
            try:
                async with ui.floor:
                    before = as_written(queue[id].text, queue[id].attachments)
                    written = await ui.console.read("Edit: ", message=before)
                if written and written.strip():
                    text, files = message_in(written, ui)
                    edit = EditQueued(id, text=text, attachments=files)
            finally:
                ui.session.send(edit)
        case "switch":
            ui.session.send(EditQueued(id, kind=other))
        case "first":
            ui.session.send(EditQueued(id, position=0))
        case "drop":
            ui.session.send(DropQueued(id))
