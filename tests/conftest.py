import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from pytest_textual_snapshot import SVGImageExtension

from kit.fake_model import FakeModel

SNAPSHOTS = Path(__file__).parent.parent / "snapshots"
SVGImageExtension.dirname = classmethod(
    lambda cls, *, test_location: str(SNAPSHOTS / test_location.basename)
)

_seeded = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, **_seeded)
settings.register_profile("long", max_examples=3000, **_seeded)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty TILLER_HOME, with none of the developer's keys in reach."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL", "_AUTH_TOKEN")) or name == "NO_COLOR":
            monkeypatch.delenv(name)
    monkeypatch.setenv("TILLER_HOME", str(folder))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    return folder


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
