"""The link that a terminal holds: it comes to sessions, and leaves them, as its user wishes."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from engine.client.client import Client
from engine.config.consent import Consent
from engine.config.load import load_config
from engine.errors import TillerError
from engine.git import untied
from engine.host.attached import AttachedLink
from engine.host.directory import began, locate, survey
from engine.host.following import FollowingLink
from engine.host.hangups import restrain_if_unattended, take_notes
from engine.host.watching import Neighbours
from engine.log.files import log_path
from engine.log.lookup import find_session
from engine.log.replay import Lineage
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.entries import Terms
from engine.protocol.views import AttachMode, ClientMeta, JobRow, Status
from engine.session.actor import Actor
from engine.session.launch import Launch, Limits
from engine.session.opening import open_stored
from engine.text import plural

LISTEN_AFTER = 0.25  # seconds, so that the first frame comes first
LEAVE_TIME = 2  # seconds that another process gets to confirm a detach
_TERMINALS = ("tui", "chat", "attach")


class ChatLink(FollowingLink):
    """`launch` is how the stored sessions that it switches to are opened."""

    def __init__(
        self,
        session: Actor | str,
        meta: ClientMeta,
        launch: Launch | None = None,
        *,
        mode: AttachMode = "mirror",
        first: Sequence[c.Command] = (),
    ) -> None:
        super().__init__(session, meta, mode, first)
        self.moving = False  # to the host, which takes as long as the step in progress
        local = isinstance(session, Actor) and session.session.project.config
        self.config = local or load_config()
        self.first_status = session.status() if isinstance(session, Actor) else None
        self._launch = launch or Launch()
        self._keeps_jobs = False
        self.neighbours = Neighbours()
        self._running: asyncio.Task[None] | None = None

    def begin(self) -> asyncio.Task[None]:
        """`run`, once. The session may get going before its events are read."""
        self._running = self._running or asyncio.create_task(self.run())
        return self._running

    @property
    def consent(self) -> Consent:
        return Consent(self._launch.trust)

    def launch_for(self, session_id: str) -> Launch:
        """For a stored session, which has its own model, mode and limits."""
        fresh = replace(self._launch, model=None, base_url=None, mode=None, fork=False)
        return replace(fresh, resume=session_id, limits=Limits())

    async def launch_in(self, folder: Path, like: Client) -> Launch:
        """For a new session with the model, mode, rules and limits of the one that is shown."""
        view, session_id = like.conversation.view, like.conversation.session_id
        actor = self._current.actor if self._current else None
        terms = actor.session.state.terms if actor else await asyncio.to_thread(_terms, session_id)
        return replace(
            self.launch_for(session_id),
            resume=None,
            cwd=folder,
            environ=untied(self._launch.environ),
            model=view.model or None,
            base_url=view.base_url,
            mode=view.mode,
            allow=(),
            inherits=structs.replace(terms, unchecked=()),
            keep_warm=False,
        )

    async def run(self) -> None:
        listening = asyncio.create_task(self._listen())
        try:
            await super().run()
        finally:
            listening.cancel()

    @property
    def jobs_left_behind(self) -> list[JobRow]:
        """Of sessions that it has switched from. They stay in this process, and end with it."""
        return [job for actor in self._left_behind() for job in actor.active_jobs]

    def take_over(self) -> None:
        self._mode = "mirror"  # for the sessions that it switches to
        self.send(c.Attach(self._meta, "takeover"))

    def quit(self) -> None:
        """End a local session, unless others are attached. Leave a remote one running."""
        self._spawn(self._leave(keep=False))

    def detach(self) -> None:
        """Leave the session running. If no host can start, say so and stay attached."""
        self._spawn(self._leave(keep=True, may_stay=True))

    def hang_up(self) -> None:
        """The terminal is gone. Work in progress goes on, within the `[host]` limits."""
        link, keep = self._current, False
        if link and (actor := link.actor) and actor.at_work and not self._leaving:
            keep = actor.session.project.config.host.survive_hangup or link.has_company
            if keep:
                restrain_if_unattended(actor, link.client)
        self._spawn(self._leave(keep=keep, hung_up=True))

    async def board(self) -> list[Status]:
        """The live sessions of every Tiller process, oldest first."""
        found = {status.session: status for _, status in (await survey()).sessions}
        found |= {actor.id: actor.status() for actor in self._locals.running if not actor.ended}
        return sorted(found.values(), key=began)

    @property
    def session_id(self) -> str:
        return self._current.session_id if self._current else self.first_session_id

    async def switch(self, session: str | Launch) -> None:
        """Go to a live, stored or new one. If that raises TillerError, nothing has changed."""
        await self._begun.wait()
        async with self._changing:
            if not (left := self._current) or self._leaving or left.session_id == session:
                return
            with self._holding():
                target = await self._reach(session)
                await self._attach(target, "observe" if self._mode == "observe" else "mirror")
            self._spawn(self._let_go(left))

    async def _reach(self, session: str | Launch) -> Actor | str:
        if isinstance(session, Launch):
            return await open_stored(session)
        if here := await self._locals.find(session):
            return here
        return session if await locate(session) else await open_stored(self.launch_for(session))

    def _left_behind(self) -> list[Actor]:
        shown = self._current and self._current.actor
        return [actor for actor in self._locals.running if actor is not shown and not actor.ended]

    async def _let_go(self, link: AttachedLink) -> None:
        if link is not self._current and link.actor and link.actor.active_jobs:
            return link.close()
        await super()._let_go(link)

    async def _relay(self, link: AttachedLink) -> None:
        try:
            await super()._relay(link)
        finally:
            if link is self._current and self._left_behind():  # The chat is over.
                self._spawn(self._release_left_behind())

    async def _release_left_behind(self) -> None:
        for actor in self._left_behind():
            keeps = self._keeps_jobs and bool(actor.active_jobs)
            needed = keeps or actor.at_work or actor.audience.warm or bool(actor.audience.attached)
            if needed and not keeps:
                actor.send(c.EngineCommand(0, "jobs", "stop all"))
            self.moving |= needed
            await self._locals.release(actor, needed=needed)

    def _route(self, link: AttachedLink, command: c.Command) -> None:
        if isinstance(command, c.Resume) and not command.fork:
            (hold := contextlib.ExitStack()).enter_context(self._holding())
            self._spawn(self._resume(link, command, hold))
        elif link.owns_input or not (isinstance(command, c.SetDraft) and command.id is None):
            link.send(command)

    async def _resume(
        self, link: AttachedLink, command: c.Resume, hold: contextlib.ExitStack
    ) -> None:
        """A session that is live elsewhere cannot be opened here, so this link goes to it."""
        with hold:
            try:
                found = await asyncio.to_thread(find_session, command.query)
                if found == link.session_id or not await locate(found):
                    return link.send(command)
                await self.switch(found)
                by_id = found.lower().startswith(command.query.strip().lower())
                self.tell(ev.Resumed(command.id, link.session_id, found, "id" if by_id else "name"))
            except TillerError as error:
                failure = {"kind": "error", "text": str(error), "code": error.code}
                self.tell(ev.QueryResult(command.id, failure, link.client))

    async def _leave(self, *, keep: bool, may_stay: bool = False, hung_up: bool = False) -> None:
        if not may_stay:
            self._events.lift_limit()  # Nobody may read them any more.
        await self._begun.wait()
        async with self._changing:
            if self._leaving or not (link := self._current):
                return
            self._leaving = True
        self._keeps_jobs, jobs = may_stay, len(link.actor.active_jobs if link.actor else ())
        others = [
            f"Another goes on, with {plural(len(each.active_jobs), 'job')}: tiller attach {each.id}"
            for each in self._left_behind()
            if may_stay and each.active_jobs
        ]
        if not (actor := link.actor):
            link.send(c.Detach(hung_up=hung_up))
            asyncio.get_running_loop().call_later(LEAVE_TIME, link.close)
        elif keep or link.has_company:
            if actor.at_work:
                self.tell(ev.SystemNotice("Moving to the background once this step is over."))
            self.moving = True
            try:
                await self._locals.hand_over(actor, link.client if hung_up else 0)
            except TillerError as error:
                if may_stay and not actor.ended:
                    self._leaving = self.moving = False
                    return self.tell(ev.SystemNotice(str(error), "error"))
                await self._locals.end(actor)
                raise
        else:
            await self._locals.end(actor)
        if not actor or actor.end_reason == "handed_over":
            too = f", with {plural(jobs, 'job')}" if jobs else ""
            words = f"The session goes on{too}. To return: tiller attach {link.session_id}"
            self.parting_words = "\n".join([words, *others])

    async def _listen(self) -> None:
        await asyncio.sleep(LISTEN_AFTER)
        await self._attached.wait()  # A snapshot replaces whatever was told before it.
        if self._current and self._meta.kind != "rpc" and not self._leaving:
            for note in take_notes(self._current.session_id):
                self.tell(ev.SystemNotice(note, "warning"))
        try:
            await self._locals.listen(self.neighbours.look_again)
        except OSError as error:
            text = f"Other terminals cannot attach to this session: {error.strerror}."
            self.tell(ev.SystemNotice(text, "warning"))
        if self._meta.kind in _TERMINALS:
            await self.neighbours.run()


def _terms(session_id: str) -> Terms:
    return Lineage(session_id).replay().terms if log_path(session_id).is_file() else Terms()
