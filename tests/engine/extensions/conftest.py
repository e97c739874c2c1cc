import json
import os

import pytest


@pytest.fixture
def user(tmp_path):
    """The home folder that `environ` names."""
    folder = tmp_path / "user"
    folder.mkdir()
    return folder.resolve()


@pytest.fixture
def environ(user):
    return {"HOME": str(user), "PATH": os.environ["PATH"]}


@pytest.fixture
def put():
    """Writes text, bytes or JSON to a path, making its folders."""

    def write(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content, indent=1) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write
