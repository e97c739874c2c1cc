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
from engine.session.session import Session
from engine.session.turn import queue, starting
from engine.session.turn.messages import append_aside, check_message


def deliver(session: Session, source: str, text: str, synthetic: str = "system_reminder") -> None:
    check_message(text)
    item = UserItem.from_outside(source, text, synthetic)
    cap = session.project.config.max_auto_turns
    if session.running.loop:
        session.running.loop.tell(source, text)
    elif session.running.busy:
        queue.enqueue(session, "steer", item.text, synthetic=synthetic)
    elif session.state.prompts:  # A plan waits for the user.
        append_aside(session, item)
    elif cap and session.budget.auto_turns >= cap:
        append_aside(session, item)
        session.emit(AutoTurnCapReached(cap))
    else:
        starting.begin_turn(session, "event_auto", [item])
        session.budget.count_turn(automatic=True)
    session.emit(External(OutsideText(source, text)))


def republish(session: Session, command: HostEvent) -> None:
    match command.event:
        case ExtensionNotice(extension_id, method, params):
            session.emit(ExtensionNotification(extension_id, method, params))
        case LoaderNotice(progress):
            session.emit(LoaderProgress(progress))
