"""API keys: from the environment, else the keyring, else a file that only the user can read."""

import asyncio
import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from engine import paths
from engine.errors import UsageError
from engine.providers.endpoint import Endpoint
from engine.providers.model import ModelError

_SERVICE = "tiller"
_LEGAL_KEY = re.compile(r"[!-~]{1,8192}")


def store_key(provider: str, key: str) -> str:
    """Keep a key for later sessions, and say where it went. Blocks."""
    import keyring

    key = key.strip()
    if not _LEGAL_KEY.fullmatch(key):
        raise UsageError("That is not an API key: a key is one word of ASCII. Paste it again.")
    path = key_file(provider)
    try:
        keyring.set_password(_SERVICE, _account(provider), key)
        kept = keyring.get_password(_SERVICE, _account(provider)) == key
    except Exception:  # each backend has errors of its own
        kept = False
    try:
        if kept:
            path.unlink(missing_ok=True)
            return f"The {provider} key is in the system keyring."
        paths.write_private(path, key.encode())
    except OSError as error:
        raise UsageError(f"Cannot store the key: {error}. Set its variable instead.") from None
    return f"No keyring is available, so the {provider} key is in {path}, readable only by you."


def stored_keys(provider: str, ask_keyring: bool) -> Iterator[str]:
    """Blocks. The file exists only while it is newer than any key in the keyring."""
    with contextlib.suppress(OSError, ValueError):
        if key := key_file(provider).read_text("utf-8-sig").strip():
            yield key
    if not ask_keyring:
        return
    import keyring

    with contextlib.suppress(Exception):  # each backend has errors of its own
        if secret := keyring.get_password(_SERVICE, _account(provider)):
            yield secret


def _account(provider: str) -> str:
    return "openai" if provider == "openai-chat" else provider


def key_file(provider: str) -> Path:
    return paths.data_dir() / "keys" / f"{quote(_account(provider), safe='')}.key"


class KeySource:
    """One endpoint's key. After a refusal it is looked up again, so /login takes effect."""

    def __init__(self, endpoint: Endpoint, environ: Mapping[str, str]) -> None:
        self._endpoint = endpoint
        self._key = environ.get(endpoint.key_env or "", "").strip() or None
        self._refused: set[str | None] = set()
        self._looked = self._key is not None

    async def get(self) -> str | None:
        endpoint = self._endpoint
        if endpoint.key:
            return endpoint.key
        if not self._looked or self._key in self._refused:
            self._key = await asyncio.to_thread(self._look_up)
            self._looked = True
        if self._key is None and endpoint.key_required:
            self._refused.add(None)
            raise ModelError(f"There is no API key for {endpoint.provider}. {self.advice}")
        if self._key and not _LEGAL_KEY.fullmatch(self._key):
            self._refused.add(self._key)
            raise ModelError(
                f"The {endpoint.provider} key has characters that no key has. {self.advice}"
            )
        return self._key

    async def has_another(self, refused: str | None) -> bool:
        self._refused.add(refused)
        return await self.get() not in self._refused

    @property
    def advice(self) -> str:
        if variable := self._endpoint.key_env:
            return f"Set {variable}, or give a key with /login."
        where = f"[providers.{self._endpoint.provider}]"
        return f"Give a key with /login, or set api_key_env under {where} in config.toml."

    def _look_up(self) -> str | None:
        endpoint = self._endpoint
        # The keyring is slow to load, and a server on this machine seldom wants a key.
        ask_keyring = endpoint.key_required or not endpoint.loopback or bool(self._refused)
        stored = stored_keys(endpoint.provider, ask_keyring)
        return next((key for key in stored if key not in self._refused), self._key)
