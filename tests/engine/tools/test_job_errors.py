"""Which of a job's output counts as an error. The samples are what these programs print."""

import pytest

from engine.tools.jobs.errors import MOST_LINES, Errors

NODE = """Restarting 'api.js'
/web/api.js:3
const items = [tea];
               ^

ReferenceError: tea is not defined
    at Object.<anonymous> (/web/api.js:3:16)
    at Module._compile (node:internal/modules/cjs/loader:1521:14)
"""
PYTHON = """Traceback (most recent call last):
  File "/web/app.py", line 3, in <module>
    items = [tea]
NameError: name 'tea' is not defined
"""
VITE = "2:55:03 AM [vite] Pre-transform error: Failed to parse source for import analysis"


@pytest.mark.parametrize(
    ("output", "told"),
    [
        (NODE, ["api.js:3:16", "const items = [tea];", "ReferenceError"]),
        (PYTHON, ['app.py", line 3', "NameError"]),
        (VITE, ["Pre-transform error"]),
        ("src/a.ts(3,7): error TS2322: Type 'string' is not assignable", ["TS2322"]),
        ('[31/Dec/2026 02:55:03] "GET /items HTTP/1.1" 500 145', ["/items"]),
    ],
)
def test_an_error_is_told_once_with_its_place(output, told):
    errors = Errors()
    brief = errors.new_in(output)
    assert all(each in brief for each in told) and "node:internal" not in brief
    assert not errors.new_in(output.replace("2:55:03", "11:02:41"))


@pytest.mark.parametrize(
    "line",
    [
        "Found 0 errors. Watching for file changes.",
        "[vite] hmr update /src/ErrorPage.tsx",
        "GET /error 200 4 ms",
        "Tests: 12 passed, 0 failed",
        '{"error": null}',
    ],
)
def test_a_word_is_not_an_error(line):
    assert not Errors().new_in(line)


def test_a_flood_is_cut_short():
    flood = "\n".join(f"error: no {'x' * n}" for n in range(1, 900))
    assert len(Errors().new_in(flood).split("\n")) == MOST_LINES + 1


def test_an_error_that_outlasts_edits_is_told_until_it_is_chronic_and_again_once_mended():
    errors = Errors()

    def after_an_edit(output):
        errors.files_changed()
        return bool(errors.new_in(output))

    assert [after_an_edit(VITE) for _ in range(5)] == [True, True, True, False, False]
    assert not after_an_edit("ready")
    assert after_an_edit(VITE)
