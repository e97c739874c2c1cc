"""One app, with a throw-away HOME and its own fake server, and the moves every scenario needs."""

import contextlib
import os
import re
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from bench.apps import App, Setup
from kit.fake_model import FakeModel, Request
from kit.steps import Reply
from kit.terminal import Failure, Terminal

PROBE = "Q%"  # cannot occur in the random paths and ids that apps display
_PROBES = re.compile("(?:Q%|%Q)[Q%]*")
_PASTE_GUARD = 0.15  # some apps take an Enter that follows fast typing for part of a paste


class Stage:
    def __init__(self, app: App, root: Path) -> None:
        self.app = app
        self.root = root
        self.executable = self.version = ""
        self.folder = root
        self.terminal: Terminal | None = None  # the latest one, for failure reports
        self.replies: deque[Reply] = deque()
        self.model = FakeModel(self._reply)
        self.history: tuple[Path, str] | None = None  # folder and last marker, once built
        self._serial = 0
        for name in ("home", "tmp"):
            (root / name).mkdir()

    def locate(self) -> bool:
        """Find the app's executable and version; False if it is not installed."""
        for path in self.app.candidates():
            self.executable = path
            with contextlib.suppress(Failure), self._spawn(self._setup(), "--version") as terminal:
                terminal.wait_exit()
                found = re.search(r"\d+\.\d+[\w.]*", terminal.text())
                self.version = found[0] if found else "unknown"
                if re.match(self.app.versions, self.version):
                    return True
        return False

    def reset(self) -> None:
        """Forget the script and move to an empty project folder."""
        self.folder = Path(tempfile.mkdtemp(prefix="project", dir=self.root))
        self.replies.clear()
        self.model.requests.clear()

    def marker(self, word: str) -> str:
        self._serial += 1
        return f"{word}{self._serial:04}"

    def launch(
        self, *, resume: bool = False, ask: bool = False, bulk: bool = False, prompt: str = ""
    ) -> Terminal:
        setup = self._setup(ask=ask, bulk=bulk)
        more = self.app.continue_args if resume else [prompt] * bool(prompt)
        return self._spawn(setup, *self.app.args(setup), *more)

    def headless(self, prompt: str) -> Terminal:
        setup = self._setup()
        return self._spawn(setup, *self.app.args(setup), *self.app.headless_args, prompt)

    @contextlib.contextmanager
    def opened(self, *, ask: bool = False, bulk: bool = False) -> Iterator[Terminal]:
        """The app in a new conversation, at rest, with an empty prompt."""
        with self.launch(ask=ask, bulk=bulk) as terminal:
            await_echo(terminal)
            erase_probes(terminal)
            yield terminal

    def send(self, terminal: Terminal, *replies: Reply) -> tuple[float, Request]:
        """Send a new message. Returns when Enter was pressed, and the request it caused."""
        text = self.marker("ASK")
        self.replies.extend(replies)
        write(terminal, text)
        pressed = terminal.key("enter")
        return pressed, self.await_request(text)

    def turns(self) -> list[Request]:
        return [request for request in list(self.model.requests) if _is_turn(request)]

    def find_request(self, text: str) -> Request | None:
        """The first turn that carries this text."""
        return next(
            (r for r in list(self.model.requests) if r.mentions(text) and _is_turn(r)), None
        )

    def await_request(self, text: str, timeout: float = 60) -> Request:
        deadline = time.monotonic() + timeout
        while not (request := self.find_request(text)):
            if time.monotonic() > deadline:
                raise Failure(f"no request in {timeout:g} s")
            time.sleep(0.02)
        return request

    def _reply(self, request: Request) -> Reply:
        if not _is_turn(request):
            return "A title"
        return self.replies.popleft() if self.replies else "Unscripted."

    def _setup(self, *, ask: bool = False, bulk: bool = False) -> Setup:
        return Setup(self.root / "home", self.folder, self.model.url, ask, bulk)

    def _spawn(self, setup: Setup, *args: str) -> Terminal:
        env = {
            "HOME": str(setup.home),
            "TMPDIR": str(self.root / "tmp"),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "TILLER_LSP": "off",  # or figures would depend on what is installed
            **self.app.configure(setup),
        }
        self.terminal = Terminal([self.executable, *args], env, self.folder)
        return self.terminal


def _is_turn(request: Request) -> bool:
    """Turns offer tools. Side requests, such as for a title, do not."""
    return bool(re.search(rb'"tools":\s*\[\s*\{', request.raw))


@contextlib.contextmanager
def staged(app: App) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="bench", ignore_cleanup_errors=True) as root:
        stage = Stage(app, Path(root).resolve())
        with stage.model:
            yield stage


def await_echo(terminal: Terminal, *, also: str = "", timeout: float = 90) -> float:
    """Keep typing, since apps may drop early keys, until the screen has the keys and `also`."""
    typed = False
    while time.monotonic() < terminal.spawned_at + timeout:
        if terminal.raw_mode and not _PROBES.search(terminal.replayed()):
            terminal.type(PROBE)
            typed = True
        # Slow down as time passes, so that a backlog of keys does not slow the app.
        pause = max(0.02, (time.monotonic() - terminal.spawned_at) / 40) if typed else 0.005
        if shown := terminal.poll(lambda text: also in text and bool(_PROBES.search(text)), pause):
            return shown
    raise Failure(f"{'history or ' if also else ''}typing not shown in {timeout:g} s")


def erase_probes(terminal: Terminal) -> None:
    """Backspace until nothing typed by `await_echo` is left, and let the app come to rest."""
    for _ in range(100):
        time.sleep(0.3)
        if not (left := _PROBES.findall(terminal.text())):
            terminal.key("backspace", 2)
            terminal.tree.settle()  # Textual can apply a Backspace after letters typed later
            return
        terminal.key("backspace", sum(map(len, left)))
    raise Failure("cannot empty the prompt")


def write(terminal: Terminal, text: str) -> None:
    """Put text in the prompt, ready for Enter."""
    terminal.type(text)
    terminal.wait_for(text)
    time.sleep(_PASTE_GUARD)
