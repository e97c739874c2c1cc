"""Reading from git. Nothing here writes to a repository, locks it, or runs what it configures."""

import os
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

_ISOLATION = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}


def _start(git_dir: Path, top: Path | None, args: Iterable[str]) -> subprocess.Popen[bytes]:
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environ |= _ISOLATION | {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(top or git_dir)}
    return subprocess.Popen(
        ["git", "-c", "core.fsmonitor=", *args],
        cwd=top or git_dir,
        env=environ,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def ask(git_dir: Path, *args: str, top: Path | None = None, input: bytes = b"") -> bytes | None:
    """None if git is missing, or fails."""
    try:
        process = _start(git_dir, top, args)
    except OSError:
        return None
    output, _ = process.communicate(input)
    return None if process.returncode else output


def fetch(
    git_dir: Path, oids: Iterable[bytes], take: Callable[[IO[bytes], int], bytes | None]
) -> Iterator[bytes]:
    """Hands each blob and its size to `take`. Yields the ids that `take` confirms."""
    with (
        suppress(BrokenPipeError, FileNotFoundError),
        _start(git_dir, None, ("cat-file", "--batch")) as process,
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
