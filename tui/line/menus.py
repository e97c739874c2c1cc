"""Menus as numbered lists."""

import re
from collections.abc import Sequence

from engine.errors import TillerError
from tui.commands.menus import Choice, Menu, matching
from tui.line.console import Console
from tui.plaintext import one_line

_PAGE = 20
_ON_A_ROW = re.compile(r"(?:(show|delete)\s+)?([0-9]{1,6})")


def numbered(labels: Sequence[str], first: int = 1) -> str:
    return "\n".join(f"  {number}. {label}" for number, label in enumerate(labels, first))


class LinePicker:
    def __init__(self, console: Console, menu: Menu) -> None:
        self._console = console
        self._menu = menu
        self._all = self._rows = list(menu.choices)
        self._top = 0

    async def pick(self) -> str | None:
        menu, console = self._menu, self._console
        console.write("\n".join(filter(None, (f"\n{menu.title}", menu.intro))))
        if details := menu.details.splitlines():
            console.write("\n".join(details[:_PAGE]))
        if len(details) > _PAGE:
            console.write(f"Type all to see all {len(details):,} lines.")
        if menu.load:
            self._all = self._rows = [*menu.choices, *await menu.load()]
        start = next((at for at, row in enumerate(self._rows) if row.value == menu.start), 0)
        self._top = max(0, start - _PAGE + 1)
        self._list()
        if not (self._rows or menu.free_text):
            return None
        console.write(self._hint())
        while line := (await console.read("Choice: ", unprompted=menu.unprompted) or "").strip():
            try:
                if choice := await self._follow(line):
                    return choice.value
            except TillerError as error:
                console.write(str(error))
        return None

    async def _follow(self, line: str) -> Choice | None:
        menu = self._menu
        if (match := _ON_A_ROW.fullmatch(line.lower())) and 0 < int(match[2]) <= len(self._rows):
            return await self._act(match[1], self._rows[int(match[2]) - 1])
        if named := next((row for row in self._rows if row.label.lower() == line.lower()), None):
            return named
        if line.lower() == "all" and menu.details:
            self._console.write(menu.details)
        elif line.lower() == "more":
            self._top = self._top + _PAGE if self._top + _PAGE < len(self._rows) else 0
        elif menu.searchable:
            typed = menu.free_text and menu.free_text(line)
            found = [*matching(self._all, line), *(await menu.search(line) if menu.search else ())]
            found += [typed] if typed else []
            self._rows, self._top = list({row.value: row for row in found}.values()), 0
        else:
            raise TillerError(f"Type a number from 1 to {len(self._rows)}, or nothing to cancel.")
        self._list()
        return None

    async def _act(self, verb: str | None, row: Choice) -> Choice | None:
        menu = self._menu
        if verb is None:
            return row
        if verb == "show" and menu.preview:
            self._console.write((await menu.preview(row.value)).text)
        elif verb == "delete" and menu.delete:
            sure = await self._console.read(f"Delete {one_line(row.label, 40)}? (y/n): ")
            if (sure or "").strip().lower() in ("y", "yes"):
                await menu.delete(row.value)
                self._all = self._rows = [each for each in self._all if each.value != row.value]
                self._top = 0
                self._list()
        else:
            raise TillerError(self._hint())
        return None

    def _list(self) -> None:
        page = self._rows[self._top : self._top + _PAGE]
        self._console.write(numbered([*map(_describe, page)], self._top + 1) or self._menu.empty)
        if len(page) < len(self._rows):
            self._console.write(f"Type more for the rest of the {len(self._rows):,}.")

    def _hint(self) -> str:
        ways = {
            "a number": True,
            "words to search": self._menu.searchable,
            "show N": self._menu.preview,
            "delete N": self._menu.delete,
        }
        return f"Type {', '.join(way for way in ways if ways[way])}, or nothing to cancel."


def _describe(choice: Choice) -> str:
    notes = "; ".join(filter(None, (one_line(choice.detail), "current" * choice.current)))
    found = choice.excerpt and f"\n     Found: {one_line(choice.excerpt)}"
    return one_line(choice.label) + (f" ({notes})" if notes else "") + found
