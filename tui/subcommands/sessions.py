"""List the sessions of every folder, newest first."""

import argparse
import sys
import time

from engine.errors import UsageError
from engine.log import listing
from engine.log.lookup import find_session
from engine.protocol.views import SessionRow
from engine.surrogates import encode_json
from tui.plaintext import one_line


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument(
        "query",
        metavar="QUERY",
        nargs="*",
        help="only those with all these words, in prompts, replies, names or tool calls",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument("--delete", metavar="SESSION", help="delete one; its forks keep working")
    flags = parser.parse_intermixed_args(argv)
    query = " ".join(flags.query).strip()
    if flags.delete is not None:
        if query or flags.json:
            raise UsageError(
                "--delete takes one session and nothing else. Quote a name with spaces."
            )
        from engine.deleting import delete_session

        delete_session(id := find_session(flags.delete))
        print(f"Deleted session {one_line(id)}.")
        return 0
    rows = listing.search_sessions(query)
    if flags.json:
        sys.stdout.buffer.write(encode_json(rows) + b"\n")
    elif rows:
        print("".join(_describe(row, matched=bool(query)) for row in rows), end="")
    else:
        nothing = "No session has all those words." if query else "There are no sessions yet."
        print(nothing, file=sys.stderr)
    return 0


def _describe(row: SessionRow, *, matched: bool) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(row.updated_at_ms // 1000))
    branch = f", on {one_line(row.branch)}" if row.branch else ""
    folder = f"  ({one_line(row.cwd)}{branch})" if row.cwd else ""
    line = f"{one_line(row.id):16}  {when}  {one_line(row.title) or 'Untitled'}{folder}\n"
    return f"{line}    {one_line(row.excerpt)}\n" if matched else line
