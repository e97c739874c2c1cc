import pytest

from kit.hosting import Processes


@pytest.fixture
def tiller(project, serve):
    """It asks for `serve` so that the model servers outlast the processes."""
    with Processes(project) as processes:
        yield processes
