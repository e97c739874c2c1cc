import base64
import os

import pytest

from engine.errors import TillerError
from engine.protocol.items import Attachment, ToolUseBlock
from engine.protocol.settings import Settings
from engine.tools.verdicts import RunOptions
from engine.tools.walk import project_files

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
SECRET = "sk-0123456789abcdef"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"\xef\xbb\xbfx\r\ny\r\nz\r\nc\r\n"),
        (b"a\nb\r\nc\nd", "a\nb\nc", "a\nb\nnew\nc", b"a\nb\r\nnew\nc\nd"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"# M\xfcller\nn = 1\n", "n = 1", "n = 2", b"# M\xfcller\nn = 2\n"),
        (b"M\xfcller = 1\n", "M\ufffdller = 1", "M\ufffdller = 2", b"M\xfcller = 2\n"),
        (b"a.*b\n", ".*", r"\1", b"a\\1b\n"),
    ],
)
async def test_an_edit_keeps_every_other_byte(tools, project, before, old, new, after):
    (project / "f").write_bytes(before)
    result = await tools().run("edit", path="f", old_string=old, new_string=new)
    assert not result.is_error, result.content
    assert (project / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("missing", "x", "not in f"),
        ("a", "x", "2 times"),
        ("a a", "x", "other whitespace"),
        ("", "x", "empty"),
        ("M\ufffdller", "x M\ufffdller x", "not UTF-8"),
        ("ller", "«masked:A_KEY»", "secret"),
    ],
)
async def test_an_edit_that_cannot_work_is_rejected_without_asking(
    tools, project, old, new, reason
):
    (project / "f").write_bytes(b"a\n  a\nM\xfcller\n")
    verdict = await tools().review("edit", path="f", old_string=old, new_string=new)
    assert not verdict.denied
    assert reason in verdict.reason


async def test_edits_reviewed_together_both_land_and_keep_the_users_change(tools, project):
    (project / "f").write_text("first\nmiddle\nlast\n")
    edits = [{"path": "f", "old_string": w, "new_string": w.upper()} for w in ("first", "last")]
    asks = [await tools().review("edit", **edit) for edit in edits]
    (project / "f").write_text("first\nby hand\nlast\n")
    for edit, ask in zip(edits, asks, strict=True):
        await tools().run("edit", basis=ask.basis, **edit)
    assert (project / "f").read_text() == "FIRST\nby hand\nLAST\n"


@pytest.mark.parametrize("existed", [True, False])
async def test_write_never_overwrites_a_change_made_after_its_review(tools, project, existed):
    if existed:
        (project / "f").touch()
    ask = await tools().review("write", path="f", content="new")
    (project / "f").write_text("by hand")
    assert (await tools().run("write", basis=ask.basis, path="f", content="new")).is_error
    assert (project / "f").read_text() == "by hand"


async def test_write_keeps_links_modes_and_conventions(tools, project):
    (project / "f").write_bytes(b"\xef\xbb\xbfa\r\n")
    (project / "f").chmod(0o751)
    (project / "link").symlink_to("f")
    await tools().run("write", path="link", content="b\nc\n")
    assert (project / "f").read_bytes() == b"\xef\xbb\xbfb\r\nc\r\n"
    assert (project / "f").stat().st_mode & 0o777 == 0o751
    assert sorted(os.listdir(project)) == ["f", "link"]


async def test_a_diff_has_the_true_line_numbers(tools, project):
    (project / "f").write_text("".join(f"line {n}\n" for n in range(1, 9001)))
    result = await tools().run("edit", path="f", old_string="line 5000", new_string="x")
    assert result.diff.splitlines()[2:4] == ["@@ -4997,7 +4997,7 @@", " line 4997"]


async def test_read_is_bounded_and_says_how_to_go_on(tools, project):
    (project / "f").write_text("x" * 3_000_000 + "\n" + "a\u2028b\r\n" * 50_000)
    rows = (await tools().run("read", path="f")).content.split("\n")
    assert rows[0].endswith("[... line cut]")
    assert rows[1] == "2\ta\u2028b"
    assert f"offset={len(rows)}" in rows[-1]
    assert "only 50,001 lines" in (await tools().run("read", path="f", offset=60_000)).content


