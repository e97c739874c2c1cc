"""`tiller run --rpc`: one JSON object per line, each way. See docs/reference/loop-rpc.md."""

from typing import assert_never

import msgspec

from engine.client.client import Client
from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.loop import COORDINATOR, IterationReport, LoopOptions
from engine.protocol.queries import IterationsQuery
from tui.headless import loop_commands as rpc
from tui.headless.loop_events import Json, Translator, present, task_counts, tasks_of
from tui.headless.loop_progress import show_problems
from tui.headless.stdio import read_stdin, warn, write_json
from tui.plaintext import one_line


class LoopRpc:
    """Turns a program's commands into the session's, and the session's events into its own."""

    def __init__(self, client: Client, options: LoopOptions) -> None:
        self._client, self._options = client, options
        self._translator = Translator()
        self._input_ended = self._aborted = False

    def show(self, event: ev.Event) -> None:
        show_problems(event)
        for kind, fields in self._translator.translate(event):
            _write(kind, fields)
        if isinstance(event, ev.PromptRaised) and not self._input_ended:
            warn(
                f"Waiting for an `extension_ui_response` to: {one_line(event.request.title)}. "
                "--mode and --allow choose what runs unasked."
            )
        self._dismiss_prompts()

    def _dismiss_prompts(self) -> None:
        while self._input_ended and self._client.prompts:
            self._client.send(c.Answer(self._client.prompts.pop()))

    async def serve(self) -> None:
        """Until the input ends. From then on nobody can answer a prompt, so each is dismissed."""
        async for command in rpc.commands(read_stdin):
            await self._answer(command)
        self._input_ended = True
        self._dismiss_prompts()
        if not (self._client.conversation.loop or self._aborted or self._client.ended):
            raise TillerError("The input ended before a `prompt` command gave an objective.")

    async def _answer(self, command: rpc.Command | rpc.Malformed) -> None:
        if isinstance(command, rpc.Malformed):
            return _respond("parse", command.id, error=command.error)
        try:
            data = await self._obey(command)
        except TillerError as error:
            _respond(tag_of(command), command.id, error=str(error))
        else:
            _respond(tag_of(command), command.id, data=data)

    async def _obey(self, command: rpc.Command) -> Json | None:
        client = self._client
        match command:
            case rpc.Prompt():
                await self._start(command)
            case rpc.Guidance() | rpc.FollowUp() | rpc.Steer():
                self._require_loop()
                steers = isinstance(command, rpc.Steer)
                await client.do((c.Steer if steers else c.FollowUp)(command.message))
                applies_to = "current" if steers else "next"
                _write("guidance_ack", {"message": command.message, "applies_to": applies_to})
            case rpc.Abort():
                if command.reason:
                    warn(f"Aborted: {command.reason}")
                self._aborted = True
                client.send(c.End())
            case rpc.GetState():
                return self._state()
            case rpc.GetIterations():
                return await self._iterations(command.include_content)
            case rpc.SetHat():
                self._require_loop()
                await client.do(c.ChooseHat(command.hat))
            case rpc.UiResponse():
                if command.request_id not in client.prompts:
                    raise TillerError(f"No prompt with the id {command.request_id!r} is open.")
                await client.do(c.Answer(command.request_id, _as_answer(command.response)))
            case _:
                assert_never(command)
        return None

    def _require_loop(self) -> None:
        if self._aborted or not (loop := self._client.conversation.loop) or loop.outcome:
            raise TillerError("No loop is running. `prompt` starts one.")

    async def _start(self, command: rpc.Prompt) -> None:
        if self._client.conversation.loop:
            raise TillerError("The loop is running already. Use `guidance` or `steer`.")
        given = present(backend=command.backend, max_iterations=command.max_iterations)
        options = msgspec.structs.replace(self._options, objective=command.prompt, **given)
        await self._client.do(c.StartLoop(options))

    def _state(self) -> Json:
        conversation = self._client.conversation
        loop, todos = conversation.loop, conversation.todos
        row = loop.iterations[-1] if loop and loop.iterations else None
        active = (task for task in tasks_of(todos) if task["status"] == "in_progress")
        return {
            "iteration": loop.iteration if loop else 0,
            "max_iterations": loop.max_iterations if loop else self._options.max_iterations,
            "hat": row.hat if row else COORDINATOR,
            "hat_display": row.hat_name if row else "Coordinator",
            "backend": row.backend if row else loop.backend if loop else conversation.view.model,
            "completed": bool(loop and loop.outcome),
            "started_at": loop.started_at_ms if loop else 0,
            "iteration_started_at": row.started_at_ms if row and row.status == "running" else None,
            "task_counts": task_counts(todos),
            "active_task": next(active, None),
            "total_cost_usd": (loop and loop.cost) or 0.0,
        }

    async def _iterations(self, include_content: bool) -> Json:
        reports = await self._client.query(IterationsQuery(include_content), list[IterationReport])
        iterations = [
            present(
                iteration=each.row.number,
                hat=each.row.hat,
                backend=each.row.backend,
                duration_ms=each.row.duration_ms,
                cost_usd=each.row.cost or 0.0,
                loop_complete_triggered=each.row.claimed_completion,
                content=each.content,
            )
            for each in reports
            if each.row.status != "running"
        ]
        state = self._state()
        position = {name: state[name] for name in ("iteration", "max_iterations")}
        return {**position, "include_content": include_content, "iterations": iterations}


def _as_answer(response: object) -> str | None:
    match response:
        case bool():
            return "y" if response else "n"
        case str() | None:
            return response
        case list():
            return ", ".join(map(str, response))
        case dict() if len(response) == 1:
            return _as_answer(*response.values())
    raise TillerError("`response` must be text, true, false, null or a list of labels.")


def _respond(
    command: str, id: str | None, data: Json | None = None, error: str | None = None
) -> None:
    _write(
        "response", present(command=command, id=id, success=error is None, data=data, error=error)
    )


def _write(kind: str, fields: Json) -> None:
    write_json({"type": kind, **fields})
