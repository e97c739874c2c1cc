import os

import pytest

from engine.protocol.items import Attachment

MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
NAMED = {"latin-1": "Größe", "cp1251": "Размер", "cp932": "表の幅", "utf-16-le": "Größe"}


@pytest.mark.parametrize("codec", MARKED)
async def test_a_file_with_a_byte_order_mark_is_text_to_every_tool(tools, project, codec):
    (file := project / "f").write_bytes("\ufeffGröße\r\nb\r\n".encode(codec))
    driver = tools()
    assert (await driver.run("read", path="f")).content == "1\tGröße\n2\tb"
    assert (await driver.run("read", path="f", offset=2)).content == "2\tb\n[Lines 2-2 of 2.]"
    assert (await driver.box.attach(Attachment(path="f"), print)).text == "Größe\r\nb\r\n"
    await driver.run("edit", path="f", old_string="ße\nb", new_string="ße\n😀\nb")
    assert file.read_bytes() == "\ufeffGröße\r\n😀\r\nb\r\n".encode(codec)
    await driver.run("write", path="f", content="é\n")
    assert file.read_bytes() == "\ufeffé\r\n".encode(codec)


@pytest.mark.parametrize(
    "text", ["é", "Ã©", "# coding: latin-1 é", "+/v8 ~{ \x1b$B", "\x01\x02é", "\ufffd"]
)
async def test_utf8_is_never_taken_for_anything_else(tools, project, text):
    (project / "f").write_bytes(text.encode())
    assert (await tools().run("read", path="f")).content == f"1\t{text}"


@pytest.mark.parametrize(("encoding", "word"), NAMED.items())
async def test_a_named_encoding_is_read_and_kept(tools, project, encoding, word):
    (file := project / "f").write_bytes(f"a\nsize={word}\n".encode(encoding))
    driver, where = tools(), {"path": "f", "encoding": encoding}
    assert (await driver.run("read", offset=2, **where)).content.startswith(f"2\tsize={word}\n")
    await driver.run("edit", old_string=word, new_string=word * 2, **where)
    assert file.read_bytes() == f"a\nsize={word * 2}\n".encode(encoding)
    await driver.run("write", content=word, **where)
    assert file.read_bytes() == word.encode(encoding)


async def test_bytes_that_are_not_utf8_are_pointed_out(tools, project):
    (project / "f").write_bytes("size=Größe\n".encode("latin-1"))
    read = await tools().run("read", path="f")
    attached = await tools().box.attach(Attachment(path="f"), print)
    for text in (read.content, attached.text):
        assert "size=Gr\ufffd\ufffde" in text and "not UTF-8 (f6 df)" in text


def edit(old, new, **more):
    return "edit", {"old_string": old, "new_string": new, **more}


@pytest.mark.parametrize(
    ("before", "call", "reason"),
    [
        (b"Gr\xf6\xdfe", ("write", {"content": "Gr\ufffd\ufffde"}), "not UTF-8"),
        (b"Gr\xf6\xdfe", ("write", {"content": "Größe"}), "not UTF-8"),
        (b"Gr\xf6\xdfe", ("write", {"content": "Gr\ufffde", "encoding": "cp1252"}), "has no"),
        (b"Gr\xf6\xdfe a", edit("a", "ä"), "not UTF-8"),
        (b"Gr\xf6\xdfe", edit("Größe", "size"), "`encoding`"),
        (b"Gr\xf6\xdfe a", edit("a", "→", encoding="latin-1"), "has no '→'"),
        ("Größe a".encode(), edit("a", "ä", encoding="latin-1"), "is in UTF-8"),
        (b"\x87\x90 a", edit("a", "b", encoding="cp932"), "would not survive"),
        (b"\xff\xfea\0b", edit("a", "b"), "would not survive"),
        (b"a", edit("a", "b", encoding="klingon"), "no encoding 'klingon'"),
        (b"a", edit("a", "b", encoding="hex"), "no encoding 'hex'"),
    ],
)
async def test_a_change_that_would_spoil_the_encoding_is_refused(
    tools, project, before, call, reason
):
    (project / "f").write_bytes(before)
    assert reason in (await tools().run(call[0], path="f", **call[1])).content
    assert (project / "f").read_bytes() == before


@pytest.mark.parametrize(
    ("before", "call", "after"),
    [
        ("é ü a".encode() + b"\xff", edit("a", "→"), "é ü →".encode() + b"\xff"),
        (b"\xe2\x82 = 1", edit("\ufffd\ufffd = 1", "\ufffd\ufffd = 2"), b"\xe2\x82 = 2"),
        (b"a\r\nb\nc\r\nd\n", edit("a\nb\nc\nd", "A\nb\nc\nD"), b"A\r\nb\nc\r\nD\n"),
        (b"a\nb\r\nc\nd", edit("a\nb\nc\nd", "A\nnew\nb\nD"), b"A\nnew\nb\r\nD"),
        (b"a\r\nb\nc\r\n", ("write", {"content": "A\nb\nc\nd\n"}), b"A\r\nb\nc\r\nd\r\n"),
        (b"a\nb\r\nc\n", ("write", {"content": "b\nc"}), b"b\r\nc"),
    ],
)
async def test_stray_bytes_and_mixed_line_ends_stay(tools, project, before, call, after):
    (project / "f").write_bytes(before)
    await tools().run(call[0], path="f", **call[1])
    assert (project / "f").read_bytes() == after


async def test_an_edit_reaches_every_hard_link(tools, project):
    (project / "f").write_text("old")
    os.link(project / "f", project / "twin")
    await tools().run("edit", path="f", old_string="old", new_string="new")
    assert (project / "twin").read_text() == "new"


@pytest.mark.parametrize("codec", MARKED)
async def test_a_secret_is_masked_and_kept_in_any_marked_encoding(tools, project, codec):
    line = "STRIPE=q7Zr2LmX9vKp4TnB8wYc\r\n"
    (file := project / ".env").write_bytes(f"\ufeff{line}".encode(codec))
    driver = tools()
    assert (await driver.run("read", path=".env")).content == "1\tSTRIPE=«masked:STRIPE»"
    await driver.run("write", path=".env", content="A=1\nSTRIPE=«masked:STRIPE»\n")
    assert file.read_bytes() == f"\ufeffA=1\r\n{line}".encode(codec)
