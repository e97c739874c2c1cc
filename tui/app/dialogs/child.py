"""The transcript of a subagent, or of a loop's iteration."""

from typing import TYPE_CHECKING

from textual import events
from textual.geometry import Size

from engine.protocol.queries import ChildTranscriptQuery
from engine.protocol.views import TranscriptPage
from tui.app.dialogs import rows
from tui.app.dialogs.viewers import Viewer
from tui.transcript.widget import Transcript

if TYPE_CHECKING:
    from tui.app.chat import ChatApp

_FOLLOW_EVERY = 1  # seconds


class _Body(Transcript):
    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return viewport.height


class ChildViewer(Viewer):
    def __init__(self, chat: "ChatApp", title: str, session_id: str, page: TranscriptPage) -> None:
        super().__init__(chat)
        self.body = self._transcript = _Body(chat.palette, classes="-well")
        self._title, self._session_id, self._total = title, session_id, page.total
        self._note = f"the last {len(page.entries):,} entries" if page.start else ""
        self._transcript.show(TranscriptPage(entries=page.entries))

    def on_mount(self) -> None:
        self._timer = self.set_interval(_FOLLOW_EVERY, lambda: self.chat.spawn(self._follow()))

    def above(self) -> rows.Rows:
        return [rows.title(self._title, self._note), *self.gap]

    def hints(self) -> list[str]:
        return ["Esc closes", f"{self.chat.keymap.label('details')} unfolds"]

    def press(self, event: events.Key) -> bool:
        if self.chat.keymap.action(event.key) != "details":
            return super().press(event)
        self._transcript.toggle_details()
        return True

    async def _follow(self) -> None:
        session = self.chat.session
        if not session.working:
            self._timer.stop()
        page = await session.query(ChildTranscriptQuery(self._session_id), TranscriptPage)
        if (fresh := page.total - self._total) > 0:
            self._total = page.total
            self._transcript.append(page.entries[-fresh:])
