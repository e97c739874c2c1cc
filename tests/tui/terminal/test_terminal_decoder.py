import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from tui.terminal.decoder import Decoder


def decode(*chunks):
    """Chunks are bytes, or the seconds that pass between them."""
    decoder, now, messages = Decoder(escape_wait=0.01), 0.0, []
    for chunk in (*chunks, 60.0):
        if isinstance(chunk, float):
            now += chunk
            chunk = b""
        messages += decoder.feed(chunk, now)
    assert decoder.deadline is None
    return [describe(message) for message in messages]


def describe(message):
    if isinstance(message, events.Key):
        return message.character if message.is_printable else message.key
    return ("paste", message.text) if isinstance(message, events.Paste) else type(message).__name__


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\x1b[13;2u\x1b[27;2;13~\x1b\r\n", ["shift+enter", "shift+enter", "alt+enter", "ctrl+j"]),
        (b"\x1b[32u\x1b[57358u\x1b[57441;2u\x1b[97;65u\x1b[49:33;2u", [" ", "A", "!"]),
        (b"\x1b[0;;" + b":".join([b"20320:22909"] * 5) + b"u", [*"你好" * 5]),
        (b"\x1b[99;5u\x1b[1089::99;5u\x1b[99;133u\x1b[27;5;99~\x03", ["ctrl+c"] * 5),
        (b"\x1b[27u\x1b[27;129u\x1b[13;129u\x1b[57414u", ["escape", "escape", "enter", "enter"]),
        (b"\x1b[9;2u\x1b[Z\x1b[57400u\x1b[97;1:3u", ["shift+tab", "shift+tab", "1"]),
        (b"\x1b[A\x1bOA\x1b[1;129A\x1b[1;2A\x1b[3~", ["up", "up", "up", "shift+up", "delete"]),
        (b"\x1b[H\x1b[4~\x1b[5~\x1b[1;5F\x1bOP", ["home", "end", "pageup", "ctrl+end", "f1"]),
        (b"\x1bb\x1bd\x1b\x7f\x1f", ["alt+b", "alt+d", "alt+backspace", "ctrl+underscore"]),
        (b"\x1b\x1b", ["escape", "escape"]),
        (b"\x1b\x1b[D\x1b\x1bOC\x1b\x1b[3~", ["alt+left", "alt+right", "alt+delete"]),
        (b"\x1b\x1b[A\x1b\x1b[1;2B", ["alt+up", "alt+shift+down"]),
        (b"\x1b\x1b[O\x1b\x1b[200~a\x1b[201~", ["escape", "AppBlur", "escape", ("paste", "a")]),
        (b"a\x80\xffb", ["a", "b"]),
        (b"\x1b[?62;22c\x1b[9999999999u\x1b[::~\x1b[?2026;0$yx", ["x"]),
        (b"\x1b[<0;5;5M\x1b[<64;5;5M\x1b[O", ["MouseDown", "MouseScrollUp", "AppBlur"]),
    ],
)
def test_keys(data, expected):
    assert decode(data) == expected
    assert decode(*(bytes([byte]) for byte in data)) == expected


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([b"hi\r"], [*"hi", "enter"]),
        ([b"hi\r\x1b"], [*"hi", "enter", "escape"]),
        ([b"a\rb\r"], [("paste", "a\rb\r")]),
        ([b"a\r\nb", 0.1, b"\r"], [("paste", "a\r\nb"), "enter"]),
        ([b"a\nb\r"], [("paste", "a\nb"), "enter"]),
        ([b"a", 0.002, b"\r", 0.002, b"\tb"], ["a", ("paste", "\r\tb")]),
        ([b"a", 0.1, b"\rb"], ["a", "enter", "b"]),
        ([b"a\r", 0.1, b"b"], ["a", "enter", "b"]),
        ([b"\x1b[200~a\rb\x1b[201~\rc"], [("paste", "a\rb"), "enter", "c"]),
        ([b"\x1b[200~\x1b[1ma\x1b[2", 0.5, b"01~"], [("paste", "\x1b[1ma")]),
        ([b"\x1b[200~no end", 3.0, b"x"], [("paste", "no end"), "x"]),
        ([b"\x1b", 0.02, b"b"], ["escape", "b"]),
        ([b"\x1b[", 0.1, b"A"], ["up"]),
    ],
)
def test_arrival_times_tell_pastes_from_typing(chunks, expected):
    assert decode(*chunks) == expected


PIECES = [
    b"\x1b",
    b"\x1b[",
    b"\x1b[200~",
    b"<",
    b";",
    b":",
    b"0",
    b"27",
    b"55296",
    b"u",
    b"~",
    b"M",
]


@given(st.lists(st.binary(max_size=4) | st.sampled_from(PIECES), max_size=40))
def test_no_bytes_stop_later_keys_from_arriving(chunks):
    assert decode(*chunks, 5.0, b"ok")[-2:] == ["o", "k"]


def test_the_answer_about_the_background_is_never_typed():
    for answer in (b"\x1b]11;rgb:fdfd/f6f6/e3e3\x1b\\", b"\x1b]11;rgba:f/f/f/f\x07"):
        for cut in range(1, len(answer)):
            assert decode(b"a" + answer[:cut], answer[cut:] + b"b") == ["a", "Background", "b"]
    assert decode(b"\x1b]") == ["alt+right_square_bracket"]
    assert decode(b"\x1b]11;#ffffff\x07") == []
