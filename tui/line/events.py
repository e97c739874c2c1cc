"""Puts the session's events into words, and its prompts to the user."""

import os
from collections.abc import Callable, Sequence

from engine.protocol import events as ev
from engine.protocol.commands import SetDraft
from engine.protocol.views import Conversation, PromptRequest, Snapshot, TranscriptPage
from engine.version import __version__
from tui.chat.screen import Answered, Withdraw
from tui.chat.tasks import Spawn
from tui.commands import wording
from tui.commands.client import Role
from tui.commands.frontend import Level
from tui.drafts import Draft, merged
from tui.line import loop
from tui.line.asking import ask
from tui.line.frontend import LineFrontend
from tui.line.status import LineStatus


class Announcer:
    def __init__(self, ui: LineFrontend, spawn: Spawn) -> None:
        self.on_catalog: Callable[[], None] = lambda: None
        self._worked = False  # since the last "Ready."
        self._session_id = ""
        self._role: Role = "owner"
        self._ui = ui
        self._spawn = spawn
        self._status = LineStatus(ui.say, lambda: ui.keymap.label("send"))

    def show(self, event: ev.Event) -> None:
        ui = self._ui
        self._worked |= ui.session.working or isinstance(event, ev.Stream)
        match event:
            case ev.Stream(payload):
                ui.transcript.feed(payload)
            case ev.ConversationChanged(digest):
                self._enter(digest, asked=digest.activity == "waiting")
                self._status.show(digest)
            case ev.InputOwnerChanged():
                self._tell_role()
            case ev.ClientJoined(client) if client != ui.session.client:
                ui.say("Another terminal has attached.")
            case ev.Attached(_, snapshot):
                self._attach(snapshot)
            case ev.TranscriptReplaced(_, replay) if ui.session.looping:
                ui.transcript.open(TranscriptPage(), replay)
            case (
                ev.LoopRunning() | ev.IterationRunning() | ev.IterationOver() | ev.SignalPublished()
            ):
                loop.tell(ui, event)
            case ev.TranscriptReplaced(tail, replay):
                ui.say("\nThe conversation starts afresh from here.")
                ui.transcript.open(tail, replay)
            case ev.CatalogChanged():
                self.on_catalog()
            case ev.SubagentRows(rows):
                self._status.show_subagents(rows)
            case ev.Idle() if self._worked:
                self._worked = False
                ui.say("Ready.")
            case ev.LoaderProgress(progress):
                self._status.show_progress(progress)

    def notice(self, text: str, level: Level) -> None:
        self._ui.say(text, level)

    def hint(self, text: str) -> None:
        self._ui.say(text, "warning")

    def show_others(self, news: Sequence[str]) -> None:
        for text in news if os.isatty(0) else ():  # A script's output is about its own session.
            self._ui.say(f"{text} /inbox opens it.")

    def entered(self, written: str, *, slash: bool) -> None:
        if slash:
            self._ui.say(f"> {written}")

    def ask(self, request: PromptRequest, answered: Answered) -> Withdraw:
        ui = self._ui

        async def put() -> None:
            if ui.session.role == "observer":
                return ui.say(f"Waiting for an answer: {request.title}. /takeover to answer here.")
            async with ui.floor:
                busy, reply = ui.session.busy, ui.last_reply()
                answered(await ask(ui.console, request, mid_turn=busy, last_reply=reply))

        def withdraw() -> None:
            if task.cancel():
                ui.say("That question is closed.")

        task = self._spawn(put())
        return withdraw

    def restore_draft(self, stored: str) -> None:
        console = self._ui.console
        if (whole := merged(Draft.read(stored).flat, console.draft)) != console.draft:
            console.set_draft(whole)
        if whole != stored:
            self._ui.session.send(SetDraft(whole))

    def save_draft(self, *, leaving: bool) -> None:
        self._ui.session.send(SetDraft(self._ui.console.draft))

    def _attach(self, snapshot: Snapshot) -> None:
        ui, conversation = self._ui, snapshot.conversation
        if conversation.session_id == self._session_id:
            ui.transcript.catch_up(snapshot.display_tail, snapshot.replay)
        elif self._session_id:
            ui.say(f"\nNow in another session, in {wording.folder(conversation.cwd)}.")
            ui.transcript.open(snapshot.display_tail, snapshot.replay)
        else:
            model, key = conversation.view.model or "no model yet", ui.keymap.label
            ui.say(f"Tiller {__version__} in {wording.folder(conversation.cwd)}, with {model}.")
            ui.say(f"{key('send')} sends or steers, {key('cancel')} stops, /help lists commands.")
            ui.transcript.open(snapshot.display_tail, snapshot.replay)
            loop.tell_on_attaching(ui)
        self._enter(conversation, asked=bool(snapshot.pending_prompts))
        self._status.show(conversation)
        self._tell_role()
        self.on_catalog()

    def _enter(self, conversation: Conversation, *, asked: bool) -> None:
        if conversation.session_id != self._session_id and conversation.interrupted and not asked:
            self._ui.say("/continue goes on with the unfinished turn.")
        self._session_id = conversation.session_id

    def _tell_role(self) -> None:
        session = self._ui.session
        before, self._role = self._role, session.role
        if self._role != before:
            self._ui.say(session.why_read_only or "This terminal has the input now.")
