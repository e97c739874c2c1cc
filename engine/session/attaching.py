"""Bringing a client up to date."""

from engine.protocol.events import Attached
from engine.protocol.views import SessionMeta, Snapshot
from engine.session import views
from engine.session.clients import Client
from engine.session.session import Session


def attach(session: Session, client: Client) -> None:
    session.desk.clients[client.id] = client
    send_snapshot(session, client.id)


def send_snapshot(session: Session, client_id: int) -> None:
    clients = session.desk.clients
    meta = clients[client_id].meta
    shown = len(session.state.history.transcript) if meta.history == "full" else meta.tail_items
    conversation = views.conversation(session)
    snapshot = Snapshot(
        meta=SessionMeta(session.log.id, conversation.cwd, bool(session.log.read_only)),
        view=conversation.view,
        conversation=conversation,
        streaming=session.turn is not None,
        replay=views.in_flight(session),
        pending_prompts=views.pending_prompts(session),
        clients={each.id: each.meta for each in clients.values()},
        input_owner=min(clients),
        display_tail=views.page(session, shown),
        draft=session.draft,
    )
    session.emit(Attached(client_id, snapshot))
