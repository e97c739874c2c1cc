"""Returning to the system what sessions have used."""

import contextlib
import ctypes
import gc


def give_back() -> None:
    """A session is full of cycles, and a host at rest never allocates enough to collect them."""
    gc.collect()
    trim()


def trim() -> None:
    """Each thread's heap otherwise stays as large as the largest job that it has done."""
    with contextlib.suppress(AttributeError):  # Only glibc has this, or needs it.
        ctypes.CDLL(None).malloc_trim(0)
