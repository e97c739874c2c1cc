"""API keys: from the environment, else the keyring, else a file that only the user can read."""

import asyncio
import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import chain
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from engine import paths
from engine.errors import UsageError, cause_of
from engine.providers.endpoint import Endpoint
from engine.providers.model import ModelError

T = TypeVar("T")

KEYRING_SECONDS = 15.0  # a locked one waits for a password, on a desktop that nobody may be at
_SERVICE = "tiller"
LEGAL_KEY = re.compile(r"[!-~]{1,8192}")


class KeyringLocked(Exception):
    pass


def _begin(work: Callable[[], T]) -> Future[T]:
    """On a thread that does not hold up Tiller's exit, as those of `asyncio.to_thread` do."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return future


def _keyring_key(provider: str, new: str | None = None) -> str | None:
    """What the keyring holds, after storing `new` if that is given. None if there is no keyring."""
    import keyring.errors

    def ask() -> str | None:
        if new:
            keyring.set_password(_SERVICE, _account(provider), new)
        return keyring.get_password(_SERVICE, _account(provider))

    try:
        key = _begin(ask).result(KEYRING_SECONDS)
    except (TimeoutError, keyring.errors.KeyringLocked):
        raise KeyringLocked from None
    except Exception:  # each backend has errors of its own
        return None
    with contextlib.suppress(OSError):
        if key:
            paths.write_private(_keyring_note(provider), b"")
        else:
            _keyring_note(provider).unlink()
    return key


def store_key(provider: str, key: str) -> str:
    """Keep a key for later sessions, and say where it went. Blocks."""
    key = key.strip()
    if not LEGAL_KEY.fullmatch(key):
        raise UsageError("That is not an API key: a key is one word of ASCII. Paste it again.")
    path = key_file(provider)
    try:
        kept, why = _keyring_key(provider, key) == key, "No keyring is available"
    except KeyringLocked:
        kept, why = False, "The system keyring is locked"
    try:
        if kept:
            path.unlink(missing_ok=True)
            return f"The {provider} key is in the system keyring."
        paths.write_private(path, key.encode(), sync=True)
    except OSError as error:
        raise UsageError(
            f"Cannot store the key: {cause_of(error)}. Set its variable instead."
        ) from None
    return f"{why}, so the {provider} key is in {path}, readable only by you."


async def store_key_soon(provider: str, key: str) -> str:
    return await asyncio.wrap_future(_begin(lambda: store_key(provider, key)))


def stored_keys(provider: str, ask_keyring: bool) -> Iterator[str]:
    """Blocks, and may raise KeyringLocked. A key in the file is newer than one in the keyring."""
    with contextlib.suppress(OSError, ValueError):
        if key := key_file(provider).read_text("utf-8-sig").strip():
            yield key
    if ask_keyring and (secret := _keyring_key(provider)):
        yield secret


def has_key(endpoint: Endpoint) -> bool:
    """As far as can be told without asking the keyring, or running a command."""
    provider = endpoint.provider
    if endpoint.key or endpoint.key_variables or endpoint.options.api_key_command:
        return True
    return any(stored_keys(provider, ask_keyring=False)) or _keyring_note(provider).exists()


def lacks_key(endpoint: Endpoint) -> bool:
    return endpoint.key_required and not has_key(endpoint)


def _keyring_note(provider: str) -> Path:
    """An empty file, which says that the keyring had this provider's key when last asked."""
    return key_file(provider).with_suffix(".in-keyring")


def _account(provider: str) -> str:
    return "openai" if provider == "openai-chat" else provider


def key_file(provider: str) -> Path:
    return paths.data_dir() / "keys" / f"{quote(_account(provider), safe='')}.key"


class KeySource:
    """One endpoint's key. After a refusal it is looked up again, so /login takes effect."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._given = [endpoint.environ[name].strip() for name in endpoint.key_variables]
        self._key = next(iter(self._given), None)
        self._refused: set[str | None] = set()
        self._looked = self._key is not None

    async def get(self) -> str | None:
        endpoint = self._endpoint
        if endpoint.key:
            return endpoint.key
        if not self._looked or self._key in self._refused:
            self._key = await asyncio.wrap_future(_begin(self._look_up))
            self._looked = True
        if self._key is None and endpoint.key_required:
            self._refused.add(None)
            raise ModelError(f"There is no API key for {endpoint.provider}. {self.advice}")
        if self._key and not LEGAL_KEY.fullmatch(self._key):
            self._refused.add(self._key)
            raise ModelError(
                f"The {endpoint.provider} key has characters that no key has. {self.advice}"
            )
        return self._key

    async def has_another(self, refused: str | None) -> bool:
        self._refused.add(refused)
        return await self.get() not in self._refused

    def accepted(self) -> None:
        self._refused.discard(self._key)

    @property
    def advice(self) -> str:
        if variables := self._endpoint.key_variables or self._endpoint.key_envs:
            return f"Set {variables[0]}, or give a key with /login."
        where = f"[providers.{self._endpoint.provider}]"
        return f"Give a key with /login, or set api_key_env under {where} in config.toml."

    def _look_up(self) -> str | None:
        provider = self._endpoint.provider
        # A server that may want no key is tried without one, unless one was stored for it.
        wanted = self._endpoint.key_required or self._refused or _keyring_note(provider).exists()
        stored = chain(self._given, stored_keys(provider, ask_keyring=bool(wanted)))
        try:
            return next((key for key in stored if key not in self._refused), self._key)
        except KeyringLocked:
            if self._key or not (self._endpoint.key_required or self._refused):
                return self._key  # what the server makes of it matters more
            raise ModelError(
                f"The system keyring, where the {provider} key would be, is locked. "
                f"Unlock it and try again. Otherwise: {self.advice}"
            ) from None
