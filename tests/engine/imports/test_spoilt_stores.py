"""Whatever has happened to another agent's files, an import is sound or is refused in words."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine import paths
from engine.config.models import ModelConfig, ProviderConfig
from engine.errors import TillerError
from engine.imports.agents import AGENTS, search
from engine.imports.importing import import_session
from engine.imports.listing import preview
from engine.log.replay import Lineage
from engine.protocol.items import SystemItem, ToolSpec, UserItem
from engine.providers.body import BodyBuilder
from engine.providers.endpoint import Endpoint
from engine.providers.http_model import WIRES
from engine.providers.model import Request
from engine.providers.traits import traits_of
from kit.fake_model import MODEL, ROUTES
from kit.other_agents import install

TOOLS = (ToolSpec("read", "Read a file.", {"type": "object"}),)
ODD = st.sampled_from(
    [None, "", "\ud800", "\0", "user", 0, -1, 2**70, 1.5, True, [], [1], ["a"], {}, {"a": 1}]
)
QUICK = settings(max_examples=settings.default.max_examples // 4)


def spoil(value, draw):
    """Replace one value, at any depth."""
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 5)) == 0:
        return draw(ODD)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = spoil(value[key], draw)
    return value


def spoil_records(lines, draw):
    """Move, repeat, drop or change some."""
    lines = list(lines)
    for _ in range(draw(st.integers(0, 8))):
        at, to = (draw(st.integers(0, len(lines) - 1)) for _ in range(2))
        match draw(st.integers(0, 5)):
            case 0:
                lines.insert(to, lines.pop(at))
            case 1:
                lines.insert(to, lines[at])
            case 2:
                del lines[at]
            case _:
                lines[at] = json.dumps(spoil(json.loads(lines[at]), draw))
    return lines


def spoil_bytes(data, draw):
    """Overwrite a few places, and perhaps cut it short."""
    data = bytearray(data)
    places = st.integers(0, len(data))
    for at, junk in draw(st.lists(st.tuples(places, st.binary(max_size=8)), max_size=3)):
        data[at : at + len(junk)] = junk
    return bytes(data[: draw(st.none() | places)])


def faults_of_next_request(items):
    request = Request((SystemItem("Help."), *items[1:], UserItem("Go on")), TOOLS)
    for name, kind in WIRES.items():
        endpoint = Endpoint(name, name, "http://127.0.0.1/v1", options=ProviderConfig())
        wire = kind(endpoint, MODEL, traits_of(endpoint, MODEL, ModelConfig()))
        body = json.loads(BodyBuilder(wire).build(request).data.decode())
        yield from ROUTES["/v1" + wire.path][1](body)


def assert_imports_are_sound(agent):
    shutil.rmtree(paths.sessions_dir(), ignore_errors=True)
    for found in search(None, os.environ, [agent]).sessions:
        try:
            preview(found, os.environ)
            id = import_session(found, os.environ).session_id
        except TillerError as error:
            assert "could be read" in str(error) or "Cannot read" in str(error)
            continue
        lineage, waiting = Lineage(id), []
        items = lineage.replay().history.items
        assert not lineage.warnings
        for item in items:
            assert [result.tool_use_id for result in getattr(item, "results", ())] == waiting
            waiting = [call.id for call in getattr(item, "calls", ())]
        assert not waiting
        assert not list(faults_of_next_request(items))
        assert import_session(found, os.environ)[:2] == (id, "unchanged")


@pytest.mark.parametrize("agent", [name for name in AGENTS if name != "opencode"])
def test_a_spoilt_file(agent, project):
    path = install(agent, project)
    lines = path.read_text().splitlines()

    @QUICK
    @given(st.data())
    def holds(data):
        text = "\n".join(spoil_records(lines, data.draw))
        path.write_bytes(spoil_bytes(text.encode(), data.draw))
        assert_imports_are_sound(agent)

    holds()


def test_a_spoilt_database(project):
    path = install("opencode", project)
    whole = path.read_bytes()

    @QUICK
    @given(st.data())
    def holds(data):
        path.write_bytes(whole)
        with closing(sqlite3.connect(path)) as database, database:
            for table in ("message", "part"):
                ids, lines = zip(*database.execute(f"SELECT id, data FROM {table}"), strict=True)
                changes = zip(spoil_records(lines, data.draw), ids, strict=False)
                database.executemany(f"UPDATE {table} SET data = ? WHERE id = ?", changes)
        path.write_bytes(spoil_bytes(path.read_bytes(), data.draw))
        assert_imports_are_sound("opencode")

    holds()
