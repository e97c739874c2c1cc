"""Hooks: the user's commands, run at set moments with JSON on their input."""

import asyncio
import re
import shutil
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from engine import paths
from engine.config.hooks import GUARDING, FoundHook, HookConfig, HookEvent, PluginHook
from engine.errors import TillerError
from engine.extensions.claude import calls
from engine.extensions.claude.names import EVENT_NAMES, claude_names
from engine.extensions.environment import with_keys, without_keys
from engine.extensions.hook_replies import (
    MAX_OUTPUT_BYTES,
    MAX_TEXT_CHARS,
    BrokenHook,
    Reply,
    read_reply,
)
from engine.faults import record
from engine.masking import Masker
from engine.masking.values import PROVIDER_KEYS
from engine.process.lifeline import Lifeline
from engine.process.piped import Capture, PipedChild
from engine.process.tasks import track
from engine.protocol.base import Data
from engine.protocol.items import ToolResult, ToolUseBlock
from engine.surrogates import encode_json
from engine.tools.workspace import Workspace

MAX_FAILURES = 3
NOTIFY_GRACE = 0.5  # seconds that a notification may hold up the end of a session
RESULT_BYTES = 2048
Fields = dict[str, Any]


class PreTool(Data):
    """No field grants anything: the call, rewritten or not, still goes through permissions."""

    deny: str | None = None
    input: dict[str, Any] | None = None
    ask: str | None = None


class PromptCheck(Data):
    block: str | None = None
    unchecked: str | None = None  # why a hook could not look at it
    context: str | None = None


