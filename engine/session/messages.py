"""Commands that carry a message for the model."""

from msgspec.structs import replace

from engine.errors import TillerError
from engine.faults import explain
from engine.protocol import commands as c
from engine.protocol.base import tag_of
from engine.protocol.entries import ItemAdded
from engine.protocol.events import Refusal, Steered
from engine.protocol.items import Attachment, UserItem
from engine.session import models, queue, setup, starting
from engine.session.drafts import give_back, save_draft
from engine.session.session import Refused, Session

MAX_MESSAGE_CHARS = 10_000_000

Message = c.Submit | c.Steer | c.FollowUp


def check_message(text: str, attachments: tuple[Attachment, ...] = ()) -> None:
    if not text.strip() and not attachments:
        raise Refused("The message is empty.")
    if len(text) > MAX_MESSAGE_CHARS:
        raise Refused(
            f"The message is over {MAX_MESSAGE_CHARS:,} characters. "
            "Save it as a file and ask the model to read that."
        )


async def _read(session: Session, attachment: Attachment) -> Attachment:
    model = models.require_model(session)
    if attachment.path is not None:
        return await session.workspace.tools.attach(attachment, model.refuses)
    if attachment.data and (reason := model.refuses(attachment.media_type)):
        raise Refused(reason)
    return attachment


def _fetch_resources(session: Session, command: Message, client: int) -> bool:
    """True if a job must ask MCP servers first. It sends the message again, with their answers."""
    paths = [each.path for each in command.attachments if each.path]
    if not (mcp := session.workspace.mcp) or not (remote := set(filter(mcp.owns, paths))):
        return False

    async def fetch() -> Message:
        found = {path: await mcp.read_resource(path) for path in remote}
        attachments = tuple(found.get(each.path or "", each) for each in command.attachments)
        return replace(command, attachments=attachments)

    def refuse(error: Exception) -> None:
        session.fetches.pop(jobs, None)
        session.emit(Refusal(client, tag_of(command), explain(error), command.text))

    async def send_fetched(fetched: Message) -> None:
        del session.fetches[jobs]
        try:
            await send(session, fetched, client)
        except TillerError as error:
            refuse(error)

    session.fetches[jobs := session.new_jobs(refuse)] = command.text
    jobs.start(fetch, send_fetched)
    return True


def cancel_fetches(session: Session) -> None:
    for jobs, text in session.fetches.items():
        jobs.close()
        give_back(session, text)
    session.fetches.clear()


async def send(session: Session, command: Message, client: int) -> None:
    text = command.text
    check_message(text, command.attachments)
    if session.turn and isinstance(command, c.Submit) and command.attachments:
        raise Refused("A turn is running. Send attachments with `steer` or `follow_up`.")
    if command.attachments:
        await setup.load_now(session)
        if _fetch_resources(session, command, client):
            return
    attachments = tuple([await _read(session, each) for each in command.attachments])
    if not session.busy:
        starting.begin_turn(session, "user", [queue.user_item(text, None, attachments)], text)
    elif isinstance(command, c.FollowUp):
        queue.enqueue(session, "follow_up", text, attachments)
    else:
        queue.enqueue(session, "steer", text, attachments)
        session.emit(Steered(text, delivered=not session.compaction))
    session.auto_turns = 0
    if text.lstrip().startswith(session.draft.strip()):  # Not so for /review, or for a script.
        save_draft(session, "")


def prompt(session: Session, command: c.Prompt) -> None:
    text, tag = command.text, command.synthetic
    check_message(text)
    session.auto_turns = 0
    if session.busy:
        queue.enqueue(session, "follow_up", text, synthetic=tag, survives_cancel=True)
    else:
        starting.begin_turn(session, "user", [UserItem(text, tag)], text)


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


def submit_prepared(session: Session, command: c.SubmitPrepared) -> None:
    if session.busy:
        session.notice("Tiller is busy. Try that again when the turn is over.", "warning")
        return
    typed = [UserItem(command.user_text)] if command.user_text else []
    if not (items := [*command.messages, *typed]):
        raise Refused("The message is empty.")
    starting.begin_turn(session, "plugin_command", items, command.user_text)


def set_draft(session: Session, command: c.SetDraft) -> None:
    if command.text and not session.draft:
        models.warm(session)
    save_draft(session, command.text)
