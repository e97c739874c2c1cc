import asyncio
from collections import namedtuple
from contextlib import asynccontextmanager

import pytest
from textual import events
from textual.app import App

from engine.prompt.marks import plain
from engine.prompt.mentions import attachments
from engine.protocol.commands import SetDraft
from themes.loader import load_theme
from tui.completion import Completion
from tui.composer.widget import Composer
from tui.keymap import Keymap

COMMANDS = [
    Completion("/model", "/model", "Choose the model"),
    Completion("/mode", "/mode", "Choose the permission mode"),
    Completion("/btw", "/btw QUESTION", "Ask on the side", runs=False),
    Completion("/help", "/help", "List the commands"),
]


Submitted = namedtuple("Submitted", "written follow_up")


class Host(App):
    """A composer alone on a screen, with a record of what it sent."""

    CSS = "Composer { dock: bottom; }"

    def __init__(self, folder, theme="tiller-dark", keys=None):
        super().__init__()
        self.colours = load_theme(theme)
        self.composer = Composer(
            Keymap(keys),
            self.colours,
            self.complete,
            submit=lambda *entered: self.submitted.append(Submitted(*entered)),
            request=self.request,
            notice=lambda text: self.notices.append(text),
        )
        self.folder = folder
        self.composer.set_folder(folder)
        self.submitted, self.commands, self.drafts, self.notices, self.bubbled = [], [], [], [], []

    def complete(self, text):
        if text.startswith("/mode "):
            modes = [Completion(f"/mode {mode}", mode) for mode in ("ask", "plan")]
            return [mode for mode in modes if mode.value.startswith(text)]
        return [command for command in COMMANDS if command.value.startswith(text)]

    def compose(self):
        yield self.composer

    def on_mount(self):
        self.screen.styles.background = self.colours.colours.background
        self.composer.focus_editor()

    async def on_event(self, event):
        """As in the chat, keys go straight to the composer."""
        if isinstance(event, events.Paste):
            self.composer.handle_paste(event)
        elif not isinstance(event, events.Key):
            await super().on_event(event)
        elif not self.composer.handle_key(event):
            self.bubbled.append(event.key)
            if event.key == "escape":
                self.composer.dismiss()

    def request(self, command):
        if isinstance(command, SetDraft):
            self.drafts.append(command.text)
        else:
            self.commands.append(command)

    @property
    def sent(self):
        return [plain(message.written) for message in self.submitted]

    @property
    def attached(self):
        return attachments(self.submitted[-1].written, self.folder)

    @property
    def shown(self):
        return "\n".join(row.text for row in self.composer.render_lines(self.composer.size.region))

    async def keys(self, *keys):
        """Quicker than Pilot, which waits for an idle processor after each key."""
        for key in keys:
            self.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.pilot.pause(0)
        await self.pilot.pause(0)

    async def paste(self, text):
        self.post_message(events.Paste(text))
        await self.keys()

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not (condition in self.shown if isinstance(condition, str) else condition()):
                await asyncio.sleep(0.01)


@pytest.fixture
def host(project):
    return lambda **options: Host(project, **options)


@pytest.fixture
def opened(host):
    @asynccontextmanager
    async def run(size=(80, 24), **options):
        app = host(**options)
        async with app.run_test(size=size) as app.pilot:
            await app.until("Ask anything")
            yield app

    return run
