"""`tiller acp` as a real process. Each message is checked against the published schema."""

import asyncio
import json
from functools import cache
from itertools import count
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from engine.client.client import Client
from engine.host.chat import ChatLink
from engine.host.directory import locate
from engine.protocol import commands as c
from engine.protocol.views import ClientMeta
from kit import mcp_server
from kit.sessions import TILLER, until
from kit.steps import HttpError, Reasoning, Stall, Text, ToolCall

SCHEMA = Path(__file__).parents[2] / ".mcp-servers/node_modules/@agentclientprotocol/sdk"
SCHEMA /= "schema/v1/schema.json"
pytestmark = pytest.mark.skipif(not SCHEMA.exists(), reason="needs `make mcp-servers`")


@cache
def validator(method, *endings):
    known = json.loads(SCHEMA.read_text())["$defs"]
    (name,) = (n for n, d in known.items() if d.get("x-method") == method and n.endswith(endings))
    return Draft202012Validator({"$defs": known, "$ref": f"#/$defs/{name}"})


class Editor:
    def __init__(self, process, project):
        self.process, self.project = process, project
        self.heard, self.buffers, self.session = [], {}, None
        self._ids, self._waiting = count(), {}
        self.reading = asyncio.create_task(self._read())

    async def _read(self):
        while line := await self.process.stdout.readline():
            message = json.loads(line)
            if method := message.get("method"):
                validator(method, "Request", "Notification").validate(message["params"])
                self.heard.append(message)
                self._serve_files(message)
                continue
            method, answer = self._waiting.pop(message["id"])
            if "result" in message:
                validator(method, "Response").validate(message["result"])
            answer.set_result(message.get("result", message.get("error")))

    def _serve_files(self, message):
        if message["method"].startswith("fs/"):
            path = Path(message["params"]["path"])
            if "content" in message["params"]:
                path.write_text(message["params"]["content"])
                del self.buffers[path.name]
            held = self.buffers.get(path.name) or (path.read_text() if path.exists() else "")
            self.send(id=message["id"], result={"content": held})

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def call(self, method, **params):
        self._waiting[id := next(self._ids)] = method, (answer := asyncio.Future())
        self.send(id=id, method=method, params={"sessionId": self.session, **params})
        return asyncio.ensure_future(self._unless_invalid(answer))

    async def _unless_invalid(self, answer):
        await asyncio.wait([answer, self.reading], return_when="FIRST_COMPLETED")
        return answer.result() if answer.done() else self.reading.result()

    async def open(self, method="session/new", servers=()):
        opened = await self.call(method, cwd=str(self.project), mcpServers=list(servers))
        self.session = opened.get("sessionId", self.session)
        return opened

    def prompt(self, text, *more):
        return self.call("session/prompt", prompt=[{"type": "text", "text": text}, *more])

    def updates(self, kind):
        found = (each["params"].get("update", {}) for each in self.heard)
        return [each for each in found if each.get("sessionUpdate") == kind]

    def said(self, kind="agent_message_chunk"):
        return "".join(each["content"]["text"] for each in self.updates(kind))

    async def asked(self):
        def find():
            return next((m for m in self.heard if m["method"].endswith("permission")), None)

        await until(find)
        self.heard.remove(request := find())
        return request

    def choose(self, request, option):
        self.send(id=request["id"], result={"outcome": {"outcome": "selected", "optionId": option}})


@pytest.fixture
async def editor(project):
    started = []

    async def start(server):
        flags = ("acp", "-m", "openai-chat/gpt-4o", "--base-url", server.url)
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(TILLER, *flags, **pipes)
        started.append(own := Editor(process, project))
        offers = {"fs": {"readTextFile": True, "writeTextFile": True}}
        hello = await own.call("initialize", protocolVersion=7, clientCapabilities=offers)
        assert hello["protocolVersion"] == 1
        return own

    yield start
    for each in started:
        each.process.stdin.close()
        assert await each.process.wait() in (0, -9)
        await each.reading


