"""Clients coming and going, and who may do what."""

from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.views import SessionMeta, Snapshot
from engine.session import interruptions, views
from engine.session.clients import HOST, Audience
from engine.session.launch import Limits
from engine.session.session import Refused, Session

_FOR_ANYONE = (c.Attach, c.Detach, c.Resync, c.Query, c.Save, c.OutsideEvent)


def refusal(audience: Audience, command: c.Command, sender: int) -> str | None:
    """Why this sender may not send this command."""
    if sender == HOST:
        return None
    reloads = isinstance(command, c.Checkpoint) and command.reason == "reload"
    ends_for_host = isinstance(command, c.End) and command.reason != "client_quit"
    evicts = isinstance(command, c.Detach) and command.client not in (0, sender)
    if reloads or evicts or isinstance(command, c.Park | c.HostEvent):
        return "Only the host may do that."
    if sender not in audience.attached:
        return None if isinstance(command, c.Attach | c.Detach) else "Attach first."
    if isinstance(command, _FOR_ANYONE) or sender == audience.owner:
        return None
    if audience.attached[sender].mode == "observe":
        return "This client only observes. Attach with --takeover to type."
    if isinstance(command, c.Answer) or ends_for_host:
        return None
    return "Another client owns the input. Attach with --takeover to type here."


def attach(session: Session, command: c.Attach, sender: int) -> None:
    audience = session.desk.audience
    if not (client := audience.known.get(sender)):
        raise Refused("Only a client can attach.")
    client.meta, client.mode = command.client, command.mode
    joins, before = sender not in audience.attached, audience.owner
    audience.attached[sender] = client
    if command.mode == "takeover" or (command.mode == "mirror" and before is None):
        audience.owner = sender
    elif command.mode == "observe" and before == sender:
        audience.owner = _next_owner(audience)
    if (limits := session.limits).lifted_by_attaching and command.mode != "observe":
        own = None if limits.held_back is None else (limits.max_cost or 0) + limits.held_back
        session.limits = Limits(max_requests=limits.max_requests, max_cost=own)
    send_snapshot(session, sender)
    if joins and len(audience.attached) + len(audience.watchers) > 1:
        session.emit(ev.ClientJoined(sender, client.meta.kind))
    if audience.owner != before and len(audience.attached) + len(audience.watchers) > 1:
        session.emit(
            ev.InputOwnerChanged(before, audience.owner, "takeover" if before else "attach")
        )
    session.desk.events += session.desk.unheard
    session.desk.unheard.clear()


def detach(session: Session, client_id: int) -> None:
    audience = session.desk.audience
    if client_id not in audience.known:
        return
    audience.attached.pop(client_id, None)
    session.emit(ev.ClientLeft(client_id))
    if audience.owner == client_id:
        audience.owner = _next_owner(audience)
        session.emit(ev.InputOwnerChanged(client_id, audience.owner, "owner_detached"))
    if not audience.attached and session.driver and not session.driver.runs_detached:
        interruptions.revoke_driver(session, "the last client left")
        if session.turn:
            interruptions.cancel_turn(session, "driver revoked")


def _next_owner(audience: Audience) -> int | None:
    return next((each.id for each in audience.attached.values() if each.mode != "observe"), None)


def send_snapshot(session: Session, client_id: int) -> None:
    audience = session.desk.audience
    if not (client := audience.attached.get(client_id)):
        raise Refused("Only an attached client has a screen to resync.")
    whole = client.meta.history == "full"
    shown = len(session.state.history.transcript) if whole else client.meta.tail_items
    conversation = views.conversation(session)
    snapshot = Snapshot(
        meta=SessionMeta(session.log.id, conversation.cwd, bool(session.log.read_only)),
        view=conversation.view,
        conversation=conversation,
        streaming=session.turn is not None,
        replay=views.in_flight(session),
        pending_prompts=views.pending_prompts(session),
        clients={each.id: each.meta for each in audience.attached.values()},
        input_owner=audience.owner,
        display_tail=views.page(session, shown),
        draft=session.draft,
        catalog=session.catalog,
        subagents=session.subagents.rows() if session.subagents else (),
    )
    session.emit(ev.Attached(client_id, snapshot))
