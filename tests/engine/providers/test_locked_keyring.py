"""A locked keyring waits for a password, or refuses."""

import os
import subprocess
import threading

import keyring
import pytest
from keyring.backend import KeyringBackend

from engine import paths
from engine.config.schema import Config
from engine.providers import keys
from engine.providers.model import ModelError
from engine.providers.registry import list_models
from engine.providers.table import endpoint_of
from tui.doctor import settings


class Locked(KeyringBackend):
    priority = 0

    def __init__(self, waits=True):
        self.waits, self.asked, self.kept, self.open = waits, 0, {}, threading.Event()

    def get_password(self, service, username):
        self.asked += 1
        if not self.open.wait(None if self.waits else 0):
            raise keyring.errors.KeyringLocked
        return self.kept.get(username)

    def set_password(self, service, username, password):
        self.get_password(service, username)
        self.kept[username] = password


@pytest.fixture(params=["waits", "refuses"])
def ring(request, monkeypatch):
    monkeypatch.setattr(keys, "KEYRING_SECONDS", 0.05)
    before = keyring.get_keyring()
    keyring.set_keyring(locked := Locked(request.param == "waits"))
    yield locked
    locked.open.set()
    keyring.set_keyring(before)


def unlock(ring):
    keys.KEYRING_SECONDS = 30
    ring.open.set()


async def test_it_is_not_asked_until_a_key_is_needed(ring):
    assert await list_models(Config(), {}, detect=False)
    across_the_room = endpoint_of("ollama", Config(), {"OLLAMA_HOST": "gpu.example"})
    assert await keys.KeySource(across_the_room).get() is None
    assert not ring.asked


async def test_it_is_called_locked_and_works_once_unlocked(ring):
    ring.kept["anthropic"] = "sk-kept"
    source = keys.KeySource(endpoint := endpoint_of("anthropic", Config(), {}))
    with pytest.raises(ModelError, match=r"keyring.* is locked.*ANTHROPIC_API_KEY"):
        await source.get()
    assert any("keyring is locked" in finding.text for finding in settings.api_keys())
    unlock(ring)
    assert await source.get() == "sk-kept" and not keys.lacks_key(endpoint)


async def test_a_new_key_goes_to_a_file_meanwhile(ring):
    assert "keyring is locked" in await keys.store_key_soon("openai", "sk-new")
    assert await keys.KeySource(endpoint_of("openai", Config(), {})).get() == "sk-new"


def test_waiting_for_it_does_not_hold_up_the_exit():
    code = """
import asyncio, threading, keyring
from engine.config.schema import Config
from engine.providers import keys, table
keys.KEYRING_SECONDS, asked = 1000, threading.Event()
keyring.get_password = lambda *_: (asked.set(), threading.Event().wait())
async def main():
    task = asyncio.create_task(keys.KeySource(table.endpoint_of("openai", Config(), {})).get())
    await asyncio.to_thread(asked.wait)
asyncio.run(main())
"""
    done = subprocess.run([*paths.PYTHON, "-c", code], env=os.environ, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
