"""Where entered text goes: to a command, the shell or the model."""

from engine.protocol.commands import FollowUp, RunShell, Steer, Submit
from engine.protocol.events import ModelUnavailable
from tui.chat.screen import ChatView
from tui.chat.tasks import Spawn
from tui.commands.frontend import Frontend, message_in
from tui.commands.reading import Slash, command_in


class Outbox:
    def __init__(self, ui: Frontend, screen: ChatView, spawn: Spawn) -> None:
        self._ui, self._session, self._screen, self._spawn = ui, ui.session, screen, spawn
        self._choosing = False
        self._held: list[str] = []  # sent before there was a model

    def submit(self, written: str, *, follow_up: bool = False) -> None:
        command = command_in(written, self._session.catalog)
        self._screen.entered(written, slash=isinstance(command, Slash))
        if isinstance(command, Slash):
            # The command may leave this session, which must not keep it as a draft.
            self._screen.save_draft(leaving=False)
            self.run(*command)
        elif why_read_only := self._session.why_read_only:
            self._screen.hint(why_read_only)
            self._ui.give_back(written)
        elif not command:
            self.send_message(written, follow_up=follow_up)
        elif command.line:
            self._session.send(RunShell(*command))
        else:
            self._screen.hint("Put a command after the !, such as !git status")

    def run(self, name: str, argument: str = "") -> None:
        """Run a slash command."""
        from tui.commands import dispatch

        self._spawn(dispatch.run(self._ui, name, argument))

    def send_message(self, written: str, *, follow_up: bool = False) -> None:
        if self._session.conversation.view.model:
            kind = FollowUp if follow_up else Steer if self._session.busy else Submit
            self._session.send(kind(*message_in(written, self._ui)))
        else:
            self._held.append(written)
            self.choose_model()

    def choose_model(self) -> None:
        if not self._choosing:
            self._choosing = True
            self._spawn(self._first_run())

    def offer_alternatives(self, event: ModelUnavailable) -> None:
        from tui.commands.models import offer_alternatives

        if event.alternatives and self._session.role == "owner":
            self._spawn(offer_alternatives(self._ui, event))
        else:
            self._ui.say(event.message, "error")

    async def _first_run(self) -> None:
        from tui.commands.models import first_run

        try:
            await first_run(self._ui)
        finally:
            self._choosing = False
            held, self._held = self._held, []
            for written in held:
                if self._session.conversation.view.model:
                    self.send_message(written)
                else:
                    self._ui.give_back(written)
