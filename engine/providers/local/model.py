"""A model that runs on this machine."""

import asyncio
import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from msgspec import structs

from engine.config.models import ModelConfig, ProviderConfig
from engine.config.schema import Config
from engine.errors import TillerError, UsageError
from engine.protocol.items import SystemItem, Usage, UserItem
from engine.protocol.stream import Notice, Retrying
from engine.protocol.views import Progress
from engine.providers.endpoint import Endpoint
from engine.providers.http_model import HttpModel
from engine.providers.local.catalog import LISTINGS, Listing, Tuning, alternatives_to, format_size
from engine.providers.local.messages import InstallJob, Ready, ServeJob
from engine.providers.local.worker_process import WorkerFailed, WorkerProcess
from engine.providers.model import (
    ContextOverflow,
    Emit,
    Model,
    ModelError,
    ModelNotReady,
    Reply,
    Report,
    Request,
)

# A CPU can take many minutes to read a long history.
_HTTP = ProviderConfig(keep_alive=False, first_token_timeout=3600)
_TEXT_ONLY = ModelConfig(images=False, pdfs=False, reasoning_levels=(), short_prompt=True)


def open_local(model_id: str, config: Config, environ: Mapping[str, str] = os.environ) -> Model:
    """`model_id` is a name from the catalog, or the path of a GGUF file."""
    listing = None
    if model_id.lower().endswith(".gguf"):
        path, tuning = _own_file(model_id), Tuning()
        name = f"local/{path}"  # absolute, so that the session resumes from any folder
    else:
        listing = _find_listing(model_id)
        name, path, tuning = f"local/{listing.id}", listing.path, listing.tuning
    settings = config.models.get(name) or config.models.get(f"local/{model_id}", ModelConfig())
    tuning = structs.replace(
        tuning,
        context_window=settings.context_window or tuning.context_window,
        max_tokens=settings.max_output_tokens or tuning.max_tokens,
    )
    return LocalModel(name, path, tuning, listing, environ)


def _find_listing(model_id: str) -> Listing:
    listings = {listing.id: listing for listing in LISTINGS}
    if listing := listings.get(model_id.lower()):
        return listing
    raise UsageError(
        f"There is no local model {model_id!r}. Use one of "
        f"{', '.join(f'local/{name}' for name in listings)}, or local/PATH.gguf for your own file."
    )


def _own_file(written: str) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(written)))
    if not os.path.isfile(path):
        raise UsageError(
            f"There is no model file {path}. Check the path; an absolute one starts with local//."
        )
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Make it readable.") from None
    if magic != b"GGUF":
        raise UsageError(f"{path} is not a GGUF file. Download it again, or choose another.")
    return path


@dataclass(frozen=True, slots=True)
class _Server:
    child: WorkerProcess
    facts: Ready
    client: HttpModel


