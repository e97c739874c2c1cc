"""Giving memory back in a long chat.

A closed dialog is a cycle that holds all it drew. It has outlived Python's frequent collections,
and a full one comes only after hundreds of turns. The C library, too, keeps pages that were freed.
"""

import gc

TURNS = 50  # between two tidyings, each of which takes some tens of milliseconds


def tidy() -> None:
    import ctypes

    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
        trim(0)
