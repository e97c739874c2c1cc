"""Stands between an app and a model's server, and keeps each request and reply in a folder."""

import contextlib
import http.client
import json
import socketserver
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, BinaryIO, Self
from urllib.parse import urlsplit


class Recorder(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(
        self, socket: Path, url: str, folder: Path, most: int, fields: Mapping[str, Any]
    ) -> None:
        """It lets `most` requests through, and sets `fields` in each."""
        super().__init__(str(socket), _Handler)
        self.url, self.folder, self.most, self.fields = urlsplit(url), folder, most, fields
        self.count = 0
        self.messages: list[dict[str, Any]] = []  # of the latest request
        self.failure: OSError | None = None  # of reaching the server

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def transcript(self) -> str:
        rows = []
        for message in self.messages:
            content = message.get("content") or ""
            if isinstance(content, list):
                content = "\n".join(part.get("text", "(no text)") for part in content)
            calls = (call["function"] for call in message.get("tool_calls") or ())
            said = [content, *(f"-> {call['name']} {call['arguments']}" for call in calls)]
            rows.append(f"== {message['role']}\n" + "\n".join(filter(None, said)) + "\n")
        return "".join(rows)


class _Handler(BaseHTTPRequestHandler):
    server: Recorder

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._pass_on(None, None)

    def do_POST(self) -> None:
        recorder, sent = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.endswith("/chat/completions"):
            return self._pass_on(sent, None)
        body = json.loads(sent) | dict(recorder.fields)
        recorder.messages = body["messages"]
        if recorder.count == recorder.most:
            self._begin(400, "application/json")
            self.wfile.write(b'{"error": {"message": "The task has used up its turns"}}')
            return None
        recorder.count += 1
        name = f"{recorder.count:02}"
        (recorder.folder / f"{name}-request.json").write_text(json.dumps(body, indent=1))
        with (recorder.folder / f"{name}-reply.txt").open("wb", buffering=0) as copy:
            return self._pass_on(json.dumps(body).encode(), copy)

    def _pass_on(self, body: bytes | None, copy: BinaryIO | None) -> None:
        url = self.server.url
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        path = self.path
        if path.startswith("/v1/") and url.path.strip("/"):
            path = url.path.rstrip("/") + path.removeprefix("/v1")
        with contextlib.closing(kind(url.netloc)) as server:
            try:
                server.request(self.command, path, body, {"Content-Type": "application/json"})
                reply = server.getresponse()
            except OSError as error:
                self.server.failure = error
                return self._begin(400, "text/plain")
            with contextlib.suppress(OSError, http.client.HTTPException):  # One side has gone.
                self._begin(reply.status, reply.getheader("Content-Type", "text/plain"))
                while data := reply.read1():
                    if copy:
                        copy.write(data)
                    self.wfile.write(data)
        return None

    def _begin(self, status: int, kind: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
