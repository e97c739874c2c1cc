"""Harmless remarks on the set-up are made once. `tiller doctor` repeats them."""

import os
import zlib
from collections.abc import Iterable

from engine import paths


def unsaid(remarks: Iterable[str]) -> list[str]:
    """Those that no session has made. From now on they count as made. Blocking."""
    folder, new = paths.cache_dir() / "remarks", []
    for remark in remarks:
        try:
            paths.make_private(folder)
            (folder / f"{zlib.crc32(os.fsencode(remark)):08x}").touch(0o600, exist_ok=False)
        except FileExistsError:
            continue
        except OSError:
            pass
        new.append(remark)
    return new
