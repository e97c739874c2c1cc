"""The process that `kit.forking` forks. It imports Tiller, and runs none of it."""

import atexit
import ctypes
import fcntl
import gc
import os
import pickle
import pkgutil
import runpy
import signal
import socket
import sys
import termios
from contextlib import suppress
from importlib import import_module
from pathlib import Path

EDITORS = "tui.subcommands.acp"
# Few processes need these, and they are slow to import or read the environment as they load.
LEFT_OUT = (EDITORS, "tui.headless.acp", "engine.providers.local.", "engine.tools.web")
LIBRARIES = (
    *("anyio._backends._asyncio", "encodings.idna", "filelock", "httpcore2", "tqdm.auto"),
    *("pygments.lexers.javascript", "pygments.lexers.python", "pygments.lexers.shell"),
    *("textual.drivers.linux_driver", "textual.pilot"),
)
PR_SET_CHILD_SUBREAPER = 36
MOST_FILES = 16


def import_all(package):
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        if not module.name.startswith(LEFT_OUT) and not module.name.endswith("__main__"):
            (import_all if module.ispkg else import_module)(module.name)


def share_prices(folder):
    """As `kit.shortcuts` does. Each look-up starts a slow process."""
    import_module("engine.providers.prices")._cache_path = lambda: folder / "prices.json"


def show_as(argv):
    """Tests tell processes apart by their command lines."""
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    words = b"\0".join(map(os.fsencode, [sys.executable, *argv]))
    ctypes.memmove(start, words[: end - start - 1].ljust(end - start, b"\0"), end - start)


def serve(line):
    """Returns only in a fork: its order, its files, and a pipe to close once it is in place."""
    while True:
        message = None
        with suppress(KeyboardInterrupt):
            message, files, *_ = socket.recv_fds(line, 1 << 20, MOST_FILES)
        if not message:
            os._exit(0)
        if "acp" in (order := pickle.loads(message))["argv"]:
            import_module(EDITORS)
        gc.freeze()  # or a fork's first collection would copy every page
        reading, writing = os.pipe()
        if not (between := os.fork()):
            if pid := os.fork():
                os.write(writing, b"%d" % pid)
                os._exit(0)
            line.close()
            os.close(reading)
            return order, files, writing
        for descriptor in (*files, writing):
            os.close(descriptor)
        os.waitpid(between, 0)
        with open(reading, "rb") as pipe:
            line.send(pipe.read())


def moved(descriptor, lowest):
    copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD, lowest)
    os.close(descriptor)
    return copy


def take_place(order, files):
    for number, descriptor in zip(order["descriptors"], files, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(order["cwd"])
    os.umask(order["umask"])
    os.environ.clear()
    os.environ.update(order["environ"])
    if order["new_session"] or order["supervised"]:
        os.setsid()
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        new = os.fdopen(number, old.mode, encoding=old.encoding, errors=old.errors, closefd=False)
        new.reconfigure(newline="\n", line_buffering=name == "stderr" or new.isatty())
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def supervise(ready):
    """As the shell of `kit.terminal` does. Returns only in the program."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (program := os.fork()):
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.close(ready)
    while (ended := os.wait())[0] != program:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    try:
        os.write(1, b"\033]exit;%d\007" % (status if status >= 0 else 128 - status))
    finally:
        os.execvp("sleep", ["sleep", "86400"])


def pass_gate(gate):
    """As `GATED` and `ANNOUNCED` of `engine.process.lifeline` do."""
    if gate == "announces":
        os.write(0, b"started %d\n" % os.getpid())
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    elif os.read(0, 1) != b"\n":
        os._exit(1)
    os.environ[import_module("engine.process.reaper").MARK] = f"{os.getppid()}.{os.getpid()}"


def become_fork(line):
    """Returns only in a fork, which is in its place by then: its order."""
    order, files, ready = serve(line)
    ready, *files = (moved(each, max(order["descriptors"]) + 1) for each in (ready, *files))
    take_place(order, files)
    if order["supervised"]:
        supervise(ready)
    show_as(order["argv"])
    os.close(ready)
    if variable := order.get("own_server"):  # Only an ancestor of a server can adopt its forks.
        theirs, line = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if not os.fork():
            theirs.close()
            for end in (0, 1):  # The worker's pipes are to close with it.
                os.dup2(2, end)
            return become_fork(line)
        line.close()
        os.environ[variable] = str(theirs.detach())
    return order


def run(argv):
    match argv:
        case ["-c", code, *args]:
            sys.argv = ["-c", *args]
            exec(code, {"__name__": "__main__"})
        case ["-m", module, *args]:
            sys.argv = [module, *args]
            sys.modules.pop(module, None)
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case _:
            sys.argv = argv
            runpy.run_path(argv[0], run_name="__main__")


def leave_at_once(status):
    """Taking the modules apart would copy every page, which costs more than most forks' work."""
    if status and isinstance(status[0], int):
        with suppress(OSError, ValueError):  # Python's own exit reports these.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status[0])


def main():
    atexit.register(leave_at_once, status := [])  # first, so that it runs last
    gc.disable()
    for package in ("engine", "themes", "tui"):
        import_all(package)
    for library in LIBRARIES:
        import_module(library)
    (line := socket.socket(fileno=int(sys.argv[1]))).send(b"ready")
    order = become_fork(line)
    gc.enable()
    if order["shared_folder"]:
        share_prices(order["shared_folder"])
    if gate := order.get("gate"):
        pass_gate(gate)
    try:
        run(order["argv"])
    except SystemExit as leaving:
        status.append(leaving.code or 0)
        raise
    status.append(0)


if __name__ == "__main__":
    main()
