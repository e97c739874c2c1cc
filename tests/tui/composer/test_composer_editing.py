import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from textual import events

from themes.loader import load_theme
from tui.composer.editor import Editor
from tui.composer.inks import Inks
from tui.composer.readline import EDITS

BLOCK = "\n".join(f"line {number}" for number in range(40))
INKS = Inks(load_theme())


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("one two", "ctrl+w", "one "),
        ("a/b c/d", "alt+backspace", "a/b c/"),
        ("one two", "ctrl+a alt+d end ctrl+y", " twoone"),
        ("one two", "alt+b ctrl+k", "one "),
        ("one two", "alt+b ctrl+u", "two"),
        ("one\ntwo", "ctrl+u ctrl+u", "one"),
        ("one\ntwo", "home backspace", "onetwo"),
        ("one two", "ctrl+underscore", "one"),
        ("one two", "ctrl+u ctrl+underscore ctrl+underscore alt+z", "one two"),
        ("a👩\u200d👩\u200d👧", "backspace", "a"),
        ("e\u0301x", "home delete", "x"),
        ("a\t", "backspace", "a"),
    ],
)
def test_readline_keys(text, keys, expected):
    buffer = Editor().buffer
    for character in text:
        buffer.type(character)
    for key in keys.split():
        EDITS[key](buffer)
    assert buffer.expanded == expected


@given(
    st.lists(
        st.sampled_from(sorted(EDITS))
        | st.text("ab \n\t漢\u0301\x1b🙂", max_size=30)
        | st.just(BLOCK)
    ),
    st.integers(20, 40),
)
def test_any_editing_draws_within_the_width_with_the_caret_in_view(steps, width):
    editor = Editor()
    editor.width = width
    for step in steps:
        EDITS.get(step, lambda buffer, step=step: buffer.paste(step))(editor.buffer)
        editor.move_rows(-1 if len(step) % 2 else 1)
        rows, (row, column) = editor.draw(5, INKS, caret=True)
        assert 0 <= row < len(rows) <= 5
        assert column <= width
        for drawn in rows:
            text = "".join(segment.text for segment in drawn)
            assert cell_len(text) <= width + 1
            assert text.isprintable()
        editor.buffer.expanded.encode()  # no token is left in it


async def test_three_ways_to_start_a_line(opened):
    async with opened() as app:
        await app.pilot.press("a", "shift+enter", "b", "ctrl+j", "c", "\\", "enter", "d", "enter")
        await app.until(lambda: app.sent)
        assert app.sent == ["a\nb\nc\nd"]
        assert app.composer.text == ""


async def test_enter_sends_a_paste_that_ends_in_a_backslash(opened):
    async with opened() as app:
        await app.paste("C:\\Users\\")
        await app.keys("enter")
        assert app.sent == ["C:\\Users\\"]


async def test_it_grows_to_a_cap_and_shrinks_again(opened):
    async with opened() as app:
        await app.keys(*["x", "ctrl+j"] * 20)
        await app.until("↑ 13 more")
        assert app.composer.size.height == 10
        app.composer.clear()
        await app.until(lambda: app.composer.size.height == 3)


async def test_the_terminal_cursor_follows_the_caret(opened):
    async with opened() as app:
        await app.keys(*"漢字a", "left")
        await app.until(lambda: app.cursor_position == (7, 22))
        await app.keys("ctrl+j", "b")
        await app.until(lambda: app.cursor_position == (4, 22))
        await app.pilot.click(app.composer, offset=(5, 1))
        await app.until(lambda: app.cursor_position == (5, 21))


async def test_the_apps_keys_bubble(opened):
    keys = ["escape", "ctrl+d", "ctrl+o", "ctrl+t", "ctrl+f", "pageup", "pagedown"]
    async with opened() as app:
        await app.keys(*keys, *"ab", "home", "ctrl+d")
        await app.until(lambda: len(app.bubbled) == len(keys))
        assert (app.bubbled, app.composer.text) == (keys, "b")


