import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.line_diff import MOST_LINES, hunks

TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "\n", "a", "\r\n", "same\n" * 8])).map("".join)


def patched(old, diff):
    lines, done, result = re.findall(r"[^\n]*\n|[^\n]+", old), 0, []
    parts = re.split(r"(?m)^@@ -(\d+)(,\d+)? \+\S+ @@\n", diff)
    for first, size, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        start = int(first) - (size != ",0")
        rows = re.findall(r"(?m)^([-+ ])(.*)(?:\n\\ No.*|(\n))", body)
        was = [text + end for mark, text, end in rows if mark != "+"]
        assert lines[start : start + len(was)] == was and len(was) == int((size or ",1")[1:])
        result += lines[done:start] + [text + end for mark, text, end in rows if mark != "-"]
        done = start + len(was)
    return "".join(result + lines[done:])


@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_a_diff_turns_the_old_text_into_the_new(head, was, now, tail):
    old, new = head + was + tail, head + now + tail
    assert patched(old, hunks(old, new)) == new


@pytest.mark.parametrize("count", [MOST_LINES, MOST_LINES + 1, 10 * MOST_LINES])
def test_too_many_lines_are_shown_as_replaced(count):
    old, new = (f"{word}\n" + "same\n" * (count - 2) + f"{word}\n" for word in ("old", "new"))
    diff = hunks(old, new)
    assert diff.count("\n-") == diff.count("\n+") == (2 if count == MOST_LINES else count)
