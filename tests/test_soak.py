import pytest

from bench.soak import soak


@pytest.mark.parametrize("seed", range(2))
def test_a_restless_user_and_a_failing_server(seed, home, project):
    problems, counts = soak(6, seed, home, project)
    assert problems == [] and counts["requests"] >= 6
