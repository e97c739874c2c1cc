"""HTTP, SSE and OAuth."""

import asyncio
import webbrowser
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest

from kit.mcp_http import HttpMock
from kit.mcp_server import read_journal
from kit.sessions import until


@pytest.fixture
def remote():
    servers = []
    yield lambda **script: servers.append(HttpMock(**script)) or servers[-1]
    for server in servers:
        server.close()


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setenv("DISPLAY", "none")
    monkeypatch.setattr(webbrowser, "open", (urls := []).append)
    return urls


async def visit(url, follow_redirects=True):
    async with httpx2.AsyncClient(follow_redirects=follow_redirects, trust_env=False) as browser:
        return await browser.get(url)


async def log_in(rig, opened):
    await rig.servers.command("login s")
    await until(lambda: opened)
    assert rig.notices[-1].endswith(opened[0])
    assert "close this tab" in (await visit(opened.pop())).text
    await rig.servers.wait_ready(60)


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_calls_carry_headers_and_large_replies(start, remote, kind, path):
    server = remote(tokens={"abc"})
    headers = {"Authorization": "Bearer ${MY_TOKEN}"}
    entry = {"type": kind, "url": f"{server.origin}/{path}", "headers": headers}
    rig = await start(environ={"MY_TOKEN": "abc\n"}, s=entry)
    assert len((await rig.call("flood", reply=2_000_000)).content) == 2_000_000
    await rig.call("grow", name="added")
    await until(lambda: "mcp__s__added" in rig.changes[-1])
    (notice,) = (await start(environ={"MY_TOKEN": "bad"}, s=entry)).notices
    assert "refused the Authorization header" in notice


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_a_server_that_goes_away_fails_its_calls(start, remote, project, kind, path):
    server = remote(journal=project / "journal")
    rig = await start(s={"type": kind, "url": f"{server.origin}/{path}"})
    call = asyncio.create_task(rig.call("hang"))
    await until(lambda: read_journal(project / "journal")[-1].get("method") == "tools/call")
    server.close()
    assert "connection was lost" in (await call).content
    assert "cannot be reached" in (await rig.call("echo")).content


async def test_a_forgotten_session_is_renewed(start, remote):
    server = remote()
    rig = await start(s={"url": server.url})
    server.sessions.clear()
    assert (await rig.call("echo")).content == "{}" and not rig.notices


async def test_a_local_server_is_reached_without_the_proxy(start, remote, monkeypatch, nobody_home):
    for name, value in {"http_proxy": nobody_home, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    assert not (await start(s={"url": remote().url})).notices


async def test_a_wrong_path_is_reported(start, remote):
    rig = await start(s={"url": f"{remote().origin}/wrong"})
    assert "Not Found" in rig.notices[0] and "HTTP 404" in str(await rig.servers.command("logs s"))


async def test_login_is_saved_refreshed_and_asked_for_again(start, remote, opened, home):
    server = remote(tokens=set())
    rig = await start(s={"url": server.url})
    assert rig.notices == ["MCP server s: It wants a login. Run /mcp login s"]
    assert not opened and not server.clients
    await log_in(rig, opened)
    assert (await rig.call("echo")).content == "{}"
    (saved,) = (home / "mcp-tokens").glob("*/*")
    assert saved.stat().st_mode & 0o777 == 0o600

    server.tokens.clear()
    later = await start(s={"url": server.url})
    assert (await later.call("echo")).content == "{}" and not later.notices
    # That refresh spent the token which the first session was given.
    assert (await rig.call("echo")).content == "{}"

    server.tokens.clear()
    server.refresh_tokens.clear()
    for session in (rig, later):
        assert "/mcp login s" in (await session.call("echo")).content
    assert not opened and len(server.clients) == 1
    for _ in ("after a refusal", "as somebody else"):
        await log_in(later, opened)
        assert (await later.call("echo")).content.endswith("is gone.]\n{}")


async def test_a_refused_login_says_so(start, remote, opened):
    rig = await start(s={"url": remote(tokens=set()).url})
    await rig.servers.command("login s")
    await until(lambda: opened)
    login_page = (await visit(opened[0], follow_redirects=False)).headers["location"]
    asked = dict(parse_qsl(urlsplit(login_page).query))
    assert (await visit(f"{asked['redirect_uri']}?code=x&state=stale")).status_code == 404
    await visit(f"{asked['redirect_uri']}?error=access_denied&state={asked['state']}")
    await until(lambda: "refused: access_denied" in rig.notices[-1])
