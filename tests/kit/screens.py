"""Drives the full-screen app with key presses, against the real engine and a scripted server."""

import asyncio
import os
import time
from contextlib import asynccontextmanager

from pytest_textual_snapshot import SVGImageExtension
from textual import events

from engine.host.chat import ChatLink
from engine.protocol.views import ClientMeta
from engine.session.launch import Launch
from engine.session.opening import open_session
from kit.sessions import pauses
from tui.app.chat import ChatApp
from tui.options import Opening

MODEL = "openai-chat/fake-model"
WIDE, NARROW = (100, 30), (40, 12)


def pin_surroundings(monkeypatch, home, project, *, theme="tiller-dark", config=""):
    """Keep clocks, versions and temporary paths off the screen, and detection off real ports."""
    monkeypatch.setenv("HOME", str(project.parent))
    monkeypatch.setattr("tui.app.activity.monotonic", lambda: 0.0)
    monkeypatch.setattr("tui.app.opening.__version__", "1.0")
    monkeypatch.setattr("tui.commands.wording.age", lambda _: "just now")
    for name in ("TMUX", "DISPLAY", "WAYLAND_DISPLAY", "VISUAL"):
        monkeypatch.delenv(name, raising=False)
    (home / "config.toml").write_text(
        f'theme = "{theme}"\n{config}\n[models."{MODEL}"]\ncontext_window = 2000000\n'
    )


@asynccontextmanager
async def chatting(project, server, *, size=WIDE, start=None, model=MODEL, tail=120, **launch):
    """A running app. The block fails if the app contained a fault that the test left there."""
    environ = {**os.environ, "OLLAMA_HOST": server.url.removesuffix("/v1")}
    environ["LLAMA_CPP_HOST"] = environ["OLLAMA_HOST"]
    base_url = server.url if model else None
    launch = Launch(cwd=project, environ=environ, model=model, base_url=base_url, **launch)
    link = ChatLink(open_session(launch), ClientMeta("tui", tail_items=tail), launch)
    async with _running(link, size, start) as chat:
        yield chat


@asynccontextmanager
async def beside(chat, mode="mirror", *, size=WIDE):
    """A second app on the same session, through its socket."""
    session_id = chat.app.session.conversation.session_id
    async with _running(ChatLink(session_id, ClientMeta("attach"), mode=mode), size) as other:
        yield other


@asynccontextmanager
async def _running(link, size, start=None):
    app = ChatApp(link, link.config, start or Opening())
    async with app.run_test(size=size) as pilot:
        chat = Chat(app, pilot)
        await chat.until(lambda: app.session.conversation.session_id)
        try:
            yield chat
        finally:
            app.exit()
            await chat.until(lambda: app.return_code is not None)
            for fault in app.ui.tasks.faults.values():
                raise fault
            assert not app.controller.failure


class Chat:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def draft(self):
        return self.app.ui.composer.text

    async def press(self, *keys):
        """Keys by name or character, in one burst."""
        for key in keys:
            name = {" ": "space"}.get(key, key)
            self.app.post_message(events.Key(name, key if len(key) == 1 else None))
        await self.settle()

    async def send(self, text):
        await self.press(*text, "enter")

    async def ask(self, text, reply):
        """Send a message and wait for the end of its turn."""
        await self.send(text)
        await self.see(reply)
        await self.idle()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def see(self, *texts):
        """Wherever lines wrap, since that depends on the length of temporary paths."""

        def shown():
            screen = self.text
            return all(text in screen or text in " ".join(screen.split()) for text in texts)

        await self.until(shown)

    async def gone(self, text):
        await self.until(lambda: text not in self.text)

    async def idle(self):
        await self.until(lambda: not self.app.ui.activity.working)

    async def dialog(self, text):
        """Wait until a dialog that shows this text takes keys."""
        dialogs = self.app.ui.dialogs
        await self.until(lambda: dialogs.current and dialogs.current.armed and text in self.text)

    async def until(self, condition, timeout=30):
        deadline = time.monotonic() + timeout
        waits = pauses()
        while not condition():
            assert time.monotonic() < deadline, f"Gave up waiting. The screen:\n{self.text}"
            await asyncio.sleep(max(next(waits), 0.01))

    async def settle(self):
        await self.pilot.pause(0)

    async def picture(self):
        """The screen as SVG, once it has stopped changing."""
        before, same = None, 0
        while same < 2:
            await self.pilot.pause(0.03)
            now = self.app.screen._compositor.render_strips()
            before, same = now, same + 1 if now == before else 0
        svg = self.app.export_screenshot(title="Tiller", simplify=True)
        # Some viewers would drop the spaces that begin a run of text.
        return svg.replace("&#160;", " ").replace("<svg ", '<svg xml:space="preserve" ', 1)

    async def matches(self, snapshot, name=None):
        picture = await self.picture()
        assert snapshot.use_extension(SVGImageExtension)(name=name) == picture, self.text
