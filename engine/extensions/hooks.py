"""Hooks: the user's commands, run at set moments with JSON on their input."""

import asyncio
import contextlib
import os
import signal
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from engine.config.hooks import HookConfig, HookEvent

MAX_FAILURES = 3
_EVENT_NAMES = {"notification": "Notification", "session_end": "SessionEnd"}


class Hooks:
    def __init__(
        self, session_id: str, cwd: Path, environ: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.configured: Sequence[HookConfig] = ()
        self._session_id, self._cwd, self._environ, self._warn = session_id, cwd, environ, warn
        self._failures: Counter[str] = Counter()
        self._running: set[asyncio.Task[None]] = set()

    def notify(self, kind: str, detail: str) -> None:
        self._start("notification", kind=kind, detail=detail)

    async def drain(self, grace: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=grace)

    async def end_session(self, grace: float) -> None:
        """Whatever is still running after `grace` seconds is killed."""
        self._start("session_end")
        await self.drain(grace)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _start(self, event: HookEvent, **fields: object) -> None:
        name = _EVENT_NAMES[event]
        common = {"session_id": self._session_id, "cwd": str(self._cwd)}
        payload = {"event": event, "hookEventName": name, "hook_event_name": name, **common}
        for hook in self.configured:
            if hook.event == event and self._failures[hook.command] < MAX_FAILURES:
                task = asyncio.create_task(self._run(hook, msgspec.json.encode(payload | fields)))
                self._running.add(task)
                task.add_done_callback(self._running.discard)

    async def _run(self, hook: HookConfig, payload: bytes) -> None:
        try:
            async with asyncio.timeout(hook.timeout):
                status = await self._execute(hook, payload)
            problem = f"exited with status {status}" if status else None
        except TimeoutError:
            problem = f"took over {hook.timeout:g} s"
        except OSError as error:
            problem = f"could not start: {error.strerror}"
        if problem:
            self._failures[hook.command] += 1
            off = self._failures[hook.command] == MAX_FAILURES
            ending = " It is off for the rest of this session." if off else ""
            self._warn(f"The {hook.event} hook `{hook.command}` {problem}.{ending}")

    async def _execute(self, hook: HookConfig, payload: bytes) -> int | None:
        process = await asyncio.create_subprocess_shell(
            hook.command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
            cwd=self._cwd,
            env={**self._environ, **hook.env},
            start_new_session=True,
        )
        try:
            await process.communicate(payload)
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
        return process.returncode
