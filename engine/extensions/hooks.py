"""Hooks: the user's commands, run at set moments with JSON on their input."""

import asyncio
import copy
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from engine.config.hooks import FoundHook, HookConfig, HookEvent
from engine.errors import TillerError
from engine.extensions.claude import calls
from engine.extensions.claude.names import MODE_NAMES, claude_names
from engine.extensions.hook_replies import MAX_TEXT_CHARS, Reply
from engine.extensions.hook_runner import Fields, HookRunner, is_claude
from engine.process.tasks import track
from engine.protocol.base import Data
from engine.protocol.items import Mode, ToolResult, ToolUseBlock

NOTIFY_GRACE = 0.5  # seconds that a notification may hold up the end of a session
RESULT_BYTES = 2048
_ABOUT_CALLS = ("pre_tool", "post_tool", "post_tool_failure", "permission_request")
_GRANTS_NOTHING = "A hook allows this call, but hooks grant nothing in Tiller. An allow rule does."


class PreTool(Data):
    """No field grants anything: the call, rewritten or not, still goes through permissions."""

    deny: str | None = None
    input: dict[str, Any] | None = None
    ask: str | None = None


class PromptCheck(Data):
    block: str | None = None
    unchecked: str | None = None  # why a hook could not look at it
    context: str | None = None


class Caller(NamedTuple):
    """The session, or subagent, that hooks hear of and answer."""

    mode: Mode = "ask"
    in_use: Collection[str] = ()  # the skills and the agent whose own hooks run too
    fields: Mapping[str, str] = {}
    halt: Callable[[str], None] = lambda _: None  # ends its turn
    tell: Callable[[str], None] = lambda _: None  # goes with its next request
    allowed: Callable[[str], None] = lambda _: None  # given what to say if the call asks anyway


