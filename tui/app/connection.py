"""Runs the session and puts its events on the screen."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.faults import explain
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.views import Conversation, Progress, Snapshot, TranscriptPage
from tui.app import opening
from tui.app.notices import Notices

if TYPE_CHECKING:
    from tui.app.chat import ChatApp
    from tui.commands.frontend import Level

_END_LIMIT = 12  # seconds; longer than saving and the session's end hooks may take


class Connection:
    def __init__(self, app: "ChatApp", start: opening.Opening) -> None:
        self.failure = ""  # why the session stopped by itself
        self.refusal: Exception | None = None  # why it could not be opened
        self.kept_text = False  # whether what was typed until then went to the prompt history
        self._app = app
        self._start: opening.Opening | None = start
        self._running = False
        self._notices = Notices()
        self._leave: Callable[[], None] | None = None

    def begin(self) -> None:
        if self._app.session.linked:
            self._open()
        elif self._start and self._start.tail:
            self._app.transcript.show(self._start.tail)

    async def open_late(self) -> None:
        try:
            await self._app.session.connect()
        except Exception as error:
            self.refusal = error
            self.kept_text = self._app.keys.shelve()
            self._app.exit()
        else:
            self._open()

    def _open(self) -> None:
        self._link, self._running = self._app.session.link, True
        self._app.run_worker(self._run())

    def close(self, leave: Callable[[], None], *, hung_up: bool = False) -> None:
        """End the session or leave it to others, then call `leave`."""
        if not self._running:
            leave()
        elif not self._leave:
            self._leave = leave
            self._app.composer.finish()
            (self._link.hang_up if hung_up else self._link.quit)()
            self._app.set_timer(_END_LIMIT, lambda: None if self._link.moving else leave())

    async def _run(self) -> None:
        try:
            await asyncio.gather(self._link.run(), self._listen())
        except Exception as error:
            self.failure = explain(error)
        self._running = False
        (self._leave or self._app.exit)()

    async def _listen(self) -> None:
        async for envelope in self._app.session.events():
            try:
                self._show(envelope.event)
            except Exception as error:
                self._app.faults.report(error)

    def _show(self, event: ev.Event) -> None:
        app, say = self._app, self._app.frontend.say
        match event:
            case ev.Stream(payload):
                if isinstance(payload, stream.MessageHistory):
                    app.scrollback.shed()
                app.transcript.feed(payload)
                app.activity.feed(payload)
                if isinstance(payload, stream.Failed):
                    app.attention.turn_failed()
            case ev.ConversationChanged(digest):
                self._show_state(digest)
            case ev.Attached(_, snapshot):
                self._attach(snapshot)
            case ev.TranscriptReplaced(tail, replay, draft):
                self._replace_transcript(tail, replay)
                if app.session.role == "owner":
                    app.composer.restore(draft)
            case ev.Resumed(via="fork", old_id=original):
                app.activity.flash(f"This is a fork. /resume {original} opens the original.", 8)
            case ev.ClientJoined() | ev.ClientLeft():
                app.status.refresh()
            case ev.InputOwnerChanged(before):
                app.activity.flash("")  # It may say who had the input.
                self._show_role(lost=before == app.session.client)
            case ev.Aborted():
                app.transcript.end_turn()
            case ev.Idle():
                self._notices.clear()
                app.transcript.end_turn()
                app.attention.turn_ended()
            case ev.Dequeued(text, written):
                app.composer.give_back(written or text)
            case ev.Refusal(_, _, reason, text, written):
                say(app.session.hindrance or reason, "warning")
                if text:
                    app.composer.give_back(written or text)
            case ev.PromptRaised(request):
                app.prompts.raise_(request)
            case ev.PromptResolved(prompt_id):
                app.prompts.resolve(prompt_id)
            case ev.SystemNotice(text, level):
                self._notify(text, level)
            case ev.LoaderProgress(progress):
                app.activity.show_progress(progress)
            case ev.ModelUnavailable():
                app.outbox.offer_alternatives(event)
            case ev.CatalogChanged(catalog):
                app.composer.set_catalog(catalog)
            case ev.SubagentRows():
                self._show_panels()
            case ev.Ended("error"):
                self.failure = "The session ended after an error."
            case _:
                from tui.commands.remarks import remark_on

                if remark := remark_on(event):
                    self._notify(*remark)

    def _notify(self, text: str, level: "Level") -> None:
        self._notices.keep(text, level)
        self._app.frontend.say(text, level)

    def _replace_transcript(
        self, page: TranscriptPage, replay: Sequence[stream.StreamPayload]
    ) -> None:
        app = self._app
        app.transcript.show(page, replay)
        if app.session.conversation.driver != "loop":
            self._notices.clear()
        for notice in self._notices.carry_over():
            app.frontend.say(*notice)

    def _attach(self, snapshot: Snapshot) -> None:
        app = self._app
        if snapshot.conversation.session_id != app.status.conversation.session_id:
            self._notices.clear()
        self._show_state(snapshot.conversation)
        self._replace_transcript(snapshot.display_tail, snapshot.replay)
        for payload in snapshot.replay:
            app.activity.feed(payload)
        app.composer.set_catalog(snapshot.catalog)
        app.activity.show_progress(Progress(""))
        if app.session.draft_is_news:
            app.composer.restore(snapshot.draft)
        app.prompts.replace(snapshot.pending_prompts)
        self._show_role()
        if start := self._start:
            self._start = None
            if not start.pick_session:
                app.keys.release()
            app.spawn(opening.begin(app, start))
            app.spawn(opening.warm())

    def _show_role(self, *, lost: bool = False) -> None:
        app = self._app
        app.composer.set_hindrance(app.session.hindrance)
        app.activity.set_owner(app.session.role == "owner")
        app.status.refresh()
        app.dialogs.wake()
        if lost and app.session.role == "mirror":
            app.frontend.say(app.session.hindrance, "warning")

    def _show_state(self, conversation: Conversation) -> None:
        app = self._app
        if conversation.cwd != app.status.conversation.cwd:
            app.composer.set_folder(Path(conversation.cwd))
            app.transcript.set_welcome(opening.welcome(app))
        app.composer.set_busy(app.session.busy, looping=conversation.driver == "loop")
        app.composer.set_queue(conversation.queue)
        app.activity.show(conversation)
        app.todos.show(conversation.todos)
        app.status.show(conversation)
        app.attention.show(conversation)
        self._show_panels()

    def _show_panels(self) -> None:
        app = self._app
        if app.session.subagents:
            from tui.app.panels.subagents import SubagentPanel

            app.add_panel(SubagentPanel)
        if app.session.conversation.loop:
            from tui.app.panels.loop import LoopPanel

            app.add_panel(LoopPanel)
        for panel in app.panels.values():
            panel.update()
