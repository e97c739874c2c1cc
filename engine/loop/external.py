"""An external agent's command, standing in for the model of an iteration's session."""

import math
from functools import partial

from engine.loop.folder import LoopFolder
from engine.protocol.items import AssistantItem, TextBlock, Usage, UserItem
from engine.protocol.loop import Backend
from engine.protocol.stream import Text
from engine.providers.model import Emit, ModelError, Reply, Report, Request
from engine.session.history.snapshots import recorded
from engine.session.session import Session
from engine.tools.output import Capture
from engine.tools.processes import Processes
from engine.tools.workspace import Workspace

_ARGUMENT_BYTES = 100_000  # Linux takes 128 KiB in one
_KEPT_BYTES = 200_000
_FROM_FILE = ("/bin/sh", "-c", 'exec "$@" <"$0"')


class CommandModel:
    """Its one reply is all that the command printed."""

    compact = False
    context_window = 1 << 30  # The agent looks after its own context.

    def __init__(self, session: Session, folder: LoopFolder, name: str, backend: Backend) -> None:
        self.name = name
        self._session, self._folder, self._backend = session, folder, backend
        self._processes = Processes(Workspace(session.project.cwd, session.project.environ, ()))

    async def complete(self, request: Request, emit: Emit) -> Reply:
        prompt = next(i.text for i in request.items if isinstance(i, UserItem) and i.typed)
        capture = Capture(
            self._session.project.tools.masker, _KEPT_BYTES, lambda text: emit([Text(text)])
        )
        run = partial(self._run, self._command_line(prompt), capture)
        watched = await self._session.jobs.ask(partial(recorded, self._session, None, run))
        status, output = await watched(), capture.text().strip()
        if status != 0:
            program = self._backend.command[0]
            raise ModelError(f"{program} ended with status {status}. {output[-300:]}".strip())
        return Reply(AssistantItem((TextBlock(output or "(no output)"),)), Usage())

    async def _run(self, argv: list[str], capture: Capture) -> int | None:
        try:
            return (await self._processes.run(argv, capture.feed, math.inf)).status
        finally:
            capture.close()

    def _command_line(self, prompt: str) -> list[str]:
        file, command = self._folder.prompt, self._backend.command
        self._folder.write(file, prompt)
        if self._backend.prompt_mode == "stdin":
            return [*_FROM_FILE, str(file), *command]
        fits = len(prompt.encode()) <= _ARGUMENT_BYTES and "\0" not in prompt
        return [*command, prompt if fits else f"Read {file} and do what it says."]

    def pending_download(self) -> None:
        return None

    async def prepare(self, report: Report) -> None:
        pass

    async def warm(self, request: Request) -> None:
        pass

    def cost(self, usage: Usage) -> None:
        return None

    def refuses(self, media_type: str) -> str:
        return "An external agent takes text only."

    async def aclose(self) -> None:
        await self._processes.aclose()
