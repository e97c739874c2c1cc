"""The transcript of a subagent, or of a loop's iteration."""

from textual import events
from textual.geometry import Size

from engine.protocol.queries import ChildTranscriptQuery
from engine.protocol.views import ChildTranscript, TranscriptPage
from tui.app.dialogs import rows
from tui.app.dialogs.base import DialogContext
from tui.app.dialogs.viewers import Viewer
from tui.commands.client import SessionClient
from tui.transcript.widget import Transcript

_FOLLOW_EVERY = 1  # seconds


class _Body(Transcript):
    @property
    def at_rest(self) -> bool:
        """At the end, with nothing selected."""
        return self._viewport.top is None and not self.selected_text()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return viewport.height


class ChildViewer(Viewer):
    scroll_hint = "PgUp scrolls"

    def __init__(
        self,
        around: DialogContext,
        session: SessionClient,
        title: str,
        session_id: str,
        page: ChildTranscript,
    ) -> None:
        super().__init__(around)
        self.body = self._transcript = _Body(around.theme(), classes="-well")
        self._session, self._title, self._session_id = session, title, session_id
        self._show(page)

    def on_mount(self) -> None:
        self._timer = self.set_interval(_FOLLOW_EVERY, lambda: self.around.spawn(self._follow()))

    def above(self) -> rows.Rows:
        note = f"the last {len(self._page.entries):,} entries" if self._page.start else ""
        return [rows.title(self._title, note), *self.gap]

    def hints(self) -> list[str]:
        return ["Esc closes", f"{self.around.keymap.label('details')} unfolds"]

    def press(self, event: events.Key) -> bool:
        if self.around.keymap.action(event.key) != "details":
            return super().press(event)
        self._transcript.toggle_details()
        return True

    def _show(self, page: ChildTranscript) -> None:
        self._page = page
        self._transcript.show(TranscriptPage(entries=page.entries), page.replay)

    async def _follow(self) -> None:
        if not self._transcript.at_rest:  # Showing a page would move the reader.
            return
        if not self._session.working:
            self._timer.stop()
        page = await self._session.query(ChildTranscriptQuery(self._session_id), ChildTranscript)
        if page != self._page and self._transcript.at_rest:
            self._show(page)
