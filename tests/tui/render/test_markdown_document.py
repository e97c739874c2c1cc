import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.markup.blocks import code_blocks
from kit.workloads import markdown
from tui.render.lines import PLAIN
from tui.render.markdown import Document
from tui.render.markdown.blocks import chunk_lines
from tui.render.markdown.chunks import Chunk
from tui.render.wrap import wrap

FRAGMENTS = [
    *("\n", "\n\n", "\r\n", "# ", "#tag", "- ", "  - ", "1. ", "> ", "```py\n", "```\n", "    "),
    *("**", "*", "`", "~~", "[x] ", "[a]", "[a]: http://a.test\n", "---\n", "===\n", "\t"),
    *("| a | b |\n", "|---|--:|\n", "\x1b[31m", "\x1b]0;title\x07", "word ", "漢字", "👩‍👩‍👧"),
    *("some more words " * 20, "x" * 4100, "- item\n" * 400, "| 1 | 2 |\n" * 300, "code\n" * 600),
]
LONG = {
    "prose": lambda n: "".join(f"Line {i} of *one* paragraph.\n" for i in range(n)),
    "fence": lambda n: "```python\n" + "".join(f"x{i} = {i}\n\n" for i in range(n)) + "```\nEnd",
    "list": lambda n: "".join(f"1. Item {i}\n   - inner\n" for i in range(n)),
    "loose list": lambda n: "".join(f"- [x] Item {i}\n\n  more\n\n" for i in range(n)),
    "one item": lambda n: "7. Top\n" + "".join(f"   1. Inner {i}\n" for i in range(n)) + "1. Next",
    "nested fence": lambda n: "- Run:\n\n  ```sh\n" + "".join(f"  echo {i}\n" for i in range(n)),
    "wrapped item": lambda n: "- Top\n" + "".join(f"     Line {i}\n" for i in range(n)),
    "quote": lambda n: "".join(f"> Quoted {i}\n>\n" for i in range(n)),
    "table": lambda n: "| N | M |\n|--:|---|\n" + "".join(f"| {i} | cell |\n" for i in range(n)),
}


def lines_of(document):
    return [line for part in range(len(document)) for line in document.lines(part)]


def drawn(lines, width=60):
    rows = (row for line in lines for row in wrap(line, width))
    return ["".join(text for text, _, _ in row.pieces).rstrip() for row in rows]


def shown(text, width=60):
    return drawn(lines_of(Document(text)), width)


def uncut(text):
    return list(chunk_lines(Chunk(text), ((), ()), PLAIN))


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join), st.data())
def test_streamed_output_equals_one_shot_output(text, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=12)))
    streamed = Document()
    for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        streamed.append(text[start:end])
        streamed.lines(len(streamed) - 1)
    assert lines_of(streamed) == lines_of(Document(text))


@pytest.mark.parametrize("seed", range(3))
def test_cutting_mixed_markdown_changes_nothing(seed):
    text = markdown(20_000, "END", seed)
    assert len(Document(text)) > 10
    assert lines_of(Document(text)) == uncut(text)


@pytest.mark.parametrize("kind", LONG)
def test_a_long_block_is_cut_small_and_looks_uncut(kind):
    text = LONG[kind](750)
    document = Document(text)
    assert max(len(document.lines(part)) for part in range(len(document))) < 700
    assert drawn(lines_of(document)) == drawn(uncut(text))


@pytest.mark.parametrize("opening", ["", "```\n"])
def test_an_endless_line_is_cut_and_loses_nothing(opening):
    line = "some - words # here " * 2000 + "end"
    document = Document(opening + line)
    lines = lines_of(document)
    assert len(document) > 3
    assert "".join(each.text for each in lines) == line
    assert all(each.glued for each in lines[1:])


def test_a_docstring_is_not_cut_in_two():
    function = (
        'def f():\n    """Start.\n\n' + "    for words in prose\n" * 9 + '    """\n    pass\n'
    )
    lines = lines_of(Document("```python\n" + function * 40))
    assert {ink.colour for line in lines if "prose" in line.text for _, ink in line.spans} == {
        "string"
    }


def test_a_link_definition_is_shown_and_can_be_followed():
    first, _, last = lines_of(Document("See [the docs].\n\n[the docs]: https://example.test/docs"))
    assert (first.text, last.text) == ("See [the docs].", "[the docs]: https://example.test/docs")
    assert "https://example.test/docs" in {ink.link for _, ink in last.spans}


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        ("[/tmp] [a=1,b=2] [b Vec<T>", ["[/tmp] [a=1,b=2] [b Vec<T>"]),
        ("- [ ] open\n- [X] shut\n-", ["[ ] open", "[✓] shut", "•"]),
        ("Short\nlines", ["Short", "lines"]),
        ("word " * 13 + "\n*flows* on", [("word " * 12).strip(), "word flows on"]),
        ("3. a\n3. b", ["3. a", "3. b"]),
        ("Title\r\n===\r\ntext", ["Title", "===", "text"]),
        ("a&#x202e;b\u202ec\x1b[2Jd\u2028e", ["a&#x202e;bcd e"]),
        ("[bank](http://evil.test)", ["bank (http://evil.test)"]),
        ("|a|b|\n|-|-:|\n|xx|100|", ["a  │   b", "───┼────", "xx │ 100"]),
    ],
)
def test_rendering(source, rows):
    assert shown(source) == rows


@pytest.mark.parametrize("level", ["> ", "- "])
def test_text_survives_any_depth(level):
    assert "deep" in "".join(shown(level * 100 + "deep"))


@pytest.mark.parametrize("kind", LONG)
def test_the_text_parsed_per_frame_does_not_grow(kind):
    text, document, longest = LONG[kind](2500), Document(), 0
    for at in range(0, len(text), 500):
        document.append(text[at : at + 500])
        longest = max(longest, len(document._tail().source))
    assert longest < 5000


def test_only_web_addresses_become_links():
    (line,) = lines_of(Document("[a](ssh://host) (https://a.test/x_(y)), http://b.test."))
    assert [ink.link for _, ink in line.spans if ink.link] == [
        "https://a.test/x_(y)",
        "http://b.test",
    ]


def test_code_blocks_are_their_source():
    assert code_blocks("1. Run\r\n   ```sh\r\n   a\t b\r\n   ```\r\n\r\n~~~\nopen") == [
        "a\t b",
        "open",
    ]
