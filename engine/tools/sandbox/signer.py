"""A script that git takes for gpg or ssh-keygen: `signer.py FOLDER KIND ARGUMENT...`.

The keys are out of its reach, so it has Tiller sign. Whatever Tiller declines goes to the real
program, which may have keys of its own, as in a test suite.
"""

import json
import os
import socket
import subprocess
import sys
from typing import Any

_PROGRAMS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
_BYTES = "latin-1"


def _ask(folder: str, request: dict[str, Any]) -> Any:
    with socket.socket(socket.AF_UNIX) as line:
        # A socket's path may be no longer than 107 bytes.
        line.connect(f"/proc/self/fd/{os.open(folder, os.O_PATH)}/socket")
        line.sendall(json.dumps(request).encode())
        line.shutdown(socket.SHUT_WR)
        return json.loads(line.makefile("rb").read())


def _read(name: str | int) -> str:
    with open(name, "rb") as file:
        return file.read().decode(_BYTES)


def main(folder: str, kind: str, *args: str) -> int:
    request = {"kind": kind, "keyring": os.environ.get("GNUPGHOME", "")}
    if kind == "ssh" and args[:2] == ("-Y", "sign"):
        key, request["text"] = args[args.index("-f") + 1], _read(args[-1])
        if os.path.isfile(key) and "PRIVATE KEY" in _read(key):
            os.execvp(_PROGRAMS[kind], [_PROGRAMS[kind], *args])
    elif kind != "ssh" and "-bsau" in args:
        request |= {"key": args[-1], "text": _read(0)}
    elif kind != "ssh" and "--verify" in args:
        request |= {"signature": _read(args[args.index("--verify") + 1]), "text": _read(0)}
    else:
        os.execvp(_PROGRAMS[kind], [_PROGRAMS[kind], *args])
    if (reply := _ask(folder, request)).get("declined"):
        done = subprocess.run([_PROGRAMS[kind], *args], input=request["text"].encode(_BYTES))
        if done.returncode:
            print(f"The sandbox does not sign this: {reply['declined']}.", file=sys.stderr)
        return done.returncode
    sys.stderr.buffer.write(reply["errors"].encode(_BYTES))
    with open(f"{args[-1]}.sig" if kind == "ssh" else 1, "wb") as output:
        output.write(reply["output"].encode(_BYTES))
    return int(reply["status"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
