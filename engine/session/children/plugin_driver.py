"""A plugin that proposes turns, once the user has asked it to."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from engine.errors import TillerError
from engine.extensions.plugins import replies
from engine.extensions.plugins.host import Plugins
from engine.faults import explain
from engine.log.store import now_ms
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.items import UserItem
from engine.protocol.stream import Failed
from engine.session.parts.models import with_server
from engine.session.session import Session
from engine.session.step import JobGroup
from engine.session.turn import interruptions, starting

Outcome = Literal["success", "provider_error", "selection_rejected", "blocked"]


def start_driver(session: Session, command: c.DriverStart) -> None:
    plugins = session.project.plugins
    if session.running.busy or not plugins:
        busy = "Tiller is busy. Try that again when the turn is over."
        session.notice(
            busy if plugins else f"There is no plugin named {command.plugin}.", "warning"
        )
        return

    def invoked(reply: replies.Invoked) -> None:
        if reply.text:
            session.notice(reply.text)
        if reply.driver:
            session.running.revoke_driver("replaced")
            session.running.drive(PluginDriver(session, plugins, command.plugin, reply.driver))

    session.jobs.start(
        partial(plugins.invoke, command.plugin, command.command, command.arg), invoked
    )


def _told(selection: replies.Selection) -> ev.ModelAndEffort:
    return ev.ModelAndEffort(selection.model, selection.effort)


class PluginDriver:
    runs_detached = False

    def __init__(
        self, session: Session, plugins: Plugins, name: str, start: replies.DriverStart
    ) -> None:
        self.name = name
        self._session, self._plugins, self._start = session, plugins, start
        self._jobs = JobGroup(session.step, lambda error: self._stop(explain(error)))
        self._selection = start.models[0]
        self._due: str | None = None  # a prompt whose delay is over
        self._driving = False  # the turn that runs, or has just ended, is the driver's
        limit = start.max_duration_ms
        session.emit(
            ev.DriverArmed(
                name,
                start.run_id,
                tuple(map(_told, start.models)),
                _told(self._selection),
                limit and now_ms() + limit,
                start.notice,
            )
        )
        if limit:
            self._jobs.start(_sleep(limit), lambda _: self._stop("deadline"))
        self._schedule(start.prompt, start.delay_ms)

    def takes(self, command: c.Command) -> bool:
        return False  # What the user types steers its turns like any others.

    def session_is_free(self) -> None:
        outcome = self._session.running.outcome
        if self._driving and isinstance(outcome, Failed):
            self._report("blocked" if outcome.limit else "provider_error", outcome.message)
        elif self._driving:
            self._report("success")
        elif self._due:
            self._begin(self._due)

    def revoke(self, reason: str) -> None:
        self._jobs.close()
        waiting = (each for each in self._session.state.queue if not each.synthetic)
        self._session.emit(ev.DriverRevoked(reason, tuple(each.text for each in waiting)))

    def _stop(self, reason: str) -> None:
        self._session.running.revoke_driver(reason)
        if self._session.running.turn and self._driving:
            interruptions.cancel_turn(self._session, "driver revoked")

    def _schedule(self, prompt: str, delay_ms: int) -> None:
        self._jobs.start(_sleep(delay_ms), lambda _: self._begin(prompt))

    def _begin(self, prompt: str) -> None:
        session, selection = self._session, self._selection
        self._due = prompt if session.running.busy else None
        if self._due:
            return
        try:
            name = selection.model or session.state.settings.model
            model = session.models.get(with_server(name, None, session.state.settings))
            if model.pending_download():
                raise TillerError(f"{name} is not downloaded.")
            starting.begin_turn(
                session,
                "plugin_command",
                [UserItem(prompt)],
                prompt,
                model=model,
                level=selection.effort,
            )
        except TillerError as error:
            self._report("selection_rejected", str(error))
            return
        self._driving = True

    def _report(self, outcome: Outcome, feedback: str | None = None) -> None:
        self._driving = False
        self._session.emit(ev.DriverTurnOutcome(outcome, _told(self._selection), feedback))
        about = (self.name, self._start.run_id, outcome, self._selection)
        decide = partial(self._plugins.driver_decision, *about)
        self._jobs.start(decide, self._decided)

    def _decided(self, step: replies.DriverNext | None) -> None:
        if step is None:
            self._stop("stopped")
        else:
            self._selection = step.selection
            self._schedule(step.prompt, step.delay_ms)


def _sleep(milliseconds: int) -> Callable[[], Awaitable[None]]:
    return partial(asyncio.sleep, milliseconds / 1000)