async def test_rebound_keys(opened):
    async with opened(keys={"send": "ctrl+s", "newline": "enter"}) as app:
        await app.keys("a", "enter", "b", "ctrl+s")
        assert app.sent == ["a\nb"]


async def test_tab_queues_a_follow_up_only_during_a_turn(opened):
    async with opened() as app:
        await app.keys("a", "tab")
        app.composer.set_busy(True)
        await app.keys("b", "tab", "tab", "c", "enter")
        assert [(m.written, m.follow_up) for m in app.submitted] == [("ab", True), ("c", False)]
        await app.until("to steer")


async def test_markup_and_escapes_stay_text(opened):
    text = "[/tmp] [a=1,b=2] [b \x1b]0;title\x07"
    async with opened() as app:
        await app.paste(text)
        await app.until("[/tmp] [a=1,b=2] [b \ufffd]0;title\ufffd")
        await app.keys("enter")
        assert app.sent == [text]


async def test_folded_pastes_are_sent_whole_by_every_route(opened):
    whole = f"{BLOCK}+{'y' * 20_000}"
    async with opened() as app:
        await app.paste(BLOCK.replace("\n", "\r\n"))
        await app.keys("+")
        await app.paste("y" * 20_000)
        await app.until("[Pasted 40 lines]+[Pasted 20,000 characters]")
        await app.until(lambda: app.drafts[-1:] == [whole])
        await app.keys("ctrl+u", "ctrl+y")
        app.composer.clear()
        await app.keys("up", "enter", "ctrl+r", *"line", "enter", "enter")
        assert app.sent == [whole, whole]


async def test_a_folded_paste_is_one_character_until_expanded(opened):
    async with opened() as app:
        await app.paste(BLOCK)
        await app.keys("backspace")
        assert app.composer.text == ""
        await app.keys("ctrl+underscore", "ctrl+x", "backspace")
        await app.until("line 38")
        assert app.composer.text == BLOCK[:-1]


async def test_an_enormous_paste_is_refused(opened):
    async with opened() as app:
        await app.paste("x" * 5_000_001)
        assert app.composer.text == ""
        assert "Save it to a file" in app.notices[0]


async def test_text_given_back_goes_ahead_of_the_draft(opened):
    async with opened() as app:
        await app.keys(*"draft")
        app.composer.give_back("steer")
        await app.keys("!")
        assert app.composer.text == "steer\ndraft!"


async def test_the_draft_is_saved_while_typing_never_pauses(opened):
    async with opened() as app:
        while not app.drafts:
            await app.keys("x")
        assert set(app.drafts[0]) == {"x"}


async def test_the_draft_is_emptied_after_a_message_and_after_a_command(opened):
    async with opened() as app:
        await app.keys(*"hi")
        await app.until(lambda: app.drafts[-1:] == ["hi"])
        await app.keys("enter")
        await app.until(lambda: app.drafts[-1] == "")
        await app.keys(*"hi")
        await app.until(lambda: app.drafts[-1] == "hi")
        await app.keys("ctrl+u", *"/help", "enter")
        await app.until(lambda: app.drafts[-1] == "")


async def test_a_message_is_handed_on_before_the_next_key(opened):
    async with opened() as app:
        app.composer.handle_paste(events.Paste("hi"))
        app.composer.handle_key(events.Key("enter", "\r"))
        assert [message.written for message in app.submitted] == ["hi"]


async def test_a_key_is_painted_without_waiting_for_the_frame_timer(opened):
    async with opened() as app:
        await app.keys("a")
        await app.pilot.pause()
        painted = []
        app.post_display_hook = lambda: painted.append(app.shown)
        app.composer.handle_key(events.Key("b", "b"))
        await asyncio.sleep(0)
        assert "❯ ab" in painted[-1]


async def test_a_key_is_shown_even_if_a_layout_comes_before_its_repaint(opened):
    async with opened() as app:
        await app.keys("a")
        await app.pilot.pause()
        app.composer.handle_key(events.Key("b", "b"))
        app.composer.get_content_height(app.size, app.size, app.size.width)
        await app.until("❯ ab")
