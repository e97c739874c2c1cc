"""Writes the protocol's tables and schemas in docs/reference/. With --check, only compares them."""

import inspect
import json
import re
import sys
from pathlib import Path
from typing import Any, get_args

import msgspec

from engine.protocol.commands import WireCommand
from engine.protocol.events import Envelope, Event
from engine.protocol.queries import SessionQuery
from engine.protocol.settings import Setting
from engine.protocol.stream import StreamPayload

DOCS = Path(__file__).parent.parent / "docs" / "reference"
TABLE = re.compile(r"(?P<mark><!-- scripts/schema.py writes the (?P<name>\w+) -->\n\n)(\|.*\n)+")
UNIONS = {
    "commands": WireCommand,
    "events": Event,
    "payloads": StreamPayload,
    "queries": SessionQuery,
    "settings": Setting,
}


def schema(kind: Any, title: str) -> str:
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title}
    body = msgspec.json.schema(kind)
    for definition in body["$defs"].values():  # Python 3.13 unindents docstrings; 3.11 does not.
        if "description" in definition:
            definition["description"] = inspect.cleandoc(definition["description"])
    return json.dumps(head | body, indent=1) + "\n"


def table(union: Any) -> str:
    kinds = get_args(union)
    rows = [f"| `{kinds[0].__struct_config__.tag_field}` | Fields | Meaning |", "|---|---|---|"]
    for kind in kinds:
        fields = msgspec.structs.fields(kind)
        names = ", ".join(f"`{f.encode_name}{'' if f.required else '?'}`" for f in fields)
        meaning = " ".join((kind.__doc__ or "").split()).replace("|", "\\|")
        rows.append(f"| `{kind.__struct_config__.tag}` | {names} | {meaning} |")
    return "\n".join(rows) + "\n"


def main() -> None:
    page = (DOCS / "protocol.md").read_text("utf-8")
    files = {
        "schema/commands.json": schema(WireCommand, "A line that Tiller reads"),
        "schema/events.json": schema(Envelope, "A line that Tiller writes"),
        "protocol.md": TABLE.sub(lambda old: old["mark"] + table(UNIONS[old["name"]]), page),
    }
    for name, fresh in files.items():
        if "--check" not in sys.argv:
            (DOCS / name).write_text(fresh, "utf-8")
        elif fresh != (DOCS / name).read_text("utf-8"):
            sys.exit(f"docs/reference/{name} is out of date. Run scripts/schema.py.")


if __name__ == "__main__":
    main()
