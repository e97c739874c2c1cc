"""Go on with a session from Claude Code, Codex, pi, opencode or Gemini CLI."""

import argparse
import os
import sys
import time
from pathlib import Path

from engine.imports.agents import AGENTS, find_one
from engine.imports.importing import import_session
from engine.imports.listing import Listed, list_importable
from engine.imports.pieces import is_same_folder
from engine.surrogates import encode_json
from tui.launching import current_folder
from tui.plaintext import one_line

_DONE = {
    "new": "Imported from {}.",
    "extended": "Added what is new in {} to the earlier import.",
    "unchanged": "It was imported before, and has not gone on in {} since.",
}


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    add = parser.add_argument
    add(
        "agent",
        nargs="?",
        type=str.lower,
        choices=AGENTS,
        metavar="AGENT",
        help=f"{', '.join(AGENTS)}; without it, list this folder's sessions in all of them",
    )
    add("id", nargs="?", default="", metavar="ID", help="or its start; default: the latest here")
    add("--json", action="store_true", help="print JSON")
    flags, cwd = parser.parse_intermixed_args(argv), current_folder().resolve()
    if not flags.agent:
        return _list(cwd, as_json=flags.json)
    found = find_one(flags.agent, flags.id, cwd, os.environ)
    outcome = import_session(found, os.environ)
    if flags.json:
        _print_json({"agent": found.agent, "id": found.id} | outcome._asdict())
    else:
        print(outcome.session_id, flush=True)
    way = "-c" if is_same_folder(found.cwd, cwd) else f"-r {outcome.session_id}"
    done = _DONE[outcome.how].format(AGENTS[found.agent])
    _say(*outcome.left_out, f"{done} Go on with: tiller {way}")
    return 0


def _list(cwd: Path, *, as_json: bool) -> int:
    rows, problems = list_importable(cwd, os.environ)
    if as_json:
        _print_json(list(map(_as_object, rows)))
    elif rows:
        print("\n".join(map(_describe, rows)), flush=True)
        _say("Import one with: tiller import AGENT [ID]")
    elif not problems:
        *others, last = AGENTS.values()
        _say(f"No session of {', '.join(others)} or {last} was found for {cwd}.")
    _say(*problems)
    return 1 if problems and not rows else 0


def _as_object(row: Listed) -> dict[str, object]:
    about = {name: getattr(row.found, name) for name in ("agent", "id", "cwd", "updated_at_ms")}
    return about | {"title": row.title, "imported_as": row.imported_as}


def _describe(row: Listed) -> str:
    found = row.found
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(found.updated_at_ms // 1000))
    imported = f"  (imported as {row.imported_as})" if row.imported_as else ""
    return f"{found.agent:8}  {one_line(found.id):36}  {when}  {one_line(row.title)}{imported}"


def _print_json(value: object) -> None:
    sys.stdout.buffer.write(encode_json(value) + b"\n")


def _say(*lines: str) -> None:
    for line in lines:
        print(one_line(line, 1000), file=sys.stderr)
