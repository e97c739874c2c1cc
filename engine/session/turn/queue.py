"""Messages that wait: steers for the turn's next step, follow-ups for the next turn."""

from itertools import takewhile

from msgspec.structs import replace

from engine.log.files import new_id
from engine.prompt.returning import named_in
from engine.protocol.commands import DropQueued, EditQueued
from engine.protocol.entries import ItemAdded, MessageDropped, MessageQueued
from engine.protocol.items import Attachment, Image, QueuedMessage, QueueKind, UserItem
from engine.protocol.stream import SteeringDelivered
from engine.session.session import Session
from engine.session.step import Refused

MAX_QUEUED = 64


def user_item(text: str, synthetic: str | None, attachments: tuple[Attachment, ...]) -> UserItem:
    images = [each for each in attachments if each.media_type.startswith("image/")]
    return UserItem(
        text,
        synthetic,
        tuple(Image(each.media_type, each.data) for each in images),
        tuple(each for each in attachments if each not in images),
    )


def enqueue(
    session: Session,
    kind: QueueKind,
    text: str,
    attachments: tuple[Attachment, ...] = (),
    *,
    synthetic: str | None = None,
    survives_cancel: bool = False,
    id: str | None = None,
    command_lines: int = 1,
) -> None:
    if survives_cancel and sum(each.survives_cancel for each in session.state.queue) >= MAX_QUEUED:
        raise Refused(f"{MAX_QUEUED} prompts are queued. Send this one again once a turn is over.")
    message = QueuedMessage(id or new_id(), kind, text, attachments, synthetic, survives_cancel)
    session.record(MessageQueued(replace(message, command_lines=command_lines)))


def deliver(session: Session, message: QueuedMessage, *, as_steer: bool) -> None:
    tag = message.synthetic or ("steer" if as_steer else None)
    item = user_item(message.text, tag, message.attachments)
    session.record(ItemAdded(replace(item, command_lines=message.command_lines), message.id))
    if tag == "steer":
        session.stream(SteeringDelivered(message.text, message.id))


def due(session: Session) -> list[QueuedMessage]:
    """In the order of delivery, up to a message that is being edited."""
    waiting = sorted(session.state.queue, key=lambda each: each.kind != "steer")
    return list(takewhile(lambda each: each.id != session.step.audience.editing, waiting))


def due_steers(session: Session) -> list[QueuedMessage]:
    return [each for each in due(session) if each.kind == "steer"]


def deliver_steers(session: Session) -> None:
    for message in due_steers(session):
        deliver(session, message, as_steer=True)


def hurry_steers(session: Session) -> None:
    """With none waiting it does nothing: they may have been delivered a moment ago."""
    for message in list(session.state.queue):
        if message.kind == "steer" and not (message.synthetic or message.urgent):
            session.record(MessageQueued(replace(message, urgent=True)))


def return_undelivered(session: Session) -> None:
    """What the user typed goes back to the prompt. What Tiller itself held back is appended."""
    waiting = [each for each in session.state.queue if not each.survives_cancel]
    if typed := [each for each in waiting if not each.synthetic]:
        session.draft.give_back(*typed)
    for message in waiting:
        if message.synthetic:
            deliver(session, message, as_steer=False)
        else:
            session.record(MessageDropped(message.id))


def _find(session: Session, message_id: str) -> QueuedMessage:
    for message in session.state.queue:
        if message.id == message_id:
            return message
    raise Refused("That message has been sent already.")


def edit_queued(session: Session, command: EditQueued) -> None:
    """The command's attachments have been read."""
    message = _find(session, command.id)
    session.step.audience.note_edit(command)
    text = message.text if command.text is None else command.text
    was_named = named_in(message.text, message.attachments)
    named = named_in(text, was_named) if command.attachments is None else command.attachments
    attachments = (*(each for each in message.attachments if each not in was_named), *named)
    if not text.strip() and not attachments:
        session.record(MessageDropped(message.id))
        return
    kind = command.kind or message.kind
    position = None if command.position is None else max(command.position, 0)
    urgent = message.urgent and kind == "steer"
    edited = replace(message, text=text, kind=kind, attachments=attachments, urgent=urgent)
    if edited != message or position is not None:
        session.record(MessageQueued(edited, position))


def withdraw(session: Session, message_id: str) -> None:
    if any(each.id == message_id for each in session.state.queue):
        session.record(MessageDropped(message_id))


def drop_queued(session: Session, command: DropQueued) -> None:
    session.record(MessageDropped(_find(session, command.id).id))
