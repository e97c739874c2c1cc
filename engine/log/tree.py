"""Every branch that a log has taken, and what changed in files along the way."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from engine.log.replay import Lineage
from engine.log.snapshots.store import Change
from engine.log.state import State, apply, title_from
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, UserItem
from engine.protocol.views import Point

PREVIEW_CHARS = 2000


@dataclass
class Node:
    """`before` and `after` are the entries at which its turn had not begun, and had ended."""

    point: Point
    before: str | None
    after: str


@dataclass
class Tree:
    nodes: dict[str, Node] = field(default_factory=dict)
    last_rewind: tuple[str | None, e.Rewound] | None = None  # with the entry ahead of it
    _just_rewound: bool = False
    _order: dict[str | None, int] = field(default_factory=dict)
    _changes: dict[str, tuple[int, Change]] = field(default_factory=dict)

    @classmethod
    def read(cls, session_id: str) -> "Tree":
        tree, state = cls(), State()
        path: list[tuple[str, int]] = []  # prompts, each with its index in the transcript
        for number, (entry, place) in enumerate(Lineage(session_id).entries(), 1):
            tree._order[entry.id] = number
            tree._note(entry, state, path)
            apply(state, entry, place)
            while path and path[-1][1] >= len(state.history.transcript):
                path.pop()
        node = tree.nodes[path[-1][0]] if path else None
        while node:
            node.point = replace(node.point, current=True)
            node = tree.nodes.get(node.point.parent_id or "")
        return tree

    def changes_since(self, entry_id: str | None) -> list[Change]:
        since = self._order.get(entry_id, 0)
        return [change for number, change in self._changes.values() if number > since]

    def _note(self, entry: e.Entry, state: State, path: list[tuple[str, int]]) -> None:
        tip = self.nodes[path[-1][0]] if path else None
        match payload := entry.payload:
            case e.ItemAdded(item=UserItem(typed=True) as item):
                node_id = payload.copy_of if payload.copy_of in self.nodes else entry.id
                point = Point(
                    entry_id=node_id,
                    parent_id=tip.point.entry_id if tip else None,
                    text=item.text[:PREVIEW_CHARS],
                    ts_ms=entry.ts_ms,
                )
                self.nodes.setdefault(node_id, Node(point, state.leaf, entry.id))
                self._just_rewound = False
                path.append((node_id, len(state.history.transcript)))
            case e.ItemAdded(item=UserItem()) if self._just_rewound:
                pass  # A word about restored files is no part of the turn that changed them.
            case e.ItemAdded(copy_of=None) if tip:
                self._just_rewound = False
                tip.after = entry.id
                if isinstance(payload.item, AssistantItem) and payload.item.text:
                    tip.point = replace(tip.point, reply=title_from(payload.item.text))
            case e.FilesSaved(moment="before"):
                change = Change(payload.snapshot, None)
                self._changes[payload.change] = (self._order[entry.id], change)
            case e.FilesSaved() if payload.change in self._changes:
                number, change = self._changes[payload.change]
                self._changes[payload.change] = (number, Change(change.before, payload.snapshot))
            case e.Rewound():
                self.last_rewind, self._just_rewound = (state.leaf, payload), True
