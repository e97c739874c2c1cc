"""Runs one hook, and keeps count of its failures."""

import asyncio
import re
import shutil
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine import paths
from engine.config.hooks import FoundHook, HookConfig, PluginHook
from engine.errors import TillerError, cause_of
from engine.extensions.claude.names import EVENT_NAMES
from engine.extensions.environment import with_keys, without_keys
from engine.extensions.hook_replies import MAX_OUTPUT_BYTES, BrokenHook, Reply, read_reply
from engine.faults import record
from engine.masking import Masker
from engine.masking.values import PROVIDER_KEYS
from engine.process.lifeline import Lifeline
from engine.process.piped import Capture, PipedChild
from engine.surrogates import encode_json
from engine.tools.workspace import Workspace

MAX_FAILURES = 3
_SOURCING_SECONDS = 10
_SHELLS_OWN = ("_", "SHLVL", "PWD", "OLDPWD")
Fields = dict[str, Any]


def is_claude(hook: HookConfig) -> bool:
    return isinstance(hook, FoundHook) and hook.claude


def _unchecked(why: str) -> Reply:
    return Reply(ask=why, unchecked=why)


class HookRunner:
    def __init__(
        self, session_id: str, cwd: Path, environ: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self.provider_keys: Collection[str] = PROVIDER_KEYS
        self.masker = Masker(environ)
        self.call_plugin: Callable[[HookConfig, Fields], Awaitable[Fields]] | None = None
        self.workspace, self.warn = Workspace(cwd, environ, ()), warn
        self.failures: Counter[str] = Counter()
        self.exports_file = paths.exports_path(session_id)
        self._session_id = session_id
        self._lifeline = Lifeline()  # What hooks leave in the background runs until it is closed.
        self._lingering: list[PipedChild] = []
        self._spent: set[str] = set()

    def is_off(self, hook: HookConfig) -> bool:
        return self.failures[repr(hook)] >= MAX_FAILURES

    def is_spent(self, hook: HookConfig) -> bool:
        return repr(hook) in self._spent

    async def run(self, hook: HookConfig, fields: Fields) -> Reply:
        title = f"The {hook.event} hook `{hook.command[:200]}`"
        found = hook if isinstance(hook, FoundHook) else FoundHook(hook.event, "")
        if self.is_off(hook):
            return _unchecked(f"{title} is off after {MAX_FAILURES} failures.")
        if found.untrusted:
            return _unchecked(f"{title} cannot run until the folder's changed set-up is trusted.")
        if found.unrun:
            return _unchecked(f"This asks because {found.unrun}.")
        try:
            reply = await self._execute(hook, fields)
        except TimeoutError:
            problem = f"{title} took over {hook.timeout:g} s."
        except (OSError, ValueError) as error:
            problem = f"{title} could not start: {cause_of(error)}."
        except TillerError as error:
            problem = f"{title} failed. {error}"
        except BrokenHook as error:
            problem = f"{title} {error}."
        else:
            if reply.notice:
                self.warn(reply.notice)
            if found.once and found.owner and not (reply.block or reply.halt):
                self._spent.add(repr(hook))
            return reply
        record(problem := self.masker.mask(problem))
        if found.blocks_on_failure and found.guards:
            self.warn(problem)
            return Reply(block=problem)  # and it is never switched off
        self.failures[repr(hook)] += 1
        self.warn(problem + (" It is off for the rest of this session." * self.is_off(hook)))
        return _unchecked(problem)

    async def read_exports(self) -> dict[str, str]:
        """The variables that `exports_file` changes, when a shell reads it."""
        if not self.exports_file.is_file():
            return {}
        before = without_keys(self.workspace.environ, self.provider_keys, ())
        line, cwd = '. "$0" >&2; env -0', self.workspace.cwd
        try:
            status, listing, said = await self._shell(
                (line, str(self.exports_file)), cwd, before, b"", _SOURCING_SECONDS
            )
        except (TimeoutError, OSError) as error:
            status, listing, said = 1, b"", (str(error) or "It took too long.").encode()
        if status or said.strip():
            why = said.decode(errors="replace").strip()[:300]
            self.warn(self.masker.mask(f"Reading the hooks' $CLAUDE_ENV_FILE gave: {why}"))
        pairs = (
            each.partition("=") for each in listing.decode(errors="surrogateescape").split("\0")
        )
        return {
            n: v for n, is_set, v in pairs if is_set and before.get(n) != v and n not in _SHELLS_OWN
        }

    def close(self) -> None:
        while self._lingering:
            self._lingering.pop().close()
        self._lifeline.close()

    async def _execute(self, hook: HookConfig, fields: Fields) -> Reply:
        cwd, name = self.workspace.cwd, EVENT_NAMES[hook.event]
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
        if isinstance(hook, FoundHook) and hook.headers is not None:
            return read_reply(0, await self._post(hook, line), b"", hook.event, claude=True)
        folder = (isinstance(hook, FoundHook) and hook.folder) or str(cwd)
        environ = self._environment(hook, folder)
        ended = await self._shell((hook.command,), Path(folder), environ, line, hook.timeout)
        return read_reply(*ended, hook.event, is_claude(hook))

    def _environment(self, hook: HookConfig, folder: str) -> dict[str, str]:
        places = dict.fromkeys(("PWD", "TILLER_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), folder)
        if hook.event == "session_start":
            with suppress(OSError):  # The hook that writes to it fails, and says so.
                paths.make_private(self.exports_file.parent)
            places["CLAUDE_ENV_FILE"] = str(self.exports_file)
        if data := hook.env.get("CLAUDE_PLUGIN_DATA"):
            with suppress(OSError):
                Path(data).mkdir(parents=True, exist_ok=True)
        ours, keys = self.workspace.environ, self.provider_keys
        inherited = without_keys(ours, keys, [hook.command, *hook.env.values()])
        return inherited | places | with_keys(hook.env, ours, keys)

    async def _shell(
        self, words: tuple[str, ...], cwd: Path, environ: Fields, given: bytes, seconds: float
    ) -> tuple[int, bytes, bytes]:
        stdout, stderr = Capture(MAX_OUTPUT_BYTES + 1), Capture(MAX_OUTPUT_BYTES)
        child = PipedChild(stdout, stderr, grace=0, keeper=self._lifeline)
        argv = (shutil.which("bash") or "/bin/sh", "-c", *words)
        status = await child.run(argv, cwd, environ, input=given, timeout=seconds)
        if child.lingers:
            self._lingering.append(child)
        return status, bytes(stdout.data), bytes(stderr.data)

    async def _post(self, hook: FoundHook, body: bytes) -> bytes:
        import httpx2

        from engine.network.transports import SessionTransport

        environ, answer = self.workspace.environ, b""
        headers = {"content-type": "application/json"} | {
            name: re.sub(r"\$\{(\w+)\}", lambda found: environ.get(found[1], ""), value)
            for name, value in (hook.headers or {}).items()
        }
        try:
            transport = await asyncio.to_thread(SessionTransport, environ)
            async with (
                asyncio.timeout(hook.timeout),
                httpx2.AsyncClient(transport=transport, timeout=None) as client,
                client.stream("POST", hook.command, content=body, headers=headers) as response,
            ):
                if not response.is_success:
                    raise BrokenHook(f"answered with status {response.status_code}")
                async for chunk in response.aiter_bytes():
                    if len(answer := answer + chunk) > MAX_OUTPUT_BYTES:
                        break
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise BrokenHook(f"could not be reached ({error})") from None
        return answer