@pytest.mark.parametrize("path", ["fifo", "/dev/zero", "binary", "missing", "loop", "a\0b"])
async def test_what_cannot_be_read_is_an_error_and_never_hangs(tools, project, path):
    os.mkfifo(project / "fifo")
    (project / "binary").write_bytes(b"\0\1")
    (project / "loop").symlink_to("loop")
    assert (await tools().run("read", path=path)).is_error
    assert (await tools().run("edit", path=path, old_string="a", new_string="b")).is_error


async def test_read_gives_images_and_pdfs_unless_the_model_refuses_them(tools, project):
    (project / "i").write_bytes(PNG)
    (project / "d").write_bytes(b"%PDF-1.4")
    assert base64.b64decode((await tools().run("read", path="i")).images[0].data) == PNG
    assert (await tools().run("read", path="d")).attachments[0].media_type == "application/pdf"
    options = RunOptions(Settings(), print, refuses_media=lambda kind: f"no {kind}")
    finished = await tools().box.run(ToolUseBlock("1", "read", {"path": "i"}), options)
    assert "no image/png" in finished.result.content


async def test_secrets_are_masked_in_results_and_diffs(tools, project):
    (project / "f").write_text(f"a\n{SECRET}\n{'x' * 1990}{SECRET}\n")
    driver = tools(MY_API_KEY=SECRET, MONKEY="x" * 20)
    content = (await driver.run("read", path="f")).content
    assert "2\t«masked:MY_API_KEY»" in content
    assert "sk-0" not in content
    assert "MONKEY" not in content
    assert SECRET not in (await driver.run("write", path="f", content="")).diff


@pytest.fixture(params=["ripgrep", "fallback"])
def tree(request, project, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setenv("PATH", "/nowhere")
    for name in ("a.py", ".env", "src/b.py", "src/c.log", "src/keep.log", "out/d.py", ".git/x"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_bytes(b"one\r\nneedle\r\n")
    (project / "../.gitignore").write_text("*\n")  # above the repository
    (project / ".gitignore").write_bytes(b"out/\r\n*.log\r\nmalformed\\\r\n")
    (project / "src/.gitignore").write_text("!keep.log\n")
    (project / "link").symlink_to(".env")
    os.mkfifo(project / "fifo")


def test_the_walk_honours_ignore_files(project, tree):
    in_src = {".gitignore", "b.py", "keep.log"}
    assert set(project_files(project / "src")) == in_src
    assert set(project_files(project)) == {".env", ".gitignore", "a.py"} | {
        f"src/{name}" for name in in_src
    }


async def test_glob_and_grep_skip_ignored_and_denied_files(tools, tree):
    driver = tools(deny=["read(.env)", "read(src/keep.*)"])
    listed = (await driver.run("glob", pattern="*.{py,env,log}")).content
    assert sorted(listed.split()) == ["a.py", "src/b.py"]
    assert (await driver.run("glob", pattern="src/**/*.py")).content == "src/b.py"
    found = await driver.run("grep", pattern="(?i)NEEDLE$")
    assert found.content == "a.py:2:needle\nsrc/b.py:2:needle"
    assert (await driver.run("grep", pattern="--files")).content == "No matches."
    assert "regex parse error" in (await driver.run("grep", pattern="(")).content


async def test_attachments(tools, project):
    (project / "f").write_text("1\n2\n3\n4\n")
    (project / "big").write_text("x\n" * 200_000)
    (project / ".env").touch()
    box = tools(deny=["read(.env)"]).box

    async def attach(path, **lines):
        return (await box.attach(Attachment(path=path, **lines), lambda _: None)).text

    assert await attach("f", first_line=2, last_line=3) == "2\n3\n"
    assert await attach(".") == "big\nf"
    for path, reason in {".env": "denies", "big": "over the limit", "gone": "No such"}.items():
        with pytest.raises(TillerError, match=reason):
            await attach(path)
