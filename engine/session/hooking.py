"""The points in a turn at which hooks and instruction files have their say."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from engine.errors import TillerError
from engine.protocol.entries import BranchMoved
from engine.protocol.events import TranscriptReplaced
from engine.protocol.items import AssistantItem, ToolResultsItem, UserItem
from engine.session import context, interruptions, system_prompt, views
from engine.session.dialogs import is_yes, open_dialog
from engine.session.drafts import give_back
from engine.session.session import Session, Turn

if TYPE_CHECKING:
    from engine.extensions.hooks import PromptCheck

T = TypeVar("T")


def _hold(turn: Turn, work: Callable[[], Awaitable[T]], then: Callable[[T], None]) -> None:
    def done(result: T) -> None:
        turn.waiting = False
        then(result)

    turn.waiting = True
    turn.jobs.start(work, done)


def check_prompts(session: Session, turn: Turn) -> bool:
    """Put the next message that the model has yet to see to `user_prompt` hooks. True if so."""
    if session.parent or not (hooks := session.workspace.hooked("user_prompt")):
        return False
    history = session.state.history
    unseen = len(history.items)
    while unseen and isinstance(history.items[unseen - 1], UserItem):
        unseen -= 1
    for index, item in enumerate(history.items[unseen:], unseen):
        if (
            isinstance(item, UserItem)
            and item.typed
            and history.origins[index].id not in turn.vetted
        ):
            turn.vetted.add(history.origins[index].id)
            _hold(
                turn, partial(hooks.user_prompt, item.text), partial(_checked, session, turn, index)
            )
            return True
    return False


def _checked(session: Session, turn: Turn, index: int, check: "PromptCheck") -> None:
    def answered(value: str | None) -> None:
        turn.waiting = False
        if not is_yes(value):
            _withdraw(session, index, "That message was not sent.")
            return
        if hooks := session.workspace.hooks:
            hooks.excuse_failed()
        _checked(session, turn, index, replace(check, unchecked=None))

    if check.block:
        _withdraw(session, index, f"A hook blocked that message: {check.block}")
    elif check.unchecked and session.launch.interactive:
        turn.waiting = True
        text = f"{check.unchecked}\n\nA yes also holds for this session's later messages."
        open_dialog(session, "hook", "Send the message unchecked?", text, answered)
    elif check.unchecked:
        why = f"{check.unchecked} Mend or remove the hook."
        _withdraw(session, index, f"That message was not sent, since it was not checked. {why}")
    elif check.context:
        session.record(context.reminder(check.context))


def _withdraw(session: Session, index: int, why: str) -> None:
    withdrawn = [i for i in session.state.history.items[index:] if isinstance(i, UserItem)]
    give_back(session, *(item for item in withdrawn if item.typed))
    session.record(BranchMoved(index))
    session.emit(TranscriptReplaced(views.page(session)))
    interruptions.fail_turn(session, TillerError(why))


def check_stop(session: Session, turn: Turn, extend: Callable[[str], None]) -> bool:
    """Ask `stop` hooks, once per reply, whether the turn may end. True if they are being asked."""
    reply_id = session.last_item_id
    if session.parent or reply_id in turn.vetted or not (hooks := session.workspace.hooked("stop")):
        return False
    turn.vetted.add(reply_id)
    ask = partial(hooks.stop, "success", again=turn.extensions > 0)
    _hold(turn, ask, lambda reason: extend(reason) if reason else None)
    return True


def add_reminders(session: Session) -> None:
    """What `session_start` hooks said, and the instructions of subfolders just touched."""
    items, workspace = session.state.history.items, session.workspace
    touched: list[Path] = []
    if isinstance(items[-1], ToolResultsItem) and isinstance(reply := items[-2], AssistantItem):
        touched = [path for call in reply.calls for path in workspace.tools.touched(call)]
    if session.greeting:
        session.record(context.reminder(session.greeting))
        session.greeting = None
    for path in touched:
        _add_subfolder_instructions(session, path)


def _add_subfolder_instructions(session: Session, path: Path) -> None:
    from engine.extensions.instructions import subfolder_instructions
    from engine.session.imports import bounds_of

    cwd, environ = session.workspace.cwd, session.launch.environ
    found, warnings = subfolder_instructions(cwd, path, (), environ, bounds_of(session))
    for warning in warnings:
        session.warn_once(warning)
    for text in map(session.workspace.tools.masker.mask, map(system_prompt.section, found)):
        if (
            added := context.reminder(text, "subdir_instructions")
        ).item not in session.state.history.items:
            session.record(added)
