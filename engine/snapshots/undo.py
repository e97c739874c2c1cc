"""What undoing some changes means for one path."""

from dataclasses import dataclass

from engine.snapshots.versions import Version, same

EDITED = "edited by you"
NOT_KEPT = "too large, ignored or unreadable, so not kept"


@dataclass(slots=True)
class Undo:
    target: Version | None
    now: Version | None  # as the last change left it, and in the end as it is
    doubt: str | None = None  # why the user must be asked first
    obstacle: str | None = None  # why it stays, whatever they say
    source: bytes | None = None  # where the target is now, if it was moved
    moved: bool = False  # what is here now is another path's source

    def found(self, version: Version | None) -> None:
        if not same(version, self.now):
            self.doubt = EDITED
        self.become(version)

    def become(self, version: Version | None) -> None:
        self.now = version
        if same(version, self.target):
            self.doubt = self.obstacle = None
