"""Where submitted text goes: to a command, the shell or the model."""

from pathlib import Path
from typing import TYPE_CHECKING

from engine.protocol.commands import Continue, FollowUp, RunShell, Steer, Submit
from engine.protocol.events import ModelUnavailable
from engine.protocol.items import Attachment
from tui import mentions

if TYPE_CHECKING:
    from tui.app.chat import ChatApp


class Outbox:
    def __init__(self, app: "ChatApp") -> None:
        self._app = app
        self._choosing = False
        self._held: list[Submit] = []  # sent before there was a model

    def submit(self, text: str, attachments: tuple[Attachment, ...], *, follow_up: bool) -> None:
        app = self._app
        app.transcript.to_bottom()
        if text.startswith("/"):
            from tui.commands import dispatch

            if command := dispatch.parse(text, app.session.catalog):
                # The command may leave this session, which must not keep it as a draft.
                app.composer.save_draft(force=True)
                return app.spawn(dispatch.run(app.frontend, *command))
        if hindrance := app.session.hindrance:
            app.composer.give_back(text)
            app.activity.flash(hindrance, 5)
        elif not text.startswith("!"):
            self.send_message(text, attachments, follow_up=follow_up)
        elif line := text.removeprefix("!").removeprefix("!").strip():
            app.session.send(RunShell(line, private=text.startswith("!!")))
        else:
            app.activity.flash("Put a command after the !, such as !git status")

    def send_message(
        self,
        text: str,
        attachments: tuple[Attachment, ...] | None = None,
        *,
        follow_up: bool = False,
    ) -> None:
        session = self._app.session
        folder, resources = Path(session.conversation.cwd), session.catalog.resources
        if attachments is None:
            attachments = mentions.attachments(text, folder, resources)
        if remark := mentions.remark_on_misses(text, folder, resources):
            self._app.frontend.say(remark, "warning")
        if not session.conversation.view.model:
            self._held.append(Submit(text, attachments))
            self.choose_model()
        elif follow_up:
            session.send(FollowUp(text, attachments))
        else:
            session.send((Steer if session.busy else Submit)(text, attachments))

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
            for message in held:
                if self._app.session.conversation.view.model:
                    self._app.session.send(message)
                else:
                    self._app.composer.give_back(message.text)

    async def _switch_model(self, event: ModelUnavailable) -> None:
        from tui.commands.models import offer_alternatives

        session = self._app.session
        if await offer_alternatives(self._app.frontend, event) and session.conversation.interrupted:
            session.send(Continue())
