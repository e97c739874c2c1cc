"""Events from outside the conversation. They start only so many turns in a row."""

from engine.protocol.commands import ExtensionNotice, HostEvent, LoaderNotice
from engine.protocol.events import (
    AutoTurnCapReached,
    ExtensionNotification,
    External,
    LoaderProgress,
    OutsideText,
)
from engine.protocol.items import UserItem
from engine.session import queue, starting
from engine.session.messages import append_aside, check_message
from engine.session.session import Session


def deliver(session: Session, source: str, text: str, synthetic: str = "system_reminder") -> None:
    check_message(text)
    item = UserItem.from_outside(source, text, synthetic)
    cap = session.workspace.config.max_auto_turns
    if session.loop:
        session.loop.tell(source, text)
    elif session.busy:
        queue.enqueue(session, "steer", item.text, synthetic=synthetic)
    elif session.state.prompts:  # A plan waits for the user.
        append_aside(session, item)
    elif cap and session.auto_turns >= cap:
        append_aside(session, item)
        session.emit(AutoTurnCapReached(cap))
    else:
        starting.begin_turn(session, "event_auto", [item])
        session.auto_turns += 1
    session.emit(External(OutsideText(source, text)))


def republish(session: Session, command: HostEvent) -> None:
    match command.event:
        case ExtensionNotice(extension_id, method, params):
            session.emit(ExtensionNotification(extension_id, method, params))
        case LoaderNotice(progress):
            session.emit(LoaderProgress(progress))
