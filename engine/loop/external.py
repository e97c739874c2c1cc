"""An external agent's command, standing in for the model of an iteration's session."""

import math
import shlex
from functools import partial

from engine.errors import TillerError
from engine.loop.folder import LoopFolder
from engine.loop.routing import backend_for
from engine.protocol.items import AssistantItem, TextBlock, ToolUseBlock, Usage, UserItem
from engine.protocol.loop import Backend, LoopSpec
from engine.protocol.stream import Text
from engine.providers.model import Emit, Model, ModelError, Reply, Request
from engine.session.history.snapshots import recorded
from engine.session.session import Session
from engine.session.turn import pipeline
from engine.tools.output import Capture
from engine.tools.processes import Processes
from engine.tools.verdicts import Ask, Reject
from engine.tools.workspace import Workspace

_ARGUMENT_BYTES = 100_000  # Linux takes 128 KiB in one
_KEPT_BYTES = 200_000
_FROM_FILE = ("/bin/sh", "-c", 'exec "$@" <"$0"')


async def vet_commands(session: Session, spec: LoopSpec) -> None:
    """For a job. Naming a backend approves its command, unless that would lift a guard unseen."""
    await session.setup.settled()
    project = session.project
    for name, backend in dict(backend_for(spec, hat) for hat in spec.hats).items():
        if not backend.command:
            continue
        if session.mode == "plan":
            raise TillerError(f"The backend {name} was not run, since it cannot keep to plan mode.")
        call = ToolUseBlock(name, "bash", {"command": shlex.join(backend.command)})
        _, verdict = await pipeline.review(session, call)
        if isinstance(verdict, Reject):
            raise TillerError(f"The backend {name} was not run. {verdict.reason}")
        if spec.max_cost_usd is not None or session.budget.limits.max_cost is not None:
            uncounted = f"The cost limit does not cover what the backend {name} spends."
            session.jobs.report(session.jobs.warn_once, uncounted)
        rules = project.permissions
        guarded = rules.deny or rules.ask or project.hooked("pre_tool")
        if guarded and isinstance(ask := await project.tools.review(call, "ask"), Ask):
            flags = shlex.join(word for rule in ask.rules for word in ("--allow", rule))
            raise TillerError(
                f"The backend {name} was not run, since your rules and hooks cannot check what it "
                f"does. {f'To run it all the same, give {flags}.' if flags else ask.why}"
            )


class CommandModel(Model):
    """Its one reply is all that the command printed."""

    name = ""
    compact = patches = knows_window = False
    price_step = None
    context_window = 1 << 30  # The agent looks after its own context.

    def __init__(self, session: Session, folder: LoopFolder, name: str, backend: Backend) -> None:
        self.name = name
        self._session, self._folder, self._backend = session, folder, backend
        self._processes = Processes(Workspace(session.project.cwd, session.project.environ, ()))

    async def complete(self, request: Request, emit: Emit) -> Reply:
        prompt = next(i.text for i in request.items if isinstance(i, UserItem) and i.typed)
        masker, owner = self._session.project.tools.masker, self._session.log.id
        capture = Capture(masker, _KEPT_BYTES, lambda text: emit([Text(text)]), owner)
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

    def refuses(self, media_type: str) -> str:
        return "An external agent takes text only."

    async def aclose(self) -> None:
        await self._processes.aclose()
