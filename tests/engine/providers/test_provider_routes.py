"""TLS, proxies and kept sockets."""

import asyncio
import contextlib
import os
import ssl
from urllib.parse import urlsplit

import pytest
import trustme

from engine.config.schema import Config
from engine.protocol.items import UserItem
from engine.providers.model import ModelError, Request
from engine.providers.registry import open_model
from kit.fake_model import FakeModel
from kit.steps import Text

LONG = "".join(f"word {n:05} " for n in range(3000))
EVENT = (
    b'data: {"choices":[{"delta":{"content":"Hi."},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
)
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
WHOLE = HEAD + b"content-length: %d\r\n\r\n%s" % (len(EVENT), EVENT)


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def certified(tmp_path, monkeypatch):
    """Makes a server's context for these names, signed by an authority that is trusted."""
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def context(*names):
        authority.issue_cert(*names).configure_cert(made := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        return made

    return context


async def ask(url, times=1, environ=os.environ):
    model = open_model("ollama/m", Config(), environ, url)
    request = Request([UserItem("Hi")], retries=0)
    model._facts.served_window = 1000  # so that nothing but these requests is sent
    try:
        return [(await model.complete(request, lambda _: None)).item.text for _ in range(times)]
    finally:
        await model.aclose()


@contextlib.asynccontextmanager
async def listening(handle, tls=None):
    async def closing(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            await handle(reader, writer)

    server = await asyncio.start_server(closing, "127.0.0.1", ssl=tls)
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    server.close()


async def copy(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)


async def test_a_fast_reply_over_tls_is_whole_and_its_socket_is_kept(certified):
    with FakeModel([[Text(LONG, rate=20_000)], LONG]).secure(certified("127.0.0.1")) as server:
        assert await ask(server.url, times=2) == [LONG, LONG] and server.connections == 1


async def test_a_certificate_for_another_name_is_refused(certified):
    server = FakeModel(["Hi."]).secure(certified("other.test"))
    with server, pytest.raises(ModelError, match=r"Cannot reach.*certificate"):
        await ask(server.url)
    assert not server.requests


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_https_goes_through_a_proxys_tunnel(certified, monkeypatch, scheme):
    heads = []

    async def proxy(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        far, onward = await asyncio.open_connection("127.0.0.1", urlsplit(server.url).port)
        writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        await asyncio.gather(copy(reader, onward), copy(far, writer))

    with FakeModel([LONG, "Two."]).secure(certified("model.test")) as server:
        async with listening(proxy, certified("127.0.0.1") if scheme == "https" else None) as at:
            monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:p%40ss@{at}")
            assert await ask("https://model.test/v1", times=2) == [LONG, "Two."]
    [head] = heads
    assert head.startswith(b"CONNECT model.test:443 ") and b"Basic bWU6cEBzcw==" in head
    assert "proxy-authorization" not in server.requests[0].headers


async def test_plain_http_is_forwarded_by_a_proxy_unless_it_is_local(serve, monkeypatch):
    heads = []

    async def proxy(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(WHOLE)
        await reader.read()

    async with listening(proxy) as at:
        monkeypatch.setenv("http_proxy", at)
        assert await ask("http://model.test/v1") + await ask(serve(["Own."]).url) == ["Hi.", "Own."]
    assert [head.split()[1] for head in heads] == [b"http://model.test/v1/chat/completions"]


async def test_the_sessions_variables_count_and_not_the_processes(certified, monkeypatch):
    async def proxy(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        far, onward = await asyncio.open_connection("127.0.0.1", urlsplit(server.url).port)
        writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        await asyncio.gather(copy(reader, onward), copy(far, writer))

    own = {"SSL_CERT_FILE": os.environ["SSL_CERT_FILE"]}
    with FakeModel(["Hi."]).secure(certified("model.test", "127.0.0.1")) as server:
        monkeypatch.setenv("HTTPS_PROXY", "socks5://of-another-terminal")
        async with listening(proxy) as at:
            monkeypatch.delenv("SSL_CERT_FILE")
            assert await ask("https://model.test/v1", environ=own | {"https_proxy": at}) == ["Hi."]
        monkeypatch.setenv("SSL_CERT_FILE", own["SSL_CERT_FILE"])
        with pytest.raises(ModelError, match="certificate"):
            await ask(server.url, environ={})


async def test_a_proxy_that_refuses_or_is_of_another_kind_is_named(monkeypatch):
    async def proxy(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Who are you\r\n\r\n")

    async with listening(proxy) as at:
        for scheme, message in [("http", "407.*proxy"), ("socks5", "proxy must be")]:
            monkeypatch.setenv("ALL_PROXY", f"{scheme}://{at}")
            with pytest.raises(ModelError, match=message):
                await ask("https://model.test/v1")


@pytest.mark.parametrize(
    "answer", [WHOLE, b"HTTP/1.1 100 Go\r\n\r\n" + WHOLE, HEAD + b"\r\n" + EVENT]
)
async def test_a_socket_that_the_server_drops_costs_no_retry(answer):
    async def once(reader, writer):
        await reader.readuntil(b"}]")
        writer.write(answer)
        if b"length" in answer:
            await reader.readuntil(b"}]")  # It hangs up just as the next request arrives.

    async with listening(once) as at:
        assert await ask(f"http://{at}/v1", times=3) == ["Hi."] * 3


async def test_a_server_that_speaks_no_http_is_a_failure():
    async def babble(reader, writer):
        writer.write(b"SSH-2.0-OpenSSH\r\n\r\n")
        await reader.read()

    async with listening(babble) as at:
        with pytest.raises(ModelError, match="connection broke"):
            await ask(f"http://{at}/v1")
