"""A link to one session in one process, which knows what it is to that session."""

from collections.abc import AsyncIterator

from engine.client.link import answered_id
from engine.host.calling import SocketLink
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.views import AttachMode
from engine.session.actor import Actor


class AttachedLink:
    """It sends `attach` at once. `actor` is None if the session is behind a socket."""

    def __init__(self, place: Actor | SocketLink, session_id: str, attach: c.Attach) -> None:
        self.actor = place if isinstance(place, Actor) else None
        self.session_id = session_id
        self.mode = attach.mode
        self._link = place.connect() if isinstance(place, Actor) else place
        self.client = self._owner = 0
        self.unanswered: list[c.Command] = []  # of those that have an id
        self.send(attach)

    def send(self, command: c.Command) -> None:
        if command.id is not None:
            self.unanswered.append(command)
        if isinstance(command, c.Attach):
            self.mode = command.mode
        self._link.send(command)

    @property
    def owns_input(self) -> bool:
        """Taken to be so until `attached` says otherwise."""
        return self.client == self._owner

    @property
    def mode_to_return_in(self) -> AttachMode:
        if self.mode == "observe":
            return "observe"
        return "takeover" if self.owns_input else "mirror"

    @property
    def has_company(self) -> bool:
        """Other clients are attached to a session of this process."""
        attached = self.actor.audience.attached if self.actor else {}
        return any(each is not getattr(self._link, "client", None) for each in attached.values())

    @property
    def is_needed(self) -> bool:
        """A session of this process has a reason to go on without this client."""
        if not self.actor:
            return False
        return self.actor.audience.warm or self.actor.at_work or self.has_company

    async def __aiter__(self) -> AsyncIterator[ev.Envelope]:
        async for envelope in self._link:
            self.session_id = envelope.session_id
            if isinstance(event := envelope.event, ev.Attached):
                self.client, self._owner = event.client, event.snapshot.input_owner or 0
            elif isinstance(event, ev.InputOwnerChanged):
                self._owner = event.to or 0
            if (id := answered_id(event, self.client)) is not None:
                self.unanswered = [each for each in self.unanswered if each.id != id]
            yield envelope
            if isinstance(event, ev.Ended) or event == ev.ClientLeft(self.client):
                return

    def close(self) -> None:
        self._link.close()
