"""Every branch that a log has taken, and what changed in files along the way."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from engine.log.replay import Lineage
from engine.log.state import State, apply, title_from
from engine.log.store import SessionLog
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, UserItem
from engine.protocol.views import Point

PREVIEW_CHARS = 2000

Change = tuple[str, str | None]  # the snapshots that the log names before and after it


def changes_from(entries: Iterable[e.FilesSaved]) -> list[Change]:
    changes: dict[str, Change] = {}
    for saved in entries:
        _add_change(changes, saved)
    return list(changes.values())


def _add_change(changes: dict[str, Change], saved: e.FilesSaved) -> None:
    if saved.moment == "before":
        changes[saved.change] = (saved.snapshot, None)
    elif saved.change in changes:
        changes[saved.change] = (changes[saved.change][0], saved.snapshot)


class Spot(NamedTuple):
    """Just after an entry, or else at the very start."""

    entry_id: str | None = None
    changes: int = 0  # how many had been made to files by then


@dataclass(slots=True)
class Node:
    """`before` and `after` are where its turn had not begun, and had ended."""

    point: Point
    place: int  # of the prompt, on disk
    before: Spot
    after: Spot


# The branch's prompts, each with its index in the transcript. None stands for some with no node.
_Path = list[tuple[Node | None, int]]


def latest_prompts(log: SessionLog, places: Sequence[int], count: int) -> set[str]:
    """Their ids as a tree has them. Only the end of the transcript is read."""
    found: set[str] = set()
    for place in takewhile(lambda _: len(found) < count, reversed(places)):
        match log.read([place]):
            case [e.Entry(id=id, payload=e.ItemAdded(UserItem(typed=True), copy_of=original))]:
                found.add(original or id)
    return found


@dataclass
class Tree:
    """It holds something for each prompt and each change, but nothing for other entries."""

    nodes: dict[str, Node] = field(default_factory=dict)
    last_rewind: tuple[Spot, e.Rewound] | None = None  # with where it was made
    marked: Spot = field(default_factory=Spot)
    leaf: str | None = None
    only: Collection[str] | None = None  # the prompts that get a node, if not all do
    all_changes: bool = True  # or only those since the first node, or the last rewind
    _just_rewound: bool = False
    _changes: dict[str, Change] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        session_id: str,
        only: Collection[str] | None = None,
        mark: str | None = None,
        *,
        all_changes: bool = True,
    ) -> "Tree":
        """`mark` is the id of any entry, and is found as `marked`."""
        tree, state = cls(only=only, all_changes=all_changes or bool(mark)), State()
        path: _Path = []
        for entry, place in Lineage(session_id).entries():
            tree._note(entry, place, state, path)
            apply(state, entry, place)
            if entry.id == mark:
                tree.marked = tree._spot(mark)
            while path and path[-1][1] >= len(state.history.transcript):
                path.pop()
        tree.leaf = state.leaf
        node = path[-1][0] if path else None
        while node:
            node.point = replace(node.point, current=True)
            node = tree.nodes.get(node.point.parent_id or "")
        return tree

    def changes_since(self, spot: Spot) -> list[Change]:
        return list(self._changes.values())[spot.changes :]

    def _spot(self, entry_id: str | None) -> Spot:
        return Spot(entry_id, len(self._changes))

    def _note(self, entry: e.Entry, place: int, state: State, path: _Path) -> None:
        tip = path[-1][0] if path else None
        match payload := entry.payload:
            case e.ItemAdded(item=UserItem(typed=True) as item):
                self._just_rewound = False
                node_id, index = payload.copy_of or entry.id, len(state.history.transcript)
                if self.only is not None and node_id not in self.only:
                    if tip:
                        path.append((None, index))
                    return
                point = Point(
                    entry_id=node_id,
                    parent_id=tip.point.entry_id if tip else None,
                    text=item.text[:PREVIEW_CHARS],
                    ts_ms=entry.ts_ms,
                )
                node = Node(point, place, self._spot(state.leaf), self._spot(entry.id))
                path.append((self.nodes.setdefault(node_id, node), index))
            case e.ItemAdded(item=UserItem()) if self._just_rewound:
                pass  # A word about restored files is no part of the turn that changed them.
            case e.ItemAdded(copy_of=None):
                self._just_rewound = False
                if not tip:
                    return
                tip.after = self._spot(entry.id)
                if isinstance(payload.item, AssistantItem) and payload.item.text:
                    tip.point = replace(tip.point, reply=title_from(payload.item.text))
            case e.FilesSaved() if self.all_changes or self.nodes or self.last_rewind:
                _add_change(self._changes, payload)
            case e.Rewound():
                if not (self.all_changes or self.nodes):
                    self._changes.clear()
                self.last_rewind, self._just_rewound = (self._spot(state.leaf), payload), True
