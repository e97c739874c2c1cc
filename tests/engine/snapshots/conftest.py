import pytest

from engine.snapshots.watching import Watcher
from kit.folders import Recorder


@pytest.fixture
async def recorder():
    made = []

    def make(root):
        made.append(Recorder(root))
        return made[-1]

    yield make
    for each in made:
        await each.history.aclose()


@pytest.fixture
def here(recorder, project):
    return recorder(project)


@pytest.fixture(params=["watched", "scanned"])
def either_way(request, monkeypatch):
    if request.param == "scanned":
        monkeypatch.setattr(Watcher, "open", lambda root: Watcher(None))
