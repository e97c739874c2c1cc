import pytest

from engine.prompt.history import History
from engine.protocol.items import Attachment, QueuedMessage

QUEUE = [
    QueuedMessage("a", "steer", "Keep the old name as an alias"),
    QueuedMessage("b", "follow_up", "Then update @README.md", (Attachment(path="README.md"),)),
]
LONG = "Rename the parser's entry point, and keep every caller working while you do it. " * 2


@pytest.mark.parametrize(
    ("name", "size", "theme"),
    [
        ("commands", (80, 16), "tiller-dark"),
        ("history", (80, 16), "tiller-dark"),
        ("paste", (80, 16), "tiller-light"),
        ("queue", (80, 16), "tiller-dark"),
        ("queue", (40, 12), "tiller-light"),
        ("edit", (80, 16), "tiller-dark"),
    ],
    ids=lambda value: f"{value[0]}" if isinstance(value, tuple) else value,
)
def test_screen(snap_compare, host, name, size, theme):
    History().add("Fix the failing test")
    History().add("Run the tests again")
    app = host(theme=theme)

    async def arrange(pilot):
        app.pilot = pilot
        if name in ("queue", "edit"):
            app.composer.set_busy(True)
            app.composer.set_queue(QUEUE)
            await pilot.press("up", "up", *["enter"] * (name == "edit"))
        elif name == "paste":
            await app.paste(LONG)
            await app.paste("line\n" * 120)
        else:
            await pilot.press(*{"commands": ["/"], "history": ["ctrl+r", *"test"]}[name])

    assert snap_compare(app, terminal_size=size, run_before=arrange)
