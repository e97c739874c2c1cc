"""A script: `terminal.py PROGRAM...` takes its output as its terminal, then becomes the program.

It runs inside the sandbox, so that Ctrl+C reaches the program and not the sandbox's own process.
"""

import fcntl
import os
import signal
import sys
import termios

if __name__ == "__main__":
    if os.getsid(0) != os.getpid():
        os.setsid()
    fcntl.ioctl(1, termios.TIOCSCTTY, 0)
    os.dup2(1, 0)
    for maybe_ignored in ("SIGPIPE", "SIGXFSZ", "SIGINT", "SIGQUIT", "SIGHUP"):
        signal.signal(signal.Signals[maybe_ignored], signal.SIG_DFL)
    os.execvp(sys.argv[1], sys.argv[1:])
