"""Commands that carry a message for the model."""

from msgspec.structs import replace

from engine.errors import TillerError
from engine.faults import explain
from engine.prompt.marks import plain
from engine.prompt.returning import as_written
from engine.protocol import commands as c
from engine.protocol.base import tag_of
from engine.protocol.entries import ItemAdded
from engine.protocol.events import Refusal, Steered
from engine.protocol.items import Attachment, UserItem
from engine.session import models, queue, setup, starting
from engine.session.drafts import give_back, save_draft
from engine.session.session import Refused, Session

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
    if not isinstance(command, Message | c.Interject) or not (message := _carried(command)).text:
        return refused
    written = as_written(message.text, message.attachments)
    marked = None if written == message.text else written
    return replace(refused, text=message.text, written=marked)


def _carried(command: Message | c.Interject) -> UserItem:
    text = command.user_text if isinstance(command, c.SubmitPrepared) else command.text
    attachments = None if isinstance(command, c.Interject) else command.attachments
    return UserItem(text or "", attachments=attachments or ())


async def read_attachment(session: Session, attachment: Attachment) -> Attachment:
    """Only a job may ask for an MCP resource, as that waits for a server."""
    model, mcp = models.require_model(session), session.workspace.mcp
    if attachment.path and mcp and mcp.owns(attachment.path):
        return await mcp.read_resource(attachment.path)
    if attachment.path is not None:
        return await session.workspace.tools.attach(attachment, model.refuses)
    if attachment.data and (reason := model.refuses(attachment.media_type)):
        raise Refused(reason)
    return attachment


def _fetch_resources(session: Session, command: Message, client: int) -> bool:
    """True if a job must ask MCP servers first. It sends the message again, with their answers."""
    wanted, mcp = command.attachments or (), session.workspace.mcp
    if not (remote := {each for each in wanted if each.path and mcp and mcp.owns(each.path)}):
        return False

    async def fetch() -> Message:
        found = {each: await read_attachment(session, each) for each in remote}
        return replace(command, attachments=tuple(found.get(each, each) for each in wanted))

    def refuse(error: Exception) -> None:
        session.fetches.pop(jobs, None)
        if isinstance(command, c.EditQueued):
            queue.withdraw(session, command.id)
        session.emit(refusal(client, command, TillerError(explain(error))))

    async def send_fetched(fetched: Message) -> None:
        del session.fetches[jobs]
        try:
            await send(session, fetched, client)
        except TillerError as error:
            refuse(error)

    session.fetches[jobs := session.new_jobs(refuse)] = _carried(command)
    jobs.start(fetch, send_fetched)
    return True


def cancel_fetches(session: Session) -> None:
    for jobs, message in session.fetches.items():
        jobs.close()
        give_back(session, message)
    session.fetches.clear()


async def send(session: Session, command: Message, client: int) -> None:
    if not isinstance(command, c.SubmitPrepared | c.EditQueued):
        check_message(command.text, command.attachments)
    if session.turn and isinstance(command, c.Submit) and command.attachments:
        raise Refused("A turn is running. Send attachments with `steer` or `follow_up`.")
    if command.attachments:
        if isinstance(command, c.EditQueued):  # The old files go now, however the reading ends.
            queue.edit_queued(session, replace(command, attachments=()))
        await setup.load_now(session)
        if _fetch_resources(session, command, client):
            return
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
    try:
        read = [await read_attachment(session, each) for each in command.attachments or ()]
    except TillerError:
        if isinstance(command, c.EditQueued):  # The refusal puts it in the prompt.
            queue.withdraw(session, command.id)
        raise
    return replace(command, attachments=tuple(read))


def _submit(session: Session, command: c.Submit | c.Steer | c.FollowUp) -> None:
    text, attachments = command.text, command.attachments
    if not session.busy:
        starting.begin_turn(session, "user", [queue.user_item(text, None, attachments)], text)
    elif isinstance(command, c.FollowUp):
        queue.enqueue(session, "follow_up", text, attachments)
    else:
        queue.enqueue(session, "steer", text, attachments)
        session.emit(Steered(text, delivered=not session.compaction))
    session.auto_turns = 0
    if text.lstrip().startswith(plain(session.draft).strip()):  # Not so for /review, or a script.
        save_draft(session, "")


def _prompt(session: Session, command: c.Prompt) -> None:
    text, tag, attachments = command.text, command.synthetic, command.attachments
    if session.busy:
        queue.enqueue(session, "follow_up", text, attachments, synthetic=tag, survives_cancel=True)
    else:
        starting.begin_turn(session, "user", [queue.user_item(text, tag, attachments)], text)
    session.auto_turns = 0


def interject(session: Session, command: c.Interject) -> None:
    check_message(command.text)
    if session.turn:
        queue.enqueue(session, "steer", command.text)
        session.emit(Steered(command.text, delivered=not session.compaction))
    else:
        append_aside(session, UserItem(command.text, "steer"))


def append_aside(session: Session, item: UserItem) -> None:
    """Add to the history as soon as that splits nothing, and start no turn for it."""
    if session.turn:
        queue.enqueue(session, "steer", item.text, synthetic=item.synthetic)
    else:
        if not session.state.prompts:  # An open plan stays open.
            starting.make_ready(session)
        session.record(ItemAdded(item))


def _submit_prepared(session: Session, command: c.SubmitPrepared) -> None:
    if session.busy:
        session.notice("Tiller is busy. Try that again when the turn is over.", "warning")
        return
    item = queue.user_item(command.user_text or "", None, command.attachments)
    typed = [item] if command.user_text or command.attachments else []
    if not (items := [*command.messages, *typed]):
        raise Refused("The message is empty.")
    starting.begin_turn(session, "plugin_command", items, command.user_text)


def set_draft(session: Session, command: c.SetDraft) -> None:
    if command.text and not session.draft:
        models.warm(session)
    save_draft(session, command.text)
