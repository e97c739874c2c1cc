"""Shows any Menu: a short numbered list, or a long one that narrows as the user types."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from rich.cells import cell_len
from textual import events
from textual.content import Content

from engine.errors import TillerError
from tui.app.dialogs import rows
from tui.app.dialogs.base import Dialog, DialogContext
from tui.commands.menus import Choice, Menu, Preview, matching
from tui.composer.buffer import Buffer
from tui.plaintext import one_line, printable

_LIST_ROWS = 10
_PREVIEW_ROWS = 10
_LIVE_EVERY = 1  # seconds
_SETTLE = 0.05  # seconds; a held arrow key or fast typing starts no work for each step


class Picker(Dialog):
    def __init__(self, around: DialogContext, menu: Menu) -> None:
        super().__init__(around, Preview(menu.details) if menu.preview or menu.details else None)
        self.unprompted = menu.unprompted
        self._menu = menu
        self._query = Buffer()
        self.buffer = self._query if menu.searchable else None
        self._cursor = rows.Cursor()
        self._choices: Sequence[Choice] = ()
        self._shown: list[Choice] = []
        self._found: Sequence[Choice] = ()  # by `search`, for the text as it is
        self._loading = menu.load is not None
        self._enter_waits = False
        self._deleting: Choice | None = None
        self._deleted: set[str] = set()  # a load that began earlier still has them
        self._previewed: tuple[str, str] | None = None
        self._problem = ""
        self._jobs: dict[str, asyncio.Task[object]] = {}
        self._set_choices(menu.choices)

    def on_mount(self) -> None:
        if load := self._menu.load:
            self._start("load", lambda: self._load(load), delay=0)
        self._refresh_preview()

    def on_unmount(self) -> None:
        for job in self._jobs.values():
            job.cancel()

    @property
    def _chosen(self) -> Choice | None:
        return self._shown[self._cursor.index] if self._shown else None

    @property
    def _excerpt(self) -> str:
        chosen = self._chosen and self._chosen.value
        return next((each.excerpt for each in self._found if each.value == chosen), "")

    @property
    def scrolled_past(self) -> int:
        return self._cursor.top

    def body_height(self, needed: int, free: int) -> int:
        """The same for every preview, so that the list stays put. A short screen has none."""
        if self._menu.details:
            return super().body_height(needed, free)
        return max(min(free, _PREVIEW_ROWS), 1) if self.gap else 0

    def above(self) -> rows.Rows:
        menu, count = self._menu, len(self._shown)
        place = f"{self._cursor.index + 1} of {count:,}" if menu.searchable and count else ""
        head = [rows.title(menu.title, place)]
        if self.gap or not menu.searchable:
            head += rows.paragraph(menu.intro, self.columns)[: max(self.room // 2 - 1, 1)]
        head += self.gap
        if menu.searchable:
            head.append(rows.entry(self._query, menu.placeholder, self.columns))
        free = self.room - len(head) - 1 - 3 * len(self.gap)
        if self.body and self.gap:
            rule = Content.styled("─" * self.columns, "$border")
            return [*head, *self._list(max(free - 2 if menu.details else free // 2, 1)), rule]
        return head + self._list(max(free, 1))

    def _list(self, room: int) -> rows.Rows:
        height = min(room, _LIST_ROWS, max(len(self._choices), len(self._shown), 1))
        window = self._cursor.window(len(self._shown), height)
        labels = {index: self._label(index) for index in window}
        details = {index: one_line(self._shown[index].detail) for index in window}
        widest = max((label.cell_length for label in labels.values()), default=0)
        spare = self.columns - 4 - max(map(cell_len, details.values()), default=0)
        column = min(widest, max(spare, self.columns * 2 // 3))
        lines = []
        for index, label in labels.items():
            if details[index] and self.columns - column > 12:
                label = label.truncate(column, ellipsis=True, pad=True)
                label += Content.styled(f"  {details[index]}", "$muted")
            lines.append(self._cursor.row(index, label, self.columns, lit=self.armed))
        if not lines:
            lines = [
                Content.styled(f"  {'Loading…' if self._loading else self._menu.empty}", "$muted")
            ]
        return lines + [Content()] * (height - len(lines))

    def _label(self, index: int) -> Content:
        choice = self._shown[index]
        key = index + 1 if index < 9 else " "  # Typing 10 would choose the first.
        return Content.assemble(
            ("" if self._menu.searchable else f"{key} ", "$accent"),
            printable(choice.label[:300]).replace("\n", " "),
            (" ✓" if choice.current else "", "$success"),
        )

    def below(self) -> rows.Rows:
        if self._deleting:
            question = f"Delete “{one_line(self._deleting.label, 40)}” for good?"
            return rows.paragraph(question, self.columns, "bold $warning")
        return rows.paragraph(self._problem, self.columns, "$error")

    def hints(self) -> list[str]:
        if self._deleting:
            return ["y deletes", "any other key keeps it"]
        return ["Enter chooses", "Esc closes", *(["Ctrl+D deletes"] if self._menu.delete else [])]

    def press(self, event: events.Key) -> bool:
        key, menu, count = event.key, self._menu, len(self._shown)
        self._problem = ""
        if (doomed := self._deleting) and (delete := menu.delete):
            self._deleting = None
            if key == "y":
                self._start(f"delete {doomed.value}", lambda: self._delete(delete, doomed), delay=0)
        elif key == "enter":
            self._enter_waits = self._loading and not self._shown
            self.choose(self._cursor.index)
        elif key == "ctrl+d" and menu.delete:
            self._deleting = self._chosen
        elif key in ("pageup", "pagedown"):
            step = _LIST_ROWS if key == "pagedown" else -_LIST_ROWS
            self._cursor.index = max(0, min(self._cursor.index + step, count - 1))
        elif not menu.searchable and key.isdecimal() and 0 < int(key) <= count:
            self.choose(int(key) - 1)
        elif not (self._cursor.move(key, count) or self.edit(event)):
            return False
        self._refresh_preview()
        return True

    def choose(self, index: int) -> None:
        if self._shown:
            self.close(self._shown[index].value)

    def edited(self) -> None:
        self._found = ()
        self._narrow()
        self._refresh_preview()

    def _set_choices(self, choices: Sequence[Choice]) -> None:
        self._choices = [choice for choice in choices if choice.value not in self._deleted]
        self._narrow()
        for index, choice in enumerate(() if self._query.text else self._choices):
            if choice.value == self._menu.start or (choice.current and not self._menu.start):
                self._cursor.index = index

    def _narrow(self) -> None:
        query, menu = self._query.text.strip(), self._menu
        self._shown = matching(self._choices, query) if query else list(self._choices)
        self._cursor.index = 0
        if menu.free_text and (typed := menu.free_text(query)):
            self._extend([typed])
        self._extend(self._found)
        if query and (search := menu.search):
            self._start("search", lambda: self._search(search, query))

    def _extend(self, choices: Sequence[Choice]) -> None:
        known = {choice.value for choice in self._shown} | self._deleted
        self._shown += [choice for choice in choices if choice.value not in known]

    def _refresh_preview(self) -> None:
        chosen = (self._chosen.value, self._excerpt) if self._chosen else None
        if self._menu.preview and self.is_attached and chosen != self._previewed:
            self._previewed = chosen
            self._start("preview", self._preview)

    def _start(self, name: str, job: Callable[[], Awaitable[None]], delay: float = _SETTLE) -> None:
        """Run a job in place of the last one with its name."""

        async def run() -> None:
            await asyncio.sleep(delay)
            try:
                await job()
            except TillerError as error:
                self._problem = str(error)
            self._refresh_preview()
            self.draw()

        if name in self._jobs:
            self._jobs[name].cancel()
        self._jobs[name] = self.around.spawn(run())

    async def _load(self, load: Callable[[], Awaitable[Sequence[Choice]]]) -> None:
        try:
            if glance := self._menu.glance:
                self._set_choices(await glance())
                self._refresh_preview()
                self.draw()
                await asyncio.sleep(_SETTLE)  # The frame goes out before `load` competes with it.
            choices = await load()
            if glance and not self._enter_waits:
                self._update_choices(choices)
            else:  # No row has been picked out yet, so the cursor goes to the best match.
                self._set_choices(choices)
        finally:
            self._loading = False
        if self._enter_waits:
            self.choose(self._cursor.index)
        while self._menu.live:
            self.draw()
            await asyncio.sleep(_LIVE_EVERY)
            # Rows keep their places, so that the list does not shuffle while it is read.
            places = {choice.value: index for index, choice in enumerate(self._choices)}
            fresh = await load()
            self._update_choices(sorted(fresh, key=lambda row: places.get(row.value, len(places))))

    def _update_choices(self, choices: Sequence[Choice]) -> None:
        """The cursor stays on its row, or Enter could take one that has just moved under it."""
        chosen = self._chosen and self._chosen.value
        self._set_choices(choices)
        for index, choice in enumerate(self._shown):
            if choice.value == chosen:
                self._cursor.index = index

    async def _search(
        self, search: Callable[[str], Awaitable[Sequence[Choice]]], query: str
    ) -> None:
        found = await search(query)
        if query == self._query.text.strip():
            self._found = found
            self._extend(found)

    async def _delete(self, delete: Callable[[str], Awaitable[None]], choice: Choice) -> None:
        await delete(choice.value)
        self._deleted.add(choice.value)
        self._set_choices(self._choices)

    async def _preview(self) -> None:
        if self.display and (preview := self._menu.preview):
            shown = await preview(self._chosen.value) if self._chosen else Preview("")
            if excerpt := self._excerpt:
                shown = shown._replace(text=f"Found: {excerpt}\n\n{shown.text}")
            self.replace_body(shown)
