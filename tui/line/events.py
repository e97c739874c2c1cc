"""Puts the session's events into words, and its prompts to the user."""

import asyncio
from collections.abc import Callable, Sequence

from engine.protocol import events as ev
from engine.protocol.commands import Continue, SetDraft
from engine.protocol.views import Conversation, PromptRequest, Snapshot, TranscriptPage
from engine.version import __version__
from tui.commands import models, wording
from tui.commands.client import Role
from tui.commands.remarks import remark_on
from tui.drafts import Draft, merged
from tui.line import loop
from tui.line.asking import ask
from tui.line.frontend import LineFrontend
from tui.line.status import Status
from tui.line.tasks import Tasks


class Announcer:
    def __init__(self, ui: LineFrontend, tasks: Tasks) -> None:
        self.attached = asyncio.Event()
        self.on_catalog: Callable[[], None] = lambda: None
        self._worked = False  # since the last "Ready."
        self._session_id = ""
        self._role: Role = "owner"
        self._ui = ui
        self._tasks = tasks
        self._status = Status(ui.say)
        self._prompts: dict[str, asyncio.Task[None]] = {}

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
            case ev.TranscriptReplaced(_, replay) if loop.is_running(ui):
                ui.transcript.open(TranscriptPage(), replay)
            case (
                ev.LoopRunning() | ev.IterationRunning() | ev.IterationOver() | ev.SignalPublished()
            ):
                loop.tell(ui, event)
            case ev.TranscriptReplaced(tail, replay, draft):
                ui.say("\nThe conversation starts afresh from here.")
                ui.transcript.open(tail, replay)
                if ui.session.role == "owner":
                    self._restore(draft)
            case ev.CatalogChanged():
                self.on_catalog()
            case ev.SubagentRows(rows):
                self._status.show_subagents(rows)
            case ev.Idle() if self._worked:
                self._worked = False
                ui.say("Ready.")
            case ev.Dequeued(text, written):
                ui.give_back(written or text)
            case ev.Refusal(_, _, reason, text, written):
                ui.say(ui.session.hindrance or reason, "warning")
                if text:
                    ui.give_back(written or text)
            case ev.PromptRaised(request):
                self._raise(request)
            case ev.PromptResolved(prompt_id):
                self._withdraw(prompt_id)
            case ev.SystemNotice(text, level):
                ui.say(text, level)
            case ev.LoaderProgress(progress):
                self._status.show_progress(progress)
            case ev.ModelUnavailable(message, alternatives) if (
                ui.session.hindrance or not alternatives
            ):
                ui.say(message, "error")
            case ev.ModelUnavailable():
                self._tasks.spawn(self._switch_model(event))
            case _ if remark := remark_on(event):
                ui.say(*remark)

    def _attach(self, snapshot: Snapshot) -> None:
        ui, conversation = self._ui, snapshot.conversation
        if conversation.session_id == self._session_id:
            ui.transcript.catch_up(snapshot.display_tail, snapshot.replay)
        elif self.attached.is_set():
            ui.say(f"\nNow in another session, in {wording.folder(conversation.cwd)}.")
            ui.transcript.open(snapshot.display_tail, snapshot.replay)
        else:
            self.attached.set()
            model, key = conversation.view.model or "no model yet", ui.keymap.label
            ui.say(f"Tiller {__version__} in {wording.folder(conversation.cwd)}, with {model}.")
            ui.say(f"{key('send')} sends or steers, {key('cancel')} stops, /help lists commands.")
            ui.transcript.open(snapshot.display_tail, snapshot.replay)
            loop.tell_on_attaching(ui)
        self._enter(conversation, asked=bool(snapshot.pending_prompts))
        if ui.session.draft_is_news:
            self._restore(snapshot.draft)
        self._status.show(conversation)
        self._tell_role()
        self.on_catalog()
        self._replace_prompts(snapshot.pending_prompts)

    def _enter(self, conversation: Conversation, *, asked: bool) -> None:
        if conversation.session_id != self._session_id and conversation.interrupted and not asked:
            self._ui.say("/continue goes on with the unfinished turn.")
        self._session_id = conversation.session_id

    def _tell_role(self) -> None:
        session = self._ui.session
        before, self._role = self._role, session.role
        if self._role != before:
            self._ui.say(session.hindrance or "This terminal has the input now.")
            if before == "observer":  # whose prompts were only told
                self._prompts.clear()

    def _restore(self, stored: str) -> None:
        console = self._ui.console
        if (whole := merged(Draft.read(stored).flat, console.draft)) != console.draft:
            console.set_draft(whole)
        if whole != stored:
            self._ui.session.send(SetDraft(whole))

    def _replace_prompts(self, requests: Sequence[PromptRequest]) -> None:
        for prompt_id in self._prompts.keys() - {request.id for request in requests}:
            self._withdraw(prompt_id)
        for request in requests:
            self._raise(request)

    def _raise(self, request: PromptRequest) -> None:
        if request.id not in self._prompts:
            self._prompts[request.id] = self._tasks.spawn(self._answer(request))

    def _withdraw(self, prompt_id: str) -> None:
        if (task := self._prompts.pop(prompt_id, None)) and task.cancel():
            self._ui.say("That question is closed.")

    async def _answer(self, request: PromptRequest) -> None:
        ui = self._ui
        if ui.session.role == "observer":
            return ui.say(f"Waiting for an answer: {request.title}. /takeover to answer here.")
        async with ui.floor:
            value = await ask(ui.console, request, mid_turn=ui.session.busy)
        ui.session.answer(request, value)

    async def _switch_model(self, event: ev.ModelUnavailable) -> None:
        session = self._ui.session
        if await models.offer_alternatives(self._ui, event) and session.conversation.interrupted:
            session.send(Continue())
