"""What Tiller has found out for the model, and how much of that the model has been told."""

from typing import TYPE_CHECKING, NamedTuple

from engine.log.state import State
from engine.protocol.items import UserItem
from engine.session.parts.git_status import GitStatus
from engine.tools.seen import Seen

if TYPE_CHECKING:
    from engine.extensions.lsp.finding import Search

FILE = "file:"  # begins the topic of a file's version


class Findings(NamedTuple):
    """Of one look. What is None was not looked at."""

    facts: dict[str, str] | None = None  # by name
    instructions: dict[str, str] | None = None  # by path
    nested: dict[str, str] | None = None  # those of subfolders; empty for a file that has gone
    edits: UserItem | None = None
    files: tuple[str, ...] | None = None  # their names, for a small model
    warnings: tuple[str, ...] = ()
    branch: str | None = None
    worktree: str | None = None
    notes: str | None = None
    language_servers: "Search | None" = None


class Briefing:
    def __init__(self, git: GitStatus) -> None:
        self.git = git
        self.facts: dict[str, str] = {}
        self.files: tuple[str, ...] = ()
        self.instructions: dict[str, str] | None = None  # until they have been read
        self.notes = ""
        self._nested: dict[str, str] = {}
        self._edits: list[UserItem] = []
        self._told: dict[str, str] = {}
        self._seen: dict[str, str] = {}
        self._folded: tuple[object, int] = None, 0

    def take(self, found: Findings) -> None:
        self.facts |= found.facts or {}
        self.facts |= {} if found.worktree is None else {"Worktree": found.worktree}
        self.notes = self.notes if found.notes is None else found.notes
        self.files = found.files or self.files
        self._nested |= found.nested or {}
        self._edits += [found.edits] if found.edits else []
        if found.instructions is not None:
            self.instructions = found.instructions

    def take_news(self) -> tuple[dict[str, str], list[UserItem]]:
        """Subfolders' instructions and the user's edits. They are not repeated after a summary."""
        news, self._nested, self._edits = (self._nested, self._edits), {}, []
        return news

    def told(self, state: State) -> dict[str, str]:
        """A digest for each topic. It is worked out from the history that the model is sent, so
        it outlasts a restart, and a rewind or a summary takes it away."""
        self._fold(state)
        return self._told

    def seen(self, state: State) -> dict[str, str]:
        """The version that the model knows of each file, the latest file last."""
        self._fold(state)
        return self._seen

    def _fold(self, state: State) -> None:
        """A step costs only its new items."""
        history, (basis, count) = state.history, self._folded
        if basis != (history.epoch, state.system):
            self._told, self._seen = dict(state.system.told if state.system else {}), {}
            count = 0
        for item in history.items[count:]:
            told = (isinstance(item, UserItem) and item.told) or {}
            versions = {record.path: record.digest for record in Seen([item]).records()}
            for topic, digest in told.items():
                if topic.startswith(FILE):
                    versions[topic.removeprefix(FILE)] = digest
                else:
                    self._told[topic] = digest
            for name, digest in versions.items():
                self._seen.pop(name, None)
                self._seen[name] = digest
        self._folded = (history.epoch, state.system), len(history.items)
