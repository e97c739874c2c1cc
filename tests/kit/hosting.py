"""Real Tiller processes, spoken to in plain JSON as docs/reference/protocol.md describes."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import psutil

from engine import paths
from engine.host import sockets
from kit.sessions import MODEL, PATIENCE, TILLER
from kit.terminal import Terminal

_HOST = """
import sys
from engine.session.lifecycle import parking
from tui.cli import main
parking.PARK_AFTER = float(sys.argv[1])
sys.exit(main(["host"]))
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_host(park_after):
    """`tiller host` with another wait, until its first reload."""
    command = [*paths.PYTHON, "-c", _HOST, str(park_after)]
    host = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    with host.stdout:
        assert b"running" in host.stdout.readline()
    return host


class Peer:
    """One client. `events` has all that it has read, with what `stream` carries unwrapped."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self.envelopes, self.events = [], []

    def write(self, data):
        self.writer.write(data)
        self.writer.flush()

    def send(self, cmd, **fields):
        self.write(json.dumps({"cmd": cmd, **fields}).encode() + b"\n")

    def read(self):
        if not (line := self.reader.readline()):
            return None
        self.envelopes.append(envelope := json.loads(line))
        if (event := envelope["event"])["ev"] == "stream":
            event = {"ev": event["event"]["type"], **event["event"]}
        self.events.append(event)
        return event

    def next(self, tag, **fields):
        for event in iter(self.read, None):
            if event["ev"] == tag and fields.items() <= event.items():
                return event
        raise AssertionError(f"no {tag} came after {self.events[-3:]}")

    def rest(self):
        return list(iter(self.read, None))

    def all(self, tag):
        return [event for event in self.events if event["ev"] == tag]

    def query(self, query):
        self.send("query", id=(number := len(self.events)), query={"query": query})
        return self.next("query_result", id=number)["value"]

    @property
    def id(self):
        return self.envelopes[-1]["session_id"]

    def close(self):
        for stream in (self.writer, self.reader):
            with contextlib.suppress(OSError):
                stream.close()


def dial(name=sockets.HOST_SOCKET):
    with socket.socket(socket.AF_UNIX) as line, sockets.address(name) as address:
        line.connect(address)
        line.settimeout(PATIENCE)
        return Peer(line.makefile("rb"), line.makefile("wb"))


def greet(peer, request, **fields):
    peer.write(json.dumps({"protocol": 1, "request": request, **fields}).encode() + b"\n")
    return json.loads(peer.reader.readline())


def ask(request, name=sockets.HOST_SOCKET, **fields):
    with contextlib.closing(dial(name)) as peer:
        return greet(peer, request, **fields)


def open_in_host(server, cwd, environ=None, **launch):
    usual = {"model": MODEL, "base_url": server.url, "environ": {**os.environ, **(environ or {})}}
    reply = ask("open", launch={"cwd": str(cwd), **usual, **launch})
    assert not reply["error"], reply["error"]
    return reply["sessions"][0]["session"]


def hosted():
    """The status of each session in the host, by id. None if there is no host."""
    with contextlib.suppress(OSError, ValueError):
        return {status["session"]: status for status in ask("list")["sessions"]}


class Window(Terminal):
    """Tiller in a terminal that can be closed."""

    def shows(self, *words):
        """Wait until the screen as it is now has them all, wherever its lines wrap."""
        try:
            eventually(lambda: all(each in " ".join(self.text().split()) for each in words))
        except AssertionError:
            raise AssertionError(f"not all of {words} came:\n{self.text()}") from None

    def enter(self, text):
        self.type(text[:1])  # A pasted `/` or `!` would be text.
        self.paste(text[1:])
        self.key("enter")

    def press_until(self, key, condition):
        """A prompt takes keys only after a pause in typing."""
        while not condition():
            self.type(key)
            deadline = time.monotonic() + 1
            eventually(lambda: condition() or time.monotonic() > deadline)  # noqa: B023

    def hang_up(self):
        """Close the terminal's own end, as a lost SSH connection does. Returns the program."""
        program = psutil.Process(self.pid)
        far_end = os.open(os.readlink(f"/proc/{self.pid}/fd/0"), os.O_WRONLY | os.O_NOCTTY)
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), self._fd)
        with contextlib.suppress(OSError):
            os.write(far_end, b"\0")  # A read in progress keeps the terminal open.
        os.close(far_end)
        return program


class Processes:
    """Starts clients and hosts, and on leaving ends them, and any host that they started."""

    def __init__(self, cwd):
        self.cwd = cwd
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        self._stack.callback(self._stop_host)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, *args, **options):
        options = {"cwd": self.cwd, "input": "", "timeout": 2 * PATIENCE, **options}
        return subprocess.run([TILLER, *args], capture_output=True, text=True, **options)

    def host(self, park_after=60):
        host = start_host(park_after)
        self._stack.callback(host.wait)
        self._stack.callback(host.terminate)
        return host

    def rpc(self, server, *flags, **environ):
        """`tiller rpc`, once it is attached."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [TILLER, "rpc", *model_flags(server), *flags]
        process = subprocess.Popen(command, cwd=self.cwd, env=os.environ | environ, **pipes)
        peer = Peer(process.stdout, process.stdin)
        for step in (process.stderr.close, peer.close, process.wait, process.kill):
            self._stack.callback(step)
        peer.process, peer.snapshot = process, peer.next("attached")["snapshot"]
        return peer

    def window(self, server, *args):
        window = Window([TILLER, *args, *model_flags(server)], os.environ, self.cwd)
        self.enter(window)
        eventually(lambda: window.exit_status is not None or window.tree.members())
        with contextlib.suppress(ValueError, psutil.NoSuchProcess):  # It has ended already.
            self._stack.callback(_kill, psutil.Process(window.pid))  # A hang-up orphans it.
        return window

    def join(self, session, mode="mirror", name=sockets.HOST_SOCKET):
        self._stack.callback((peer := dial(name)).close)
        assert not greet(peer, "join", session=session)["error"]
        peer.send("attach", client={"kind": "test"}, mode=mode)
        peer.snapshot = peer.next("attached")["snapshot"]
        return peer

    def enter(self, context):
        return self._stack.enter_context(context)

    def _stop_host(self):
        with contextlib.suppress(OSError, ValueError):
            pid = ask("stop")["pid"]
            eventually(lambda: gone(pid))


def _kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()


def model_flags(server):
    return ["--model", MODEL, "--base-url", server.url] if server else []


def held_back(command, fifo):
    """It stays at the early prompt until the FIFO is written to."""
    slow = "import tiller_launcher, tui.app.first_frame as f; real = f.first_frame\n"
    slow += f"f.first_frame = lambda *a: (open({str(fifo)!r}).read(), real(*a))[1]\n"
    os.mkfifo(fifo)
    return [sys.executable, "-c", slow + "raise SystemExit(tiller_launcher.main())", *command[1:]]


def gate(name):
    """A shell command that leaves NAME.began, waits for the file NAME, and notes that it ran."""
    return f"touch {name}.began; until [ -e {name} ]; do sleep 0.02; done; echo {name} >> ran"
