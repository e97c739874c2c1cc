"""Vim's keys. `|` stands before the character under the caret, and `␛` is Esc."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.screens import chatting, pin_surroundings
from kit.steps import Stall, Text
from tui.composer.prompt import Prompt


def after(start, keys):
    prompt = Prompt(lambda _: [], submit=print, request=print, on_change=print, vim=True)
    buffer = prompt.draft.buffer
    buffer.reset(start.replace("|", ""))
    prompt.leave_insert_mode()
    buffer.move(start.index("|"))
    for key in keys:
        prompt.leave_insert_mode() if key == "␛" else prompt.handle(key, None, key)
    return f"{buffer.text[: buffer.caret]}|{buffer.text[buffer.caret :]}"


@pytest.mark.parametrize(
    ("start", "keys", "end"),
    [
        ("|a.b c_d e", "3w", "a.b |c_d e"),
        ("|a.b c_d e", "W$bB", "|a.b c_d e"),
        ("|one two", "cwsix␛w.", "six si|x"),
        ("one |two\nsix", "dw", "one| \nsix"),
        ("|a b c d e f g", "2d2w", "|e f g"),
        ("|a,b,c,d", "t,;D", "a|,"),
        ('|f("a b", (c))', 'ci"x␛', 'f("|x", (c))'),
        ("f(a, (b)|, c) d", "da(", "f| d"),
        ("|f(a, (b)) d", "%", "f(a, (b)|) d"),
        ("a |bb c", "daw", "a |c"),
        ("|a\n b\nc", "ddp", " b\n|a\nc"),
        ("a\nb\n|c", "dk", "|a"),
        ("|a\n  b", "J", "a| b"),
        ("|ab", "xp", "b|a"),
        ("|ab", "3ix␛", "xx|xab"),
        ("|abc", "2r-~", "--|c"),
        ("|a", "Aone two␛ob␛uu", "|a"),
        ("|ขึ้น👩‍👩‍👧x", "xlx", "น|x"),
        ("|a b", "dzqfz", "|a b"),
    ],
)
def test_normal_mode(start, keys, end):
    assert after(start, keys) == end


@given(st.text("ab .(\n)", max_size=12), st.text('hlwbeE0$Ggdcyxpia(."fJr~2%;␛', max_size=12))
def test_any_keys_can_be_undone(text, keys):
    assert after(f"|{text}", f"{keys}␛␛99u").replace("|", "") == text


async def test_esc_leaves_insert_mode_before_it_stops_a_turn(serve, project, home, monkeypatch):
    pin_surroundings(monkeypatch, home, project, config="[ui]\nvim = true")
    async with chatting(project, serve([[Text("Working\n"), Stall(60)]])) as chat:
        await chat.press(*"Go on now", "alt+b", "D", "enter")
        await chat.see("▌ Go on ", "Working", "INSERT")
        await chat.press(*"wait", "escape", "d")
        await chat.see("d NORMAL")
        await chat.press("escape", "0", "~")
        assert chat.draft == "Wait" and chat.app.session.busy
        await chat.press("escape")
        await chat.idle()
        await chat.press("escape", "escape")
        assert chat.draft == "Wait"
