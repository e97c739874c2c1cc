"""Clients coming and going."""

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.views import SessionMeta, Snapshot
from engine.session import views
from engine.session.audience import Subscriber
from engine.session.session import Session
from engine.session.step import Refused
from engine.session.turn import interruptions


def attach(session: Session, command: c.Attach, sender: int) -> None:
    audience = session.step.audience
    if not (client := audience.known.get(sender)):
        raise Refused("Only a client can attach.")
    news = audience.attach(client, command)
    if command.mode != "observe":
        session.budget.lift()
    _send_snapshot(session, client)
    session.step.emit_all(news)


def detach(session: Session, client_id: int) -> None:
    audience, running = session.step.audience, session.running
    session.step.emit_all(audience.detach(client_id))
    if not audience.attached and running.driver and not running.driver.runs_detached:
        running.revoke_driver("the last client left")
        if running.turn:
            interruptions.cancel_turn(session, "driver revoked")


def resync(session: Session, command: c.Resync, sender: int) -> None:
    audience = session.step.audience
    if not (client := audience.attached.get(sender)):
        raise Refused("Only an attached client has a screen to resync.")
    if not (command.since_seq and audience.replay(client, command.since_seq)):
        _send_snapshot(session, client)


def _send_snapshot(session: Session, client: Subscriber) -> None:
    audience = session.step.audience
    whole = client.meta.history == "full"
    shown = len(session.state.history.transcript) if whole else client.meta.tail_items
    conversation = views.conversation(session)
    snapshot = Snapshot(
        meta=SessionMeta(session.log.id, conversation.cwd, bool(session.log.read_only)),
        view=conversation.view,
        conversation=conversation,
        streaming=session.running.turn is not None,
        replay=views.in_flight(session),
        pending_prompts=views.pending_prompts(session),
        clients={each.id: each.meta for each in audience.attached.values()},
        input_owner=audience.owner,
        display_tail=session.page(shown),
        draft=session.draft.text,
        catalog=session.setup.catalog,
        subagents=session.running.subagents.rows() if session.running.subagents else (),
    )
    session.emit(ev.Attached(client.id, snapshot))
