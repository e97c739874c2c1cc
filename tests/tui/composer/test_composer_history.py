from engine.prompt import history
from engine.prompt.history import History


def remember(*texts):
    for text in texts:
        History().add(text)


async def test_up_reaches_earlier_sessions_and_down_returns_to_the_draft(opened):
    remember("oldest", "two\nlines", "/help")
    async with opened() as app:
        await app.keys(*"draft", "up", "up", "up", "up")
        assert app.composer.text == "oldest"
        await app.until(lambda: app.drafts[-1:] == ["draft"])
        await app.keys("down", "down", "down", "down")
        assert app.composer.text == "draft"


async def test_sending_a_recalled_prompt_keeps_the_draft_in_history(opened):
    remember("old")
    async with opened() as app:
        await app.keys(*"draft", "up", "enter", "up", "up")
        assert (app.sent, app.composer.text) == (["old"], "draft")


async def test_search_steps_through_matches_and_esc_keeps_the_draft(opened):
    remember("Fix the parser", "add docs", "fix the tests")
    async with opened() as app:
        await app.keys(*"draft", "ctrl+r", *"zzz")
        await app.until("no match")
        assert app.composer.dismiss()
        assert not app.composer.dismiss()
        assert app.composer.text == "draft"
        await app.keys("ctrl+r", *"the fix", "ctrl+r", "enter")
        assert (app.sent, app.composer.text) == ([], "Fix the parser")


def test_the_file_is_private_and_survives_damage(home):
    remember("one\u2028line", "dup")
    with open(home / "history.jsonl", "ab") as file:
        file.write(b'\n\xff\0\n42\n"cut sho')
    remember("after", "dup")
    assert History().entries() == ["one\u2028line", "after", "dup"]
    assert (home / "history.jsonl").stat().st_mode & 0o777 == 0o600


def test_the_file_is_bounded(home):
    remember(*(f"{number} {'x' * 100_000}" for number in range(50)))
    assert (home / "history.jsonl").stat().st_size <= history.MAX_FILE_BYTES
    assert History().entries()[-1].startswith("49 ")


def test_an_unusable_file_leaves_this_runs_history_working(home):
    (home / "history.jsonl").mkdir()
    prompts = History()
    prompts.add("kept")
    assert prompts.entries() == ["kept"]
