"""`web_fetch`, against a server on the loopback address."""

import gzip
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from engine.config.permissions import PermissionsConfig
from engine.protocol.items import ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.builtin.web_fetch import WebFetch
from engine.tools.toolbox import Toolbox
from engine.tools.verdicts import Allow, Reject, RunOptions
from engine.tools.web import download


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(ConnectionError):
            self.rfile.read() if body is None else self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.asked = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def page(self, path, body=b"", status=200, **headers):
        self.pages[path] = (status, headers, body)
        return self.url + path


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def box(project):
    box = Toolbox(project, {}, PermissionsConfig())
    box.registry.add(WebFetch())
    return box


def call(url):
    return ToolUseBlock("1", "web_fetch", {"url": url})


async def fetch(box, url):
    return (await box.run(call(url), RunOptions(Settings(), print))).result


async def test_a_page_becomes_markdown(box, site):
    html = '<meta charset="latin-1"><script>x()</script><h1>Café</h1><a href="b">a_b</a>'
    url = site.page("/d/a", (html + "<p>deep" * 1500).encode("latin-1"), content_type="Text/HTML")
    text = (await fetch(box, url)).content
    assert text.startswith(f"# Café\n\n[a_b]({site.url}/d/b)") and text.count("deep") == 1500


async def test_text_stays_as_it_is_and_a_long_one_is_saved_whole(box, site):
    url = site.page("/j", '\ufeff{"a": "<b>é</b>"}'.encode(), content_type="application/json")
    assert (await fetch(box, url)).content == '{"a": "<b>é</b>"}'
    long = "é line\n" * 20_000
    text = (await fetch(box, site.page("/long", long.encode()))).content
    assert Path(re.search(r"grep on (\S+) for", text)[1]).read_text() == long


async def test_the_proxy_is_the_sessions_and_not_its_hosts(project, site, monkeypatch):
    async def through(proxy):
        box = Toolbox(project, {"http_proxy": proxy}, PermissionsConfig())
        return (await fetch(box, "http://site.test/a")).content

    monkeypatch.setenv("http_proxy", "ftp://127.0.0.1")
    site.page("http://site.test/a", b"By proxy")
    assert await through(site.url) == "By proxy"
    refusal = await through("ftp://me:word@127.0.0.1")
    assert "proxy must be" in refusal and "word" not in refusal


async def test_redirects_are_followed_only_within_the_host(box, site):
    other = f"http://localhost:{site.server_port}/away"
    site.page("/second", status=302, location=other)
    result = await fetch(box, site.page("/first", status=301, location="/second"))
    assert result.content.endswith(f"fetch {other}") and site.asked == ["/first", "/second"]


async def test_failures_name_their_cause(box, site, nobody_home, monkeypatch):
    bomb = gzip.compress(b"a" * 50_000_000, 1)
    cases = {
        site.page("/bomb", bomb, content_encoding="gzip"): "over 5,000,000 bytes",
        site.page("/loop", status=302, location="/loop"): "more than 5 times",
        site.page("/ftp", status=302, location="ftp://127.0.0.1/"): "must start with http",
        site.page("/png", content_type="image/png"): "not text",
        site.page("/gone", b"No such page", 404): "HTTP 404\n\nNo such page",
        nobody_home: "Cannot fetch",
    }
    for url, why in cases.items():
        result = await fetch(box, url)
        assert result.is_error and why in result.content
    monkeypatch.setattr(download, "SECONDS", 0.1)
    assert "did not arrive" in (await fetch(box, site.page("/stall", None))).content


@pytest.mark.parametrize(
    "url",
    ["file:///a", "a.test", "http://", "http://a@b.test", "http://[", "http://*/", "http://a:0"],
)
async def test_a_bad_url_is_refused_before_anyone_is_asked(box, url):
    verdict = await box.review(call(url), "ask")
    assert isinstance(verdict, Reject) and "Cannot fetch" in verdict.reason


async def test_rules_go_by_domain_in_any_spelling(box):
    """Reviews make no request."""
    box.set_permissions(PermissionsConfig(("web_fetch(a.test)",), ("web_fetch(b.test)",)))
    assert isinstance(await box.review(call("https://A.test/x"), "ask"), Allow)
    assert isinstance(await box.review(call("HTTP://B.test.:81/"), "bypass"), Reject)
    asked = await box.review(call("https://a.test.c.test/a.test"), "ask")
    assert asked.rules == ("web_fetch(a.test.c.test)",)
