"""Write out a session, with secrets masked."""

import argparse
import os
import sys
from pathlib import Path

from engine.log.export import WRITERS, export_session, format_named, save
from engine.log.lookup import find_session
from tui.plaintext import printable


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("session", metavar="SESSION", help="a name, an id or the start of one")
    parser.add_argument(
        "--format",
        type=lambda word: format_named(word) or word,
        choices=WRITERS,
        help="default: by the ending of FILE, else md",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="a new file, instead of standard output"
    )
    flags = parser.parse_args(argv)
    format = flags.format or format_named(flags.output.suffix if flags.output else "") or "md"
    text = export_session(find_session(flags.session), format, os.environ)
    if flags.output:
        # A device or a pipe holds nothing to lose.
        save(flags.output, text, "xb" if flags.output.is_file() else "wb")
    else:
        sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())
    return 0