class Hooks:
    def __init__(
        self, session_id: str, cwd: Path, environ: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.configured: Sequence[HookConfig] = ()
        self.provider_keys: Collection[str] = PROVIDER_KEYS
        self.masker = Masker(environ)
        self.call_plugin: Callable[[HookConfig, Fields], Awaitable[Fields]] | None = None
        self._session_id, self._warn = session_id, warn
        self._workspace = Workspace(cwd, environ, ())
        self._lifeline = Lifeline()  # What hooks leave in the background runs until it is closed.
        self._lingering: list[PipedChild] = []
        self._failures: Counter[str] = Counter()
        self._excused: set[str] = set()  # `user_prompt` hooks that may fail without asking
        self._detached: set[asyncio.Task[Reply]] = set()

    def wants(self, event: HookEvent, tool: str | None = None) -> bool:
        return bool(self._matching(event, tool))

    async def pre_tool(self, call: ToolUseBlock) -> PreTool:
        hooks, new = self._matching("pre_tool", call.name), None
        replies = await self._gather(hooks, partial(self._call_fields, call=call))
        for hook, reply in zip(hooks, replies, strict=True):
            if reply.input is not None and not _objection(replies):
                new = reply.input
                if _is_claude(hook) or call.name == "shell_send":
                    new = calls.updated_input(call.name, call.input, new)
                # The other hooks have passed a call that is not the one to run.
                rewritten = partial(self._call_fields, call=replace(call, input=new))
                replies += await self._gather([h for h in hooks if h is not hook], rewritten)
                break
        if deny := _objection(replies):
            return PreTool(deny=deny)
        return PreTool(input=new, ask=_joined(dict.fromkeys(reply.ask for reply in replies)))

    async def post_tool(self, call: ToolUseBlock, result: ToolResult) -> str | None:
        """The result's new content, if a hook has replaced it or added to it."""
        if result.is_error:
            return None
        start = result.content.encode(errors="replace")[:RESULT_BYTES].decode(errors="ignore")

        def fields(hook: HookConfig) -> Fields:
            found: Fields = self._call_fields(hook, call) | {"result": start}
            if _is_claude(hook):
                found["tool_response"] = calls.tool_response(found["tool_input"], result.content)
            return found

        replies = await self._gather(self._matching("post_tool", call.name), fields)
        content = next((r.result for r in reversed(replies) if r.result is not None), None)
        if notes := _joined(text for r in replies for text in (r.block, r.halt, r.context)):
            return f"{result.content if content is None else content}\n\nA hook adds: {notes}"
        return content

    async def user_prompt(self, text: str) -> PromptCheck:
        hooks = self._matching("user_prompt")
        replies = await self._gather(hooks, lambda _: {"prompt": text})
        if block := _objection(replies):
            return PromptCheck(block=block)
        answers = zip(hooks, replies, strict=True)
        unchecked = _joined(r.unchecked for hook, r in answers if repr(hook) not in self._excused)
        return PromptCheck(None, unchecked, _joined(reply.context for reply in replies))

    def excuse_failed(self) -> None:
        """The user has agreed to send messages that these hooks could not check."""
        self._excused.update(self._failures)

    async def stop(self, outcome: str, again: bool) -> str | None:
        """A reason to go on. `again`: a hook has extended this turn already."""
        fields = {"outcome": outcome, "stop_hook_active": again}
        replies = await self._gather(self._matching("stop"), lambda _: fields)
        return None if any(r.halt for r in replies) else _joined(r.block for r in replies)

    async def session_start(self, source: str) -> str | None:
        hooks = self._matching("session_start", source)
        return _joined(r.context for r in await self._gather(hooks, lambda _: {"source": source}))

    async def pre_compact(self, trigger: str) -> None:
        await self._gather(self._matching("pre_compact", trigger), lambda _: {"trigger": trigger})

    def notify(self, kind: str, detail: str) -> None:
        theirs = calls.NOTIFICATION_TYPES.get(kind)
        fields = {"kind": kind, "detail": detail, "message": detail, "notification_type": theirs}
        for hook in self._matching("notification", theirs):
            if theirs or not _is_claude(hook):
                track(self._detached, self._run(hook, fields))

    async def drain(self, grace: float) -> None:
        if self._detached:
            await asyncio.wait(self._detached, timeout=grace)

    async def end_session(self, grace: float) -> None:
        """Whatever is still running after `grace` seconds is killed."""
        ending = self._matching("session_end", "prompt_input_exit")
        fields = {"reason": "prompt_input_exit"}
        awaited = [track(self._detached, self._run(hook, fields)) for hook in ending]
        try:
            await asyncio.gather(
                self.drain(min(grace, NOTIFY_GRACE)),
                *([asyncio.wait(awaited, timeout=grace)] if awaited else []),
            )
        finally:
            self.stop_all()
            await asyncio.gather(*self._detached, return_exceptions=True)
            while self._lingering:
                self._lingering.pop().close()
            self._lifeline.close()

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
            and (event in GUARDING or not self._is_off(hook))
        ]

    def _is_off(self, hook: HookConfig) -> bool:
        return self._failures[repr(hook)] >= MAX_FAILURES

    def _call_fields(self, hook: HookConfig, call: ToolUseBlock) -> Fields:
        given = call.input
        if call.name == "shell_send":  # where a guard of `bash` looks
            given = given | {"command": given.get("input", "")}
        fields = {"tool": call.name, "input": given, "tool_use_id": call.id}
        if _is_claude(hook):
            return fields | calls.call_fields(call.name, call.input, self._workspace)
        return fields | {"tool_name": call.name, "tool_input": given}

    async def _gather(
        self, hooks: Sequence[HookConfig], fields: Callable[[HookConfig], Fields]
    ) -> list[Reply]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._run(hook, fields(hook))) for hook in hooks]
        return [task.result() for task in tasks]

    async def _run(self, hook: HookConfig, fields: Fields) -> Reply:
        title = f"The {hook.event} hook `{hook.command[:200]}`"
        if self._is_off(hook):
            return _unchecked(f"{title} is off after {MAX_FAILURES} failures.")
        if isinstance(hook, FoundHook) and hook.untrusted:
            return _unchecked(f"{title} cannot run until the folder's changed set-up is trusted.")
        try:
            reply = await self._execute(hook, fields)
        except TimeoutError:
            problem = f"{title} took over {hook.timeout:g} s."
        except (OSError, ValueError) as error:
            problem = f"{title} could not start: {error}."
        except TillerError as error:
            problem = f"{title} failed. {error}"
        except BrokenHook as error:
            problem = f"{title} {error}."
        else:
            if reply.notice:
                self._warn(reply.notice)
            return reply
        record(problem := self.masker.mask(problem))
        if isinstance(hook, FoundHook) and hook.blocks_on_failure and hook.event in GUARDING:
            self._warn(problem)
            return Reply(block=problem)  # and it is never switched off
        self._failures[repr(hook)] += 1
        self._warn(problem + (" It is off for the rest of this session." * self._is_off(hook)))
        return _unchecked(problem)

    async def _execute(self, hook: HookConfig, fields: Fields) -> Reply:
        cwd, name = self._workspace.cwd, EVENT_NAMES[hook.event]
        folder = (isinstance(hook, FoundHook) and hook.folder) or str(cwd)
        payload = {
            "event": hook.event,
            "hookEventName": name,
            "hook_event_name": name,
            "session_id": self._session_id,
            "cwd": str(cwd),
            "transcript_path": str(paths.sessions_dir() / f"{self._session_id}.jsonl"),
            **fields,
        }
        if isinstance(hook, PluginHook) and self.call_plugin:
            printed = encode_json(await self.call_plugin(hook, payload))
            return read_reply(0, printed, b"", hook.event, claude=False)
        # Not escaped to ASCII, and without spaces: guards search this text with grep.
        line = encode_json(payload) + b"\n"
        places = dict.fromkeys(("PWD", "TILLER_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), folder)
        ours, keys = self._workspace.environ, self.provider_keys
        inherited = without_keys(ours, keys, [hook.command, *hook.env.values()])
        environ = inherited | places | with_keys(hook.env, ours, keys)
        stdout, stderr = Capture(MAX_OUTPUT_BYTES + 1), Capture(MAX_OUTPUT_BYTES)
        child = PipedChild(stdout, stderr, grace=0, keeper=self._lifeline)
        argv = (shutil.which("bash") or "/bin/sh", "-c", hook.command)
        status = await child.run(argv, Path(folder), environ, input=line, timeout=hook.timeout)
        claude = _is_claude(hook)
        if child.lingers:
            self._lingering.append(child)
        return read_reply(status, bytes(stdout.data), bytes(stderr.data), hook.event, claude)


def _objection(replies: Iterable[Reply]) -> str | None:
    return _joined(reply.block or reply.halt for reply in replies)


def _unchecked(why: str) -> Reply:
    return Reply(ask=why, unchecked=why)


def _is_claude(hook: HookConfig) -> bool:
    return isinstance(hook, FoundHook) and hook.claude


def _matches(hook: HookConfig, subject: str) -> bool:
    if _is_claude(hook):
        return calls.matches(hook.matcher, subject)
    if hook.event not in ("pre_tool", "post_tool"):
        return True
    names = re.findall(r"[^\s,|]+", (hook.matcher or "").lower()) or ["*"]
    # By those names too, so `bash` covers all that runs commands.
    known_as = [subject.lower(), *(name.lower() for name in claude_names(subject))]
    return any(fnmatchcase(known, name) for known in known_as for name in names)


def _joined(texts: Iterable[str | None]) -> str | None:
    return "\n".join(filter(None, texts))[:MAX_TEXT_CHARS] or None
