"""Replay of the sample logs after any damage."""

import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from engine import paths
from engine.config.models import ModelConfig
from engine.log import files
from engine.log.replay import Lineage
from engine.log.state import State
from engine.log.store import SessionLog
from engine.protocol.entries import ItemAdded
from engine.protocol.items import UserItem
from engine.providers.body import BodyBuilder
from engine.providers.endpoint import Endpoint
from engine.providers.http_model import WIRES
from engine.providers.model import Request
from engine.providers.traits import traits_of
from kit.fake_model import ROUTES

SAMPLES = [
    path.read_bytes().splitlines()
    for path in sorted((Path(__file__).parents[2] / "logs" / "v1").glob("*.jsonl"))
]
JUNK = [None, True, -1, 0, 3, 10**30, 1e308, "", "x", "\ud800", "../x", "\0", [], [[]], {}]
noise = st.binary(max_size=20).map(lambda data: b"#" + data.replace(b"\n", b""))


def slots(value):
    """Every place in a JSON value that holds another."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@st.composite
def damaged_logs(draw):
    """Lines that are lost, out of place, from another log, cut short, or hold a wrong value."""
    lines = list(draw(st.sampled_from(SAMPLES)))
    for _ in range(draw(st.integers(1, 6))):
        line = draw(st.sampled_from(draw(st.sampled_from(SAMPLES))))
        match draw(st.sampled_from(["whole", "cut", "wrong", "wrong"])):
            case "cut":
                line = line[: draw(st.integers(0, len(line)))]
            case "wrong":
                holder, key = draw(st.sampled_from(list(slots(entry := json.loads(line)))))
                holder[key] = draw(st.sampled_from(JUNK))
                line = json.dumps(entry).encode()
        at = draw(st.integers(0, len(lines)))
        lines[at : at + draw(st.integers(0, 2))] = [line]
    return lines


def saved(lines):
    paths.write_private(files.log_path("sample"), b"".join(line + b"\n" for line in lines))
    return Lineage("sample")


@given(damaged_logs())
def test_any_damage_leaves_a_history_that_every_wire_takes(lines):
    items = saved(lines).replay().history.items
    for name, wire in WIRES.items():
        endpoint = Endpoint(name, name, "http://127.0.0.1/v1")  # never contacted
        bodies = BodyBuilder(wire(endpoint, "m", traits_of(endpoint, "m", ModelConfig())))
        body = json.loads(bodies.build(Request(tuple(items), ())).data)
        assert list(ROUTES["/v1" + wire.path][1](body)) == []


@given(damaged_logs())
def test_what_is_added_after_any_damage_replays_as_it_was_live(lines):
    if saved(lines).newer_format:
        return  # it opens read-only
    log = SessionLog.open("sample")
    try:
        log.append(ItemAdded(UserItem("More")))
    finally:
        log.close()
    assert Lineage("sample").replay() == log.state != State()


@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(1, 40), noise), min_size=1))
def test_lines_of_noise_are_named_and_change_nothing(sample, noises):
    expected, lines = saved(sample).replay(), list(sample)
    for at, line in noises:
        lines.insert(at, line)
    state = (lineage := saved(lines)).replay()
    assert (state.history.items, state.leaf) == (expected.history.items, expected.leaf)
    assert any("Skipped damaged" in warning for warning in lineage.warnings)
