"""The mock MCP server over streamable HTTP (`/mcp`) and SSE (`/sse`), with an OAuth server."""

import base64
import hashlib
import json
import queue
import secrets
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from kit.mcp_server import Mock


class HttpMock(ThreadingHTTPServer):
    """`tokens` are the bearer tokens that it accepts. With None it asks for none."""

    def __init__(self, tokens=None, **script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.mock, self.tokens = Mock(script), tokens
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.sessions, self.refresh_tokens, self.clients, self.codes = set(), set(), {}, {}
        self.seen = []  # (method, path, headers)
        self.events = queue.Queue()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.events.put(None)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _route(self):
        server, (_, _, path, query, _) = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        server.seen.append((self.command, path, self.headers))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        with suppress(ConnectionError):
            if path not in ("/mcp", "/sse", "/messages"):
                self._oauth(path, dict(parse_qsl(query)), body)
            elif server.tokens is not None and token not in server.tokens:
                where = f"{server.origin}/.well-known/oauth-protected-resource"
                self._reply(401, {}, {"WWW-Authenticate": f'Bearer resource_metadata="{where}"'})
            elif path == "/sse":
                self._stream()
                self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
                for message in iter(server.events.get, None):
                    self._event(message)
            elif path == "/messages":
                server.mock.handle(json.loads(body), server.events.put)
                self._reply(202)
            elif self.command == "POST":
                self._message(json.loads(body))
            else:
                self._reply(405)

    do_GET = do_POST = do_DELETE = _route

    def _message(self, message):
        server, session = self.server, self.headers.get("Mcp-Session-Id")
        if message.get("method") == "initialize":
            server.sessions.add(session := secrets.token_hex(8))
        if session not in server.sessions:
            return self._reply(404 if session else 400)
        replies = []
        server.mock.handle(message, replies.append)
        if "id" not in message:
            return self._reply(202)
        self._stream({"Mcp-Session-Id": session})
        for reply in replies:
            self._event(reply)
        if not replies:
            server.closing.wait()

    def _oauth(self, path, query, body):
        server, origin = self.server, self.server.origin
        match path:
            case "/.well-known/oauth-protected-resource":
                self._reply(200, {"resource": server.url, "authorization_servers": [origin]})
            case "/.well-known/oauth-authorization-server":
                about = {
                    "issuer": origin,
                    "authorization_endpoint": f"{origin}/authorize",
                    "token_endpoint": f"{origin}/token",
                    "registration_endpoint": f"{origin}/register",
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                }
                self._reply(200, about)
            case "/register":
                client = json.loads(body) | {"client_id": secrets.token_hex(8)}
                server.clients[client["client_id"]] = client
                self._reply(201, client)
            case "/authorize":
                if query["redirect_uri"] not in server.clients[query["client_id"]]["redirect_uris"]:
                    return self._reply(400)
                server.codes[code := secrets.token_hex(8)] = query["code_challenge"]
                answer = urlencode({"code": code, "state": query["state"]})
                self._reply(302, {}, {"Location": f"{query['redirect_uri']}?{answer}"})
            case "/token":
                self._token(dict(parse_qsl(body)))
            case _:
                self._reply(404)

    def _token(self, form):
        server = self.server
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        proven = server.codes.pop(form.get("code"), None) == challenge
        if not proven and form.get("refresh_token") not in server.refresh_tokens:
            return self._reply(400, {"error": "invalid_grant"})
        server.tokens.add(access := secrets.token_hex(16))
        server.refresh_tokens = {refresh := secrets.token_hex(16)}
        self._reply(200, {"access_token": access, "token_type": "Bearer", "refresh_token": refresh})

    def _reply(self, status, body=None, headers=None):
        self._head(status, {"Content-Type": "application/json", **(headers or {})})
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def _stream(self, headers=None):
        self._head(200, {"Content-Type": "text/event-stream", **(headers or {})})

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _event(self, message):
        self.wfile.write(f"event: message\ndata: {json.dumps(message)}\n\n".encode())
