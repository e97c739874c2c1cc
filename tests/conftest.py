import fcntl
import gc
import hashlib
import os
import re
import shutil
import socket
import sys
from contextlib import nullcontext
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from pytest_textual_snapshot import SVGImageExtension

from engine import paths
from engine.providers import local
from kit import shortcuts
from kit.fake_model import FakeModel
from kit.forking import forked_starts, forks
from kit.sessions import Driver

SNAPSHOTS = Path(__file__).parent.parent / "snapshots"
SVGImageExtension.dirname = classmethod(
    lambda cls, *, test_location: str(SNAPSHOTS / test_location.basename)
)

STORES_OF_OTHER_AGENTS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME")

_numbers = count()
_seeded = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=32, **_seeded)
settings.register_profile("long", max_examples=3000, **_seeded)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_xdist_auto_num_workers():
    return (
        os.cpu_count() or 1
    ) * 2 + 1  # Tests spend much of their time waiting for other processes.


def pytest_configure(config):
    config.option.no_summary |= hasattr(config, "workerinput")  # Nobody sees a worker's.
    gc.set_threshold(20_000)  # as the `tiller` command has it
    # The tests' hooks and scripts run `python3`, and a version manager's stand-in takes 100 ms.
    os.environ["PATH"] = f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.environ['PATH']}"
    # A thread that wakes waits its turn, so there is less switching.
    if hasattr(os, "SCHED_BATCH"):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@pytest.hookimpl(wrapper=True)
def pytest_sessionstart():
    with forked_starts() if "PYTEST_XDIST_WORKER" not in os.environ else nullcontext():
        return (yield)


def pytest_collection():
    gc.disable()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Workers take turns at a file, so that one rewrites its assertions and caches them for all."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    with collector.path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        return (yield)


def pytest_collection_modifyitems(items):
    """Nobody steals the first tests of a worker, so only one imports the vendors' slow SDKs."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/engine/providers/"))


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every test and every module again
    gc.enable()


def pytest_sessionfinish():
    gc.freeze()  # or pytest walks all that the run has left, five times over


@pytest.fixture(autouse=True, scope="session")
def _forked_starts(shared_folder):
    with forked_starts(shared_folder):
        yield


@pytest.fixture
def cold_start(monkeypatch):
    """Tiller's processes start from nothing, and import as they go."""
    monkeypatch.setattr(forks, "enabled", False)


@pytest.fixture(autouse=True)
def _shortcuts(monkeypatch, request, shared_folder):
    shortcuts.never_taken_for_suspended(monkeypatch)
    shortcuts.sandbox_on_demand(monkeypatch)
    shortcuts.styles_parsed_once(monkeypatch)
    if not request.node.get_closest_marker("real_syncs"):
        shortcuts.no_wait_for_the_disk(monkeypatch)
    if not request.node.get_closest_marker("own_prices"):
        shortcuts.one_cache_of_prices(monkeypatch, shared_folder)


@pytest.fixture
def new_folder(tmp_path_factory, request):
    """pytest's own numbering lists the whole folder each time, and it tidies up only at the end."""
    made, number, failed = [], next(_numbers), request.session.testsfailed

    def make(name):
        made.append(tmp_path_factory.getbasetemp() / f"{name}{number:05}")
        made[-1].mkdir(0o700)
        return made[-1]

    yield make
    for folder in made if request.session.testsfailed == failed else ():
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def tmp_path(new_folder, request):
    return new_folder(re.sub(r"\W", "_", request.node.name)[:26])


def pytest_runtest_setup(item):
    needs_it = item.get_closest_marker("real_model") or item.get_closest_marker("embedded_model")
    if needs_it and not find_spec("xllamacpp"):
        pytest.skip("the embedded model has no wheel for this platform")


@pytest.fixture(autouse=True)
def home(new_folder, monkeypatch, nobody_home):
    """An empty TILLER_HOME, with none of the developer's keys or set-up in reach."""
    folder = new_folder("home")
    for name in list(os.environ):
        theirs = name.startswith(
            ("ANTHROPIC_", "OPENAI_", "CLAUDE_CODE_", "AWS_BEARER_", "NO_COLOR", "NODE_EXTRA_")
        )
        theirs = theirs or name in STORES_OF_OTHER_AGENTS or name.startswith("PI_CODING_AGENT_")
        if theirs or name.endswith(("_API_KEY", "_BASE_URL", "_AUTH_TOKEN")):
            monkeypatch.delenv(name)
    monkeypatch.setenv(
        "HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    )
    monkeypatch.setenv("HOME", str(new_folder("user")))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # Images set it, and users do not.
    monkeypatch.setenv("TILLER_HOME", str(folder))
    monkeypatch.setenv("TILLER_DEFAULT_MODE", "ask")  # the same screens with or without a sandbox
    monkeypatch.setenv("TILLER_LSP", "off")  # whichever language servers are installed
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    for name in ("OLLAMA_HOST", "LLAMA_CPP_HOST", "LM_STUDIO_HOST", "VLLM_HOST"):
        monkeypatch.setenv(name, nobody_home)
    return folder


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """The same for all workers."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture
def shared_models(home, shared_folder, monkeypatch, pytestconfig):
    """The real model is fetched and converted once, and again when the code for that changes."""
    sources = sorted(Path(local.__file__).parent.glob("*.py"))
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
    cache = getattr(pytestconfig, "cache", None)
    folder = (cache.mkdir("models") if cache else shared_folder) / f"models-{version}"
    for outdated in {*folder.parent.glob("models-*")} - {folder}:
        shutil.rmtree(outdated, ignore_errors=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    (paths.make_private(paths.cache_dir()) / "models").symlink_to(folder)
    # By default the model's threads spin as they wait, on cores that other tests need.
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")


@pytest.fixture(scope="session")
def nobody_home():
    """The address of a port that the tests own, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
async def chat(serve, project):
    """Opens sessions on scripted servers: `session = await chat(["First reply."])`."""
    drivers = []

    async def start(script, **launch):
        server = script if isinstance(script, FakeModel) else serve(script)
        drivers.append(await Driver(server, **{"cwd": project, **launch}).start())
        return drivers[-1]

    yield start
    for driver in drivers:
        await driver.end()


@pytest.fixture
def few_retries(home):
    """For a test whose server keeps failing. By default, that is waited out for minutes."""
    (home / "config.toml").write_text("api_retries = 1\n")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder.resolve()


@pytest.fixture
def serve():
    """Starts scripted model servers: `serve(["First reply.", "Second."])`."""
    servers = []

    def start(script):
        servers.append(FakeModel(script).__enter__())
        return servers[-1]

    yield start
    for server in servers:
        server.__exit__()
