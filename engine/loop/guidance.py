"""What the user says while a loop runs. It is kept until it has been in an iteration's prompt."""

from msgspec.structs import replace

from engine.log.files import new_id
from engine.log.loop_state import LoopState
from engine.loop.iteration import Iteration
from engine.protocol import commands as c
from engine.protocol.entries import LoopGuided
from engine.protocol.events import Steered
from engine.protocol.items import Attachment, QueuedMessage, QueueKind
from engine.session.session import Session
from engine.session.step import Refused
from engine.session.turn.messages import check_message


def add(
    session: Session,
    iteration: Iteration | None,
    kind: QueueKind,
    text: str,
    attachments: tuple[Attachment, ...] = (),
) -> None:
    check_message(text)
    if any(each.path is None for each in attachments):
        raise Refused("A loop takes text only. Save the attachment as a file, and name that.")
    _put(session, iteration, QueuedMessage(new_id(), kind, text))


def hurry(session: Session, loop: LoopState, iteration: Iteration) -> None:
    for message in [each for each in loop.guidance.values() if each.kind == "steer"]:
        session.record(LoopGuided(replace(message, urgent=True)))
    iteration.send(c.SteerNow())


def change(
    session: Session,
    loop: LoopState,
    iteration: Iteration | None,
    command: c.EditQueued | c.DropQueued,
) -> None:
    if not (message := loop.guidance.get(command.id)):
        raise Refused("That message has been sent already.")
    if iteration and message.kind == "steer":
        iteration.withdraw_steer(message.id)
    if isinstance(command, c.DropQueued):
        session.record(LoopGuided(replace(message, text="")))
        return
    session.step.audience.note_edit(command)
    if not command.held:
        text = message.text if command.text is None else command.text.strip()
        kind = command.kind or message.kind
        _put(session, iteration, replace(message, text=text, kind=kind, urgent=False))


def _put(session: Session, iteration: Iteration | None, message: QueuedMessage) -> None:
    session.record(LoopGuided(message))
    if message.kind == "steer" and message.text:
        running = iteration if iteration and not iteration.outcome else None
        if running:
            running.steer(message)
        session.emit(Steered(message.text, delivered=running is not None))
