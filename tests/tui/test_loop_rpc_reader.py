"""Reading the loop RPC's commands, however their bytes are dressed and cut."""

import asyncio
import json
from itertools import cycle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tui.headless import loop_commands as rpc

text = st.text(max_size=20)
FIELDS = {
    rpc.Prompt: {"prompt": text, "backend": st.none() | text, "max_iterations": st.integers(1, 99)},
    rpc.Guidance: {"message": text},
    rpc.Steer: {"message": text},
    rpc.FollowUp: {"message": text},
    rpc.Abort: {"reason": st.none() | text},
    rpc.GetState: {},
    rpc.GetIterations: {"include_content": st.booleans()},
    rpc.SetHat: {"hat": text},
    rpc.UiResponse: {"request_id": text, "response": st.none() | st.booleans() | text},
}
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=5,
)
names = st.sampled_from(["id", "type", *(name for each in FIELDS.values() for name in each)])
tags = st.sampled_from([kind.__struct_config__.tag for kind in FIELDS])
cuts = st.lists(st.integers(1, 200), min_size=1, max_size=5)


@st.composite
def valid(draw):
    kind = draw(st.sampled_from(list(FIELDS)))
    fields = draw(st.fixed_dictionaries(FIELDS[kind], optional={"id": text}))
    tag = draw(st.sampled_from([str, str.upper, str.title]))(kind.__struct_config__.tag)
    line = json.dumps({"type": tag, "trace": 1, **fields}, ensure_ascii=draw(st.booleans()))
    return line.encode(), kind(**fields)


@st.composite
def doubtful(draw):
    """Any one line that is not blank: noise, half a command, or one with any fields at all."""
    whole, _ = draw(valid())
    fields = {"type": draw(tags), **draw(st.dictionaries(names | text, values, max_size=3))}
    noise = b"?" + draw(st.binary(max_size=40)).replace(b"\n", b"")
    half = whole[: draw(st.integers(1, len(whole) - 1))]
    return draw(st.sampled_from([noise, half, json.dumps(fields).encode()])), None


def read(data, sizes=(1 << 16,)):
    sizes = cycle(sizes)

    async def piece(_):
        nonlocal data
        size = next(sizes)
        first, data = data[:size], data[size:]
        return first

    async def everything():
        return [each async for each in rpc.commands(piece)]

    return asyncio.run(everything())


@given(
    st.lists(valid() | doubtful(), max_size=8),
    st.sampled_from([b"", b"\xef\xbb\xbf", b"\xef\xbb\xbf\r\n"]),
    st.sampled_from([b"\n", b"\r\n", b" \r\n\r\n\t\n"]),
    st.booleans(),
    cuts,
)
def test_each_line_gives_one_result_whatever_is_around_it(lines, start, end, ended, sizes):
    found = read(start + end.join(line for line, _ in lines) + end * ended, sizes)
    for (line, command), result in zip(lines, found, strict=True):
        assert result == (command or read(line)[0])
        assert not isinstance(result, rpc.Malformed) or 0 < len(result.error) < 300


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"type": "ster"}, "`steer`"),
        ({"type": "steer", "mesage": "x"}, "`message`"),
        ({"type": "prompt", "prompt": "x", "maxIterations": 3}, "`max_iterations`"),
        ({"tpye": "abort"}, "`type`"),
    ],
)
def test_a_slip_is_answered_with_its_id_and_the_nearest_word(fields, words):
    (result,) = read(json.dumps({"id": "7", **fields}).encode())
    assert result.id == "7" and words in result.error
