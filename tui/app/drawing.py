"""Puts the session's events and prompts on the full screen."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.views import Conversation, Progress, PromptRequest, Snapshot, TranscriptPage
from engine.text import one_line
from tui.app import opening, tidying
from tui.app.attention import Attention
from tui.app.frontend import AppFrontend
from tui.chat.screen import Answered, Withdraw
from tui.commands.frontend import Level

_NOTICES_KEPT = 8


class Drawing:
    def __init__(self, ui: AppFrontend, attention: Attention) -> None:
        self._ui, self._attention = ui, attention
        # They are not in the log, so they are said again when a loop replaces the transcript.
        self._notices: list[tuple[str, Level]] = []
        self._turns = count(1)

    def show(self, event: ev.Event) -> None:
        ui = self._ui
        match event:
            case ev.Stream(payload):
                # An open dialog may be the find bar, which has loaded everything.
                if isinstance(payload, stream.MessageHistory) and not ui.dialogs.current:
                    ui.scrollback.shed()
                ui.transcript.feed(payload)
                ui.activity.feed(payload)
                if isinstance(payload, stream.Failed):
                    self._attention.turn_failed()
            case ev.ConversationChanged(digest):
                self._show_state(digest)
            case ev.Attached(_, snapshot):
                self._attach(snapshot)
            case ev.TranscriptReplaced(tail, replay):
                self._replace_transcript(tail, replay)
            case ev.Resumed(via="fork", old_id=original):
                ui.activity.flash(f"This is a fork. /resume {original} opens the original.", 8)
            case ev.ClientJoined() | ev.ClientLeft():
                ui.status.refresh()
            case ev.InputOwnerChanged(before):
                ui.activity.flash("")  # It may say who had the input.
                self._show_role(lost=before == ui.session.client)
            case ev.Aborted():
                ui.transcript.end_turn()
            case ev.Idle():
                self._notices.clear()
                ui.transcript.end_turn()
                self._attention.turn_ended(ui.session.conversation.title)
                if next(self._turns) % tidying.TURNS == 0:
                    ui.transcript.call_after_refresh(tidying.tidy)
            case ev.LoaderProgress(progress):
                ui.activity.show_progress(progress)
            case ev.CatalogChanged(catalog):
                ui.composer.set_catalog(catalog)
            case ev.SubagentRows():
                ui.update_panels()

    def notice(self, text: str, level: Level) -> None:
        others = [each for each in self._notices if each[0] != text]
        self._notices = [*others, (text, level)][-_NOTICES_KEPT:]
        self._ui.say(text, level)

    def hint(self, text: str) -> None:
        self._ui.activity.flash(text, 5)

    def show_others(self, news: Sequence[str]) -> None:
        self._ui.status.refresh()
        for text in news:
            self._attention.notify(text)

    def entered(self, written: str, *, slash: bool) -> None:
        self._ui.transcript.to_bottom()

    def ask(self, request: PromptRequest, answered: Answered) -> Withdraw:
        from tui.app.dialogs.requests import dialog_for

        ui = self._ui
        dialog = dialog_for(ui.dialog_context(), request, ui.session)
        dialog.answers_session, dialog.locked = True, ui.session.role == "observer"
        ui.dialogs.add(dialog, answered)
        self._attention.notify(f"Needs you: {request.title}")
        return lambda: ui.dialogs.withdraw(dialog)

    def restore_draft(self, stored: str) -> None:
        self._ui.composer.restore(stored)

    def save_draft(self, *, leaving: bool) -> None:
        if leaving:
            self._ui.composer.finish()
        else:
            self._ui.composer.save_draft(force=True)

    def _replace_transcript(
        self, page: TranscriptPage, replay: Sequence[stream.StreamPayload]
    ) -> None:
        ui = self._ui
        ui.transcript.show(page, replay)
        if not ui.session.looping:
            self._notices.clear()
        for notice in self._notices:
            ui.say(*notice)
        # Warnings and errors last as long as the loop, and other news for one more screen.
        self._notices = [each for each in self._notices if each[1] != "info"]

    def _attach(self, snapshot: Snapshot) -> None:
        ui = self._ui
        if snapshot.conversation.session_id != ui.status.conversation.session_id:
            self._notices.clear()
        self._show_state(snapshot.conversation)
        self._replace_transcript(snapshot.display_tail, snapshot.replay)
        for payload in snapshot.replay:
            ui.activity.feed(payload)
        ui.composer.set_catalog(snapshot.catalog)
        ui.activity.show_progress(Progress(""))
        self._show_role()

    def _show_role(self, *, lost: bool = False) -> None:
        ui = self._ui
        ui.composer.set_why_read_only(ui.session.why_read_only)
        ui.activity.set_owner(ui.session.role == "owner")
        ui.status.refresh()
        if lost and ui.session.role == "mirror":
            ui.say(ui.session.why_read_only, "warning")

    def _show_state(self, conversation: Conversation) -> None:
        ui = self._ui
        if conversation.cwd != ui.status.conversation.cwd:
            ui.composer.set_folder(Path(conversation.cwd))
            ui.transcript.set_welcome(opening.welcome(ui.keymap, conversation.cwd))
        before = ui.status.conversation
        if conversation.session_id == before.session_id and conversation.name != before.name:
            ui.activity.flash(f"This session is now called {one_line(conversation.name or '')}.")
        ui.composer.set_session(conversation.session_id)
        ui.composer.set_busy(ui.session.busy, looping=ui.session.looping)
        ui.composer.set_queue(conversation.queue)
        ui.activity.show(conversation)
        ui.status.show(conversation)
        self._attention.show(conversation)
        ui.update_panels()
