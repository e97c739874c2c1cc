"""Who is attached, who owns input, and each client's bounded view of the events."""

from collections import deque
from collections.abc import Iterable
from itertools import count

from msgspec.structs import replace

from engine.client.queue import EventQueue
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.items import QueuedMessage
from engine.protocol.views import AttachMode, ClientMeta

BUFFERED_EVENTS = 1024
HELD_EVENTS = 4096  # of the latest turn, for a client that has missed them
HOST = 0  # the sender of commands that come from no client
_FOR_ANYONE = (c.Attach, c.Detach, c.Resync, c.Query, c.Save, c.OutsideEvent)


class Subscriber(EventQueue):
    """The session's end of a client. A slow one loses events, and never holds up the rest."""

    def __init__(self, client_id: int) -> None:
        super().__init__(BUFFERED_EVENTS)
        self.id = client_id
        self.meta = ClientMeta("server")
        self.mode: AttachMode = "observe"
        self._lagging = False

    @property
    def is_editor(self) -> bool:
        """It may send beside the input's owner, so it leaves that role to a terminal."""
        return self.meta.kind == "editor"

    def deliver(self, envelope: ev.Envelope) -> None:
        """Once it has missed one it gets only answers, until it has caught up by `resync`."""
        event = envelope.event
        if isinstance(event, ev.Attached):
            self._lagging = False
        elif self._is_last(event):
            self.close()
        elif not self._answers(event):
            if self._lagging:
                self._count_dropped()
                return
            if self.full:
                self._lagging, envelope = True, replace(envelope, event=ev.Lagged(1))
        self.put(envelope)

    def replay(self, missed: list[ev.Envelope]) -> None:
        """Its answers reached it in any case."""
        self._lagging = False
        for each in missed:
            if not self._answers(each.event):
                self.put(each)

    def _answers(self, event: ev.Event) -> bool:
        if isinstance(event, ev.QueryResult | ev.Refusal):
            return event.client == self.id
        return isinstance(event, ev.CommandDone | ev.SettingChanged | ev.Resumed)

    def _is_last(self, event: ev.Event) -> bool:
        left = isinstance(event, ev.ClientLeft) and event.client == self.id
        return left or isinstance(event, ev.Ended)


class Audience:
    def __init__(self) -> None:
        self.known: dict[int, Subscriber] = {}  # connected, whether or not attached yet
        self.attached: dict[int, Subscriber] = {}  # oldest first
        self.owner: int | None = None
        self.editing: str | None = None  # the queued message that the owner has open
        self.warm = False  # the session stays awake without them
        self.unread = False  # a turn has ended with nobody there, and nobody has come since
        self.unheard: list[ev.Event] = []  # for the next client that attaches
        self._held: deque[ev.Envelope] = deque(maxlen=HELD_EVENTS)
        self._ids = count(1)

    def connect(self) -> Subscriber:
        client = Subscriber(next(self._ids))
        return self.known.setdefault(client.id, client)

    def keep_warm(self, on: bool) -> None:
        self.warm = on

    def note_edit(self, edit: c.EditQueued) -> None:
        self.editing = edit.id if edit.held else None

    def note_queue(self, queue: Iterable[QueuedMessage]) -> None:
        """An editor closes by itself when its message leaves the screen."""
        self.editing = next((each.id for each in queue if each.id == self.editing), None)

    def hold(self, events: Iterable[ev.Event]) -> None:
        self.unheard += events

    def refusal(self, command: c.Command, sender: int) -> str | None:
        """Why this sender may not send this command."""
        if sender == HOST:
            return None
        reloads = isinstance(command, c.Checkpoint) and command.reason == "reload"
        ends_for_host = isinstance(command, c.End) and command.reason != "client_quit"
        evicts = isinstance(command, c.Detach) and command.client not in (0, sender)
        if reloads or evicts or isinstance(command, c.Park | c.HostEvent):
            return "Only the host may do that."
        if sender not in self.attached:
            return None if isinstance(command, c.Attach | c.Detach) else "Attach first."
        if isinstance(command, _FOR_ANYONE) or sender == self.owner:
            return None
        if self.attached[sender].mode == "observe":
            return "This client only observes. Attach with --takeover to type."
        if isinstance(command, c.Answer) or ends_for_host or self.attached[sender].is_editor:
            return None
        return "Another client owns the input. Attach with --takeover to type here."

    def attach(self, client: Subscriber, command: c.Attach) -> list[ev.Event]:
        """Returns what everyone is to hear of it."""
        client.meta, client.mode = command.client, command.mode
        joins, before = client.id not in self.attached, self.owner
        self.attached[client.id] = client
        self.unread &= not self._has_user
        if command.mode == "takeover" or (
            command.mode == "mirror" and before is None and not client.is_editor
        ):
            self.owner = client.id
        elif command.mode == "observe" and before == client.id:
            self.owner = self._next_owner()
        news: list[ev.Event] = [ev.ClientJoined(client.id, client.meta.kind)] * joins
        if self.owner != before:
            self.editing = None
            news.append(
                ev.InputOwnerChanged(before, self.owner, "takeover" if before else "attach")
            )
        unheard, self.unheard = self.unheard, []
        return news * (len(self.attached) > 1) + unheard

    def detach(self, client_id: int) -> list[ev.Event]:
        if client_id not in self.known:
            return []
        self.attached.pop(client_id, None)
        if self.owner != client_id:
            return [ev.ClientLeft(client_id)]
        self.owner, self.editing = self._next_owner(), None
        passed_on = ev.InputOwnerChanged(client_id, self.owner, "owner_detached")
        return [ev.ClientLeft(client_id), passed_on]

    def replay(self, client: Subscriber, since_seq: int) -> bool:
        """False if the events after that one are no longer held."""
        if not (self._held and self._held[0].seq - 1 <= since_seq <= self._held[-1].seq):
            return False
        client.replay([each for each in self._held if each.seq > since_seq])
        return True

    def deliver(self, envelope: ev.Envelope, only: int | None) -> None:
        event = envelope.event
        if isinstance(event, ev.Idle):
            self.unread = not self._has_user
        if only is None:
            if isinstance(event, ev.TurnStarted | ev.LifecycleChanged) or not self.attached:
                self._held.clear()
            if not isinstance(event, ev.QueryResult):  # It can be large, and its asker gets it.
                self._held.append(envelope)
            listeners = [*self.attached.values()]
        else:
            listeners = [*filter(None, [self.known.get(only)])]
        # A client that leaves hears of that too.
        if isinstance(event, ev.ClientLeft) and event.client in self.known:
            listeners.append(self.known.pop(event.client))
        for client in listeners:
            client.deliver(envelope)

    def close(self) -> None:
        for client in self.known.values():
            client.close()

    @property
    def _has_user(self) -> bool:
        clients = self.attached.values()
        return any(each.mode != "observe" and each.meta.kind != "server" for each in clients)

    def _next_owner(self) -> int | None:
        return next(
            (
                each.id
                for each in self.attached.values()
                if each.mode != "observe" and not each.is_editor
            ),
            None,
        )
