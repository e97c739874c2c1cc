"""What the tools do past their limits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import TillerError
from engine.protocol.items import Attachment, ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.builtin.edit import Edit, EditArguments
from engine.tools.permissions import policy
from engine.tools.reading import read_lines
from engine.tools.shell import budget
from engine.tools.verdicts import Allow, RunOptions
from engine.tools.web.convert import to_markdown
from kit.sessions import until
from kit.sizes import many_files, past, sparse

TEXT = b"text\n" * 2000
EDIT = {"old_string": "text", "new_string": "x"}


@pytest.mark.parametrize(
    ("limit", "start", "tool", "arguments", "said"),
    [
        (20_000_000, b"\x89PNG\r\n", "read", {}, "over the limit of 20 MB"),
        (20_000_000, b"%PDF-1", "read", {}, "over the limit of 20 MB"),
        (20_000_000, TEXT, "edit", EDIT, "over the limit of 20 MB"),
        (20_000_000, TEXT, "write", {"content": ""}, "over the limit of 20 MB"),
        (500_000_000, TEXT, "read", {"offset": 9000}, "Only the first 500 MB"),
    ],
    ids=["image", "PDF", "edit", "write", "read"],
)
async def test_a_file_that_is_too_large(tools, project, limit, start, tool, arguments, said):
    for size in past(limit):
        sparse(project / "f", size, start)
        result = await tools().run(tool, path="f", **arguments)
        assert result.is_error and said in result.content


@pytest.mark.parametrize(
    ("tool", "key", "limit", "said"),
    [
        ("read", "path", 4096, "4096"),
        ("glob", "pattern", 4096, "4096"),
        ("glob", "path", 4096, "4096"),
        ("grep", "pattern", 4096, "4096"),
        ("grep", "path", 4096, "4096"),
        ("shell_start", "working_directory", 4096, "4096"),
        ("bash", "command", 120_000, "120 KB"),
    ],
)
async def test_an_argument_that_is_too_long(tools, tool, key, limit, said):
    others = {"pattern": "a"} if tool in ("glob", "grep") else {}
    for size in past(limit):
        verdict = await tools().review(tool, **others | {key: "a" * size})
        assert said in verdict.reason and len(verdict.reason) < 300


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("{a,b}" * 8, "No files match"),
        ("{" + "a," * 256 + "a}", "over 256 patterns"),
        ("{a,b}" * 8 + "*a" * 59, "over 32,000 characters"),
        ("{a,b}" * 8 + "*a" * 2000, "over 32,000 characters"),
    ],
    ids=range(4),
)
async def test_braces_make_only_so_much(tools, pattern, said):
    assert said in (await tools().run("glob", pattern=pattern)).content


@pytest.mark.parametrize(
    ("tool", "arguments", "limit", "said"),
    [
        ("read", {"path": "."}, 1000, "and 1 more"),
        ("grep", {"pattern": "x"}, 300, "Narrow"),
        ("glob", {"pattern": "*"}, 500, "Narrow"),
    ],
)
async def test_a_long_list_is_cut(tools, project, tool, arguments, limit, said):
    many_files(project, limit + 1)
    *rows, last = (await tools().run(tool, **arguments)).content.split("\n")
    assert len(rows) == limit and said in last


@pytest.mark.parametrize("size", past(256_000))
async def test_an_attachment_that_is_too_long(tools, project, size):
    sparse(project / "f", size, TEXT)
    with pytest.raises(TillerError, match="256,000 characters"):
        await tools().box.attach(Attachment(path="f"), lambda _: None)


@pytest.mark.parametrize("width", [1, 7, 70_000])
def test_lines_far_into_a_file_keep_their_numbers(project, width):
    count = 2**18 // (width + 1)
    (path := project / "f").write_text(("é" * width + "\n") * count + "last")
    assert list(read_lines(path, count + 1)) == [(count + 1, "last")]
    assert [number for number, _ in read_lines(path, count)] == [count, count + 1]


async def test_a_repetitive_crlf_file_is_edited(tools, project):
    (project / "f").write_bytes(b"a\r\n" * 1_000_000 + b"b")
    result = await tools().run("edit", path="f", old_string="a\n" * 9000 + "b", new_string="c\nd")
    assert (project / "f").read_bytes() == b"a\r\n" * 991_000 + b"c\r\nd"
    assert result.diff.endswith("+c\n+d\n\\ No newline at end of file\n")


async def test_an_edit_cannot_make_a_file_of_any_size(tools, project):
    (project / "f").write_text("a" * 100_000)
    arguments = {"old_string": "a", "new_string": "b" * 100_000, "replace_all": True}
    assert "would be over the limit" in (await tools().run("edit", path="f", **arguments)).content


@given(st.text("ab\n", max_size=20), st.text("ab\n", min_size=1, max_size=3), st.text("abc\n"))
def test_an_edit_means_the_same_whatever_the_line_ends(text, old, new):
    text, new = f"\n{text}{old}", new + "c" * (old == new)
    arguments = EditArguments(path="f", old_string=old, new_string=new, replace_all=True)
    for end in ("\n", "\r\n"):
        changed = Edit().change(arguments, text.replace("\n", end))
        assert changed == text.replace(old, new).replace("\n", end)


def test_carriage_returns_can_be_edited_out():
    arguments = EditArguments(path="f", old_string="\r", new_string="", replace_all=True)
    assert Edit().change(arguments, "a\r\nb\r\n") == "a\nb\n"


@pytest.mark.parametrize(
    ("text", "old", "new", "changed"),
    [
        ("a\r\nb\r\nc", "a\r\nb\r", "x\r\ny\r", "x\r\ny\r\nc"),
        ("a\r\nb\r\nc", "\nb\r", "\r", "a\r\nc"),
        ("a\r\nb\rc", "a\nb\r", "x\ny", "x\r\nyc"),
        ("a\r\nb\rc", "\nb\r", "", "ac"),
    ],
)
def test_several_lines_may_end_in_a_carriage_return(text, old, new, changed):
    assert Edit().change(EditArguments(path="f", old_string=old, new_string=new), text) == changed


UNCHECKED = {
    "folders": "cd .;" * 33,
    "deep path": "cat " + "a/" * 501,
    "deep folder": "cd " + "a/" * 50_000,
    "deep steps": f"cd {'a/' * 300} && cd {'a/' * 300}",
    "deep test": "test -e " + "a/" * 50_000,
    "deep revision": "git log HEAD:" + "a/" * 50_000,
    "words": "echo" + " a" * 5000,
    "files": "cat" + " d/*" * 500,
    "wandering glob": "cat " + "d/*/../../" * 20 + "none",
    "broken pipeline": "ls|" * 39_000,
    "broken syntax": "ls " + ")" * 119_000,
    "nesting": "( " * 900 + "ls" + " )" * 900,
}


@pytest.mark.parametrize("case", UNCHECKED)
async def test_a_line_past_a_limit_cannot_be_checked(tools, project, case):
    for number in range(10):
        (project / f"d/{number}").mkdir(parents=True)
    verdict = await tools(deny=["read(.env)"]).review("bash", "bypass", command=UNCHECKED[case])
    assert "cannot be checked" in verdict.why


async def test_checking_a_line_takes_only_so_long(tools, monkeypatch):
    monkeypatch.setattr(budget, "SECONDS", -1)
    assert "too intricate" in (await tools().review("bash", command="ls")).why


async def test_a_long_line_is_still_checked(tools):
    driver, table = tools(deny=["bash(rm *)"]), "cat <<'E'\n" + "| a | b |\n" * 11_000 + "E\n"
    assert await driver.outcome("bash", command=table) == "allow"
    assert await driver.outcome("bash", command=f"{table}rm x") == "deny"
    assert await driver.outcome("bash", command="rm x; echo" + " a" * 6000) == "deny"


@pytest.mark.parametrize("line", ["rm {}", "bash -c 'rm x; echo {}'", "echo $(rm {})", "rm * * *"])
async def test_what_was_read_before_the_limit_is_still_denied(tools, project, line):
    many_files(project, 2000)
    command = line.format("a " * 6000)
    assert await tools(deny=["bash(rm *)"]).outcome("bash", "bypass", command=command) == "deny"


@pytest.mark.parametrize("mode", ["ask", "edit", "plan", "dontask", "bypass"])
@pytest.mark.parametrize("kind", ["deny", "ask"])
async def test_the_unread_rest_of_a_line_never_runs_past_a_guard(tools, monkeypatch, mode, kind):
    monkeypatch.setattr("engine.tools.shell.budget.MOST_PARTS", 50)
    command = "echo" + " a" * 50 + "; rm x < y > z"
    for rule in ("bash(rm *)", "read(y)", "edit(z)"):
        driver = tools(allow=["bash"], **{kind: [rule]})
        outcome = await driver.outcome("bash", mode, command=command)
        assert outcome == ("deny" if mode == "dontask" else "ask")


async def test_a_long_script_is_checked_whatever_the_project_holds(tools, project, monkeypatch):
    (project / "engine").mkdir()
    (project / "engine/__init__.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(project)
    script = "".join(f"cp a{n} b{n} && grep -n x b{n} | head > log{n}\n" for n in range(200))
    driver = tools(deny=["bash(rm *)"])
    assert await driver.outcome("bash", "bypass", command=script) == "allow"
    assert await driver.outcome("bash", "bypass", command=f"{script}rm x") == "deny"


async def test_a_glob_may_match_only_so_many(tools, project):
    many_files(project, 2001)
    assert "cannot be checked" in (await tools().review("bash", command="cat *")).why
    (project / "0").unlink()
    assert isinstance(await tools().review("bash", command="cat *"), Allow)


async def test_a_search_of_too_many_files_asks_if_a_rule_guards_reading(
    tools, project, monkeypatch
):
    monkeypatch.setattr(policy, "_SEARCHED_FILES", 20)
    many_files(project, 21)
    assert await tools().outcome("bash", command="grep -r x .") == "allow"
    assert await tools(deny=["read(.env)"]).outcome("bash", command="grep -r x .") == "ask"
    (project / "0").unlink()
    assert await tools(deny=["read(.env)"]).outcome("bash", command="grep -r x .") == "allow"


async def test_twenty_jobs_at_most(tools):
    driver, job = tools(), {"command": "sleep 60", "background": True, "approved": True}
    for _ in range(20):
        assert not (await driver.run("bash", **job)).is_error
    assert "At most 20 jobs" in (await driver.run("bash", **job)).content


async def test_a_job_keeps_the_end_of_its_output(tools):
    driver = tools()
    await driver.run("bash", command="seq 1000000", background=True)
    await until(lambda: driver.box.jobs.output(1).endswith("\n1000000\n"))
    output = driver.box.jobs.output(1)
    assert output.startswith("[... earlier output left out") and len(output) < 100_100


async def test_a_command_cannot_ask_for_more_than_the_longest_time(tools):
    call = ToolUseBlock("1", "bash", {"command": "sleep 60", "timeout": 60_000})
    finished = await tools().box.run(call, RunOptions(Settings(bash_max_timeout=0.1), print))
    assert "Timed out after 0.1 s" in finished.result.content


def test_a_pages_lists_keep_their_numbers():
    html = b'<ol start="9"><li>a<ol><li>b</li><li>c</li></ol></li><li>d</li></ol>'
    assert to_markdown(html, "http://a.test", None) == "9. a\n   1. b\n   2. c\n10. d"


def test_a_page_is_read_without_css_selectors(monkeypatch):
    monkeypatch.delattr("bs4.Tag.select")
    html = b'<nav><svg>x</svg></nav><p hidden>x</p><img src="data:x"><a href="b">a</a><img src="c">'
    assert to_markdown(html, "http://a.test", None) == "[a](http://a.test/b)![](http://a.test/c)"