class LocalModel:
    compact = knows_window = True
    patches = False

    def __init__(
        self,
        name: str,
        path: Path,
        tuning: Tuning,
        listing: Listing | None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self.name, self._environ = name, environ
        self._path = path
        self._tuning = tuning
        self._listing = listing
        self._server: _Server | None = None
        self._preparing = asyncio.Lock()
        self._told_of_no_tools = False
        self._closed = False

    @property
    def context_window(self) -> int:
        return (self._server.facts if self._server else self._tuning).context_window

    @property
    def price_step(self) -> None:
        return None

    def pending_download(self) -> str | None:
        if self._listing is None or self._path.is_file():
            return None
        source = self._listing.source
        words = f"{format_size(source.size)} from Hugging Face ({source.repo})"
        if source.converted_size:
            words += f", converted once to {format_size(source.converted_size)}"
        return words

    async def prepare(self, report: Report) -> None:
        if find_spec("xllamacpp") is None:
            raise ModelNotReady(
                f"{self.name} needs the xllamacpp package, which is not installed. It exists for "
                "glibc Linux and macOS 13 or later, on x86-64 and arm64. Elsewhere, use Ollama or "
                "a llama.cpp server: choose it with /model."
            )
        if self._server and self._server.child.alive:
            return
        try:
            await self._install(report)
            report(Progress(f"Loading {self.name}"))
            await self._running_server()
        finally:
            report(Progress(""))

    async def warm(self, request: Request) -> None:
        if self.pending_download():
            return
        # The server keeps what it has read, and rereads only from where the next prompt differs.
        items = request.items
        if all(isinstance(item, SystemItem) for item in items):
            items = [*items, UserItem("Hello")]
        with contextlib.suppress(TillerError):
            server = await self._running_server()
            probe = structs.replace(request, items=items, max_tokens=1)
            await server.client.complete(self._fit(probe, server), lambda deltas: None)

    async def complete(self, request: Request, emit: Emit) -> Reply:
        try:
            return await self._attempt(request, emit)
        except (ContextOverflow, ModelNotReady):
            raise
        except ModelError as error:
            if not request.retries:
                raise
            # A local server has no outages to wait for: one more try, restarted if it died.
            emit([Retrying(1, 1, 0, str(error))])
        return await self._attempt(request, emit)

    async def priced(self) -> None:
        pass

    def cost(self, usage: Usage) -> float:
        return 0.0

    def refuses(self, media_type: str) -> str | None:
        if media_type.lower().startswith("text/"):
            return None
        return f"{self.name} reads only text. Choose another model with /model."

    async def aclose(self) -> None:
        self._closed = True
        await self._stop_server()

    async def _stop_server(self) -> None:
        if server := self._server:
            self._server = None
            await server.child.stop()
            await server.client.aclose()

    async def _attempt(self, request: Request, emit: Emit) -> Reply:
        server = await self._running_server()
        if request.tools and not server.facts.supports_tools and not self._told_of_no_tools:
            self._told_of_no_tools = True
            notice = Notice(
                f"The chat template of {self._path.name} has no tool support, so this model can "
                "chat but cannot read, edit or run anything. Choose another with /model for that."
            )
            emit([notice])
        try:
            return await server.client.complete(self._fit(request, server), emit)
        except ContextOverflow:
            raise
        except ModelError:
            if await server.child.has_died():
                raise ModelError(f"{self.name} stopped. {server.child.cause_of_death()}") from None
            raise

    def _fit(self, request: Request, server: _Server) -> Request:
        limit = self._tuning.max_tokens
        return structs.replace(
            request,
            tools=request.tools if self._tuning.tools and server.facts.supports_tools else (),
            max_tokens=min(request.max_tokens or limit, limit),
            retries=0,
        )

    async def _install(self, report: Report) -> None:
        async with self._preparing:
            if self._listing and not self._path.is_file():
                job = InstallJob(self._listing.source, str(self._path))
                child, _ = await self._start("install", job, report, "fetch")
                await child.stop()

    async def _running_server(self) -> _Server:
        async with self._preparing:
            if not self._closed and not (self._server and self._server.child.alive):
                await self._stop_server()
                job = ServeJob(str(self._path), os.urandom(24).hex(), self._tuning)
                child, facts = await self._start("serve", job, lambda progress: None, "start")
                url = f"{facts.address}/v1"
                endpoint = Endpoint(
                    "local", "openai-chat", url, key=job.key, billed=False, options=_HTTP
                )
                client = HttpModel(endpoint, self.name.removeprefix("local/"), _TEXT_ONLY)
                self._server = _Server(child, facts, client)
            # Closing can come during a start, and gigabytes must not stay loaded after it.
            if self._closed or self._server is None:
                await self._stop_server()
                raise ModelNotReady(f"{self.name} was closed. Choose a model with /model.")
            return self._server

    async def _start(
        self, module: str, job: InstallJob | ServeJob, report: Report, verb: str
    ) -> tuple[WorkerProcess, Ready]:
        child = WorkerProcess()
        try:
            try:
                return child, await child.do(module, job, report, self._environ)
            except BaseException:
                await child.stop()
                raise
        except WorkerFailed as failure:
            message = f"Cannot {verb} {self.name}. {failure}"
            raise ModelNotReady(message, alternatives_to(self._listing)) from None
