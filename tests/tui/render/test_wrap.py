from hypothesis import given
from hypothesis import strategies as st

from tui.plaintext import describe_call, one_line, printable, visible
from tui.render.lines import BOLD, PLAIN, Columns, Line
from tui.render.wrap import GUTTER, width_of, wrap

FAMILY, HEART = "👩‍👩‍👧", "❤️"
texts = st.lists(st.sampled_from(["a", "word", " ", "\t", "漢", FAMILY, HEART, "é"])).map("".join)


@given(texts, texts, st.integers(8, 40), st.sampled_from(["words", "code", "cells"]))
def test_rows_fill_the_width_and_lose_only_the_spaces_they_break_at(one, other, width, fit):
    line = Line(((one, PLAIN), (other, BOLD)), first=(("> ", PLAIN),), fit=fit)
    rows = wrap(line, width)
    assert {sum(width_of(text) for text, _, _ in row.pieces) for row in rows} == {width}
    pieces = [(text, at) for row in rows for text, _, at in row.pieces if at != GUTTER]
    assert all(line.text.startswith(text, at) for text, at in pieces)
    assert "".join(text for text, _ in pieces).replace(" ", "") == line.text.replace(" ", "")
    for emoji in (FAMILY, HEART):
        assert sum(text.count(emoji) for text, _ in pieces) == line.text.count(emoji)


def test_code_breaks_between_words_and_never_leaves_its_indentation_alone():
    def rows(text):
        wrapped = wrap(Line(((text, PLAIN),), fit="code"), 20)
        return ["".join(part for part, _, at in row.pieces if at != GUTTER) for row in wrapped]

    assert rows("return first_part + second") == ["return first_part + ", "second"]
    assert rows("    self.rows.append(entry)") == ["    self.rows.", "append(entry)"]
    assert rows("  " + "a" * 25) == ["  " + "a" * 18, "a" * 7]


@given(st.lists(texts, min_size=1, max_size=12), st.integers(8, 80))
def test_a_table_row_fits_any_width(cells, width):
    line = Columns(tuple(Line(((cell, PLAIN),)) for cell in cells), tuple(map(width_of, cells)))
    for row in wrap(line, width):
        assert sum(width_of(text) for text, _, _ in row.pieces) == width


@given(st.text(st.sampled_from("\x1b[]0;m\x07\x9b\x9d\\a\r\n\t\u202e\ud800\x00")))
def test_no_control_survives_cleaning(text):
    for cleaned in (printable(text), visible(text), one_line(text)):
        assert cleaned.replace("\n", "").replace("\t", "").isprintable()


def test_sequences_go_whole_but_a_command_hides_nothing():
    assert printable("\x1b[1;31mred\x1b[0m\x1b]52;c;eA==\x07\x1b]0;t\x1b\\!") == "red!"
    assert describe_call("bash", {"command": "ls\x1b]0; rm x\x07"}) == r"Bash ls\x1b]0; rm x\x07"
    assert describe_call("bash", {"command": "echo\n\nrm x\n"}) == "Bash echo ↵ rm x"
    assert describe_call("read", {"path": "src/a.py", "limit": 5}) == "Read src/a.py"
