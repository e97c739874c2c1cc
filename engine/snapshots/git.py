"""Reading from git. Nothing here writes to a repository, locks it, or runs what it configures."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from engine.process.git import INERT, OFFLINE, READ_ONLY, Git

_LITERAL = {"GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_LITERAL_PATHSPECS": "1"}


def _sealed(git_dir: Path, top: Path | None = None) -> Git:
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    places = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(top or git_dir)}
    return Git(top or git_dir, environ | READ_ONLY | OFFLINE | _LITERAL | places, INERT)


def ask(git_dir: Path, *args: str, top: Path | None = None, input: bytes = b"") -> bytes | None:
    """None if git is missing, or fails."""
    try:
        done = _sealed(git_dir, top).run(*args, input=input)
    except OSError:
        return None
    return None if done.returncode else done.stdout


def fetch(
    git_dir: Path, oids: Iterable[bytes], take: Callable[[IO[bytes], int], bytes | None]
) -> Iterator[bytes]:
    """Hands each blob and its size to `take`. Yields the ids that `take` confirms."""
    with (
        suppress(BrokenPipeError, FileNotFoundError),
        _sealed(git_dir).start("cat-file", "--batch") as process,
    ):
        assert process.stdin and process.stdout
        for oid in oids:
            process.stdin.write(oid.hex().encode() + b"\n")
            process.stdin.flush()
            match process.stdout.readline().split():
                case [_, b"blob", size]:
                    if take(process.stdout, int(size)) == oid:
                        yield oid
                    process.stdout.read(1)