class Hooks:
    def __init__(
        self, session_id: str, cwd: Path, environ: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.configured: Sequence[HookConfig] = ()
        self.runner = HookRunner(session_id, cwd, environ, warn)
        self.exported: dict[str, str] = {}  # by `session_start` hooks
        self._caller = Caller()
        self._excused: set[str] = set()  # `user_prompt` hooks that may fail without asking
        self._detached: set[asyncio.Task[Reply]] = set()

    def on_behalf_of(self, caller: Caller) -> "Hooks":
        """A view that shares all else with this one."""
        view = copy.copy(self)
        view._caller = caller
        return view

    def wants(self, event: HookEvent, subject: str | None = None) -> bool:
        return bool(self._matching(event, subject))

    async def pre_tool(self, call: ToolUseBlock) -> PreTool:
        (hooks, replies), new = await self._about("pre_tool", call), None
        self._pass_on(replies)
        for hook, reply in zip(hooks, replies, strict=True):
            if reply.input is not None and not _objection(replies):
                new = reply.input
                if is_claude(hook) or call.name == "shell_send":
                    new = calls.updated_input(call.name, call.input, new)
                # The other hooks have passed a call that is not the one to run.
                _, again = await self._about("pre_tool", replace(call, input=new), but=hook)
                replies += again
                break
        if deny := _objection(replies):
            return PreTool(deny=deny)
        return PreTool(input=new, ask=_joined(dict.fromkeys(reply.ask for reply in replies)))

    async def permission_request(self, call: ToolUseBlock) -> str | None:
        """A reason to deny a call that the user would be asked about."""
        _, replies = await self._about("permission_request", call)
        self._pass_on(replies)
        return _objection(replies)

    async def post_tool(self, call: ToolUseBlock, result: ToolResult) -> str | None:
        """The result's new content, if a hook has replaced it or added to it."""
        start = result.content.encode(errors="replace")[:RESULT_BYTES].decode(errors="ignore")

        def more(hook: HookConfig, fields: Fields) -> Fields:
            if result.is_error:
                return {"result": start, "error": result.content, "is_interrupt": False}
            response = calls.tool_response(fields["tool_input"], result.content)
            return {"result": start} | ({"tool_response": response} if is_claude(hook) else {})

        event: HookEvent = "post_tool_failure" if result.is_error else "post_tool"
        _, replies = await self._about(event, call, more)
        content = next((r.result for r in reversed(replies) if r.result is not None), None)
        if notes := _joined(text for r in replies for text in (r.block, r.context)):
            return f"{result.content if content is None else content}\n\nA hook adds: {notes}"
        return content

    async def user_prompt(self, text: str) -> PromptCheck:
        return await self._check_prompt("user_prompt", None, {"prompt": text})

    async def prompt_expansion(self, name: str, arg: str) -> PromptCheck:
        typed = {"command_name": name, "command_args": arg, "prompt": f"/{name} {arg}".strip()}
        fields = typed | {"expansion_type": "slash_command"}
        return await self._check_prompt("prompt_expansion", name, fields)

    def excuse_failed(self) -> None:
        """The user has agreed to send messages that these hooks could not check."""
        self._excused.update(self.runner.failures)

    async def stop(self, outcome: str, again: bool, reply: str = "") -> str | None:
        """A reason to go on. `again`: a hook has extended this turn already."""
        fields = {"outcome": outcome, "stop_hook_active": again, "last_assistant_message": reply}
        agent = self._caller.fields.get("agent_type")
        replies = await self._tell("subagent_stop" if agent else "stop", agent, fields)
        return None if any(r.halt for r in replies) else _joined(r.block for r in replies)

    async def subagent_start(self) -> str | None:
        replies = await self._tell("subagent_start", self._caller.fields["agent_type"], {})
        return _joined(reply.context for reply in replies)

    async def session_start(self, source: str | None) -> str | None:
        """With None they have run already, perhaps in another process: what they set is read."""
        hooks = self._matching("session_start", source) if source else []
        # Only Claude Code's hooks expect to run again after a summary.
        hooks = [hook for hook in hooks if source != "compact" or is_claude(hook)]
        replies = await self._gather(hooks, lambda _: {"source": source})
        self.exported.update(exported := await self.runner.read_exports())
        self.runner.masker.add_variables(exported)
        return _joined(reply.context for reply in replies)

    async def pre_compact(self, trigger: str, focus: str = "") -> None:
        fields = {"trigger": trigger, "custom_instructions": focus}
        if why := _joined(r.block for r in await self._tell("pre_compact", trigger, fields)):
            raise TillerError(f"A hook blocked it: {why}")

    async def post_compact(self, trigger: str, summary: str) -> str | None:
        """What the model is to be told anew."""
        await self._tell("post_compact", trigger, {"trigger": trigger, "compact_summary": summary})
        return await self.session_start("compact")

    def notify(self, kind: str, detail: str) -> None:
        theirs = calls.NOTIFICATION_TYPES.get(kind)
        fields = {"kind": kind, "detail": detail, "message": detail, "notification_type": theirs}
        for hook in self._matching("notification", theirs):
            if theirs or not is_claude(hook):
                track(self._detached, self.runner.run(hook, fields))

    async def drain(self, grace: float) -> None:
        if self._detached:
            await asyncio.wait(self._detached, timeout=grace)

    async def end_session(self, grace: float, reason: str = "prompt_input_exit") -> None:
        """Whatever is still running after `grace` seconds is killed."""
        ending, fields = self._matching("session_end", reason), {"reason": reason}
        awaited = [track(self._detached, self.runner.run(hook, fields)) for hook in ending]
        try:
            await asyncio.gather(
                self.drain(min(grace, NOTIFY_GRACE)),
                *([asyncio.wait(awaited, timeout=grace)] if awaited else []),
            )
        finally:
            self.stop_all()
            await asyncio.gather(*self._detached, return_exceptions=True)
            self.runner.close()
            if self.configured:  # Otherwise the session goes on elsewhere.
                with suppress(OSError):
                    self.runner.exports_file.unlink()

    def stop_all(self) -> None:
        for task in self._detached:
            task.cancel()

    def _matching(self, event: HookEvent, subject: str | None = None) -> list[HookConfig]:
        """A guard that is off stays in: what it guards must ask."""
        return [
            hook
            for hook in self.configured
            if hook.event == event
            and (subject is None or _matches(hook, subject))
            and (hook.guards or not self.runner.is_off(hook))
            and (not isinstance(hook, FoundHook) or self._applies(hook))
        ]

    def _applies(self, hook: FoundHook) -> bool:
        if hook.owner and (hook.owner not in self._caller.in_use or self.runner.is_spent(hook)):
            return False
        return not hook.condition or hook.event in _ABOUT_CALLS

    def _holds(self, hook: HookConfig, call: ToolUseBlock) -> bool:
        """Blocking. A condition that has yet to be trusted lets no call past."""
        if not isinstance(hook, FoundHook) or not hook.condition or hook.untrusted:
            return True
        from engine.extensions.claude.conditions import holds

        project = Path(hook.folder) if hook.folder else None
        return holds(hook.condition, call, project, self.runner.workspace)

    async def _about(
        self,
        event: HookEvent,
        call: ToolUseBlock,
        more: Callable[[HookConfig, Fields], Fields] = lambda _hook, _fields: {},
        but: HookConfig | None = None,
    ) -> tuple[list[HookConfig], list[Reply]]:
        def fields(hook: HookConfig) -> Fields:
            return (found := self._call_fields(hook, call)) | more(hook, found)

        hooks = listed = [hook for hook in self._matching(event, call.name) if hook is not but]
        if any(isinstance(hook, FoundHook) and hook.condition for hook in listed):
            hooks = await asyncio.to_thread(lambda: [h for h in listed if self._holds(h, call)])
        replies = await self._gather(hooks, fields)
        if why := _joined(reply.halt for reply in replies):
            self._caller.halt(why)
        return hooks, replies

    def _pass_on(self, replies: Sequence[Reply]) -> None:
        if context := _joined(reply.context for reply in replies):
            self._caller.tell(context)
        if any(reply.allows for reply in replies):
            self._caller.allowed(_GRANTS_NOTHING)

    def _call_fields(self, hook: HookConfig, call: ToolUseBlock) -> Fields:
        given = call.input
        if call.name == "shell_send":  # where a guard of `bash` looks
            given = given | {"command": given.get("input", "")}
        fields = {"tool": call.name, "input": given, "tool_use_id": call.id}
        if is_claude(hook):
            return fields | calls.call_fields(call.name, call.input, self.runner.workspace)
        return fields | {"tool_name": call.name, "tool_input": given}

    async def _check_prompt(
        self, event: HookEvent, subject: str | None, fields: Fields
    ) -> PromptCheck:
        hooks = self._matching(event, subject)
        replies = await self._gather(hooks, lambda _: fields)
        if block := _objection(replies):
            return PromptCheck(block=block)
        answers = zip(hooks, replies, strict=True)
        unchecked = _joined(r.unchecked for hook, r in answers if repr(hook) not in self._excused)
        return PromptCheck(None, unchecked, _joined(reply.context for reply in replies))

    async def _tell(self, event: HookEvent, subject: str | None, fields: Fields) -> list[Reply]:
        return await self._gather(self._matching(event, subject), lambda _: fields)

    async def _gather(
        self, hooks: Sequence[HookConfig], fields: Callable[[HookConfig], Fields]
    ) -> list[Reply]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._run(hook, fields(hook))) for hook in hooks]
        return [task.result() for task in tasks]

    async def _run(self, hook: HookConfig, fields: Fields) -> Reply:
        caller = self._caller
        fields = {"permission_mode": MODE_NAMES[caller.mode], **caller.fields, **fields}

        async def in_background() -> Reply:
            if (reply := await self.runner.run(hook, fields)).context:
                caller.tell(reply.context)
            return reply

        if isinstance(hook, FoundHook) and hook.background:
            track(self._detached, in_background())
            return Reply()
        return await self.runner.run(hook, fields)


def _objection(replies: Iterable[Reply]) -> str | None:
    return _joined(reply.block or reply.halt for reply in replies)


def _matches(hook: HookConfig, subject: str) -> bool:
    if is_claude(hook):
        return calls.matches(hook.matcher, subject)
    if hook.event not in _ABOUT_CALLS:
        return True
    names = re.findall(r"[^\s,|]+", (hook.matcher or "").lower()) or ["*"]
    # By those names too, so `bash` covers all that runs commands.
    known_as = [subject.lower(), *(name.lower() for name in claude_names(subject))]
    return any(fnmatchcase(known, name) for known in known_as for name in names)


def _joined(texts: Iterable[str | None]) -> str | None:
    return "\n".join(filter(None, texts))[:MAX_TEXT_CHARS] or None
