"""What Tiller and one run of a server say to each other: files go in, and errors come out."""

import asyncio
import itertools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from engine.config.schema import LanguageServerConfig
from engine.extensions.lsp import messages as m
from engine.extensions.lsp.connection import (
    ANSWER_SECONDS,
    Broken,
    Connection,
    Declined,
    Silent,
    shaped,
)
from engine.process.piped import set_within
from engine.version import __version__

T = TypeVar("T")

QUIET_SECONDS = 0.2  # after a push, for those about the files that depend on it
PUSH_SECONDS = 10.0  # for a push that is due
_OPTIONAL_PUSH_SECONDS = 1.0  # from a server that may push only what has changed
_MOST_ERRORS = 5000  # of one file
_PULL, _TSSERVER = "textDocument/diagnostic", "typescript.tsserverRequest"
_TRY_AGAIN = (-32800, -32801, -32802)  # cancelled, or overtaken by a change
_LANGUAGES = {
    "python": "py pyi",
    "typescript": "ts mts cts",
    "typescriptreact": "tsx",
    "javascript": "js mjs cjs",
    "javascriptreact": "jsx",
    "rust": "rs",
    "c": "c h",
    "cpp": "cc cpp cxx hh hpp hxx",
    "csharp": "cs",
    "elixir": "ex exs",
    "haskell": "hs",
    "kotlin": "kt kts",
    "ruby": "rb",
    "shellscript": "sh bash",
}
_CAPABILITIES = {
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
        "symbol": {},
    },
    "textDocument": {
        "synchronization": {"didSave": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {"dynamicRegistration": True},
        "definition": {},
        "references": {},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
    },
    "experimental": {"serverStatusNotification": True},
}


class Error(NamedTuple):
    line: int  # from 0
    message: str


class _Document(NamedTuple):
    version: int
    text: str


