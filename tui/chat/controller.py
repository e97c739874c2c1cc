"""Starts a chat, hands its events and prompts to a screen, and leaves it."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from engine.faults import explain
from engine.protocol import events as ev
from engine.protocol.commands import Cancel
from engine.protocol.views import PromptRequest
from tui.chat.others import News
from tui.chat.outbox import Outbox
from tui.chat.screen import ChatView, Withdraw
from tui.chat.tasks import Tasks
from tui.commands.frontend import Frontend
from tui.commands.remarks import remark_on
from tui.options import Opening
from tui.plaintext import printable

HUNG_UP = 128 + signal.SIGHUP
_END_LIMIT = 12  # seconds; longer than saving and the session's end hooks may take


class Controller:
    def __init__(self, ui: Frontend, screen: ChatView, tasks: Tasks, opening: Opening) -> None:
        self.outbox = Outbox(ui, screen, tasks.spawn)
        self.leaving = asyncio.Event()
        self.status = 0  # for the process to exit with
        self.failure = ""  # why the session stopped by itself
        self.on_attached: Callable[[], object] = lambda: None  # the first time, before `opening`
        self._ui, self._session, self._screen, self._tasks = ui, ui.session, screen, tasks
        self._opening: Opening | None = opening  # until the session is attached
        self._asked: dict[str, tuple[PromptRequest, Withdraw]] = {}
        self._observing = self._quitting = False
        self._news = News()
        self._folders: set[str] = set()  # of the sessions that it has shown

    async def run(self) -> None:
        """Until the user has left, and the session has ended or been left to others."""
        link = self._session.link
        # The link may have begun before the screen, outside the context that its widgets need.
        link.neighbours.on_change = partial(copy_context().run, self._show_others)
        serving = self.needs(asyncio.gather(link.begin(), self._listen()))
        await self.leaving.wait()
        await self._tasks.cancel()  # which may give text back to the prompt
        if not serving.done():
            if not self._opening:  # or else the stored draft has not been read yet
                self._screen.save_draft(leaving=True)
            (link.hang_up if self.status == HUNG_UP else link.quit)()
        await asyncio.wait([serving], timeout=_END_LIMIT)
        if link.moving:
            await asyncio.wait([serving])

    def needs(self, work: asyncio.Future[Any]) -> asyncio.Future[Any]:
        """When this work ends, so does the chat."""

        def ended(_: object) -> None:
            if not work.cancelled() and (error := work.exception()):
                self.failure = explain(error)
            self.leave()

        work.add_done_callback(ended)
        return work

    def quit(self) -> None:
        """The user wishes to leave. Wishing it again while asked about the jobs stops them."""
        session = self._session
        asks = not (self._opening or self._quitting)
        if asks and (session.conversation.jobs or session.link.jobs_left_behind):
            self._quitting = True
            self._tasks.spawn(self._quit_with_jobs())
        else:
            self.leave()

    async def _quit_with_jobs(self) -> None:
        from tui.commands.jobs import ask_on_quitting

        session = self._session
        try:
            choice = await ask_on_quitting(self._ui)
        finally:
            self._quitting = False
        if choice == "stop":
            self.leave()
        elif choice == "keep":
            if session.working and not session.link.remote:  # Quitting still ends the turn.
                session.send(Cancel())
            self._screen.save_draft(leaving=False)
            session.link.detach()

    def leave(self, status: int = 0) -> None:
        if not self.leaving.is_set():
            self.status = status
            self.leaving.set()

    def farewell(self) -> int:
        """Once the screen is gone, say how to return. The result is the exit status."""
        last, words = self._session.conversation, self._session.link.parting_words
        if not words and last.messages:
            words = f"To continue: tiller --resume {last.session_id}"
        about_worktrees = []
        if folders := [each for each in self._folders if "/worktrees/" in each]:
            from tui.commands.worktree_ends import on_leaving

            about_worktrees = on_leaving(folders, self._session.link.consent)
        with suppress(OSError):  # the terminal may be what went away
            if self.failure:
                print(f"tiller: {printable(self.failure)}", file=sys.stderr, flush=True)
            for line in about_worktrees:
                print(printable(line), flush=True)
            if words and words not in self.failure:
                print(printable(words), flush=True)
        return 1 if self.failure else self.status

    async def _listen(self) -> None:
        async for envelope in self._session.events():
            try:
                self._screen.show(envelope.event)
                self._follow_role()
                self._follow(envelope.event)
            except Exception as error:
                self._tasks.report(error)
            self._tasks.changed.set()

    def _follow(self, event: ev.Event) -> None:
        ui, session = self._ui, self._session
        match event:
            case ev.Attached(_, snapshot):
                self._folders.add(snapshot.conversation.cwd)
                if session.draft_is_news:
                    self._screen.restore_draft(snapshot.draft)
                for gone in self._asked.keys() - {each.id for each in snapshot.pending_prompts}:
                    self._withdraw(gone)
                for request in snapshot.pending_prompts:
                    self._ask(request)
                if opening := self._opening:
                    self._opening = None
                    self._show_others()
                    self._tasks.spawn(self._begin(opening))
            case ev.TranscriptReplaced(draft=draft) if session.role == "owner":
                self._screen.restore_draft(draft)
            case ev.PromptRaised(request):
                self._ask(request)
            case ev.PromptResolved(prompt_id):
                self._withdraw(prompt_id)
            case ev.Dequeued(text, written):
                ui.give_back(written or text)
            case ev.Refusal(_, _, reason, text, written):
                ui.say(session.why_read_only or reason, "warning")
                if text:
                    ui.give_back(written or text)
            case ev.SystemNotice(text, level):
                self._screen.notice(text, level)
            case ev.ModelUnavailable():
                self.outbox.offer_alternatives(event)
            case ev.Ended("error"):
                self.failure = "The session ended after an error."
            case _ if remark := remark_on(event):
                self._screen.notice(*remark)

    def _show_others(self) -> None:
        if self._session.conversation.session_id:  # or else its own would pass for another
            self._screen.show_others(self._news.take(self._session.other_sessions))

    def _follow_role(self) -> None:
        """An observer is shown the prompts with no way to answer, so they are put again."""
        before, self._observing = self._observing, self._session.role == "observer"
        if before != self._observing:
            for request, _ in list(self._asked.values()):
                self._withdraw(request.id)
                self._ask(request)

    async def _begin(self, opening: Opening) -> None:
        """Do what the command line asked for, and see that there is a model."""
        self.on_attached()
        prompt = opening.prompt
        if opening.pick_session:
            from tui.commands.sessions import resume

            try:
                await resume(self._ui, "", fork=opening.fork, listed=opening.sessions)
            except BaseException:
                if prompt:  # It was meant for the session that did not open.
                    self._ui.give_back(prompt)
                raise
        if prompt and prompt.startswith("/"):
            self.outbox.submit(prompt)
        elif prompt:
            self.outbox.send_message(prompt)
        elif (
            opening.chooses_model
            and not self._session.conversation.view.model
            and self._session.role == "owner"
        ):
            self.outbox.choose_model()

    def _ask(self, request: PromptRequest) -> None:
        if request.id not in self._asked:
            answered = partial(self._answer, request)
            self._asked[request.id] = request, self._screen.ask(request, answered)

    def _answer(self, request: PromptRequest, value: str | None) -> None:
        del self._asked[request.id]
        self._session.answer(request, value)

    def _withdraw(self, prompt_id: str) -> None:
        if asked := self._asked.pop(prompt_id, None):
            asked[1]()
