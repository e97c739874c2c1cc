"""Stands in for ripgrep where that is missing: `search PATTERN PATH`, with the same output.

It is a process of its own because nothing can interrupt a runaway regular expression in a thread.
"""

import io
import os
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from engine.decoding import BOM, codec_for
from engine.tools.walk import project_files


def main(pattern: str, where: str) -> int:
    try:
        wanted = re.compile(pattern)
    except re.error as error:
        print(f"regex parse error: {error}")
        return 2
    root = Path(where)
    for path in (root / name for name in project_files(root)) if root.is_dir() else [root]:
        with suppress(OSError), path.open("rb") as raw:
            file = io.TextIOWrapper(raw, codec_for(raw.peek(4)), errors="replace")
            for number, line in enumerate(iter(partial(file.readline, 1 << 24), ""), 1):
                if "\0" in line:
                    break
                if wanted.search(line := line.removeprefix(BOM)):
                    found = f"\0{number}:{line.rstrip()[:8000]}\n"
                    sys.stdout.buffer.write(os.fsencode(path) + found.encode())
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
