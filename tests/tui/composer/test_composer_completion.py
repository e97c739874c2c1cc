from pathlib import Path

import pytest

from engine.prompt.mentions import attachments, dropped_files, remark_on_misses
from engine.protocol.items import Attachment
from tui.composer.files import FileIndex

FILES = ["src/parser.py", "src/deep/sparse.py", "my notes.md", "a#1", "shot one.PNG", "out/x.py"]


@pytest.fixture(autouse=True)
def files(project):
    for name in FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    (project / ".gitignore").write_text("out/\n")


@pytest.mark.parametrize(
    ("keys", "sent", "left"),
    [
        ([*"/mode", "enter"], ["/mode"], ""),  # though /model is listed first
        ([*"/he", "enter"], ["/help"], ""),
        ([*"/mo", "down", "enter"], ["/mode"], ""),
        ([*"/mode p", "enter"], ["/mode plan"], ""),
        ([*"/mode ", "enter"], ["/mode "], ""),
        ([*"/he", "tab"], [], "/help"),
        ([*"/bt", "enter"], [], "/btw "),
        ([*"/etc/hosts is odd", "enter"], ["/etc/hosts is odd"], ""),
    ],
)
async def test_commands(opened, keys, sent, left):
    async with opened() as app:
        await app.keys(*keys)
        assert (app.sent, app.composer.text) == (sent, left)


async def test_a_file_is_completed_and_attached(opened):
    async with opened() as app:
        await app.keys(*"see @notes")
        await app.until("▸ my notes.md")
        await app.keys("enter")
        await app.until(lambda: app.composer.text == 'see @"my notes.md" ')
        await app.keys(*"@src/parser.py")
        await app.until("▸ src/parser.py")
        await app.keys("enter")
        assert [file.path for file in app.attached] == [FILES[2], FILES[0]]


async def test_tab_ahead_of_the_list_completes_and_does_not_queue(opened):
    async with opened() as app:
        app.composer.set_busy(True)
        await app.keys(*"@prsr", "tab")
        await app.until(lambda: app.composer.text == "@src/parser.py ")
        assert app.sent == []


async def test_a_dropped_image_becomes_a_mention(opened, project):
    async with opened() as app:
        await app.paste(f"{project}/shot\\ one.PNG ")
        await app.keys("enter")
        assert app.sent == [f'@"{project}/shot one.PNG" ']
        assert app.attached == (Attachment(path=f"{project}/shot one.PNG"),)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("pars", ["src/parser.py", "src/deep/sparse.py"]),
        ("SRC/", ["src/", "src/deep/"]),
        ("sdsp", ["src/deep/sparse.py"]),
        ("praser", ["src/parser.py"]),
        ("./o", ["./out/"]),
    ],
)
def test_ranking(project, query, best):
    index = FileIndex(project)
    index.read()
    assert index.search(query)[: len(best)] == best
    assert "out/x.py" not in index.search("x.py")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(@src/parser.py), @src/parser.py.", [("src/parser.py", None, None)]),
        ("@src/parser.py#20-45?", [("src/parser.py", 20, 45)]),
        ('@"my notes.md"#L9-L3', [("my notes.md", 3, 9)]),
        ("@my\\ notes.md#7", [("my notes.md", 7, 7)]),
        ("@src/parser.py:11-13", [("src/parser.py", 11, 13)]),
        (
            '@"my notes.md":4, @src/parser.py:7:12:',
            [("my notes.md", 4, 4), ("src/parser.py", 7, 7)],
        ),
        ("@src/parser.py\uff0c然后", [("src/parser.py", None, None)]),
        ("请看@src/parser.py:3然后@src。", [("src/parser.py", 3, 3), ("src", None, None)]),
        ("@src,@src/parser.py's", [("src", None, None), ("src/parser.py", None, None)]),
        ("it's @src, isn't it, for a 5\" or 3\" disk?", [("src", None, None)]),
        ("`cat @src` ``a ` @src`` \"curl -d @src\" 'or @src' \u201cand @src\u201d", []),
        ("```sh\n@src\n```\n~~~\n@src\n~~~\n> see @src\n````\n```\n@src", []),
        ("```\n@src\n```\n> @src\n@src/deep", [("src/deep", None, None)]),
        ("@a#1", [("a#1", None, None)]),
        ("me@src/parser.py @missing @... @\0 @" + "x" * 9000, []),
        ("@src, @src/deep/", [("src", None, None), ("src/deep/", None, None)]),
    ],
)
def test_mentions(project, text, expected):
    found = attachments(text, project)
    assert [(file.path, file.first_line, file.last_line) for file in found] == expected


def test_mentions_that_attach_nothing_are_named_unless_they_are_code(project):
    code = "me@host `@types/node` @ 5\n@cache(3)\ndef f(): ...\n```\nsee @this\n```\n"
    assert remark_on_misses(f"@src @src/parser.py {code}", project) == ""
    assert "for @no.md, @src/no.py:" in remark_on_misses(f"{code}@no.md, @src/no.py.", project)
    assert remark_on_misses("@alice, @jo.doe: is @app.get('/') in @types/node? @...", project) == ""
    for path in ("@src/no", "@no/", "@./no", "@.env", "@no/a.zig", '@"no no"', "@no#3"):
        assert f"for {path}:" in remark_on_misses(f"see {path}", project)


@pytest.mark.parametrize("form", ["'{}/shot one.PNG'", "file://{}/shot%20one.PNG"])
def test_dropped_paths(project, form):
    written, path = form.format(project), f"{project}/shot one.PNG"
    assert dropped_files(written) == [path]
    assert dropped_files(f"look at {written}") == []
    assert attachments(f"look at {written}", project) == (Attachment(path=path),)


async def test_a_clipboard_image_is_attached(opened, tmp_path, monkeypatch):
    for tool in ("wl-paste", "osascript"):
        (tmp_path / tool).write_text("#!/bin/sh\nprintf '\\211PNGdata'\n")
        (tmp_path / tool).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("WAYLAND_DISPLAY", "none")
    async with opened() as app:
        await app.keys(*"see", "ctrl+v")
        await app.until(lambda: ".png" in app.composer.text)
        await app.keys("enter")
        assert Path(app.attached[0].path).read_bytes() == b"\x89PNGdata"
