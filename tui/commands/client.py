"""The client of a terminal: it has a role."""

from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from engine.client.client import Client
from engine.errors import TillerError
from engine.protocol import events as ev
from engine.protocol.commands import Answer, Cancel, Resync, SetMode
from engine.protocol.views import PromptRequest, Snapshot, Status

if TYPE_CHECKING:
    from engine.host.chat import ChatLink
    from engine.session.launch import Launch

Role = Literal["owner", "mirror", "observer"]

_NOT_YOURS = {
    "mirror": "Another terminal has the input. /takeover brings it here.",
    "observer": "This terminal only watches. /takeover brings the input here.",
}


class SessionClient(Client):
    def __init__(self, link: "ChatLink") -> None:
        super().__init__(link)
        self.link = link
        self.draft_is_news = False  # the latest snapshot's draft may be one that we have not seen
        self._knows_draft = False
        self.put_off: dict[str, int] = {}  # the place in the inbox of each session left for later

    @property
    def other_sessions(self) -> list[Status]:
        return self.link.neighbours.besides(self.conversation.session_id)

    @property
    def role(self) -> Role:
        if self.owner == self.client:
            return "owner"
        return "observer" if self.link.observing else "mirror"

    @property
    def looping(self) -> bool:
        return bool((loop := self.conversation.loop) and loop.running)

    @property
    def why_read_only(self) -> str:
        return _NOT_YOURS.get(self.role, "")

    async def go(self, session: "str | Launch") -> None:
        """To another session. Returns once that is the one shown."""
        await self.link.switch(session)
        await self.until(lambda: self.conversation.session_id == self.link.session_id)

    def answer(self, request: PromptRequest, value: str | None) -> None:
        """Backing out of a prompt that holds up the turn stops the turn, if this client may."""
        holds_turn = request.tool or (request.kind == "question" and request.plan is None)
        stops = value is None and holds_turn and self.role == "owner"
        self.send(Cancel() if stops else Answer(request.id, value))

    def cycle_mode(self) -> None:
        view = self.conversation.view
        modes = view.modes or (view.mode,)
        mode = modes[(modes.index(view.mode) + 1) % len(modes) if view.mode in modes else 0]
        self.send(SetMode(mode))
        # A second press may come before the session's word on the first.
        if self.role == "owner":
            self.conversation = replace(self.conversation, view=replace(view, mode=mode))

    def _error_for(self, refusal: ev.Refusal) -> TillerError:
        instead = self.why_read_only if refusal.code == "not_owner" else ""
        return TillerError(instead or refusal.reason, refusal.code)

    def _note(self, event: ev.Event) -> bool:
        if isinstance(event, ev.InputOwnerChanged) and event.to == self.client != self.owner:
            self._knows_draft = False
            self.send(Resync())  # for the draft that the last owner left
        return super()._note(event) or (isinstance(event, ev.Dequeued) and self.role != "owner")

    def _attach(self, client: int, snapshot: Snapshot) -> None:
        same_session = self.conversation.session_id == snapshot.conversation.session_id
        knew_draft = same_session and self.role == "owner" and self._knows_draft and not self._lag
        super()._attach(client, snapshot)
        self._knows_draft = True
        self.draft_is_news = self.role == "owner" and not knew_draft