class Dialogue:
    def __init__(
        self,
        write: Callable[[bytes], None],
        config: LanguageServerConfig,
        roots: Sequence[Path],
        declined: Callable[[Path, Declined], None],
    ) -> None:
        """`declined` hears of each file that the server will not check."""
        self.connection = Connection(write, self._hear)
        self.errors: dict[Path, list[Error]] = {}  # only those known of a file's present text
        self._config, self._roots, self._declined = config, roots, declined
        self._documents: dict[Path, _Document] = {}
        self._versions = itertools.count(1)  # A file that is opened again repeats none.
        self._pulls: set[str] = set()  # its announcements that it can be asked for errors
        self._has_tsserver = self._pushes_unversioned = self._loading = False
        self._news = asyncio.Event()

    async def initialize(self) -> None:
        params = {
            "processId": os.getpid(),
            "clientInfo": {"name": "tiller", "version": __version__},
            "rootUri": self._roots[0].as_uri(),
            "workspaceFolders": self._folders(),
            "capabilities": _CAPABILITIES,
            "initializationOptions": self._config.options,
        }
        try:
            can = (await self.connection.request("initialize", params, m.Initialized)).capabilities
        except Declined as error:
            raise Broken(f"would not start ({error})") from None
        if can.diagnostic_provider not in (None, False):
            self._pulls.add("")
        commands = can.execute_command_provider
        self._has_tsserver = bool(commands and _TSSERVER in commands.commands)
        self.connection.notify("initialized", {})
        if settings := self._config.settings:
            self.connection.notify("workspace/didChangeConfiguration", {"settings": settings})

    async def show(
        self, texts: Mapping[Path, str], events: Mapping[Path, int], afresh: bool
    ) -> None:
        """Makes these the open files, and brings `errors` up to date.

        `events` are the changes on disk, by the protocol's numbers. With `afresh`, a file that is
        only opened may change the errors of others.
        """
        opened = [path for path in texts if path not in self._documents]
        changed, closed = self._send_texts(texts)
        if events:
            changes = [{"uri": path.as_uri(), "type": kind} for path, kind in events.items()]
            self.connection.notify("workspace/didChangeWatchedFiles", {"changes": changes})
        for path in texts.keys() & events.keys():  # clangd then looks at what includes it
            self.connection.notify("textDocument/didSave", about(path))
        affected = list(texts) if changed or closed or events or afresh else opened
        if affected and not self._can_ask:
            await self._await_pushes([*changed, *opened], affected[0])
        while affected and self._can_ask:
            await self._until(lambda: not self._loading, ANSWER_SECONDS)
            if self._loading:
                raise Silent(f"was still loading after {ANSWER_SECONDS:g} seconds")
            for path in affected:
                await self._pull(path)
            if not self._loading:  # What it says while it loads is incomplete.
                break
        self.connection.require_alive()

    async def ask(self, method: str, params: object, shape: type[T]) -> T:
        for pause in (0.05, 0.2, 0.5, 1, 2):
            try:
                return await self.connection.request(method, params, shape)
            except Declined as error:
                if error.number not in _TRY_AGAIN:
                    raise
            await asyncio.sleep(pause)
        return await self.connection.request(method, params, shape)

    @property
    def _can_ask(self) -> bool:
        return bool(self._pulls or self._has_tsserver)

    def _send_texts(self, texts: Mapping[Path, str]) -> tuple[list[Path], list[Path]]:
        """Gives the files that have changed, and those that are closed."""
        notify, documents, changed = self.connection.notify, self._documents, []
        for path in (closed := [path for path in documents if path not in texts]):
            del documents[path]
            self.errors.pop(path, None)
            notify("textDocument/didClose", about(path))
        for path, text in texts.items():
            if (was := documents.get(path)) and was.text == text:
                continue
            documents[path] = _Document(version := next(self._versions), text)
            self.errors.pop(path, None)
            if was:
                changed.append(path)
                whole = {"contentChanges": [{"text": text}]}
                notify("textDocument/didChange", about(path, version=version) | whole)
            else:
                language = self._config.language or _language_of(path)
                opening = about(path, languageId=language, version=version, text=text)
                notify("textDocument/didOpen", opening)
        return changed, closed

    async def _pull(self, path: Path) -> None:
        self.errors.pop(path, None)
        try:
            if self._has_tsserver:
                self.errors[path] = await self._ask_tsserver(path)
            else:
                self.errors[path] = _errors((await self.ask(_PULL, about(path), m.Pulled)).items)
        except Declined as error:
            self._declined(path, error)

    async def _ask_tsserver(self, path: Path) -> list[Error]:
        """That server's pushes have no version, come in parts, and stop while all is well."""
        found: list[m.TsDiagnostic] = []
        for command in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            params = {"command": _TSSERVER, "arguments": [command, {"file": path.as_uri()}]}
            said = await self.ask("workspace/executeCommand", params, m.TsResponse)
            if said.body is None:
                raise Declined(0, "tsserver gave no answer")
            found += said.body
        errors = (Error(d.start.line - 1, d.text) for d in found if d.category == "error")
        return list(errors)[:_MOST_ERRORS]

    async def _await_pushes(self, due: Collection[Path], probed: Path) -> None:
        with suppress(
            Declined
        ):  # Its answer shows that the server is alive, and has read what was sent.
            await self.ask("textDocument/documentSymbol", about(probed), object)
        patience = _OPTIONAL_PUSH_SECONDS if self._pushes_unversioned else PUSH_SECONDS
        await self._until(lambda: self._can_ask or self.errors.keys() >= set(due), patience)
        for _ in range(10):
            self._news.clear()
            if self._can_ask or not await set_within(self._news, QUIET_SECONDS):
                break

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        while not (condition() or self.connection.failure) and clock() < deadline:
            self._news.clear()
            await set_within(self._news, min(deadline - clock(), QUIET_SECONDS))
        self.connection.require_alive()

    def _hear(self, method: str, params: Any) -> Any:
        match method:
            case "textDocument/publishDiagnostics":
                self._take_push(shaped(params, m.Published, "list of diagnostics"))
            case "client/registerCapability" | "client/unregisterCapability":
                said = shaped(params, m.Registrations, "registration")
                self._pulls |= {each.id for each in said.registrations if each.method == _PULL}
                self._pulls -= {each.id for each in said.unregisterations}
                self._news.set()
            case "experimental/serverStatus":
                self._loading = not shaped(params, m.Status, "status").quiescent
                self._news.set()
            case "workspace/configuration":
                items = shaped(params, m.Sections, "request for settings").items
                return [_setting(self._config.settings, each.section) for each in items]
            case "workspace/workspaceFolders":
                return self._folders()
            case "window/workDoneProgress/create" | "window/showMessageRequest":
                pass
            case "workspace/diagnostic/refresh":
                pass  # pyright sends it unasked, and exits if it is refused
            case _:
                raise KeyError(method)
        return None

    def _take_push(self, said: m.Published) -> None:
        path = m.path_of(said.uri)
        if self._can_ask or not path or not (document := self._documents.get(path)):
            return
        self._pushes_unversioned = said.version is None
        if said.version in (None, document.version):
            self.errors[path] = _errors(said.diagnostics)
            self._news.set()

    def _folders(self) -> list[dict[str, str]]:
        return [{"uri": root.as_uri(), "name": root.name} for root in self._roots]


def about(path: Path, **more: object) -> dict[str, Any]:
    return {"textDocument": {"uri": path.as_uri(), **more}}


def _errors(diagnostics: list[m.Diagnostic] | None) -> list[Error]:
    """Without a severity it is an error, as the protocol advises."""
    errors = [each for each in diagnostics or () if each.severity in (None, 1)][:_MOST_ERRORS]
    return [Error(each.range.start.line, each.gist) for each in errors]


def _language_of(path: Path) -> str:
    ending = path.suffix[1:].lower()
    return next((name for name, each in _LANGUAGES.items() if ending in each.split()), ending)


def _setting(settings: Any, section: str | None) -> Any:
    for key in section.split(".") if section else ():
        settings = settings.get(key) if isinstance(settings, dict) else None
    return None if settings == {} else settings
