"""Where an entered line goes: to a command, the shell or the model."""

from engine.protocol.commands import FollowUp, RunShell, Steer, Submit
from tui.commands import dispatch, models
from tui.commands.reading import Slash, command_in, message_in
from tui.line.frontend import LineFrontend
from tui.line.tasks import Tasks


class Outbox:
    def __init__(self, ui: LineFrontend, tasks: Tasks) -> None:
        self._ui = ui
        self._tasks = tasks

    def submit(self, text: str, *, follow_up: bool = False) -> None:
        ui = self._ui
        command = command_in(text, ui.session.catalog)
        if isinstance(command, Slash):
            ui.say(f"> {text}")
            self._tasks.spawn(dispatch.run(ui, *command))
        elif hindrance := ui.session.hindrance:
            ui.say(hindrance, "warning")
            ui.give_back(text)
        elif not command:
            self.send_message(text, follow_up=follow_up)
        elif command.line:
            ui.session.send(RunShell(*command))
        else:
            ui.say("Put a command after the !, such as !git status")

    def send_message(self, text: str, *, follow_up: bool = False) -> None:
        session = self._ui.session
        if session.conversation.view.model:
            kind = FollowUp if follow_up else Steer if session.busy else Submit
            session.send(kind(*message_in(text, self._ui)))
        else:
            self._tasks.spawn(self._choose_model_for(text))

    async def _choose_model_for(self, text: str) -> None:
        try:
            await models.first_run(self._ui)
        finally:
            if self._ui.session.conversation.view.model:
                self.send_message(text)
            else:
                self._ui.give_back(text)
