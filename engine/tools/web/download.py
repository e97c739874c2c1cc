"""One bounded GET. Importing this is slow, so the tool does it in a thread."""

import asyncio
import ssl
from collections.abc import Mapping

import httpx2
from msgspec import Struct

from engine.errors import cause_of
from engine.network.transports import SessionTransport
from engine.tools.tool import ToolError
from engine.version import __version__

MAX_BYTES = 5_000_000
MAX_REDIRECTS = 5
SECONDS = 30.0

_HTML = ("text/html", "application/xhtml+xml")
_TEXT_ENDINGS = ("json", "xml", "javascript", "yaml", "toml", "/x-sh")
_HEADERS = {
    "user-agent": f"tiller/{__version__}",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.5",
}


class Page(Struct, frozen=True):
    url: str
    status: int
    body: bytes
    is_html: bool
    charset: str | None  # as the server named it
    encoding: str  # one that Python knows


class Elsewhere(Struct, frozen=True):
    """A redirect that needs a permission of its own."""

    url: str


def parse_url(text: str) -> httpx2.URL:
    """The rules judge the host that this very parser finds, so they cannot disagree."""
    try:
        url = httpx2.URL(text.strip())
        if url.scheme not in ("http", "https") or not domain_of(url):
            raise ValueError("it must start with http:// or https:// and name a host")
        if not all(char.isalnum() or char in ".-_:" for char in domain_of(url)):
            raise ValueError("that is no host name")
        if url.userinfo:
            raise ValueError("it holds a user name or password")
        if not 0 < (80 if url.port is None else url.port) < 65536:
            raise ValueError("its port is out of range")
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"Cannot fetch {text[:200]!r}: {error}.") from None
    return url


def domain_of(url: httpx2.URL) -> str:
    return url.raw_host.decode().lower().rstrip(".")


def open_client(environ: Mapping[str, str]) -> httpx2.AsyncClient:
    try:
        transport = SessionTransport(environ)
    except httpx2.ConnectError as error:
        raise ToolError(f"Cannot fetch pages: {error}.") from None
    return httpx2.AsyncClient(headers=_HEADERS, timeout=None, transport=transport)


async def download(client: httpx2.AsyncClient, url: httpx2.URL) -> Page | Elsewhere:
    try:
        async with asyncio.timeout(SECONDS), client:
            for _ in range(MAX_REDIRECTS + 1):
                async with client.stream("GET", url) as response:
                    if response.next_request is None:
                        return await _read(response)
                    target = parse_url(str(response.next_request.url))
                if domain_of(target) != domain_of(url):
                    return Elsewhere(str(target))
                url = target
    except TimeoutError:
        raise ToolError(f"{url} did not arrive within {SECONDS:g} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as error:
        raise ToolError(f"Cannot fetch {url}: {cause_of(error) or type(error).__name__}.") from None
    raise ToolError(f"{url} redirects more than {MAX_REDIRECTS} times.")


async def _read(response: httpx2.Response) -> Page:
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if not kind.startswith("text/") and not kind.endswith(_TEXT_ENDINGS):
        raise ToolError(
            f"{response.url} is {kind} (HTTP {response.status_code}), which is not text. "
            "If you need the file, download it with a shell command."
        )
    body = bytearray()
    async for chunk in response.aiter_bytes():  # decompressed, at most 1 MiB at a time
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(f"{response.url} is over {MAX_BYTES:,} bytes. Fetch a smaller page.")
    return Page(
        str(response.url),
        response.status_code,
        bytes(body),
        kind in _HTML,
        response.charset_encoding,
        response.encoding or "utf-8",
    )
