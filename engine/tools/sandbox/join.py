"""A script: `join.py FDS PROGRAM...` enters those open namespaces, then becomes the program."""

import ctypes
import os
import sys

if __name__ == "__main__":
    libc = ctypes.CDLL(None, use_errno=True)
    for namespace in map(int, sys.argv[1].split()):
        if libc.setns(namespace, 0):
            sys.exit(f"Cannot enter the session's network: {os.strerror(ctypes.get_errno())}")
        os.close(namespace)
    os.execv(sys.argv[2], sys.argv[2:])
