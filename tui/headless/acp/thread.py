"""One session, as an editor has it."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from engine.errors import TillerError
from engine.host.chat import ChatLink
from engine.prompt import mentions
from engine.prompt.marks import as_text, plain
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import Attachment
from engine.protocol.queries import ViewQuery
from engine.protocol.views import PromptRequest, View
from tui.chat.controller import Controller
from tui.chat.screen import Answered, Withdraw
from tui.chat.tasks import Tasks
from tui.commands import dispatch
from tui.commands.extras import BUILT_IN, extra_commands
from tui.commands.frontend import Level
from tui.commands.table import BY_NAME
from tui.drafts import Draft
from tui.headless.acp import content
from tui.headless.acp.asking import Asking
from tui.headless.acp.editor import Editor
from tui.headless.acp.frontend import COMMANDS, EditorClient, EditorFrontend
from tui.headless.acp.options import Options
from tui.headless.acp.updates import Updates
from tui.options import Opening

StopReason = Literal["end_turn", "max_turn_requests", "cancelled"]


class Thread:
    def __init__(self, link: ChatLink, editor: Editor, *, replays: bool) -> None:
        self.editor, self.session = editor, EditorClient(link)
        self.options = Options(self.session)
        self._replays, self._attached = replays, False
        self._updates = Updates(editor.send, lambda: self.session.conversation.cwd)
        self._asking = Asking(editor, self._updates)
        self._tasks = Tasks(lambda text: self.notice(text, "error"))
        self._ui = EditorFrontend(self.session, self._updates.say, self._asking, self._leave)
        self._controller = Controller(self._ui, self, self._tasks, Opening(chooses_model=False))
        self._ending: stream.Failed | ev.Aborted | None = None  # of the latest turn
        self._cancels = 0
        self._running = asyncio.create_task(self._controller.run())
        self._sending = asyncio.create_task(editor.run())

    async def opened(self) -> None:
        await self.session.until(lambda: self.session.client)
        if self.session.ended:
            await self.close()
            raise TillerError(self._controller.failure or "The session ended as it was opened.")
        self.editor.session_id = self.session.conversation.session_id
        await self.options.learn()

    async def replay(self) -> None:
        """For an editor that loads a session that it has open."""
        self._updates.forget()
        self._replays, self._attached = True, False
        await self.session.do(c.Resync())

    async def close(self) -> None:
        self._leave()
        await self._running
        self._sending.cancel()

    def cancel(self) -> None:
        self._cancels += 1
        self.session.send(c.Cancel())
        self._tasks.changed.set()

    async def prompt(self, text: str, files: tuple[Attachment, ...]) -> StopReason:
        """Returns once all that it began has run its course."""
        cancels, self._ending, self._updates.tells_failures = self._cancels, None, False
        try:
            if not self._run_command(text, files):
                self._updates.own.append(text)
                await self.session.do((c.Steer if self.session.busy else c.Submit)(text, files))
            await self._settled(cancels)
        except TillerError:
            if self._cancels == cancels:
                raise
        finally:
            self._updates.tells_failures = True
            self._updates.own[:] = [each for each in self._updates.own if each != text]
            await self.editor.flushed()
        match self._ending:
            case _ if self._cancels != cancels:
                return "cancelled"
            case ev.Aborted():
                return "cancelled"
            case stream.Failed(message, limit=True):
                self._updates.say(message)
                await self.editor.flushed()
                return "max_turn_requests"
            case stream.Failed(message):
                raise TillerError(message)
        return "end_turn"

    def _run_command(self, text: str, files: tuple[Attachment, ...]) -> bool:
        """Nothing else in an editor's text acts: there is no telling what was pasted."""
        if not (found := dispatch.parse(text, self.session.catalog)):
            return False
        name, argument = found
        if name == "help" and name not in extra_commands(self.session.catalog):
            rows = (f"- `/{e['name']}`: {e['description']}" for e in self.options.commands())
            self._updates.say("\n".join(rows))
            return True
        if (
            (built_in := BY_NAME.get(name.removeprefix(BUILT_IN)))
            and built_in.name not in COMMANDS
            and name not in extra_commands(self.session.catalog)
        ):
            raise TillerError(
                f"/{name} is for the terminal. `tiller attach` opens this session in one."
            )
        paths = (mentions.mention(file.path or file.name) for file in files if not file.data)
        self._controller.outbox.run(name, " ".join((as_text(argument), *paths)).strip())
        return True

    async def _settled(self, cancels: int) -> None:
        session = self.session

        def working() -> bool:
            commands = self._tasks.busy and self._cancels == cancels
            return (session.busy or session.looping or commands) and not session.ended

        while True:
            while working():
                self._tasks.changed.clear()
                await self._tasks.changed.wait()
            await session.query(ViewQuery(), View)  # answered after everything sent before it
            if not working():
                return

    def _leave(self) -> None:
        self._controller.leave()

    def show(self, event: ev.Event) -> None:
        updates = self._updates
        match event:
            case ev.Attached(_, snapshot) if self._attached:
                updates.catch_up(snapshot.display_tail.entries, snapshot.replay)
            case ev.Attached(_, snapshot):
                self._attached = True
                updates.skip(() if self._replays else snapshot.display_tail.entries)
                updates.catch_up(snapshot.display_tail.entries, snapshot.replay)
                for waiting in snapshot.conversation.queue:
                    updates.say(f"Waiting to be sent:\n{content.fenced(waiting.text)}")
                unfinished = snapshot.conversation.interrupted and not snapshot.pending_prompts
                if unfinished and self._replays:
                    updates.say("/continue goes on with the unfinished turn.")
                if snapshot.draft and not self.session.others:
                    draft = plain(Draft.read(snapshot.draft).flat)
                    updates.say(f"An unsent draft:\n{content.fenced(draft)}")
            case ev.TranscriptReplaced(tail):
                updates.skip(tail.entries)
            case ev.Stream(payload):
                self._ending = payload if isinstance(payload, stream.Failed) else self._ending
                return updates.feed(payload)
            case ev.Aborted():
                self._ending = event
            case ev.TurnStarted():
                self._ending = None
            case ev.BufferWanted(path, save):
                self._tasks.spawn(self._give_buffer(path, save))
        if isinstance(event, ev.Attached | ev.ConversationChanged | ev.CatalogChanged):
            updates.show(self.session.conversation)
            updates.state("available_commands_update", availableCommands=self.options.commands())
            if self.options.learnt:
                updates.state("config_option_update", configOptions=self.options.settings())

    async def _give_buffer(self, path: str, save: bool) -> None:
        self.session.send(c.BufferText(path, await self.editor.unsaved(path, save=save)))

    def notice(self, text: str, level: Level) -> None:
        self._ui.say(text, level)

    def hint(self, text: str) -> None:
        self._ui.say(text, "warning")

    def ask(self, request: PromptRequest, answered: Answered) -> Withdraw:
        async def put() -> None:
            if request.kind != "secret":
                return answered(await self._asking.prompt(request, self.session.conversation.cwd))
            if not self.session.others:  # or else it is that terminal's to answer
                self.hint("A key cannot be entered here. Use /login in a terminal.")
                answered(None)

        def withdraw() -> None:
            task.cancel()

        task = self._tasks.spawn(put())
        return withdraw

    def show_others(self, news: Sequence[str]) -> None:
        """An editor lists its own threads."""

    def entered(self, written: str, *, slash: bool) -> None:
        pass

    def restore_draft(self, stored: str) -> None:
        pass

    def save_draft(self, *, leaving: bool) -> None:
        pass
