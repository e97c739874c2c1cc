"""Records that name their parents, where branches share a file."""

from engine.imports.records import Line


class Tree:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._first_children: dict[str, int] = {}
        self._nodes: list[tuple[str, str, Line]] = []

    def add(self, id: str, parent: str, line: Line) -> bool:
        """False for a record that was written again."""
        if id in self._numbers:
            return False
        self._numbers[id] = len(self._nodes)
        self._first_children.setdefault(parent, len(self._nodes))
        self._nodes.append((id, parent, line))
        return True

    def branch(self, leaf: str = "") -> list[tuple[str, Line]]:
        """From the root to the leaf, or to the last record.

        Damage must not cost all that came before it. So a lost parent is stood in for by the record
        above its first child.
        """
        seen: dict[int, None] = {}
        at = self._numbers.get(leaf, len(self._nodes) - 1)
        while at >= 0:
            seen[at] = None
            if not (parent := self._nodes[at][1]):
                break
            at = self._numbers.get(parent, self._first_children[parent] - 1)
            while at in seen:
                at -= 1
        return [(self._nodes[at][0], self._nodes[at][2]) for at in reversed(seen)]
