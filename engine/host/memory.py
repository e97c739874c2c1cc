"""Returning what a parked or ended session used."""

import contextlib
import ctypes
import gc


def give_back() -> None:
    """A session is full of cycles, and a host at rest never allocates enough to collect them."""
    gc.collect()
    with contextlib.suppress(AttributeError):  # Only glibc has this, or needs it.
        ctypes.CDLL(None).malloc_trim(0)
