"""The other side of `worker_process.py`."""

import os
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

import msgspec

from engine.errors import TillerError
from engine.providers.local.messages import Failure, Message

Job = TypeVar("Job")
Send = Callable[[Message], None]


def run(job_type: type[Job], work: Callable[[Job, Send], None]) -> None:
    """Do the job that arrives on stdin, and end as soon as the parent does."""
    # Whatever a library prints goes to the log, so it cannot pass for a message.
    channel = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)

    def send(message: Message) -> None:
        channel.write(msgspec.json.encode(message) + b"\n")

    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=job_type)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        work(job, send)
    except TillerError as error:
        send(Failure(str(error)))


def _exit_with_parent() -> None:
    # The kernel closes the pipe however the parent ends, kill -9 included.
    os.read(0, 1)
    os._exit(0)
