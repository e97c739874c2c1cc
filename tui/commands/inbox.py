"""`/inbox`: answer another session from this one."""

import asyncio
from pathlib import Path

from engine.host import visiting
from engine.protocol.entries import ItemAdded
from engine.protocol.items import AssistantItem, UserItem
from engine.protocol.views import PromptRequest, Snapshot, Status
from tui.chat.others import ENDED, state_of, title_of
from tui.commands import board, wording
from tui.commands.frontend import GO_THERE, Frontend, Origin
from tui.plaintext import one_line


async def open_next(ui: Frontend) -> None:
    """An ask comes before a task that has ended. One that was put off goes to the back."""
    here = ui.session.conversation.session_id
    others = [each for each in await ui.session.link.board() if each.session != here]
    put_off = ui.session.put_off
    if waiting := [each for each in others if each.pending_prompts]:
        await _answer(ui, min(waiting, key=lambda each: put_off.get(each.session, 0)))
    elif done := [each for each in others if state_of(each) in ENDED]:
        first = min(done, key=lambda each: put_off.get(each.session, 0))
        _put_off(ui, first)
        await board.finished(ui, first)
    else:
        ui.say("No other session needs you. /sessions lists them, and starts a task.")


async def _answer(ui: Frontend, status: Status) -> None:
    title = title_of(status, 40)
    async with visiting.visit(status.session) as guest:
        if not (request := next(iter(guest.snapshot.pending_prompts), None)):
            return ui.say(f"“{title}” has had its answer.")
        origin = _origin(status, guest.snapshot, ui.session.conversation.cwd)
        asking = asyncio.ensure_future(ui.ask_for(origin, request))
        closed = asyncio.ensure_future(guest.until(lambda: request.id not in guest.prompts))
        try:
            await asyncio.wait([asking, closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            answered = asking.done()
            asking.cancel()
            closed.cancel()
        if not answered:
            why = "has moved or ended" if guest.ended else "was answered elsewhere"
            return ui.say(f"“{title}” {why}.")
        if (value := asking.result()) is None:
            return _put_off(ui, status)
        if value != GO_THERE:
            await guest.answer(request.id, value)
            return ui.say(f"{_outcome(request, value)} “{title}”{_subject(request)}")
    await ui.session.go(status.session)


def _put_off(ui: Frontend, status: Status) -> None:
    ui.session.put_off[status.session] = max(ui.session.put_off.values(), default=0) + 1


def _outcome(request: PromptRequest, value: str) -> str:
    if not request.tool:
        return "Answered"
    return {"y": "Allowed for", "always": "Always allowed for"}.get(value, "Denied for")


def _subject(request: PromptRequest) -> str:
    return f": {one_line(request.command or request.prompt, 60)}" if request.tool else "."


def _origin(status: Status, snapshot: Snapshot, cwd: str) -> Origin:
    asked = said = ""
    for entry in snapshot.display_tail.entries:
        item = entry.payload.item if isinstance(entry.payload, ItemAdded) else None
        if isinstance(item, UserItem) and item.typed:
            asked, said = item.text, ""
        elif isinstance(item, AssistantItem) and item.text.strip():
            said = item.text
    place = wording.facts(status.branch, wording.elsewhere(status.cwd, cwd))
    place = place or Path(status.cwd).name * (status.cwd != cwd)  # It has no branch until it works.
    asked = one_line(asked, 400)
    # The end of a reply leads up to its call.
    said = one_line(said.strip().rpartition("\n\n")[2], 400)
    repeated = asked == title_of(status, 80) or snapshot.pending_prompts[0].plan is not None
    return Origin(title_of(status, 80), place, "" if repeated else asked, said)