async def test_a_day_in_the_editor(editor, serve, project):
    (project / "a.py").write_text("x = 1\n")
    (project / "notes.md").write_text("Linked words.\n")
    todos = ToolCall("todo_write", {"todos": [{"content": "Fix", "status": "completed"}]})
    server = serve(
        [
            [Reasoning("Hm."), Text("Looking."), todos, ToolCall("read", {"path": "a.py"})],
            [ToolCall("edit", {"path": "a.py", "old_string": "y = 2", "new_string": "y = 3"})],
            "Done.",
            [Text("Slowly"), Stall(600)],
            [HttpError(404, "No good")],
        ]
    )
    zed = await editor(server)
    assert "absolute" in (await zed.call("session/new", cwd=".", mcpServers=[]))["message"]
    opened = await zed.open(servers=[{"name": "theirs", "env": [], **mcp_server.settings()}])
    assert opened["modes"]["currentModeId"] == "ask"
    zed.buffers["a.py"] = "x = 1\ny = 2\n"
    link = {"type": "resource_link", "name": "notes", "uri": (project / "notes.md").as_uri()}
    image = {"type": "image", "mimeType": "image/jpeg", "data": mcp_server.PNG}
    turn = zed.prompt("Fix it", link, image)
    ask = await zed.asked()
    (diff, *_), id = ask["params"]["toolCall"]["content"], ask["params"]["toolCall"]["toolCallId"]
    assert (diff["path"], diff["newText"]) == (str(project / "a.py"), "x = 1\ny = 3\n")
    zed.choose(ask, "y")
    assert await turn == {"stopReason": "end_turn"}
    assert (project / "a.py").read_text() == "x = 1\ny = 3\n"
    first, second = server.requests[:2]
    assert all(map(first.mentions, ("Linked words.", "image/png", "mcp__theirs__echo")))
    assert second.mentions("y = 2")
    assert (zed.said(), zed.said("agent_thought_chunk")) == ("Looking.Done.", "Hm.")
    statuses = [
        each.get("status") for each in zed.updates("tool_call_update") if each["toolCallId"] == id
    ]
    assert statuses == ["in_progress", "completed"] and not zed.updates("user_message_chunk")
    assert zed.updates("plan")[-1]["entries"][0]["content"] == "Fix"
    assert zed.updates("usage_update")[-1]["used"] > 0

    turn = zed.prompt("Again")
    await until(lambda: "Slowly" in zed.said())
    zed.send(method="session/cancel", params={"sessionId": zed.session})
    assert await turn == {"stopReason": "cancelled"}
    assert "No good" in (await zed.prompt("Once more"))["message"]

    assert await zed.prompt("/status") == {"stopReason": "end_turn"} and zed.session in zed.said()
    assert "for the terminal" in (await zed.prompt("/new"))["message"]
    assert await zed.prompt("/help") == {"stopReason": "end_turn"} and "`/compact`" in zed.said()
    assert "compact" in str(zed.updates("available_commands_update")[-1])
    await zed.call("session/set_mode", modeId="plan")
    options = await zed.call("session/set_config_option", configId="model", value="openai-chat/y")
    assert [each["currentValue"] for each in options["configOptions"]][:2] == [
        "plan",
        "openai-chat/y",
    ]
    (listed,) = (await zed.call("session/list", cwd=str(project)))["sessions"]
    assert listed["sessionId"] == zed.session
    await zed.call("session/close")
    zed.heard.clear()
    await zed.open("session/resume")
    assert "Done." not in zed.said()


async def test_a_terminal_shares_the_session_and_a_kill_loses_nothing(editor, serve, project):
    touch = [ToolCall("bash", {"command": f"touch {name}"}) for name in "ab"]
    server = serve([[touch[0]], [Text("Next."), touch[1]], "Done."])
    zed = await editor(server)
    await zed.open()
    turn = zed.prompt("Go")
    ask = await zed.asked()

    while not await locate(zed.session):
        await asyncio.sleep(0.02)
    terminal = Client(link := ChatLink(zed.session, ClientMeta("tui")))

    async def listen():
        async for _ in terminal.events():
            pass

    running = asyncio.gather(link.run(), listen())
    await terminal.until(lambda: terminal.prompts)
    assert terminal.owner == terminal.client
    await terminal.do(c.Steer("From the terminal"))
    await terminal.do(c.Answer(next(iter(terminal.prompts)), "y"))
    assert (await zed.asked())["id"] != ask["id"]
    assert zed.said("user_message_chunk") == "From the terminal"
    steer = zed.prompt("From the editor")
    await terminal.until(lambda: terminal.conversation.queue)
    link.quit()
    await running
    zed.process.kill()
    await asyncio.gather(turn, steer)

    again = await editor(server)
    again.session = zed.session
    await again.open("session/load")
    assert again.said("user_message_chunk") == "GoFrom the terminal"
    assert "Next." in again.said() and "From the editor" in again.said()
    again.choose(await again.asked(), "y")
    await until(lambda: "Done." in again.said())
    assert (project / "b").exists() and server.requests[-1].mentions("From the editor")


async def test_buffers_that_come_without_their_last_line_end(editor, serve, project):
    (project / "saved").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    (project / "changed").write_bytes(b"a\nb\n")
    held, change = {"saved": "a\nb", "changed": "a\nc"}, {"old_string": "a", "new_string": "A"}
    reads = [ToolCall("read", {"path": name}) for name in held]
    edits = [ToolCall("edit", {"path": name, **change}) for name in held]
    neovim = await editor(server := serve([reads, edits, "Done."]))
    await neovim.open()
    await neovim.call("session/set_mode", modeId="edit")
    neovim.buffers |= held
    await neovim.prompt("Go")
    assert (project / "saved").read_bytes() == b"\xef\xbb\xbfA\r\nb\r\n"
    assert (project / "changed").read_bytes() == b"A\nc\n"
    assert server.requests[1].raw.count(b"not yet saved") == 1
