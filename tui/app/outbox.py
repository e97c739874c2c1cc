"""Where submitted text goes: to a command, the shell or the model."""

from typing import TYPE_CHECKING

from engine.protocol.commands import Continue, FollowUp, RunShell, Steer, Submit
from engine.protocol.events import ModelUnavailable
from tui.commands.reading import Slash, command_in, message_in

if TYPE_CHECKING:
    from tui.app.chat import ChatApp


class Outbox:
    def __init__(self, app: "ChatApp") -> None:
        self._app = app
        self._choosing = False
        self._held: list[str] = []  # sent before there was a model

    def submit(self, written: str, *, follow_up: bool) -> None:
        app = self._app
        app.transcript.to_bottom()
        command = command_in(written, app.session.catalog)
        if isinstance(command, Slash):
            from tui.commands import dispatch

            # The command may leave this session, which must not keep it as a draft.
            app.composer.save_draft(force=True)
            app.spawn(dispatch.run(app.frontend, *command))
        elif hindrance := app.session.hindrance:
            app.composer.give_back(written)
            app.activity.flash(hindrance, 5)
        elif not command:
            self.send_message(written, follow_up=follow_up)
        elif command.line:
            app.session.send(RunShell(*command))
        else:
            app.activity.flash("Put a command after the !, such as !git status")

    def send_message(self, written: str, *, follow_up: bool = False) -> None:
        session = self._app.session
        if session.conversation.view.model:
            kind = FollowUp if follow_up else Steer if session.busy else Submit
            session.send(kind(*message_in(written, self._app.frontend)))
        else:
            self._held.append(written)
            self.choose_model()

    def choose_model(self) -> None:
        if not self._choosing:
            self._choosing = True
            self._app.spawn(self._first_run())

    def offer_alternatives(self, event: ModelUnavailable) -> None:
        if event.alternatives and self._app.session.role == "owner":
            self._app.spawn(self._switch_model(event))
        else:
            self._app.frontend.say(event.message, "error")

    async def _first_run(self) -> None:
        from tui.commands.models import first_run

        try:
            await first_run(self._app.frontend)
        finally:
            self._choosing = False
            held, self._held = self._held, []
            for written in held:
                if self._app.session.conversation.view.model:
                    self.send_message(written)
                else:
                    self._app.composer.give_back(written)

    async def _switch_model(self, event: ModelUnavailable) -> None:
        from tui.commands.models import offer_alternatives

        session = self._app.session
        if await offer_alternatives(self._app.frontend, event) and session.conversation.interrupted:
            session.send(Continue())
