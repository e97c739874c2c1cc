"""A scriptable MCP server. It uses only the standard library, so it starts at once.

`settings(**script)` is a `.mcp.json` entry that runs it over stdio; `toml(name, **script)` is the
same for `config.toml`. `kit.mcp_http` serves it over HTTP. The script's keys:

    tools      names or whole definitions (default: TOOLS); an unknown name behaves like `echo`
    page       how many entries a listing has per page
    modern     speak the protocol of 2026-07-28, in which the first cursor is the empty one
    ignore     methods that are never answered
    refuse     methods that are answered with an error
    journal    a file that gets {"pid": ...} at the start, then each message received
    banner     a line for stdout that is not JSON
    repeat     how many times a text resource repeats itself
    instructions  what it says of itself
    strict     exit unless `initialize` comes first
    stubborn   ignore SIGTERM and the end of stdin

The tools: `echo` returns its arguments as JSON, `reply` returns its arguments as the whole result,
`pid`, `env{name}`, `hang`, `die`, `flood{stderr, reply}` (bytes), and `grow{name}` adds a tool.
`ask{method, params}` sends that request to the client, and returns the answer (stdio only).
The prompt is `review FILE [FOCUS]`. The resources are `note://hello` and `note://picture`.
"""

import json
import os
import signal
import sys
from pathlib import Path

TOOLS = ("echo", "reply", "pid", "env", "hang", "die", "flood", "grow")
PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
_RESOURCES = {
    "note://hello": {"text": "Hello from a resource."},
    "note://picture": {"blob": PNG, "mimeType": "image/png"},
}
_UNLISTED = {"note://7": {"text": "The seventh note."}}
_MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
_REVIEW = {
    "name": "review",
    "description": "Review a file",
    "arguments": [{"name": "file", "required": True}, {"name": "focus"}],
}


def settings(**script):
    text = json.dumps(script, default=str)
    return {"command": sys.executable, "args": ["-I", "-S", __file__, text]}


def toml(name, **script):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings(**script).items())
    return f"[mcp.{name}]\n{''.join(lines)}"


def read_journal(path):
    lines = Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []
    return [json.loads(line) for line in lines]


def _text(text):
    return {"content": [{"type": "text", "text": text}]}


class Mock:
    def __init__(self, script):
        self.script = script
        self.tools = list(script.get("tools", TOOLS))
        self.record({"pid": os.getpid()})

    def record(self, entry):
        if path := self.script.get("journal"):
            with open(path, "a") as file:
                file.write(json.dumps(entry) + "\n")

    def handle(self, message, send):
        self.record(message)
        method = message.get("method")
        if self.script.get("strict") and method == "server/discover":
            os._exit(1)
        if not method and str(message.get("id")).startswith("for "):
            result = _text(json.dumps(message.get("result") or message["error"]))
            return send({"jsonrpc": "2.0", "id": json.loads(message["id"][4:]), "result": result})
        if method == "tools/call" and message["params"]["name"] == "ask":
            request = {"jsonrpc": "2.0", "id": f"for {json.dumps(message['id'])}"}
            return send(request | message["params"]["arguments"])
        if "id" not in message or method in self.script.get("ignore", ()):
            return
        try:
            if method in self.script.get("refuse", ()):
                raise KeyError(method)
            reply = {"result": self._answer(method, message.get("params") or {}, send)}
        except KeyError as unknown:
            reply = {"error": {"code": -32601, "message": f"Unknown: {unknown.args[0]}"}}
        if reply != {"result": None}:
            send({"jsonrpc": "2.0", "id": message["id"], **reply})

    def _answer(self, method, params, send):
        match method:
            case "initialize":
                offers = {"tools": {"listChanged": True}, "prompts": {}, "resources": {}}
                about = {"name": "mock", "version": "1"}
                return {
                    "protocolVersion": "2025-06-18",
                    "capabilities": offers,
                    "serverInfo": about,
                    "instructions": self.script.get("instructions", ""),
                }
            case "server/discover" if self.script.get("modern"):
                return {
                    "supportedVersions": ["2026-07-28"],
                    "capabilities": {"tools": {}},
                } | _MODERN
            case "tools/list" if self.script.get("modern"):
                if "cursor" not in params:
                    return {"tools": [], "nextCursor": ""} | _MODERN
                return {"tools": [self._defined(tool) for tool in self.tools]} | _MODERN
            case "tools/list":
                return self._page("tools", [self._defined(tool) for tool in self.tools], params)
            case "prompts/list":
                return self._page("prompts", [_REVIEW], params)
            case "resources/list":
                listed = [{"uri": uri, "name": uri.rpartition("/")[2]} for uri in _RESOURCES]
                return self._page("resources", listed, params)
            case "resources/templates/list":
                return {"resourceTemplates": []}
            case "prompts/get":
                given = params["arguments"]
                text = f"Review {given['file']} for {given.get('focus', 'anything')}."
                return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
            case "resources/read":
                found = {"uri": params["uri"], **(_RESOURCES | _UNLISTED)[params["uri"]]}
                if "text" in found:
                    found["text"] *= self.script.get("repeat", 1)
                return {"contents": [found]}
            case "tools/call":
                return self._call(params["name"], params.get("arguments") or {}, send)
        raise KeyError(method)

    def _defined(self, tool):
        if isinstance(tool, dict):
            return tool
        return {"name": tool, "description": f"The {tool} tool", "inputSchema": {"type": "object"}}

    def _page(self, kind, entries, params):
        start = int(params.get("cursor") or 0)
        end = start + self.script.get("page", len(entries))
        return {kind: entries[start:end]} | ({"nextCursor": str(end)} if end < len(entries) else {})

    def _call(self, name, args, send):
        match name:
            case "reply":
                return args
            case "pid":
                return _text(str(os.getpid()))
            case "env":
                return _text(os.environ.get(args["name"], "(unset)"))
            case "hang":
                return None
            case "die":
                print("dying now", file=sys.stderr, flush=True)
                os._exit(3)
            case "flood":
                print("e" * args.get("stderr", 0), file=sys.stderr, flush=True)
                return _text("x" * args.get("reply", 0))
            case "grow":
                self.tools.append(args["name"])
                send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
                return _text("grown")
        return _text(json.dumps(args))


def _serve_stdio(script):
    if script.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if banner := script.get("banner"):
        print(banner, flush=True)
    mock = Mock(script)
    for line in sys.stdin:
        mock.handle(json.loads(line), lambda message: print(json.dumps(message), flush=True))
    while script.get("stubborn"):
        signal.pause()


if __name__ == "__main__":
    _serve_stdio(json.loads(sys.argv[1]) if len(sys.argv) > 1 else {})
