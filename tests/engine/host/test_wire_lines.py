"""Lines into commands, and the published description of both."""

import asyncio
import codecs
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.host import wire
from engine.protocol import commands as c
from engine.protocol.events import ProtocolError

LIMIT = 80
PIECES = st.sampled_from([b"\n", b"\r\n", b"\r", b" ", codecs.BOM_UTF8, b"x" * 50, "é".encode()])


def read_lines(data, cuts, limit):
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    chunks = (data[start:end] for start, end in pairwise(edges))

    async def read(_):
        return next(chunks, b"")

    async def collect():
        return [line async for line in wire.lines(read, limit)]

    return asyncio.run(collect())


@given(st.lists(PIECES | st.binary(max_size=8), max_size=30), st.lists(st.integers(0, 999)))
def test_any_bytes_give_the_same_lines_however_they_are_cut(pieces, cuts):
    data = b"".join(pieces)
    expected = [
        None if len(line) > LIMIT else line.removeprefix(codecs.BOM_UTF8).strip()
        for line in data.split(b"\n")
    ]
    for chosen in (cuts, (), range(len(data))):
        assert read_lines(data, chosen, LIMIT) == [line for line in expected if line != b""]
    for line in expected:
        assert isinstance(wire.decode_command(line), ProtocolError)


@given(
    st.lists(st.text(), max_size=5),
    st.lists(st.integers(0, 999)),
    st.sampled_from([b"", codecs.BOM_UTF8]),
    st.sampled_from([b"\n", b"\r\n", b"\n\n \t\r\n"]),
    st.booleans(),
)
def test_any_text_arrives_unaltered(texts, cuts, start, ending, final_ending):
    commands = [c.Submit(text) for text in texts]
    data = start + ending.join(wire.encode(command)[:-1] for command in commands)
    lines = read_lines(data + ending * final_ending, cuts, None)
    assert [wire.decode_command(line) for line in lines] == commands


@pytest.mark.parametrize(
    ("line", "says"),
    [
        (b"SECRET", "not JSON"),
        (b'{"cmd":"submit","text":"SECRET\xff"}', "not JSON"),
        (b'{"cmd":"save","SECRET":' + b"[" * 100_000, "not JSON"),
        (b'["SECRET"]', "Expected `object`"),
        (b'{"cmd":"SECRET"}', "Use one of: submit"),
        (b'{"cmd":"Submit","text":"SECRET"}', "Use one of: submit"),
        (b'{"CMD":"submit","text":"SECRET"}', "lower case"),
        (b'{"cmd":"answer","prompt_id":"1","Value":"SECRET"}', "lower case"),
        (b'{"cmd":"park"}', "not allowed on the wire"),
        (b'{"cmd":"host_event","event":{}}', "not allowed on the wire"),
        (b'{"cmd":"answer","value":"SECRET"}', "`prompt_id`"),
        (b'{"cmd":"answer","prompt_id":"1","value":["SECRET"]}', "$.value"),
        (b'{"cmd":"end","reason":"SECRET"}', "$.reason"),
        (b'{"cmd":"query","id":1,"query":{"query":"SECRET"}}', "$.query"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_error_says_what_is_wrong_and_never_quotes_the_line(line, says):
    message = wire.decode_command(line).message
    assert says in message and "SECRET" not in message


def test_the_published_schema_and_tables_are_current():
    script = Path(__file__).parents[3] / "scripts" / "schema.py"
    done = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
