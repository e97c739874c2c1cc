"""A session's standing sandboxes: one for each layout in use, made anew when the files change."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from engine.tools.sandbox import sockets
from engine.tools.sandbox.layout import Grant, Layout, Plan, plan
from engine.tools.sandbox.network import PrivateNetwork
from engine.tools.sandbox.spawner import Spawner
from engine.tools.workspace import Workspace

_MOST_PLANS = 6


class Spawners:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._plans: dict[Grant, tuple[object, Plan]] = {}  # with what each was made from
        self._standing: dict[Layout, Spawner] = {}
        self._network: PrivateNetwork | None = None

    @property
    def offline(self) -> Spawner | None:
        """One that is in the session's own network."""
        standing = self._standing.copy().items()
        return next((each for layout, each in standing if not layout.network and each.alive), None)

    def ready(self, grant: Grant, folders: Sequence[Path]) -> tuple[Plan, Spawner]:
        """`folders` may be written, besides the workspace. Blocking."""
        with self._lock:
            planned = self._plan(grant, folders)
            spawner = self._standing.get(layout := planned.layout)
            if not (spawner and spawner.is_current()):
                if not (layout.network or self._network):
                    self._network = PrivateNetwork()
                self._close(layout)
                spawner = Spawner(layout, None if layout.network else self._network)
                self._standing[layout] = spawner
                self._close(*self._standing.keys() - {p.layout for _, p in self._plans.values()})
            return planned, spawner

    def copy_of_network(self) -> list[int]:
        return [os.dup(each) for each in self._network.descriptors] if self._network else []

    def join_network(self, descriptors: list[int]) -> None:
        """Before the first sandbox is made."""
        self._network = PrivateNetwork(descriptors) if descriptors else None

    def dismiss(self) -> None:
        """Frees their memory. The network stays. Blocking."""
        with self._lock:
            self._close(*self._standing)
            self._plans.clear()

    def close(self) -> None:
        self.dismiss()
        if self._network:
            self._network.close()
            self._network = None

    def _plan(self, grant: Grant, folders: Sequence[Path]) -> Plan:
        covered = sockets.to_cover(self._workspace.environ) if grant.strict else frozenset()
        inputs, known = (folders, covered), self._plans.pop(grant, None)
        if not known or known[0] != inputs or known[1].looks.stale():
            known = inputs, plan(self._workspace, folders, grant, covered)
        self._plans[grant] = known
        if len(self._plans) > _MOST_PLANS:
            del self._plans[next(iter(self._plans))]
        return known[1]

    def _close(self, *layouts: Layout) -> None:
        for layout in layouts:
            if spawner := self._standing.pop(layout, None):
                spawner.close()
