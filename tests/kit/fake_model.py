"""A scripted, strict model server on 127.0.0.1: Chat Completions, Responses and Messages.

    with FakeModel([[ToolCall("bash", {"command": "ls"})], "Done."]) as model:
        ...  # point a client at model.url, then inspect model.requests

All timestamps are time.monotonic().
"""

import argparse
import contextlib
import json
import select
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from kit import strict
from kit.steps import (
    Content,
    Cut,
    HttpError,
    Raw,
    Reply,
    Stall,
    Step,
    Text,
    ToolCall,
    Usage,
    pieces,
)
from kit.wires import Chat, Json, Messages, Responses, Wire

MODEL = "fake-model"
ROUTES: dict[str, tuple[type[Wire], Callable[[Json], Iterator[str]]]] = {
    "/v1/chat/completions": (Chat, strict.check_chat),
    "/v1/responses": (Responses, strict.check_responses),
    "/v1/messages": (Messages, strict.check_messages),
}


@dataclass
class Request:
    """One POST and what became of it."""

    path: str
    headers: dict[str, str]
    raw: bytes = field(repr=False)
    arrived: float  # when the whole body had been read
    problems: list[str] = field(default_factory=list)  # why it was refused with a 400
    chunks: list[float] = field(default_factory=list, repr=False)  # send time of each delta
    disconnected: float | None = None  # when the client hung up before the end of the reply
    done: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def body(self) -> Json:
        parsed: Json = json.loads(self.raw)
        return parsed

    def mentions(self, text: str) -> bool:
        """Whether the body contains this text, which must need no JSON escaping."""
        return text.encode() in self.raw


class FakeModel:
    """The server. A script is a callback, or a list that gives one reply per valid request."""

    def __init__(self, script: Callable[[Request], Reply] | Iterable[Reply], port: int = 0) -> None:
        self.requests: list[Request] = []
        self.pages: dict[str, Json] = {}  # what a GET of each path answers
        self.connections = 0
        if callable(script):
            self.script = script
        else:
            replies = iter(script)
            self.script = lambda _: next(replies, [HttpError(400, "the script has run out")])
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def secure(self, context) -> Self:
        """Serve HTTPS. Call before entering."""
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return self

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self._server.serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
        self._thread.join()


class _Server(ThreadingHTTPServer):
    """Unlike `serve_forever`, it sleeps until someone connects."""

    model: FakeModel
    _stopped = False

    def serve(self) -> None:
        with self:
            while not self._stopped:
                self.handle_request()

    def stop(self) -> None:
        self._stopped = True
        with contextlib.suppress(ConnectionError):
            socket.create_connection(self.server_address).close()

    def verify_request(self, *_: object) -> bool:
        return not self._stopped


def _payload(step: Content) -> str:
    if not isinstance(step, ToolCall):
        return step.text
    return step.arguments if isinstance(step.arguments, str) else json.dumps(dict(step.arguments))


