"""A script that stays inside a sandbox and starts commands there, so that it is set up once.

Its stdin is a socket to Tiller. `c` brings three descriptors: a socket for that command, its
output, and the lifeline. `4` and `6` ask for a TCP socket of this network. It has no more rights
than the commands have, and it imports little, since it must start quickly.

Given a program after `--`, it only shuts the sockets, and becomes that program.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket
import ctypes
import marshal
import os
import select
import struct
import sys

_SET_DUMPABLE, _SET_CHILD_SUBREAPER = 4, 36
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_REFER, _RESOLVE_UNIX = 1 << 13, 1 << 16
_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *args: int | bytes | None) -> int:
    longs = (ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in (number, *args))
    if (result := int(_libc.syscall(*longs))) < 0:
        raise OSError(ctypes.get_errno(), "Landlock failed")
    return result


def _shut_sockets(by_name: bool, abstract: bool, open_folders: list[str]) -> None:
    """From here on, only Unix sockets that were made inside answer."""
    handled = (_RESOLVE_UNIX | _REFER) * by_name
    rules = _call(_CREATE_RULESET, struct.pack("3Q", handled, 0, abstract), 24, 0)
    grants = [("/", _REFER), *((folder, _RESOLVE_UNIX) for folder in open_folders)]
    for folder, access in grants if by_name else ():
        opened = os.open(folder, os.O_PATH)
        _call(_ADD_RULE, rules, 1, struct.pack("=Qi", access, opened), 0)
        os.close(opened)
    _call(_RESTRICT_SELF, rules, 0)
    os.close(rules)


def _become_command(line: int, output: int, lifeline: int) -> None:
    try:
        os.setsid()
        os.write(lifeline, b"started %d\n" % os.getpid())
        os.write(line, struct.pack("i", os.getpid()))
        os.dup2(output, 1)
        os.dup2(output, 2)
        request = b"".join(iter(lambda: os.read(line, 1 << 20), b""))
        argv, environ, folder, mark, prefix = marshal.loads(request)
        environ[mark] = f"{prefix}{os.getpid()}"
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
            signal.signal(number, signal.SIG_DFL)
        os.chdir(folder)
        os.execvpe(argv[0], argv, environ)
    except BaseException as error:
        os.write(2, f"The command could not start: {error}\n".encode(errors="replace"))
    finally:
        os._exit(127)


def _report_ends(lines: dict[int, int]) -> None:
    """Orphans become children too. With none left, Tiller need not look for survivors."""
    ended, alone = {}, False
    try:
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    except ChildProcessError:
        alone = True
    for pid in ended.keys() & lines.keys():
        try:
            os.write(lines[pid], b"%d %d" % (ended[pid], alone))
        except OSError:
            continue  # Tiller has left, and this was a kept job.
        finally:
            os.close(lines.pop(pid))


def _obey(tiller: _socket.socket, lines: dict[int, int]) -> bool:
    """False once Tiller has hung up."""
    order, extra, _, _ = tiller.recvmsg(1, _socket.CMSG_SPACE(12), _socket.MSG_CMSG_CLOEXEC)
    if order == b"c":
        line, output, lifeline = struct.unpack("3i", extra[0][2])
        if not (pid := os.fork()):
            _become_command(line, output, lifeline)
        lines[pid] = line
        os.close(output)
        os.close(lifeline)
    elif order:
        try:
            made = _socket.socket(_socket.AF_INET if order == b"4" else _socket.AF_INET6)
        except OSError:
            tiller.send(b"-")
        else:
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", made.fileno()))
            tiller.sendmsg([b"+"], [rights])
            made.close()
    return bool(order)


def _serve() -> None:
    tiller = _socket.socket(fileno=os.dup(0))
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nothing, standard)
    tiller.send(struct.pack("i", os.getpid()))
    os.get_exec_path()  # It imports a module, which every command would otherwise do anew.
    lines: dict[int, int] = {}
    heard = [woken, tiller.fileno()]
    while lines or tiller.fileno() in heard:
        if woken in select.select(heard, [], [])[0]:
            os.read(woken, 4096)
            _report_ends(lines)
        elif not _obey(tiller, lines):
            heard.pop()


if __name__ == "__main__":
    _libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)  # or a command could take its descriptors
    _libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    end = [*sys.argv, "--"].index("--")
    if shut := sys.argv[1].split():
        _shut_sockets("named" in shut, "abstract" in shut, sys.argv[2:end])
    if program := sys.argv[end + 1 :]:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(program[0], program)
    _serve()
