"""TLS, proxies and kept sockets."""

import asyncio
import contextlib
import gzip
import os
import shutil
import ssl
import subprocess
from urllib.parse import urlsplit

import httpx2
import pytest
import trustme
from cryptography import x509

from engine.config.models import ModelConfig, Price
from engine.config.schema import Config
from engine.network.certificates import tls_context
from engine.network.proxies import proxy_for
from engine.network.transports import BlockingTransport, SessionTransport
from engine.protocol.items import UserItem
from engine.protocol.stream import Retrying
from engine.providers.http import sockets
from engine.providers.model import ModelError, Request
from engine.providers.registry import open_model
from kit.fake_model import FakeModel
from kit.steps import HttpError, Text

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
    known = ModelConfig(
        context_window=1000, price=Price(input=1, output=1)
    )  # so that neither is looked up
    config = Config(models={"openai-chat/m": known})
    model = open_model("openai-chat/m", config, environ, url)
    request = Request([UserItem("Hi")], retries=0)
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


async def fetch(url, environ):
    async with httpx2.AsyncClient(transport=SessionTransport(environ)) as client:
        return await client.get(url)


def download(url, environ):
    with httpx2.Client(transport=BlockingTransport(environ)) as client:
        return client.get(url)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "SSL_CERT_DIR"])
async def test_certificates_load_once_and_again_when_they_change(certified, tmp_path, variable):
    environ = {variable: str(file := tmp_path / "ca.pem")}
    if variable == "SSL_CERT_DIR":
        if not shutil.which("openssl"):
            pytest.skip("needs openssl")
        subprocess.run(["openssl", "rehash", tmp_path], check=True)
        environ = {variable: f"{tmp_path}:{tmp_path}/absent"}
    with FakeModel([]).secure(certified("127.0.0.1")) as server:
        assert (await fetch(f"{server.url}/models", environ)).status_code == 200
        assert tls_context(environ) is tls_context(dict(environ))
        trustme.CA().cert_pem.write_to_path(file)
        with pytest.raises(httpx2.ConnectError, match="not from a trusted authority"):
            await fetch(f"{server.url}/models", environ)


async def complaints(url, environ):
    """What a model's request, a page's or an MCP server's, and a download each fail with."""
    model = open_model("openai-chat/m", Config(), environ, url)
    retries = []
    with pytest.raises(ModelError) as by_model:
        await model.complete(Request([UserItem("Hi")], retries=1), retries.extend)
    await model.aclose()
    assert not retries
    with pytest.raises(httpx2.TransportError) as by_page:
        await fetch(url, environ)
    with pytest.raises(httpx2.TransportError) as by_download:
        await asyncio.to_thread(download, url, environ)
    return [str(each.value) for each in (by_model, by_page, by_download)]


@pytest.mark.parametrize(("status", "way_out"), [(407, "USER:PASSWORD"), (403, "NO_PROXY")])
async def test_a_proxy_that_refuses_is_named_without_its_password(certified, status, way_out):
    async def proxy(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 %d No\r\ncontent-type: text/html\r\n\r\n" % status)
        await reader.read()

    async with listening(proxy) as at:
        environ = os.environ | {"ALL_PROXY": f"http://me:hush@{at}"}
        said = await complaints("https://model.test/v1", environ)
        with pytest.raises(ModelError) as forwarded:
            await ask("http://model.test/v1", environ=environ)
    for text in (*said, str(forwarded.value)):
        assert f"proxy http://{at} (from ALL_PROXY) refused: {status}" in text
        assert way_out in text and "hush" not in text and "running" not in text


async def test_a_proxy_that_is_down_or_of_another_kind_is_named(certified, nobody_home):
    with pytest.raises(ModelError, match=r"no connection through the proxy .*https_proxy"):
        await ask("https://model.test/v1", environ=os.environ | {"https_proxy": nobody_home})
    odd = f"ftp://me:hush@{nobody_home.rpartition('//')[2]}"
    for text in await complaints("https://model.test", os.environ | {"all_proxy": odd}):
        assert "proxy must be" in text and "all_proxy" in text and "hush" not in text


async def test_every_kind_of_request_goes_through_socks(certified):
    asked = []

    async def socks(reader, writer):  # RFC 1928, with the login of RFC 1929
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        assert await reader.readexactly(1) == b"\5" and b"\2" in await counted()
        writer.write(b"\5\2")
        await reader.readexactly(1)
        login = await counted(), await counted()
        writer.write(b"\1\0")
        assert await reader.readexactly(4) == b"\5\1\0\3"
        asked.append((*login, await counted(), int.from_bytes(await reader.readexactly(2))))
        far, onward = await asyncio.open_connection("127.0.0.1", urlsplit(server.url).port)
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(copy(reader, onward), copy(far, writer))

    with FakeModel(["One.", "Two."]).secure(certified("model.test")) as server:
        async with listening(socks) as at:
            environ = os.environ | {"all_proxy": f"socks5://me:p%40ss@{at}"}
            assert await ask("https://model.test/v1", 2, environ) == ["One.", "Two."]
            url = "https://model.test/v1/models"
            assert (await fetch(url, environ)).status_code == 200
            assert (await asyncio.to_thread(download, url, environ)).status_code == 200
    assert asked == [(b"me", b"p@ss", b"model.test", 443)] * 3


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("a.test corp.test", "api.corp.test", True),
        ("a.test, .CORP.test.", "corp.test:8443", True),
        ("a.test,*", "corp.test", True),
        ("*.corp.test", "api.corp.test", True),
        ("corp.test:8443", "corp.test:8443", True),
        ("corp.test:8443", "corp.test", False),
        ("corp.test", "notcorp.test", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("fd00::/8", "[fd00::1]", True),
        (" , ", "corp.test", False),
    ],
)
def test_no_proxy(no_proxy, host, direct):
    environ = {"NO_PROXY": no_proxy, "https_proxy": "own:1", "all_proxy": "socks5://general"}
    proxy = proxy_for(f"https://{host}/v1", environ)
    assert (proxy and proxy.url) == (None if direct else "http://own:1")


