"""Asking git about a checkout. Its index is left alone, and only trusted programs run."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from engine import repository
from engine.changes.listing import MAX_FILE_BYTES
from engine.config.consent import Consent
from engine.errors import TillerError
from engine.git import complaint, untied
from engine.process.git import INERT, OFFLINE, READ_ONLY, Git
from engine.process.piped import Capture, PipedChild, Sink

_NOT_INSTALLED = (126, 127)
_SECONDS = 120
_MAX_OUTPUT = 100_000_000


class NoRepository(TillerError):
    def __init__(self) -> None:
        super().__init__("Git does not follow this folder. Try /diff turn or /diff session.")


class _Blobs:
    """Takes the output of `cat-file --batch`, and keeps no blob that is too large."""

    def __init__(self) -> None:
        self.found: dict[str, bytes | None] = {}
        self._held, self._id, self._left = bytearray(), "", 0

    def __call__(self, data: bytes) -> None:
        while data:
            if self._left:
                part, data = data[: self._left], data[self._left :]
                self._left -= len(part)
                if self._id:
                    self._held += part
                    if not self._left:
                        self.found[self._id], self._held = bytes(self._held[:-1]), bytearray()
                continue
            line, ended, data = data.partition(b"\n")
            self._held += line
            if ended:
                (id, *rest), self._held = self._held.decode().split(), bytearray()
                if len(rest) == 2:
                    self.found[id], self._left = None, int(rest[1]) + 1
                    self._id = id * (int(rest[1]) <= MAX_FILE_BYTES)


class Checkout(NamedTuple):
    cwd: Path
    environ: Mapping[str, str]
    overrides: Sequence[str] = ()
    prefix: bytes = b""  # from the top of the checkout to `cwd`

    @classmethod
    async def open(cls, cwd: Path, environ: Mapping[str, str], consent: Consent) -> "Checkout":
        checkout = cls(cwd, {**environ, **READ_ONLY})
        place = await checkout.ask("rev-parse", "--is-inside-work-tree", "--show-prefix")
        inside, _, prefix = place.removesuffix(b"\n").partition(b"\n")
        if inside != b"true":
            raise NoRepository
        refused = await asyncio.to_thread(repository.untrusted, cwd, checkout.environ, consent)
        if (options := repository.overrides(refused)) is None:
            raise TillerError(repository.refusal(refused))
        return cls(cwd, {**checkout.environ, **(OFFLINE if refused else {})}, options, prefix)

    @property
    def unfiltered(self) -> bool:
        return any(option.startswith("filter.") for option in self.overrides)

    def submodule(self, folder: Path) -> "Checkout":
        return Checkout(folder, untied(self.environ), self.overrides)

    async def commit(self, name: str) -> str:
        """Empty if there is none of that name."""
        said = await self.ask("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
        return said.decode().strip()

    async def empty_tree(self) -> str:
        return (await self.ask("hash-object", "-t", "tree", "--stdin")).decode().strip()

    async def blobs(self, ids: Sequence[str]) -> dict[str, bytes | None]:
        """With None for one that is too large, and nothing for one that is missing."""
        blobs = _Blobs()
        if ids:
            await self._run(("cat-file", "--batch"), "\n".join([*ids, ""]).encode(), blobs)
        return blobs.found

    async def ask(self, *args: str, input: bytes = b"") -> bytes:
        await self._run(args, input, output := Capture(_MAX_OUTPUT))
        if output.lost:
            raise TillerError("Git cannot show the changes: there are too many.")
        return bytes(output.data)

    async def _run(self, args: Sequence[str], input: bytes, take: Sink) -> None:
        """Status 1 is no failure: to these commands it means "none"."""
        git, said = Git(self.cwd, self.environ, (*INERT, *self.overrides)), Capture(100_000)
        try:
            status = await PipedChild(take, said, grace=0).run(
                git.argv(*args), git.cwd, git.environ, input=input, timeout=_SECONDS
            )
        except (FileNotFoundError, PermissionError):
            raise NoRepository from None
        except TimeoutError:
            raise TillerError(f"Git did not show the changes within {_SECONDS} s.") from None
        if status in _NOT_INSTALLED or b"fatal: not a git repository (or any" in said.data.lower():
            raise NoRepository
        if status not in (0, 1):
            raise TillerError(f"Git cannot show the changes: {complaint(bytes(said.data), status)}")
