"""`tiller export`: a session as Markdown, HTML or a log."""

import argparse
import os
import sys
from pathlib import Path

from engine.errors import TillerError
from engine.log.export import WRITERS, Format, export_session
from engine.log.lookup import find_session
from engine.paths import private_opener
from tui.plaintext import printable


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tiller export", description="Write out a session, with secrets masked."
    )
    parser.add_argument("session", metavar="SESSION", help="a name, an id or the start of one")
    parser.add_argument(
        "--format",
        type=lambda word: word.lower().replace("markdown", "md"),
        choices=WRITERS,
        help="default: by the ending of FILE, else md",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="a new file, instead of standard output"
    )
    return parser


def main(argv: list[str]) -> int:
    flags = _parser().parse_args(argv)
    output: Path | None = flags.output
    text = export_session(find_session(flags.session), flags.format or _format(output), os.environ)
    if output is None:
        sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())
        return 0
    try:
        # A device or a pipe holds nothing to lose, but a file may be the user's work.
        with open(output, "xb" if output.is_file() else "wb", opener=private_opener) as file:
            file.write(text.encode())
    except OSError as error:
        raise TillerError(f"Cannot write {output}: {error.strerror}. Give another path.") from None
    return 0


def _format(output: Path | None) -> Format:
    ending = output.suffix.lower() if output else ""
    return next((format for format in WRITERS if ending == f".{format}"), "md")
