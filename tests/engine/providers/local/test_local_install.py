"""Downloads, by the real child process from a mock hub."""

import asyncio
import hashlib
import os
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from msgspec.structs import replace

from engine.config.schema import Config
from engine.providers.local.catalog import HubFile, Listing, Source, Tuning
from engine.providers.local.messages import InstallJob
from engine.providers.local.model import LocalModel, open_local
from engine.providers.local.worker_process import WorkerFailed, WorkerProcess
from engine.providers.model import ModelNotReady, Request
from kit.processes import command_of

CONTENT = random.Random(0).randbytes(300_000)
PART = 100_000
FILE = HubFile("tiny.gguf", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
SOURCE = Source("maker/tiny", "a" * 40, (FILE,))


class Hub(ThreadingHTTPServer):
    """Redirects to its storage, as the real hub does. `faults` apply to one request each."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.faults = []
        self.ranges = []
        self.release = threading.Event()


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == f"/{SOURCE.repo}/resolve/{SOURCE.revision}/{FILE.name}":
            return self.start(302, 0, Location="/storage")
        if self.path != "/storage":
            return self.start(403, 0)
        hub = self.server
        hub.ranges.append(self.headers["Range"])
        fault = hub.faults.pop(0) if hub.faults else None
        if fault == "busy":
            return self.start(503, 0)
        wanted = None if fault == "no ranges" else self.headers["Range"]
        offset = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
        body = (CONTENT[::-1] if fault == "corrupt" else CONTENT)[offset:]
        self.start(206 if wanted else 200, len(body))
        self.wfile.write(body[:PART])
        if fault == "stall":
            hub.release.wait()
        if fault != "drop":
            self.wfile.write(body[PART:])

    def start(self, status, length, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("HF_HUB_CACHE", "HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.release.set()
        server.shutdown()


@pytest.fixture
def listing():
    return Listing("tiny", "for tests", SOURCE, Tuning())


async def install(listing, report=lambda progress: None):
    child = WorkerProcess()
    try:
        await child.do("install", InstallJob(listing.source, str(listing.path)), report, os.environ)
    finally:
        await child.stop()


def children():
    return {child for child in psutil.Process().children() if "engine" in command_of(child)}


async def test_a_download_shows_progress_and_ignores_the_projects_packages(
    listing, project, monkeypatch
):
    (project / "engine").mkdir()
    (project / "engine" / "__init__.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(project)
    seen = []
    assert not listing.choice().ready

    await install(listing, seen.append)

    assert listing.path.read_bytes() == CONTENT
    assert listing.choice().ready
    assert (FILE.size, FILE.size) in [(progress.done, progress.total) for progress in seen]
    assert not list(listing.path.parent.glob("*.partial"))


@pytest.mark.embedded_model
async def test_a_cancelled_download_stops_and_later_resumes(hub, listing):
    hub.faults = ["stall"]
    model = LocalModel("local/tiny", listing.path, Tuning(), listing)
    seen, begun, before = [], asyncio.Event(), children()

    def report(progress):
        seen.append(progress)
        if progress.done:
            begun.set()

    preparing = asyncio.create_task(model.prepare(report))
    await begun.wait()
    assert any(command_of(child).endswith(".install") for child in children() - before)
    preparing.cancel()
    await asyncio.wait([preparing])
    assert children() == before
    assert seen[-1].text == ""
    assert model.pending_download()
    (partial,) = listing.path.parent.glob("*.partial/*")
    kept = partial.stat().st_size

    await install(listing)

    assert hub.ranges == [None, f"bytes={kept}-"]
    assert listing.path.read_bytes() == CONTENT
    assert model.pending_download() is None


@pytest.mark.parametrize("faults", [["drop", "busy", "drop"], ["drop", "no ranges"]])
async def test_a_flaky_hub_is_outlasted(hub, listing, faults):
    hub.faults = list(faults)
    await install(listing)
    assert hub.ranges[1] == f"bytes={PART}-"
    assert listing.path.read_bytes() == CONTENT


async def test_a_hub_that_stays_down_is_named(hub, listing):
    hub.faults = ["busy"] * 9
    with pytest.raises(WorkerFailed, match=r"127\.0\.0\.1 answered 503.*will resume"):
        await install(listing)


async def test_wrong_bytes_are_deleted_and_the_next_try_starts_clean(hub, listing):
    hub.faults = ["corrupt"]
    with pytest.raises(WorkerFailed, match="SHA-256"):
        await install(listing)
    assert not listing.path.exists()

    await install(listing)
    assert listing.path.read_bytes() == CONTENT


async def test_a_full_disk_is_refused_before_any_download(hub, listing):
    huge = replace(SOURCE, files=(replace(FILE, size=10**18),))
    with pytest.raises(WorkerFailed, match=r"It needs .* is free"):
        await install(replace(listing, source=huge))
    assert hub.ranges == []


async def test_two_at_once_download_once(hub, listing):
    hub.faults = ["stall"]

    def report(progress):
        if progress.text.startswith("Waiting"):
            hub.release.set()

    await asyncio.gather(install(listing, report), install(listing, report))
    assert hub.ranges == [None]
    assert listing.path.read_bytes() == CONTENT


@pytest.mark.parametrize(("cached", "requests"), [(CONTENT, 0), (b"damaged", 1)], ids=["ok", "bad"])
async def test_the_hubs_cache_is_used_if_intact(hub, listing, tmp_path, cached, requests):
    snapshot = tmp_path / "hf/hub/models--maker--tiny/snapshots" / SOURCE.revision
    snapshot.mkdir(parents=True)
    (snapshot / FILE.name).write_bytes(cached)

    await install(listing)

    assert len(hub.ranges) == requests
    assert listing.path.read_bytes() == CONTENT
    assert (snapshot / FILE.name).read_bytes() == cached


@pytest.mark.embedded_model
async def test_a_refused_model_says_why_and_offers_others(monkeypatch):
    model = open_local("qwen3.5-2b", Config())
    with pytest.raises(ModelNotReady, match=r"local/qwen3\.5-2b.*403 Forbidden") as caught:
        await model.prepare(lambda progress: None)
    names = [choice.name for choice in caught.value.alternatives]
    assert names == ["local/smollm3-3b", "local/smollm2-1.7b", "local/smollm2-135m"]

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelNotReady, match="HF_HUB_OFFLINE is set"):
        await model.prepare(lambda progress: None)


async def test_warming_never_downloads(hub, listing):
    await LocalModel("local/tiny", listing.path, Tuning(), listing).warm(Request([]))
    assert hub.ranges == []
