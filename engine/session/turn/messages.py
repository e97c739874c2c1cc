"""Commands that carry a message for the model."""

from msgspec.structs import replace

from engine.errors import TillerError
from engine.prompt.marks import plain
from engine.prompt.returning import as_written
from engine.protocol import commands as c
from engine.protocol.base import tag_of
from engine.protocol.entries import ItemAdded
from engine.protocol.events import Refusal, Steered
from engine.protocol.items import Attachment, UserItem
from engine.session.history import context
from engine.session.session import Session
from engine.session.step import Elsewhere, Refused
from engine.session.turn import queue, starting

MAX_MESSAGE_CHARS = 10_000_000

Message = c.Submit | c.Steer | c.FollowUp | c.Prompt | c.SubmitPrepared | c.EditQueued


def check_message(text: str, attachments: tuple[Attachment, ...] = ()) -> None:
    if not text.strip() and not attachments:
        raise Refused("The message is empty.")
    if len(text) > MAX_MESSAGE_CHARS:
        raise Refused(
            f"The message is over {MAX_MESSAGE_CHARS:,} characters. "
            "Save it as a file and ask the model to read that."
        )


def refusal(client: int, command: c.Command, error: TillerError) -> Refusal:
    """With the message that the command carried, to put back in the prompt."""
    refused = Refusal(client, tag_of(command), str(error), id=command.id, code=error.code)
    if not (message := carried(command)).text:
        return refused
    written = as_written(message.text, message.attachments)
    marked = None if written == message.text else written
    return replace(refused, text=message.text, written=marked)


def carried(command: c.Command) -> UserItem:
    if not isinstance(command, Message | c.Interject):
        return UserItem("")
    text = command.user_text if isinstance(command, c.SubmitPrepared) else command.text
    attachments = None if isinstance(command, c.Interject) else command.attachments
    return UserItem(text or "", attachments=attachments or ())


async def read_attachment(session: Session, attachment: Attachment) -> Attachment:
    """For a job."""
    model, mcp = session.models.current, session.project.mcp
    assert model
    if attachment.path and mcp and mcp.owns(attachment.path):
        return await mcp.read_resource(attachment.path)
    if attachment.path is not None:
        return await session.project.tools.attach(attachment, model.refuses)
    if attachment.data and (reason := model.refuses(attachment.media_type)):
        raise Refused(reason)
    return attachment


async def send(session: Session, command: Message) -> None:
    if not isinstance(command, c.SubmitPrepared | c.EditQueued):
        check_message(command.text, command.attachments)
    if session.running.turn and isinstance(command, c.Submit) and command.attachments:
        raise Refused("A turn is running. Send attachments with `steer` or `follow_up`.")
    if command.attachments:
        if isinstance(command, c.EditQueued):  # The old files go now, however the reading ends.
            queue.edit_queued(session, replace(command, attachments=(), held=True))
        command = await _with_files_read(session, command)
    match command:
        case c.EditQueued():
            queue.edit_queued(session, command)
        case c.SubmitPrepared():
            _submit_prepared(session, command)
        case c.Prompt():
            _prompt(session, command)
        case _:
            _submit(session, command)


async def _with_files_read(session: Session, command: Message) -> Message:
    session.models.require()

    async def read_all() -> list[Attachment]:
        await session.setup.at_hand()
        return [await read_attachment(session, each) for each in command.attachments or ()]

    mcp, paths = session.project.mcp, (each.path for each in command.attachments or ())
    remote = any(path and mcp and mcp.owns(path) for path in paths)
    try:
        read = await Elsewhere(read_all, on_cancel="refuse", may_take_minutes=remote)
    except TillerError:
        if isinstance(command, c.EditQueued):  # The refusal puts it in the prompt.
            queue.withdraw(session, command.id)
        raise
    return replace(command, attachments=tuple(read))


def _submit(session: Session, command: c.Submit | c.Steer | c.FollowUp) -> None:
    text, attachments = command.text, command.attachments
    if not session.running.busy:
        starting.begin_turn(session, "user", [queue.user_item(text, None, attachments)], text)
    elif isinstance(command, c.FollowUp):
        queue.enqueue(session, "follow_up", text, attachments)
    else:
        queue.enqueue(session, "steer", text, attachments)
        session.emit(Steered(text, delivered=not session.running.summary))
    session.budget.count_turn(automatic=False)
    if text.lstrip().startswith(
        plain(session.draft.text).strip()
    ):  # Not so for /review, or a script.
        session.draft.save("")


def _prompt(session: Session, command: c.Prompt) -> None:
    text, tag, attachments = command.text, command.synthetic, command.attachments
    if session.running.busy:
        queue.enqueue(session, "follow_up", text, attachments, synthetic=tag, survives_cancel=True)
    else:
        starting.begin_turn(session, "user", [queue.user_item(text, tag, attachments)], text)
    session.budget.count_turn(automatic=False)


def interject(session: Session, command: c.Interject) -> None:
    check_message(command.text)
    if (turn := session.running.turn) or command.message_id:
        queue.enqueue(session, "steer", command.text, id=command.message_id)
        session.emit(Steered(command.text, delivered=bool(turn and not session.running.summary)))
    else:
        append_aside(session, UserItem(command.text, "steer"))


def append_aside(session: Session, item: UserItem) -> None:
    """Add to the history as soon as that splits nothing, and start no turn for it."""
    if session.running.turn or "rewind" in session.running.now:
        lines = item.command_lines
        queue.enqueue(session, "steer", item.text, synthetic=item.synthetic, command_lines=lines)
    else:
        if not session.state.prompts:  # An open plan stays open.
            starting.make_ready(session)
        session.record(ItemAdded(item))


def _submit_prepared(session: Session, command: c.SubmitPrepared) -> None:
    if session.running.busy:
        session.notice("Tiller is busy. Try that again when the turn is over.", "warning")
        return
    item = queue.user_item(command.user_text or "", None, command.attachments)
    typed = [item] if command.user_text or command.attachments else []
    if not (items := [*command.messages, *typed]):
        raise Refused("The message is empty.")
    starting.begin_turn(session, "plugin_command", items, command.user_text)


def set_draft(session: Session, command: c.SetDraft) -> None:
    if command.text and not session.draft.text:
        context.warm(session)
        if command.text.startswith("/"):  # so that a new command is among the completions
            session.jobs.start(session.setup.reread)
    session.draft.save(command.text)
