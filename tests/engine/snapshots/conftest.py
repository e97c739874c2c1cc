import pytest

from engine.snapshots import keeper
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
    """The first as a large folder is, with a process to learn it."""
    if request.param == "watched":
        monkeypatch.setattr(keeper, "is_small", lambda root: False)
    if request.param == "scanned":
        monkeypatch.setattr(Watcher, "open", lambda root: Watcher(None))
