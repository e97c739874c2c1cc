"""Returning to the system what sessions have used."""

import contextlib
import ctypes
import gc

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_SPARE_BYTES = 512 * 1024  # above the 256 KiB that asyncio takes for each read


def give_back() -> None:
    """A session is full of cycles, and a host at rest never allocates enough to collect them."""
    gc.collect()
    trim()


def trim() -> None:
    with contextlib.suppress(AttributeError):  # Only glibc has this, or needs it.
        (libc := ctypes.CDLL(None)).malloc_trim(0)
        # That spares the end of each thread's heap, whose allowance grows with the largest job.
        libc.mallopt(_M_TRIM_THRESHOLD, _SPARE_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _SPARE_BYTES)
