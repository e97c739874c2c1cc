"""`read` in parts, and notebooks."""

import json

import pytest

from kit.mcp_server import PNG

OUTPUTS = [
    {"output_type": "stream", "text": ["one\n", "two\n"]},
    {"output_type": "display_data", "data": {"image/png": PNG, "text/plain": ["<Figure>"]}},
    {"output_type": "error", "traceback": ["\x1b[31mValueError\x1b[0m: no"]},
]
CELLS = [
    {"cell_type": "markdown", "source": "# Größe"},
    {"cell_type": "code", "outputs": OUTPUTS, "source": ['name = "a"\n', "print(name)"]},
]


@pytest.fixture
def notebook(project):
    text = json.dumps({"cells": CELLS, "nbformat": 4}, indent=1, ensure_ascii=False)
    (project / "n.ipynb").write_text(text + "\n")
    return project / "n.ipynb"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_a_part_comes_with_its_range_and_the_total(tools, project, encoding):
    (project / "f").write_text("\r\n".join(["x" * 36] * 3042), encoding)
    *rows, footer = (await tools().run("read", path="f")).content.split("\n")
    assert footer == f"[Lines 1-{len(rows)} of 3042. Read on with offset={len(rows) + 1}.]"
    result = await tools().run("read", path="f", offset=3041)
    assert result.content.endswith("x\n[Lines 3041-3042 of 3042.]")


async def test_a_notebook_is_read_by_cell(tools, notebook):
    result = await tools().run("read", path="n.ipynb")
    assert result.content.split("\n") == [
        *("[Cell 1, markdown]", "# Größe", "[Cell 2, code]", 'name = "a"', "print(name)"),
        *("[Output]", "one", "two", "[Output]", "<Figure>", "(image/png)"),
        *("[Output]", "ValueError: no", "[Cells 1-2 of 2.]"),
    ]
    assert [image.data for image in result.images] == [PNG] and result.seen.lines == ()
    first = await tools().run("read", path="n.ipynb", limit=1)
    assert first.content.endswith("Größe\n[Cells 1-1 of 2. Read on with offset=2.]")
    assert '"cell_type"' in (await tools().run("read", path="n.ipynb", raw=True)).content


@pytest.mark.parametrize("text", ["<<<<<<< HEAD", "[]", '{"cells": [1]}', '{"worksheets": []}'])
async def test_a_broken_notebook_is_read_as_text(tools, notebook, text):
    notebook.write_text(text)
    assert (await tools().run("read", path="n.ipynb")).content == f"1\t{text}"


async def test_an_edit_matches_what_read_showed_and_keeps_the_notebook_whole(tools, notebook):
    async def edit(old, new):
        return await tools().run("edit", path="n.ipynb", old_string=old, new_string=new)

    before = notebook.read_text()
    await edit('"a"\nprint(name)', '"b"\nprint("é")')
    after = before.replace('\\"a\\"', '\\"b\\"').replace("print(name)", 'print(\\"é\\")')
    assert notebook.read_text() == after
    assert "no longer be a notebook" in (await edit('"nbformat": 4', "nbformat")).content
    assert not (await edit('"nbformat": 4', '"nbformat": 5')).is_error