def _usage(request: Request, steps: Sequence[Step]) -> Usage:
    made = sum(len(_payload(step)) for step in steps if isinstance(step, Content))
    estimate = Usage(len(request.raw) // 4, made // 4 + 1)
    return next((step for step in steps if isinstance(step, Usage)), estimate)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        self.server.model.connections += 1
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path in self.server.model.pages:
            return self._send_json(200, self.server.model.pages[path])
        if path != "/v1/models":
            return self._send_json(404, Wire.error(404, "no such route"))
        openai = {"id": MODEL, "object": "model", "created": 0, "owned_by": "tests"}
        anthropic = {"type": "model", "display_name": MODEL, "created_at": "2025-01-01T00:00:00Z"}
        self._send_json(200, {"object": "list", "data": [openai | anthropic], "has_more": False})

    def do_POST(self) -> None:
        raw = self._read_body()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path.partition("?")[0], headers, raw, time.monotonic())
        self.server.model.requests.append(request)
        try:
            self._answer(request)
        except ConnectionError:
            request.disconnected = time.monotonic()
            self.close_connection = True
        finally:
            request.done.set()

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            body = self.rfile.read(size := int(self.headers.get("Content-Length", 0)))
            if len(body) < size:  # The client was killed as it sent this.
                raise ConnectionResetError
            return body
        parts = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def _answer(self, request: Request) -> None:
        if request.path not in ROUTES:
            return self._send_json(404, Wire.error(404, "no such route"))
        wire, check = ROUTES[request.path]
        try:
            body = request.body
            if "claude-code" in request.headers.get("anthropic-beta", ""):
                # Its betas let it put system messages, some of them empty, between the turns.
                body["messages"] = [each for each in body["messages"] if each["role"] != "system"]
            request.problems = list(check(body)) if body["model"] else ["model is empty"]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            request.problems = [f"malformed request: {error!r}"]
        if request.problems:
            return self._send_json(400, wire.error(400, "; ".join(request.problems)))
        reply = self.server.model.script(request)
        steps = [Text(reply)] if isinstance(reply, str) else list(reply)
        while steps and isinstance(first := steps[0], Stall):
            self._wait_until(time.monotonic() + first.seconds)
            del steps[0]
        if steps and isinstance(first := steps[0], HttpError):
            error_body = dict(first.body or {}) or wire.error(first.status, first.message)
            return self._send_json(first.status, error_body, first.headers)
        self._play(request, wire(body, _usage(request, steps)), steps, bool(body.get("stream")))

    def _play(self, request: Request, wire: Wire, steps: Sequence[Step], stream: bool) -> None:
        def send(text: str, tail: bytes = b"") -> None:
            if stream and (data := text.encode()):
                self.wfile.write(b"%x\r\n%s\r\n%s" % (len(data), data, tail))

        if stream:
            self._send_head(200, "text/event-stream", {"Transfer-Encoding": "chunked"})
        raw = bool(steps) and isinstance(steps[0], Raw)
        send("" if raw else wire.start())
        for step in steps:
            if isinstance(step, Stall):
                self._wait_until(time.monotonic() + step.seconds)
            elif isinstance(step, Raw):
                send(step.text)
            elif isinstance(step, Cut):
                self.close_connection = True
                return
            elif isinstance(step, HttpError):
                raise ValueError("only a Stall may come before an HttpError")
            elif isinstance(step, Content):
                send(wire.open(step))
                whole, began = _payload(step), time.monotonic()
                for index, piece in enumerate(pieces(step, whole)):
                    # A fixed schedule, so that late wake-ups do not lower the rate.
                    self._wait_until(began + (index / step.rate if step.rate else 0))
                    send(wire.delta(step, piece))
                    request.chunks.append(time.monotonic())
                send(wire.close(step, whole))
        send("\n" if raw else wire.end(), tail=b"0\r\n\r\n")
        if not stream:
            self._send_json(200, wire.result())

    def _wait_until(self, deadline: float) -> None:
        """Sleep, but notice at once if the client hangs up."""
        if select.select([self.connection], [], [], max(0, deadline - time.monotonic()))[0]:
            if not self.connection.recv(1, socket.MSG_PEEK):
                raise ConnectionResetError
            time.sleep(max(0, deadline - time.monotonic()))

    def _send_head(self, status: int, kind: str, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, status: int, body: Json, headers: Mapping[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        length = {"Content-Length": str(len(data))}
        self._send_head(status, "application/json", {**length, **(headers or {})})
        self.wfile.write(data)


def main() -> None:
    parser = argparse.ArgumentParser(description="Answer every valid request with the same text.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--text", default="Hello from the fake model.")
    parser.add_argument("--file", type=Path, help="answer with this file instead of --text")
    parser.add_argument("--rate", type=float, default=100, help="chunks per second")
    args = parser.parse_args()
    reply = [Text(args.file.read_text() if args.file else args.text, rate=args.rate)]
    with FakeModel(lambda _: reply, args.port) as model, contextlib.suppress(KeyboardInterrupt):
        print(model.url, flush=True)
        while True:
            time.sleep(0.1)
            while model.requests and model.requests[0].done.is_set():
                request = model.requests.pop(0)
                outcome = request.problems or ("hung up" if request.disconnected else "answered")
                print(request.path, f"{len(request.raw)} bytes", outcome, flush=True)


if __name__ == "__main__":
    main()
