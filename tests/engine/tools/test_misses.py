"""A call that misses says what is nearest."""

import pytest

TEXT = """\
import os

def greet(name):
\tprint(f"It’s {name}")

\treturn len(name) + 1
total = compute(price, quantity)\x20
"""


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("It's {name}", "has `’` (U+2019 RIGHT SINGLE QUOTATION MARK) where you have `'`"),
        ('print(f"It\'s {name}")', '4\t\tprint(f"It’s {name}")\nIn line 4, column 12,'),
        ('def greet(name):\n    print(f"It’s {name}")', "has 1 tab where you have 4 spaces"),
        ("import os\ndef greet(name):", "In line 2, the file has a line that you left out"),
        ('def greet(name):\n\t# Hi\n\tprint(f"It’s {name}")', "line that the file has not"),
        ("compute(prices, quantity)", "the file has `price` where you have `prices`"),
        ("total = compute(price, quantity)\n", "at the end differs: the file has 1 space"),
        ("1\timport os\n2\t\n", "Leave out the line numbers"),
        ("class Widget(Base):", "Nothing there is like it"),
        ("name", "3 times in f, in lines 3, 4, 6."),
    ],
)
async def test_an_edit_is_told_the_nearest_text(tools, project, old, said):
    for ending in ("\n", "\r\n"):
        (project / "f").write_text(TEXT, newline=ending)
        verdict = await tools().review("edit", path="f", old_string=old, new_string="x")
        assert said in verdict.reason


async def test_an_edit_that_was_made_already_is_told_so(tools, project):
    (project / "f").write_text(TEXT)
    edit = {"path": "f", "old_string": "return len(name)\n", "new_string": "return len(name) + 1\n"}
    assert "made already" in (await tools().review("edit", **edit)).reason


async def test_the_difference_is_found_far_into_a_long_line(tools, project):
    (project / "f").write_text("a=1;" * 5000 + "say('it’s here');" + "b=2;" * 5000)
    verdict = await tools().review("edit", path="f", old_string="say('it's here')", new_string="")
    assert "say('it’s here')" in verdict.reason and "column 20008" in verdict.reason
    assert len(verdict.reason) < 500


@pytest.mark.parametrize(
    ("path", "rules"), [("../f", {}), ("f", {"ask": ["read(f)"]}), (".env", {})]
)
async def test_a_miss_shows_nothing_that_reading_would_not(tools, project, path, rules):
    (project / path).write_text("DB_PASSWORD=Zq8Xw3Kv7Jm2\n")
    guess = {"old_string": "DB_PASSWORD=Zq8Xw3Kv7Jm9", "new_string": ""}
    verdict = await tools(**rules).review("edit", "edit", path=path, **guess)
    assert "not in" in verdict.reason and "Jm2" not in verdict.reason


@pytest.mark.parametrize(
    ("tool", "arguments", "near"),
    [
        ("read", {"path": "parser.py"}, "src/core/parser.py"),
        ("read", {"path": "src/core/Praser.py"}, "src/core/parser.py"),
        ("read", {"path": "/home/else/src/core/parser.ts"}, "src/core/parser.py"),
        ("read", {"path": "out/reprot.txt"}, "out/report.txt"),
        (
            "edit",
            {"path": "src/parser.py", "old_string": "a", "new_string": ""},
            "src/core/parser.py",
        ),
        ("grep", {"pattern": "a", "path": "core"}, "src/core"),
        ("glob", {"pattern": "src/cor/*.py"}, "src/core"),
        ("read", {"path": "secret.txt"}, None),
        ("read", {"path": "unheard-of"}, None),
    ],
)
async def test_a_missing_path_is_told_the_nearest(tools, project, tool, arguments, near):
    for name in ("src/core/parser.py", "src/other.py", "out/report.txt", "src/secret.txt"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    (project / ".gitignore").write_text("out\n")
    said = (await tools(deny=["read(src/secret.txt)"]).run(tool, **arguments)).content
    assert f"does not exist. Did you mean {near}?" in said if near else said.endswith("not exist.")
