"""A small server for jobs to run, and a visitor to it."""

import socket
import sys

_SERVER = """
import os, socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("serving", flush=True)
while True:
    with listener.accept()[0] as visitor:
        visitor.send(b"%d" % os.getpid())
    print("visited", flush=True)
"""


def server_in(project):
    """The command that starts it, and its port. It answers with its process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (project / "serve.py").write_text(_SERVER)
    return f"{sys.executable} -S serve.py {port}", port


def visit(port):
    """Its answer, or None if nothing listens."""
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as line:
            return int(line.recv(20))
    except ConnectionRefusedError:
        return None
