"""Signs commits and tags for commands that cannot reach the user's keys, and nothing else."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from engine import paths
from engine.process.git import Git
from engine.repository import wishes
from engine.tools.sandbox.layout import signing_folder
from engine.tools.sandbox.variables import SIGNATURE_KINDS
from engine.tools.workspace import Workspace

_PROGRAMS = dict(zip(SIGNATURE_KINDS, ("gpg", "gpgsm", "ssh-keygen"), strict=True))
_GIT_OBJECT = re.compile(r"tree [0-9a-f]{40,64}\n(parent|author) |object [0-9a-f]{40,64}\ntype ")
_LARGEST_REQUEST = 10_000_000
_SECONDS = 120  # to type a passphrase, or touch a key
_BYTES = "latin-1"


class _Request(msgspec.Struct):
    kind: str
    text: str
    keyring: str
    key: str = ""
    signature: str | None = None  # to check, in place of making one


class _Reply(msgspec.Struct):
    declined: str = ""
    status: int = 1
    output: str = ""
    errors: str = ""


class Signing:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._starting = asyncio.Lock()
        self._serving: tuple[Path, asyncio.Server] | None = None

    async def folder(self) -> Path:
        """It holds a program for each kind of signature, and the socket that they use."""
        async with self._starting:
            if not (self._serving and self._serving[0].exists()):
                self.close()
                folder = Path(tempfile.mkdtemp(dir=signing_folder()))
                script = Path(__file__).with_name("signer.py")
                for kind in SIGNATURE_KINDS:
                    line = shlex.join([*paths.PYTHON, "-S", str(script), str(folder), kind])
                    (folder / kind).write_bytes(os.fsencode(f'#!/bin/sh\nexec {line} "$@"\n'))
                    (folder / kind).chmod(0o700)
                opened = os.open(folder, os.O_PATH)  # a socket's path must be short
                try:
                    address = f"/proc/self/fd/{opened}/socket"
                    self._serving = folder, await asyncio.start_unix_server(self._serve, address)
                finally:
                    os.close(opened)
            return self._serving[0]

    def close(self) -> None:
        if self._serving:
            self._serving[1].close()
            shutil.rmtree(self._serving[0], ignore_errors=True)
            self._serving = None

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, msgspec.MsgspecError):
            try:
                await reader.readexactly(_LARGEST_REQUEST)
            except asyncio.IncompleteReadError as whole:
                request = msgspec.json.decode(whole.partial, type=_Request)
                writer.write(msgspec.json.encode(await asyncio.to_thread(self._answer, request)))
                await writer.drain()

    def _answer(self, request: _Request) -> _Reply:
        workspace, kind = self._workspace, request.kind
        if kind not in _PROGRAMS or not _GIT_OBJECT.match(request.text):
            return _Reply("it is neither a commit nor a tag")
        if kind != "ssh" and request.keyring != workspace.environ.get("GNUPGHOME", ""):
            return _Reply("the keyring is not the user's")
        if not all(
            workspace.consent.covers(str(w)) for w in wishes(workspace.cwd, workspace.environ)
        ):
            return _Reply("the repository's settings are not trusted")
        # A terminal's passphrase prompt would draw over the chat.
        git = Git(workspace.cwd, {n: v for n, v in workspace.environ.items() if n != "GPG_TTY"})

        def said(*question: str) -> str:
            return os.fsdecode(git.run(*question).stdout).strip()

        program = said("config", "--path", f"gpg.{kind}.program")
        program = program or (said("config", "--path", "gpg.program") if kind == "openpgp" else "")
        key = said("config", "--path", "user.signingkey")
        # Not the temporary folder, where a command could change the file.
        with tempfile.NamedTemporaryFile(dir=signing_folder()) as file:
            if request.signature is not None:
                file.write(request.signature.encode(_BYTES))
                args = ["--keyid-format=long"] * (kind == "openpgp")
                args += ["--status-fd=1", "--verify", file.name, "-"]
            elif kind == "ssh" and key:
                file.write(os.fsencode(key.removeprefix("key::")))
                literal = key.startswith(("key::", "ssh-"))
                args = ["-Y", "sign", "-n", "git", "-f", file.name if literal else key]
            elif request.key == (
                key or said("var", "GIT_COMMITTER_IDENT").rpartition(">")[0] + ">"
            ):
                args = ["--status-fd=2", "-bsau", request.key]
            else:
                return _Reply("the key is not the one that user.signingkey names")
            file.flush()
            return _run([program or _PROGRAMS[kind], *args], request.text, git)


def _run(argv: list[str], text: str, git: Git) -> _Reply:
    try:
        done = subprocess.run(
            argv,
            cwd=git.cwd,
            env=git.environ,
            input=text.encode(_BYTES),
            capture_output=True,
            timeout=_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return _Reply(errors=f"Signing failed: {str(error)!a}\n")
    return _Reply("", done.returncode, done.stdout.decode(_BYTES), done.stderr.decode(_BYTES))
