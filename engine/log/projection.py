"""The history that the model sees, and the transcript that the user sees, kept in step."""

from array import array
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, field

from engine.log.tokens import item_tokens
from engine.protocol.entries import BranchMoved, Compacted
from engine.protocol.items import AssistantItem, Item, Todo, ToolUseBlock

if TYPE_CHECKING:
    Places = array[int]
else:
    Places = array  # which takes no subscript before Python 3.12


class Origin(NamedTuple):
    id: str  # the same for an item and its copies on other branches
    shown_before: int  # how much of the transcript stays if the history is cut here


class Projection(Struct):
    items: list[Item] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    # Where each shown entry is on disk. Compaction leaves it alone, and it holds no text.
    # As objects, these numbers would each keep a page of freed memory in use.
    transcript: Places = field(default_factory=partial(array, "q"))
    # The todo list as it was at the places where the model must be reminded of it.
    reminders: dict[int, tuple[Todo, ...]] = field(default_factory=dict)
    estimated_tokens: int = 0
    # What the server's latest count exceeded the estimate by; None until it has counted.
    token_offset: int | None = None
    epoch: int = 0  # rises whenever the history changes other than by growing

    @property
    def last(self) -> Item | None:
        return self.items[-1] if self.items else None

    @property
    def open_calls(self) -> list[ToolUseBlock]:
        return self.last.calls if isinstance(self.last, AssistantItem) else []

    def append(self, item: Item, origin_id: str) -> None:
        self.items.append(item)
        self.origins.append(Origin(origin_id, len(self.transcript)))
        self.estimated_tokens += item_tokens(item)

    def remind(self, todos: tuple[Todo, ...], at: int | None = None) -> None:
        self.reminders[len(self.items) if at is None else at] = todos

    def compact(self, change: Compacted, entry_id: str, todos: tuple[Todo, ...]) -> None:
        start = min(max(change.prefix_end, 0), len(self.items))
        end = min(max(change.kept_from, start), len(self.items))
        shown = self.shown_before(start)
        self.items[start:end] = change.digest
        self.origins[start:end] = [
            Origin(f"{entry_id}:{number}", shown) for number in range(len(change.digest))
        ]
        after = start + len(change.digest)
        self.reminders = {at - end + after: t for at, t in self.reminders.items() if at > end}
        self.remind(todos, after)
        self._rewritten()

    def cut(self, move: BranchMoved, todos: tuple[Todo, ...]) -> None:
        keep = min(max(move.keep_items, 0), len(self.items))
        shown = self.shown_before(keep) if move.keep_shown is None else max(move.keep_shown, 0)
        del self.transcript[shown:]
        self.items[keep:] = [each.item for each in move.restored]
        self.origins[keep:] = [Origin(each.copy_of, each.shown_before) for each in move.restored]
        self.reminders = {at: each for at, each in self.reminders.items() if at < keep}
        self.remind(todos)
        self._rewritten()

    def shown_before(self, index: int) -> int:
        inside = index < len(self.origins)
        return self.origins[index].shown_before if inside else len(self.transcript)

    def _rewritten(self) -> None:
        self.epoch += 1
        self.estimated_tokens = sum(map(item_tokens, self.items))
        self.token_offset = None
