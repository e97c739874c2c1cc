"""What a repository of the user's tracks, and which of those files need no copy.

A file that is the same as a packed blob is borrowed: the store gets hard links to the packs, so
that it does not depend on what becomes of the repository.
"""

import os
import re
import shutil
from bisect import bisect_left
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from engine import paths
from engine.git import exclude_file, own_folder, stamp_of, top_of
from engine.snapshots import git

_ENTRY = re.compile(
    rb"100\d+ ([0-9a-f]{40}) 0\t([^\0]+)\0 +ctime: (\d+):(\d+)\s+mtime: (\d+):(\d+)\s+"
    rb"dev: \d+\s+ino: (\d+)\s"
)
_CONVERSIONS = (b"filter", b"working-tree-encoding", b"ident")
_SECOND = 1_000_000_000


def borrowed_dir(store: Path) -> Path:
    return store / "borrowed"


def pins_dropped_packs(store: Path) -> bool:
    """Whether the store is all that keeps some pack on the disk, as after `git gc`."""
    return any(pack.stat().st_nlink == 1 for pack in borrowed_dir(store).glob("objects/pack/*"))


def return_packs(store: Path) -> None:
    shutil.rmtree(borrowed_dir(store), ignore_errors=True)


def git_state(root: bytes) -> object:
    """Differs once the index or HEAD has been written. None outside a repository."""
    return (top := top_of(Path(os.fsdecode(root)))) and stamp_of(top)


class Repository:
    """As of first use. `within` is the part of the checkout that matters."""

    def __init__(self, top: bytes, within: bytes) -> None:
        self._top, self._skip = Path(os.fsdecode(top or b"/")), len(top) + 1
        self._own = own_folder(self._top)
        self._within = os.fsdecode(within[self._skip :]) or "."
        self._offers: dict[bytes, tuple[bytes, int, int, int, int]] | None = None

    def tracks(self, path: bytes) -> bool:
        return self._first_from(name := path[self._skip :]) == name

    def tracks_inside(self, folder: bytes) -> bool:
        """A submodule counts too."""
        prefix = folder[self._skip :] + b"/"
        return self._first_from(prefix).startswith(prefix) or self.tracks(folder)

    def lend(self, path: bytes, status: os.stat_result, store: Path) -> bytes | None:
        """The id of a blob in `store` that has exactly this file's bytes, if there is one."""
        if self._offers is None:
            self._offers = self._read_offers(store) if self._link_packs(store) else {}
        offer = self._offers.pop(path[self._skip :], None)
        found = (status.st_ctime_ns, status.st_mtime_ns, status.st_ino & 0xFFFFFFFF, status.st_size)
        return offer[0] if offer and offer[1:] == found else None

    @cached_property
    def _tracked(self) -> list[bytes]:
        return self._ask("ls-files", "-z", "--", self._within).split(b"\0")[:-1]

    def _first_from(self, name: bytes) -> bytes:
        at = bisect_left(self._tracked, name)
        return self._tracked[at] if at < len(self._tracked) else b""

    def _ask(self, *args: str, input: bytes = b"") -> bytes:
        return git.ask(self._own, *args, top=self._top, input=input) or b""

    def _link_packs(self, store: Path) -> bool:
        """Loose objects are left alone: reading the file itself is cheaper than linking to one."""
        borrowed, linked = borrowed_dir(store), False
        for pack in exclude_file(self._top).parents[1].glob("objects/pack/*.pack"):
            packs = paths.make_private(borrowed / "objects/pack")
            with suppress(OSError):  # another file system, or another user's repository
                for file in (pack, pack.with_suffix(".idx")):
                    with suppress(FileExistsError):
                        os.link(file, packs / file.name)
                linked = True
        if linked:
            paths.sync_path(packs)
            paths.make_private(borrowed / "refs")
            paths.write_private(borrowed / "HEAD", b"ref: refs/heads/none\n", sync=True)
        return linked

    def _read_offers(self, store: Path) -> dict[bytes, tuple[bytes, int, int, int, int]]:
        """Each blob with the status that its file had. The size is the blob's own, which rules out
        converted line ends, under whatever settings the file was checked out."""
        try:
            written = (self._own / "index").stat().st_mtime_ns
        except OSError:
            return {}
        attributes = self._ask("check-attr", "-az", "--stdin", input=b"\0".join(self._tracked))
        fields = attributes.split(b"\0")
        converted = {
            fields[at - 1] for at in range(1, len(fields), 3) if fields[at] in _CONVERSIONS
        }
        entries = _ENTRY.findall(self._ask("ls-files", "-sz", "--debug", "--", self._within))
        ids = b"".join(entry[0] + b"\n" for entry in entries)
        sizes = git.ask(
            borrowed_dir(store), "cat-file", "--buffer", "--batch-check=%(objectsize)", input=ids
        )
        offers = {}
        for entry, size in zip(entries, (sizes or b"").splitlines(), strict=False):
            oid, name, changed, changed_ns, modified, modified_ns, inode = entry
            mtime = int(modified) * _SECOND + int(modified_ns)
            # A file that is as new as the index may have changed again within one tick.
            if size.isdigit() and mtime < written and name not in converted:
                ctime = int(changed) * _SECOND + int(changed_ns)
                offers[name] = (bytes.fromhex(oid.decode()), ctime, mtime, int(inode), int(size))
        return offers
