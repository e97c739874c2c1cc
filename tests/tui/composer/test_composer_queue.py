from engine.prompt.history import History
from engine.protocol.commands import DropQueued, EditQueued
from engine.protocol.items import QueuedMessage
from tui.drafts import Draft

FIRST = QueuedMessage("a", "steer", "use [b tabs")
SECOND = QueuedMessage("b", "follow_up", "then commit")
HELD_AND_LET_GO = [EditQueued("a", held=True), EditQueued("a")]


async def test_up_goes_through_the_queue_before_the_history(opened):
    History().add("earlier")
    async with opened() as app:
        app.composer.set_queue([FIRST, SECOND])
        await app.keys("up")
        await app.until("▸ Follow-up  then commit")
        await app.keys("up")
        await app.until("▸ Steer      use [b tabs")
        await app.keys("up")
        assert app.composer.text == "earlier"


async def test_edit_reorder_switch_and_drop_leave_the_draft_alone(opened):
    async with opened() as app:
        app.composer.set_queue([FIRST, SECOND])
        await app.keys(*"draft", "up", "shift+up", "shift+up", "tab", "enter", *" it", "enter")
        await app.keys("up", "delete")
        assert app.commands == [
            EditQueued("b", position=0),
            EditQueued("b", kind="steer"),
            EditQueued("b", held=True),
            EditQueued("b", text="then commit it", attachments=()),
            DropQueued("a"),
        ]
        assert (app.sent, app.composer.text) == ([], "draft")


async def test_an_edit_follows_its_message_and_returns_to_the_prompt_once_delivered(opened):
    async with opened() as app:
        app.composer.set_queue([FIRST, SECOND])
        await app.keys(*"draft", "up", "enter", "!")
        app.composer.set_queue([SECOND])
        await app.keys("?")
        app.composer.set_queue([])
        await app.keys()
        assert app.composer.text == "then commit!?\ndraft"
        assert app.notices
        assert app.commands == [EditQueued("b", held=True)]


async def test_esc_discards_an_edit_and_typing_leaves_the_selection(opened):
    async with opened() as app:
        app.composer.set_queue([FIRST])
        await app.keys("up", "enter", "x")
        assert app.composer.dismiss()
        await app.keys("up", *"hi", "enter")
        assert (app.commands, app.sent) == (HELD_AND_LET_GO, ["hi"])


async def test_a_long_queued_message_is_edited_whole(opened):
    long = "word\n" * 5000
    async with opened(size=(40, 12)) as app:
        app.composer.set_queue([QueuedMessage(str(n), "steer", long) for n in range(30)])
        await app.keys("up", "enter", "!")
        await app.until("27 more queued")
        assert app.composer.size.height < 12
        await app.keys("enter")
        assert app.commands[1:] == [EditQueued("29", text=f"{long}!", attachments=())]


async def test_an_open_edit_is_saved_with_the_draft_and_clearing_it_keeps_the_draft(opened):
    async with opened() as app:
        app.composer.set_queue([FIRST])
        await app.keys(*"draft", "up", "enter", "!")
        await app.until(
            lambda: app.drafts[-1:] == [Draft("draft", FIRST.id, "use [b tabs!").stored]
        )
        app.composer.clear()
        await app.until(lambda: app.drafts[-1] == "draft")
        assert (app.commands, app.composer.text) == (HELD_AND_LET_GO, "draft")
