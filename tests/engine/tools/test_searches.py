"""`grep` and `glob`, with ripgrep and without."""

import os

import pytest

from engine.tools.builtin import grep


@pytest.fixture(params=["ripgrep", "fallback"])
def either(request, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setenv("PATH", "/nowhere")


@pytest.fixture
def files(project):
    def make(texts):
        for name, text in texts.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)

    return make


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"ignore_case": True, "glob": "*.{md,txt}"}, "c.md:1:PIN"),
        ({"glob": "!src", "output_mode": "files"}, "a.py"),
        ({"output_mode": "count"}, "a.py:2\nsrc/b.py:1\n[3 lines in 2 files.]"),
        ({"pattern": "pin(", "literal": True, "glob": "src/*.py"}, "src/b.py:1:pin(é)"),
        ({"context": 1, "path": "a.py"}, "a.py\n1-one\n2:pin\n3-three\n--\n5-five\n6:pin"),
        (
            {"glob": "*.rs"},
            "No matches.\n[There are some outside the glob, in a.py and 1 more file.]",
        ),
    ],
)
async def test_grep_options(tools, files, either, arguments, found):
    files({"a.py": "one\npin\nthree\nfour\nfive\npin", "src/b.py": "pin(é)\r\n", "c.md": "PIN\n"})
    assert (await tools().run("grep", **{"pattern": "pin"} | arguments)).content == found


async def test_a_match_far_into_a_line_is_shown_and_no_secret_is_cut(tools, files, either):
    secret = "sk-0123456789abcdef"
    files({"a.js": "é" * 799 + "needle" + "x" * 900, "b.js": f"{secret} " * 5000 + "needle"})
    first, second = (await tools(MY_KEY=secret).run("grep", pattern="needle")).content.split("\n")
    assert first.startswith("a.js:1:[match at column 800] ...é") and "éneedlex" in first
    assert second.endswith("» needle") and "cdef" not in second and len(first + second) < 700


async def test_a_line_that_is_all_matches_is_shown(tools, files):
    files({"a.js": "a," * 2_000_000})
    assert (await tools().run("grep", pattern="a")).content == f"a.js:1:{'a,' * 150}..."


async def test_many_matches_in_one_file_name_it_once_and_leave_room_for_others(tools, files):
    files({"deep/down/a.py": "pin\n" * 1000, "z.py": "pin\n"})
    rows = (await tools().run("grep", pattern="pin")).content.split("\n")
    assert rows[:2] == ["deep/down/a.py", "1:pin"] and not any("deep" in row for row in rows[1:])
    assert rows[-4:-1] == ["[701 more in this file]", "", "z.py:1:pin"]
    assert rows[-1].startswith("[300 shown, of 1,001 lines in 2 files.")


async def test_ignored_files_are_searched_when_meant_and_else_named(
    tools, files, either, monkeypatch
):
    monkeypatch.setattr(grep, "_SECOND_LOOK_SECONDS", 60)
    files({".gitignore": "dist/*\n!dist/.keep\n*.log\n", "dist/.keep": "", "dist/a.js": "pin"})
    files({"src/b.log": "pin"})
    driver = tools()
    assert (await driver.run("grep", pattern="pin", path="dist")).content == "dist/a.js:1:pin"
    assert (await driver.run("glob", pattern="dist/*.js")).content == "dist/a.js"
    for tool, pattern, found in (
        ("grep", "pin", "src/b.log:1:pin"),
        ("glob", "*.log", "src/b.log"),
    ):
        said = (await driver.run(tool, pattern=pattern, path="src")).content
        assert said.startswith("No ") and "src/b.log" in said and "include_ignored" in said
        result = await driver.run(tool, pattern=pattern, path="src", include_ignored=True)
        assert result.content == found


async def test_a_file_under_an_ask_rule_is_searched_only_by_name(tools, files):
    files({"notes": "pin 1234"})
    driver = tools(ask=["read(notes)"])
    said = (await driver.run("grep", pattern="pin")).content
    assert said == "No matches.\n[An ask rule covers notes. Give that as the path.]"
    assert await driver.outcome("grep", pattern="pin", path="notes") == "ask"
    assert "1234" in (await driver.run("grep", pattern="pin", path="notes")).content


async def test_a_search_that_cannot_work_says_so(tools, files):
    files({"data": "\0pin"})
    assert "binary" in (await tools().run("grep", pattern="pin", path="data")).content
    assert "set literal" in (await tools().run("grep", pattern="f(")).content
    assert "within one line" in (await tools().run("grep", pattern="a\\nb")).content


async def test_glob_gives_the_last_changed_first(tools, project, files):
    files(dict.fromkeys(("a.py", "b.py", "c.py"), ""))
    for name, time in (("a.py", 2), ("b.py", 3), ("c.py", 1)):
        os.utime(project / name, (time, time))
    assert (await tools().run("glob", pattern="*.py")).content == "b.py\na.py\nc.py"
    assert "letter case" in (await tools().run("glob", pattern="A.PY")).content


@pytest.mark.parametrize("folder", ["[id]", "[user-id]", "[...slug]", "[[...slug]]", "(shop)"])
async def test_brackets_in_a_name_match_themselves(tools, files, folder):
    files({(page := f"app/{folder}/page.tsx"): "pin", "app/i/other.tsx": ""})
    escaped = folder.replace("[", "\\[").replace("]", "\\]")
    for pattern in (f"app/{folder}/*.tsx", f"**/{folder}/page.[jt]sx", f"app/{escaped}/*"):
        assert (await tools().run("glob", pattern=pattern)).content == page
    assert page in (await tools().run("grep", pattern="pin", glob=f"**/{folder}/*")).content
    assert await tools(deny=[f"read(app/{folder}/**)"]).outcome("read", path=page) == "deny"
