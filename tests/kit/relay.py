"""A TCP relay that passes a server's bytes on in random pieces, and now and then stops short."""

import contextlib
import random
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        rng, client = self.server.rng, self.request
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with socket.create_connection(self.server.target) as server, contextlib.suppress(OSError):
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_forward, args=(client, server), daemon=True).start()
            while data := server.recv(rng.choice((1, 3, 17, 200, 4096))):
                if rng.random() < len(data) / self.server.bytes_per_cut:
                    self.server.cuts += 1
                    return client.sendall(data[: rng.randrange(len(data))])
                client.sendall(data)


def _forward(client, server):
    with contextlib.suppress(OSError):
        while data := client.recv(65536):
            server.sendall(data)
    with contextlib.suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url, seed, bytes_per_cut):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = ("127.0.0.1", urlsplit(url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.rng, self.bytes_per_cut, self.cuts = random.Random(seed), bytes_per_cut, 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
