"""The SDK's OAuth flow, with a private file for tokens and a loopback port for the redirect."""

import asyncio
import hashlib
import os
import sys
import webbrowser
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import parse_qsl

from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthToken,
)
from pydantic import AnyUrl, BaseModel

from engine import paths
from engine.errors import TillerError
from engine.extensions.mcp.failures import LoginNeeded


class _Grant(BaseModel):
    client: OAuthClientInformationFull | None = None
    tokens: OAuthToken | None = None


class _TokenFile:
    """Found by the server's URL, not its name: another project may reuse the name."""

    def __init__(self, url: str) -> None:
        name = hashlib.sha256(url.encode()).hexdigest()[:32]
        self._path = paths.data_dir() / "mcp-tokens" / f"{name}.json"
        self._grant = _Grant()

    def load(self) -> bool:
        with suppress(OSError, ValueError):  # a new login replaces a damaged file
            self._grant = _Grant.model_validate_json(self._path.read_bytes())
        return self._grant.tokens is not None

    async def get_tokens(self) -> OAuthToken | None:
        return self._grant.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self._grant.tokens = tokens
        await asyncio.to_thread(
            paths.write_private, self._path, self._grant.model_dump_json().encode()
        )

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self._grant.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self._grant.client = client_info  # saved with its tokens: a failed login loses nothing


class _Login:
    """One visit to the browser."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self._state: str | None = None
        self._answer: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    async def scopes(self, offered: list[str]) -> list[str]:
        if self._state:
            raise LoginNeeded
        return offered

    async def send_user(self, url: str) -> None:
        if not url.startswith(("https://", "http://")):
            raise TillerError("Its login address is not a web page.")
        self._state = _query(url).get("state")
        self._announce(f"To log in, open {url}")
        # Without a desktop, `webbrowser` would start a text browser on top of the app.
        if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, url)

    async def code(self) -> AuthorizationCodeResult:
        answer = await self._answer
        if "code" not in answer:
            reason = answer.get("error_description") or answer.get("error", "no reason given")
            raise TillerError(f"The login was refused: {reason}.")
        return AuthorizationCodeResult(
            code=answer["code"], state=answer["state"], iss=answer.get("iss")
        )

    async def receive(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            closing(writer),
            suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError),
        ):
            _, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split(" ", 2)
            answer = _query(target)
            if self._state and answer.get("state") == self._state and not self._answer.done():
                self._answer.set_result(answer)
                status, text = "200 OK", "You can close this page and return to Tiller."
            else:
                status, text = "404 Not Found", "Tiller is not waiting for this login."
            writer.write(f"HTTP/1.0 {status}\r\nContent-Type: text/plain\r\n\r\n{text}".encode())


def _query(url: str) -> dict[str, str]:
    # Not `urlsplit`: some login pages keep their query behind a `#`.
    return dict(parse_qsl(url.partition("?")[2]))


def _metadata(redirect: str) -> OAuthClientMetadata:
    return OAuthClientMetadata(
        client_name="Tiller", redirect_uris=[AnyUrl(redirect)], token_endpoint_auth_method="none"
    )


async def _refuse_login(_: list[str]) -> list[str]:
    """The SDK asks for scopes after a refresh has failed and before it registers anywhere."""
    raise LoginNeeded


@asynccontextmanager
async def authorization(
    url: str, announce_login: Callable[[str], None] | None
) -> AsyncIterator[OAuthClientProvider | None]:
    """A new login if there is somebody to announce it to, or else the saved one, if any."""
    tokens = _TokenFile(url)
    if announce_login:
        login = _Login(announce_login)
        with closing(await asyncio.start_server(login.receive, "127.0.0.1", 0)) as listener:
            metadata = _metadata(
                f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/callback"
            )
            yield OAuthClientProvider(
                url, metadata, tokens, login.send_user, login.code, select_scopes=login.scopes
            )
    elif await asyncio.to_thread(tokens.load):
        unused = _metadata("http://127.0.0.1/callback")
        yield OAuthClientProvider(url, unused, tokens, select_scopes=_refuse_login)
    else:
        yield None
