"""The methods that an editor calls."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import acp
from acp import RequestError, schema
from acp.connection import StreamEvent

from engine.errors import TillerError
from engine.faults import explain
from engine.log.listing import list_sessions
from engine.protocol.views import ClientMeta
from engine.session.launch import Launch
from engine.version import __version__
from tui.headless.acp import content
from tui.headless.acp.content import Json
from tui.headless.acp.editor import Editor
from tui.headless.acp.thread import Thread
from tui.launching import Start

P = ParamSpec("P")
T = TypeVar("T")

_PAGE = 100
_FAILED, _BAD_PARAMS = -32603, -32602
_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "additionalDirectories": {}},
}


def _explained(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except RequestError:
            raise
        except Exception as error:
            raise RequestError(_FAILED, explain(error)) from None

    return call


class Agent:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._threads: dict[str, Thread] = {}
        self._offers = schema.ClientCapabilities()
        self._connection: acp.Client

    async def run(self) -> None:
        """Until the editor closes the pipe, or ends this process."""
        agent: Any = self  # It has only the methods that it advertises.
        serving = asyncio.create_task(acp.run_agent(agent, observers=[self._overhear]))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        await asyncio.wait([serving])
        await asyncio.gather(*(thread.close() for thread in self._threads.values()))
        if serving.cancelled():
            return
        if isinstance(serving.exception(), RecursionError):  # The SDK reads no further after it.
            raise TillerError(
                "The editor sent a message that is nested too deeply to read. "
                "Its sessions are saved: connect again."
            )
        serving.result()

    def on_connect(self, conn: acp.Client) -> None:
        self._connection = conn

    def _overhear(self, event: StreamEvent) -> None:
        match event.message:
            case {"result": {"sessionId": str(id)}} if id in self._threads:
                self._threads[id].editor.knows_session.set()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> Json:
        self._offers = client_capabilities or self._offers
        about = {"name": "tiller", "title": "Tiller", "version": __version__}
        return {
            "protocolVersion": 1,
            "agentCapabilities": _CAPABILITIES,
            "agentInfo": about,
            "authMethods": [],
        }

    @_explained
    async def new_session(self, cwd: str, **given: Any) -> Json:
        thread = await self._open(cwd, None, given, replays=False)
        return {"sessionId": thread.editor.session_id, **_state(thread)}

    @_explained
    async def load_session(self, cwd: str, session_id: str, **given: Any) -> Json:
        if thread := self._live(session_id):
            await thread.replay()
        thread = thread or await self._open(cwd, session_id, given, replays=True)
        await thread.editor.flushed()
        return _state(thread)

    @_explained
    async def resume_session(self, cwd: str, session_id: str, **given: Any) -> Json:
        return _state(
            self._live(session_id) or await self._open(cwd, session_id, given, replays=False)
        )

    @_explained
    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> Json:
        if cursor and not (cursor.isdecimal() and len(cursor) < 10):
            raise RequestError(_BAD_PARAMS, "That cursor is not one that Tiller gave.")
        start = int(cursor or 0)
        rows = await asyncio.to_thread(list_sessions, _folder(cwd) if cwd else None)
        sessions = [
            {
                "sessionId": row.id,
                "cwd": row.cwd,
                "title": row.title,
                "updatedAt": datetime.fromtimestamp(row.updated_at_ms / 1000, UTC).isoformat(),
            }
            for row in rows[start : start + _PAGE]
            if row.cwd
        ]
        return {"sessions": sessions} | (
            {"nextCursor": str(start + _PAGE)} if rows[start + _PAGE :] else {}
        )

    @_explained
    async def close_session(self, session_id: str, **_: Any) -> Json:
        await self._thread(session_id).close()
        self._threads.pop(session_id, None)
        return {}

    @_explained
    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> Json:
        return {"stopReason": await self._thread(session_id).prompt(*content.prompt_in(prompt))}

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._live(session_id):
            thread.cancel()

    @_explained
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> Json:
        await self._thread(session_id).options.set("mode", mode_id)
        return {}

    @_explained
    async def set_config_option(
        self, session_id: str, config_id: str, value: object, **_: Any
    ) -> Json:
        await (options := self._thread(session_id).options).set(config_id, str(value))
        return {"configOptions": options.settings()}

    def _live(self, session_id: str) -> Thread | None:
        thread = self._threads.get(session_id)
        return thread if thread and not thread.session.ended else None

    def _thread(self, session_id: str) -> Thread:
        if not (thread := self._live(session_id)):
            raise RequestError(_BAD_PARAMS, f"The session {session_id} is not open. Load it first.")
        return thread

    async def _open(self, cwd: str, resume: str | None, given: Json, *, replays: bool) -> Thread:
        here, *others = map(_folder, (cwd, *(given.get("additional_directories") or ())))
        if resume == "":
            raise TillerError("There is no session without an id.")
        launch = replace(
            self._launch,
            cwd=here,
            resume=resume,
            add_dirs=[*self._launch.add_dirs, *others],
            mcp=content.servers_in(given.get("mcp_servers")),
        )
        editor = Editor(self._connection, self._offers)
        meta = ClientMeta("editor", history="full", buffers=editor.has_buffers)
        link = await asyncio.to_thread(lambda: Start(launch).link(meta, "mirror"))
        await (thread := Thread(link, editor, replays=replays)).opened()
        if resume:
            editor.session_id = resume
            editor.knows_session.set()
        self._threads[editor.session_id] = thread
        return thread


def _folder(name: str) -> Path:
    if not (os.path.isabs(name) and os.path.isdir(name)):
        raise RequestError(_BAD_PARAMS, f"{name} is not the absolute path of a folder.")
    return Path(name).resolve()


def _state(thread: Thread) -> Json:
    return {"modes": thread.options.modes(), "configOptions": thread.options.settings()}
