import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.tools.globs import translate

# The plain meaning of each piece. Matching by it can take exponential time.
MEANINGS = {
    "a": "a",
    "b": "b",
    "/": "/",
    "?": "[^/]",
    "[!a]": "[^/a]",
    "{a,b/}": "(a|b/)",
    "*a": "[^/]*a",
    "*/": "[^/]*/",
    "*?": "[^/]*[^/]",
    "**b": ".*b",
    "/**/": "/(.*/)?",
}


@given(
    st.lists(st.sampled_from(sorted(MEANINGS)), max_size=6),
    st.lists(st.text("ab/", max_size=9), min_size=30, max_size=30),
)
def test_a_pattern_matches_what_its_pieces_mean(pieces, paths):
    ours, plain = translate("".join(pieces)), "".join(map(MEANINGS.get, pieces))
    for path in paths:
        assert bool(re.fullmatch(ours, path)) == bool(re.fullmatch(plain, path)), path


@pytest.mark.parametrize("piece", ["*a", "*?", "**/", "**a", "**/*/"])
async def test_many_wildcards_still_get_an_answer(tools, project, piece):
    (folder := project / ("a/" * 30)).mkdir(parents=True)
    (folder / ("a" * 80)).touch()
    result = await tools().run("glob", pattern=f"{piece * 25}b")
    assert result.content == "No files match."


@pytest.mark.parametrize(("pattern", "said"), [("{a,a}" * 40, "braces"), ("[z-a]", "range")])
async def test_an_unusable_pattern_is_refused(tools, pattern, said):
    result = await tools().run("glob", pattern=pattern)
    assert result.is_error and "no usable pattern" in result.content and said in result.content
