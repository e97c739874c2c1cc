"""The event loop holds its tasks only weakly, so whoever starts one must keep it."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def track(among: set[asyncio.Task[T]], work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task, which is in the set until it ends."""
    among.add(task := asyncio.create_task(work))
    task.add_done_callback(among.discard)
    return task
