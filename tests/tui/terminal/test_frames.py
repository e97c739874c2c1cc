"""Whatever is sent, an emulated terminal ends up showing the frame."""

import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.segment import Segment
from rich.style import Style

from tui.terminal.frames import Frames

WIDTH, HEIGHT = 40, 8
STYLES = [
    None,
    Style(color="#ff0000", bgcolor="#000011"),
    Style(color="#00ff00", bgcolor="#000011", bold=True),
    Style(bgcolor="#222222", underline=True),
    Style(reverse=True, italic=True),
]
PIECES = st.builds(
    Segment, st.sampled_from(["a", "ab ", " ", " " * 14, "─", "語"]), st.sampled_from(STYLES)
)


def padded(segments, width=WIDTH):
    return Segment.adjust_line_length(list(segments), width, STYLES[1])


def line(text):
    return padded([Segment(text, STYLES[1])])


@pytest.fixture(autouse=True)
def in_true_colour(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLORTERM", "truecolor")


def frames():
    (made := Frames()).resize((WIDTH, HEIGHT))
    return made


def seen(output):
    pyte.Stream(screen := pyte.Screen(WIDTH, HEIGHT)).feed(f"\x1b[?7l{output}")
    cells = (screen.buffer[y][x] for y in range(HEIGHT) for x in range(WIDTH))
    return [c if c.data.strip() or c.reverse or c.underscore else c.bg for c in cells]


def plainly(rows):
    def rendered(row):
        return "".join(style.render(text) if style else text for text, style, _ in row)

    return "".join(f"\x1b[{y + 1}H{rendered(row)}" for y, row in enumerate(rows))


@given(st.lists(st.lists(PIECES, max_size=5).map(padded), min_size=14, max_size=14), st.data())
def test_any_run_of_frames_ends_in_the_last(text, data):
    screen, output = frames(), ""
    for top in data.draw(st.lists(st.integers(0, 6), min_size=2, max_size=4)):
        rows = text[top : top + HEIGHT]
        rows[data.draw(st.integers(0, HEIGHT - 1))] = data.draw(st.sampled_from(text))
        output += screen.draw(dict(enumerate(rows)))
    assert seen(output) == seen(plainly(rows))


@pytest.mark.parametrize(("before", "after"), [(0, 2), (2, 0)])
def test_rows_that_move_are_scrolled_and_not_sent_again(before, after):
    def view(top):
        return [*(line(f"{n} " * 9) for n in range(top, top + 7)), line("status")]

    screen = frames()
    first, second = (screen.draw(dict(enumerate(view(top)))) for top in (before, after))
    assert seen(first + second) == seen(plainly(view(after)))
    assert "4 4" not in second and "status" not in second
    assert screen.draw(dict(enumerate(view(after)))) == ""


def test_a_row_is_sent_from_where_it_differs_and_a_mark_with_its_letter():
    screen = frames()
    screen.draw({0: line("one cafe")})
    sent = screen.draw({0: line("one cafe\u0301")})
    assert sent.startswith("\x1b[1;8H") and sent.endswith("me\u0301\x1b[K\x1b[m")


def test_part_of_a_row_leaves_the_rest():
    screen = frames()
    first = screen.draw({0: line("left middle right")})
    second = screen.draw({0: screen.patched(0, [(5, 11, [Segment("centre", STYLES[1])])])})
    assert seen(first + second) == seen(plainly([line("left centre right")]))


def test_gnu_screen_gets_spaces_since_it_erases_in_its_own_background(monkeypatch):
    monkeypatch.setenv("TERM", "screen-256color")
    assert "a".ljust(WIDTH) in frames().draw({0: line("a")})