async def test_an_unknown_authority_or_a_bad_bundle_is_named_at_once(certified, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with FakeModel([]).secure(certified("127.0.0.1")) as server:
        for name, cause in ("other.pem", "trusted authority"), ("missing.pem", "do not load"):
            for text in await complaints(server.url, {"SSL_CERT_FILE": str(tmp_path / name)}):
                assert cause in text and "SSL_CERT_FILE" in text and "running" not in text


async def test_an_authority_whose_constraints_are_not_critical_is_accepted(request, monkeypatch):
    add, create = x509.CertificateBuilder.add_extension, ssl.create_default_context

    def strict(**where):  # as from Python 3.13
        context = create(**where)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    monkeypatch.setattr(
        x509.CertificateBuilder,
        "add_extension",
        lambda self, what, critical: add(self, what, critical and not getattr(what, "ca", False)),
    )
    with FakeModel(["Hi."]).secure(request.getfixturevalue("certified")("127.0.0.1")) as server:
        with pytest.raises(ssl.SSLError, match="not marked critical"):
            await asyncio.open_connection("127.0.0.1", urlsplit(server.url).port, ssl=strict())
        assert await ask(server.url) == ["Hi."]


async def test_a_socket_is_not_reused_once_this_machine_has_another_address(connect, monkeypatch):
    client = connect("openai-chat", ["One.", "Two.", "Three."], settings={"context_window": 9000})
    await client.ask()
    await client.ask(UserItem("Again"))
    assert client.server.connections == 1
    monkeypatch.setattr(sockets, "source_for", lambda peer: "10.8.0.2")
    await client.ask(UserItem("And again"))
    assert client.server.connections == 2 and not client.deltas(Retrying)


async def test_a_socket_that_was_secured_ahead_serves_the_request(certified):
    with FakeModel(["Hi."]).secure(certified("127.0.0.1")) as server:
        model = open_model("openai-chat/m", Config(), os.environ, server.url)
        await model.warm(request := Request([UserItem("Hi")], retries=0))
        assert (await model.complete(request, lambda _: None)).item.text == "Hi."
        await model.aclose()
    assert server.connections == 1


async def test_a_redirect_is_followed_with_the_body_and_key_only_within_the_server(connect, serve):
    other = serve([])
    moved, away = ([HttpError(308, headers={"Location": to})] for to in ("?moved", other.url))
    client = connect(
        "openai", [moved, "Here.", away, *[moved] * 6], environ={"OPENAI_API_KEY": "k"}
    )
    assert (await client.ask()).item.text == "Here."
    first, second = client.server.requests
    assert (second.raw, second.headers["authorization"]) == (first.raw, "Bearer k")
    for message in (f"redirects to {other.url}", "redirects more than 5 times"):
        with pytest.raises(ModelError, match=message):
            await client.ask(UserItem("Again"))
    assert not other.connections


@pytest.mark.parametrize("cut", [len(EVENT), 20], ids=["one member", "two"])
async def test_gzip_that_was_not_asked_for_is_read(cut):
    async def compressing(reader, writer):
        await reader.readuntil(b"}]")
        body = gzip.compress(EVENT[:cut]) + gzip.compress(EVENT[cut:]) * (cut < len(EVENT))
        writer.write(HEAD + b"Content-Encoding: GZIP\r\n\r\n" + body)

    async with listening(compressing) as at:
        assert await ask(f"http://{at}/v1") == ["Hi."]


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
