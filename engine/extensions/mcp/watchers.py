"""A shared server belongs to the process, and whatever hosts its sessions may watch it start."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.extensions.mcp.lease import Lease

# Each is called when such a server's state, or the sessions that hold it, may have changed.
WATCHERS: list[Callable[["Lease"], None]] = []
