"""Stands in for ripgrep where that is missing, with the options and output that `grep` uses.

It is a process of its own because nothing can interrupt a runaway regular expression in a thread.
"""

import argparse
import io
import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from engine.decoding import BOM, codec_for
from engine.tools.walk import project_files


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open("rb") as raw:
        file = io.TextIOWrapper(raw, codec_for(raw.peek(4)), errors="replace", newline="\n")
        for number, line in enumerate(iter(partial(file.readline, 1 << 24), ""), 1):
            if "\0" in line:
                return
            yield number, line.removeprefix(BOM).rstrip("\r\n")


def _count(path: Path, wanted: re.Pattern[str]) -> None:
    if count := sum(1 for _, line in _lines(path) if wanted.search(line)):
        sys.stdout.buffer.write(b"%s\0%d\n" % (os.fsencode(path), count))


def _show(path: Path, wanted: re.Pattern[str], options: argparse.Namespace) -> None:
    def emit(number: int, line: str, found: re.Match[str] | None = None) -> None:
        place = f":{len(line[: found.start()].encode()) + 1}:" if found else "-"
        sys.stdout.buffer.write(os.fsencode(path) + f"\0{number}{place}{line}\n".encode())

    before: deque[tuple[int, str]] = deque(maxlen=options.before_context)
    left, after = options.max_count, 0
    for number, line in _lines(path):
        if left and (found := wanted.search(line)):
            while before:
                emit(*before.popleft())
            emit(number, line, found)
            left, after = left - 1, options.after_context
        elif after:
            emit(number, line)
            after -= 1
        elif left:
            before.append((number, line))
        else:
            return


def main() -> int:
    parser = argparse.ArgumentParser()
    for name in ("count", "column", "text", "ignore-case", "fixed-strings", "no-ignore"):
        parser.add_argument(f"--{name}", action="store_true")
    for flag in ("--before-context", "--after-context", "--max-count"):
        parser.add_argument(flag, type=int, default=0)
    split = sys.argv.index("--")
    options, (pattern, *places) = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    try:
        pattern = re.escape(pattern) if options.fixed_strings else pattern
        wanted = re.compile(pattern, re.I if options.ignore_case else 0)
    except re.error as error:
        print(f"regex parse error: {error}")
        return 2
    status = 0
    for root in map(Path, places):
        names = project_files(root, ignored_too=options.no_ignore) if root.is_dir() else [""]
        for path in (root / name for name in names):
            try:
                _count(path, wanted) if options.count else _show(path, wanted, options)
            except OSError:
                status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
