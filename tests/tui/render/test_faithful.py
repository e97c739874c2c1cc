"""Nothing that the model wrote is lost or changed, on the screen or in a copy."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.markup.inline import pieces
from tui.render.copying import Picked, copied
from tui.render.markdown import Document
from tui.render.wrap import GUTTER, wrap

WORDS = [
    *("pkg/__init__.py:3", "__init__", "_private", "snake_case_", r"C:\work\_build\.env"),
    *(r"\\server\share\*.txt", r"\d+\.\d*", "$p*q*r$", "$a_1 * b_2$", r"\(x_i^*, y^*\)", "2*3*4"),
    *("x**2", "*.py", "**/*.ts", "src/**/test/**/*.js", "**/build/**", "(*p)*(*q)", "test_*"),
    *("&amp;", "&#42;", "Vec<T>", "<std::vector>", "<a@b.test>", "handlers[0](event)"),
    *("[&](int)", "[^1]", "~/a~b", ">=3.11", "$5", "https://a.test/_x_/*/~y", "sql`x`"),
    *("漢字", "长*宽*高", "ขึ้นที่", "नमस्ते", "مرحبا", "می\u200cخواهم", "α*β*γ", "👩‍👩‍👧", "e\u0301"),
    *("plain", "words", "x" * 90),
]
STYLED = [("**bold** ", "bold"), ("*an aside* ", "an aside"), ("`a|b *c*` ", "a|b *c*")]
STYLED += [("~~old~~ ", "old"), ("[docs](https://a.test/é) ", "docs (https://a.test/é)")]


def lines_of(text):
    document = Document(text)
    return [line for part in range(len(document)) for line in document.lines(part)]


def drawn(text, width=80):
    rows = (row for line in lines_of(text) for row in wrap(line, width))
    return ["".join(text for text, _, _ in row.pieces).rstrip() for row in rows]


def on_screen(line, width):
    """In the order of the text, which in a table is not that of the rows."""
    shown = [piece for row in wrap(line, width) for piece in row.pieces if piece[2] != GUTTER]
    return "".join(text for text, _, _ in sorted(shown, key=lambda piece: piece[2]))


def reply(chance):
    """Its source, and all that it says."""
    said = []

    def phrase():
        source = ""
        for _ in range(chance.randint(1, 9)):
            word = chance.choice(WORDS)
            written, shown = chance.choice(STYLED) if chance.random() < 0.2 else (f"{word} ", word)
            source += written
            said.append(shown)
        return source.rstrip()

    def verbatim(*lines):
        said.extend(lines)
        return "\n".join(lines)

    def some(make):
        return "\n".join(make() for _ in range(chance.choice([1, 2, 3, 3, 60])))

    kinds = [
        lambda: some(phrase),
        lambda: f"## {phrase()}",
        lambda: some(lambda: f"{chance.choice(['-', '*', '7.', '2)'])} {phrase()}"),
        lambda: some(lambda: f"- {phrase()}\n\n  - {phrase()}"),
        lambda: some(lambda: f"> {phrase()}"),
        lambda: (
            f"| {verbatim('A')} | {verbatim('B')} |\n|---|--:|\n"
            + some(lambda: f"| {phrase()} | {phrase()} |")
        ),
        lambda: f"```\n{some(lambda: verbatim(f'  **{chance.choice(WORDS)}**', ''))}\n```",
        lambda: f"1. {phrase()}\n   ```{verbatim('py a.py')}\n   {verbatim('x = 1')}\n   ```",
        lambda: verbatim("$$", "a *b* c", "=", "- d", "+ e", "$$"),
        lambda: verbatim("$$", some(lambda: "a\n\n- b *c* d" * 5), "$$"),
        lambda: verbatim("\\[", "x", "-", "y", "\\]"),
        lambda: f"> {phrase()}\n{verbatim('>= 4')}",
        lambda: verbatim("[1]: note", ">>> 1 + 1", "====="),
    ]
    blocks = [chance.choice(kinds)() for _ in range(chance.randint(2, 8))]
    return "\n\n---\n\n".join(blocks[:2]) + "".join(f"\n\n{each}" for each in blocks[2:]), said


@pytest.mark.parametrize("seed", range(40))
def test_all_is_shown_and_a_copy_is_the_source(seed):
    chance = random.Random(seed)
    source, said = reply(chance)
    lines, width = lines_of(source), chance.randint(20, 120)
    shown = "".join(on_screen(line, width) for line in lines)
    assert "".join(shown.split()) == "".join("".join(said).split())
    assert copied(Picked(line, 0, len(line.text)) for line in lines) == source


@given(
    st.lists(st.sampled_from([*"*`[]()!~$\\ a/.", "**", "***", "~~", "](a.b)", "漢"])).map("".join)
)
def test_any_line_keeps_its_letters_and_copies_whole(text):
    assert "".join(piece.source for piece in pieces(text)) == text
    (line,) = lines_of(source := f"x {text} x")
    assert line.text.count("漢") == text.count("漢")
    assert copied([Picked(line, 0, len(line.text))]) == source


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        ("**Note:** ***all*** **a *b*** **src/** **/help**", ["Note: all a b src/ /help"]),
        ("**注意：**这是**粗体**字 **a**/**b**", ["注意：这是粗体字 a/b"]),
        ("int *p = (int*)q; f(*args, **kwargs)", ["int *p = (int*)q; f(*args, **kwargs)"]),
        ('[a](b.md "Title") ![cat](c.png)', ['a (b.md "Title") [image: cat] (c.png)']),
        ("## Issue #\n## Shut ##", ["Issue #", "", "Shut"]),
        ("$$\na\n\n- b\n$$\n\n- c", ["$$", "a", "", "- b", "$$", "", "• c"]),
        ("$$ a =\n\n- b $$", ["$$ a =", "", "- b $$"]),
        ("- \\[\n  a\n\n  - b\n  \\]", ["• \\[", "  a", "", "  - b", "  \\]"]),
        ("$$ is the pid\n\n- c", ["$$ is the pid", "", "• c"]),
        ("so $$ a\n$$\n\n- c", ["so $$ a", "", "$$", "", "• c"]),
        ("$$\nnever closed\n\n## Next", ["$$", "never closed", "", "Next"]),
        ("> a\n>= 4", ["▎ a", "", ">= 4"]),
        ("> a\nb\n>>> 1", ["▎ a", "▎ b", "", ">>> 1"]),
        ("> > a\n> >= 4\n>> b", ["▎ ▎ a", "▎ >= 4", "▎ ▎ b"]),
        ("1. one\n5. five\n\n+ more", ["1. one", "5. five", "", "+ more"]),
        ("a <br> b\n  leaf\n#", ["a <br> b", "  leaf", "#"]),
        ("|a|b|\n|-|-|\n|1<br>2|3|4|", ["a   │ b", "────┼────", "1 2 │ 3|4"]),
    ],
)
def test_markup_and_what_only_looks_like_it(source, rows):
    assert drawn(source) == rows


@pytest.mark.parametrize(
    ("words", "copy"),
    [("make all", "make all"), ("Run make all now", "Run `make all` **now**"), ("all n", "all n")],
)
def test_part_of_a_line_has_its_markup_in_pairs(words, copy):
    (line,) = lines_of("- Run `make all` **now**, please")
    start = line.text.index(words)
    assert copied([Picked(line, start, start + len(words))]) == copy
