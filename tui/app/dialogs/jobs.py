"""`/jobs`: the jobs with their ports, and the output of one as it comes."""

import asyncio

from textual import events
from textual.content import Content
from textual.geometry import Size

from engine.errors import TillerError
from engine.protocol.queries import JobsQuery
from engine.protocol.views import JobRow
from engine.text import status_in_words
from themes.schema import Theme
from tui.app.dialogs import rows
from tui.app.dialogs.base import Dialog, DialogContext
from tui.commands import wording
from tui.commands.client import SessionClient
from tui.commands.jobs import ports
from tui.plaintext import one_line
from tui.render.pane import Pane
from tui.render.scrollbar import Scrollbar
from tui.render.viewport import Viewport
from tui.render.views import CodeBlock

_FOLLOW_EVERY = 0.5  # seconds, while the panel is open and a job runs
_LIST_ROWS = 5


class _Output(Pane):
    """It shows the end, and stands still while the reader has scrolled back."""

    def __init__(self, theme: Theme) -> None:
        super().__init__([CodeBlock("")], theme, "-well")
        self._text = ""

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return viewport.height

    def show(self, text: str) -> None:
        if text != self._text and self._viewport.top is None:
            self._text, self._viewport = text, Viewport([CodeBlock(text)])
            self._bar = Scrollbar(self._viewport)
            self._paint()


class JobsPanel(Dialog):
    scroll_hint = "PgUp scrolls"

    def __init__(
        self, around: DialogContext, session: SessionClient, jobs: list[JobRow], first: int | None
    ) -> None:
        """It begins at the job `first`, or else at the latest that runs."""
        super().__init__(around)
        self.body = self._output = _Output(around.theme())
        self._session, self._jobs, self._cursor = session, jobs, rows.Cursor()
        self._select(first or max(jobs, key=lambda job: (job.running, job.id)).id)
        self._problem = ""
        self._following: asyncio.Task[object] | None = None

    @property
    def _chosen(self) -> JobRow:
        return self._jobs[self._cursor.index]

    @property
    def scrolled_past(self) -> int:
        return self._cursor.top

    def on_mount(self) -> None:
        self._follow_anew()

    def on_unmount(self) -> None:
        if self._following:
            self._following.cancel()

    def above(self) -> rows.Rows:
        height = min(_LIST_ROWS, max(self.room // 4, 1))
        shown = self._cursor.window(len(self._jobs), height)
        running = sum(job.running for job in self._jobs)
        title = rows.title("Jobs", f"{running} of {len(self._jobs)} running")
        return [title, *map(self._row, shown), *self.gap]

    def below(self) -> rows.Rows:
        return rows.paragraph(self._problem, self.columns, "$error")

    def hints(self) -> list[str]:
        choosing = ["↑↓ choose"] * (len(self._jobs) > 1)
        return ["Esc closes", *choosing, *["Ctrl+X stops it"] * self._chosen.running]

    def press(self, event: events.Key) -> bool:
        self._problem = ""
        if self._cursor.move(event.key, len(self._jobs)):
            self.choose(self._cursor.index)
        elif event.key == "ctrl+x":  # not a letter, which may be the start of the next prompt
            self.around.spawn(self._stop(self._chosen))
        else:
            if event.key == "enter" or event.is_printable:
                self.close(None)
            return event.key in ("enter", "q")
        return True

    def choose(self, index: int) -> None:
        self._cursor.index = index
        self._output.to_bottom()
        self._follow_anew()

    def _row(self, index: int) -> Content:
        job = self._jobs[index]
        failed = job.state.startswith("exited") and job.state != "exited(0)"
        colour = "$success" if job.running else "$error" if failed else "$muted"
        state = "" if job.state == "active" else status_in_words(job.state)
        facts = Content(f"  {wording.facts(ports(job), state, wording.duration(job.seconds))}")
        lead = Content.assemble(("● " if job.running else "○ ", colour), f"{job.id} ")
        room = max(self.columns - 2 - lead.cell_length - facts.cell_length, 12)
        command = Content(one_line(job.command)).truncate(room, ellipsis=True, pad=True)
        text = lead + command + facts.stylize("$muted")
        return self._cursor.row(index, text, self.columns, lit=self.armed)

    def _select(self, number: int) -> None:
        self._cursor.index = next((at for at, job in enumerate(self._jobs) if job.id == number), 0)

    def _follow_anew(self) -> None:
        if self._following:
            self._following.cancel()
        self._following = self.around.spawn(self._follow())

    async def _follow(self) -> None:
        while jobs := await self._session.query(JobsQuery(number := self._chosen.id), list[JobRow]):
            self._jobs = jobs
            self._select(number)
            empty = "No output yet." if self._chosen.running else "No output."
            self._output.show(self._chosen.output or empty)
            self.draw()
            await asyncio.sleep(_FOLLOW_EVERY)
            while not (self._session.conversation.jobs or any(job.running for job in jobs)):
                await asyncio.sleep(_FOLLOW_EVERY)
        self.close(None)

    async def _stop(self, job: JobRow) -> None:
        try:
            await self._session.run("jobs", f"stop {job.id}")
        except TillerError as error:
            self._problem = str(error)
            self.draw()
