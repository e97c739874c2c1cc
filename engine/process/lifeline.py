"""Tiller's end of the pipe to a reaper, which stops what it was told of once that pipe closes."""

import asyncio
import os
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from engine import paths
from engine.process import reaper

IDLE_SECONDS = 2.0  # with nothing to watch, a reaper is let go: it outweighs an idle session
_MARKED = f"export {reaper.MARK}=$PPID.$$"
# Two ways to start a program, in a new session, so that it never runs unknown to the reaper.
# It waits for an empty line on its stdin, to be sent after `started`:
GATED = ("/bin/sh", "-c", f'{_MARKED}; read -r _ && exec "$@"', "sh")
# It names itself on its stdin, which must be the lifeline, and then has none:
ANNOUNCED = ("/bin/sh", "-c", f'echo "started $$" >&0; {_MARKED}; exec "$@" </dev/null', "sh")
# It keeps what it hears of each session until that is over. Python starts only if any is left.
# If Tiller has been uninstalled by then, the shell stops their process groups itself.
_LISTENER = """
set -f; heard=
while read -r event session owner; do
    if [ "$event" = over ]; then
        before=$heard heard=
        for word in $before; do
            case $word in *:"$session":*) ;; *) heard="$heard $word" ;; esac
        done
    else
        heard="$heard $event:$session:$owner"
    fi
done
[ -z "$heard" ] || "$@" $heard && exit
for word in $heard; do
    session=${word#*:}; session=${session%:*}
    case $heard in *"free:$session:"* | *"exited:$session:"*) ;; *) kill -9 "-$session" ;; esac
done
"""
_PYTHON_GATE = f"""
import os, signal, sys
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.environ[{reaper.MARK!r}] = f"{{os.getppid()}}.{{os.getpid()}}"
try:
    os.read(0, 1) and os.execvp(sys.argv[1], sys.argv[1:])
except OSError as error:
    print(sys.argv[1], error.strerror, sep=": ", file=sys.stderr)
    sys.exit(127)
"""


def gate_for(environ: Mapping[str, str] | None) -> tuple[str, ...]:
    """`GATED`, unless that shell would drop a variable for its name, such as `API-KEY`."""
    if all(name.isidentifier() or name.startswith("BASH_FUNC_") for name in environ or ()):
        return GATED
    return (*paths.PYTHON, "-S", "-c", _PYTHON_GATE)


# The same, but a shell stays to write its status to what was its stderr. See `waiting.Reported`.
REPORTING = (
    "/bin/sh",
    "-c",
    f'echo "started $$" >&0; {_MARKED}; exec </dev/null 3>&2 2>/dev/null; '
    '(exec "$@" 2>&1 3>&-); echo "$? 0" >&3',
    "sh",
)


class Lifeline:
    def __init__(self) -> None:
        self.sessions: dict[int, str] = {}  # the last word on each that is not over
        self._reaper: subprocess.Popen[bytes] | None = None
        self._dismissal: asyncio.TimerHandle | None = None

    def open(self) -> int:
        """The pipe. A reaper that has been killed is replaced, and told what that one knew."""
        if self._dismissal:
            self._dismissal.cancel()
        if self._reaper is None or self._reaper.poll() is not None:
            stopper = [*paths.PYTHON, "-S", reaper.__file__, str(os.getpid())]
            self._reaper = subprocess.Popen(
                ["/bin/sh", "-c", _LISTENER, "tiller-reaper", *stopper],
                cwd="/",
                env=paths.PYTHON_ENVIRON,  # With `TMOUT`, bash would take a silence for the end.
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            for line in self.sessions.values():
                self._write(line)
        assert self._reaper.stdin
        return self._reaper.stdin.fileno()

    def tell(
        self, event: Literal["started", "exited", "over", "free"], session: int, owner: int = 0
    ) -> None:
        """`owner` is the Tiller process that started it, if that is another."""
        line = f"{event} {session} {owner or os.getpid()}"
        if event == "started":
            self.open()
        if event in ("over", "free"):
            self.sessions.pop(session, None)
        else:
            self.sessions[session] = line
        self._write(line)

    def give_up(self) -> int | None:
        """The pipe, if there is a reaper. That now waits for whoever holds it."""
        pipe = os.dup(self.open()) if self._reaper else None
        self.close()
        return pipe

    def close_if_idle(self) -> None:
        """After a while, so that commands in a row share one reaper."""
        if self._reaper and not self.sessions:
            if self._dismissal:
                self._dismissal.cancel()
            self._dismissal = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.close)

    def close(self) -> None:
        """Has the reaper stop what is left, without waiting for it."""
        if watcher := self._cut():
            threading.Thread(target=watcher.wait, daemon=True).start()

    async def aclose(self) -> None:
        if watcher := self._cut():
            await asyncio.to_thread(watcher.wait)

    def _cut(self) -> subprocess.Popen[bytes] | None:
        watcher, self._reaper, self.sessions = self._reaper, None, {}
        if watcher and watcher.stdin:
            watcher.stdin.close()
        return watcher

    def _write(self, line: str) -> None:
        if self._reaper and self._reaper.stdin:
            with suppress(BrokenPipeError):
                os.write(self._reaper.stdin.fileno(), f"{line}\n".encode())
