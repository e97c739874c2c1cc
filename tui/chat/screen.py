"""What the controller needs of a screen, beyond what commands need."""

from collections.abc import Callable, Sequence
from typing import Protocol

from engine.protocol.events import Event
from engine.protocol.views import PromptRequest
from tui.commands.frontend import Level

Answered = Callable[[str | None], None]
Withdraw = Callable[[], None]


class ChatView(Protocol):
    def show(self, event: Event) -> None:
        """Draw an event. The session's state has taken it in already."""

    def notice(self, text: str, level: Level) -> None:
        """Show news from the session that is not in its log."""

    def hint(self, text: str) -> None:
        """Say why what was just entered did nothing."""

    def show_others(self, news: Sequence[str]) -> None:
        """Another session has changed what it does. `news` is for a user who should hear of it."""

    def entered(self, written: str, *, slash: bool) -> None:
        """Acknowledge what was entered. A slash command never reaches the transcript."""

    def ask(self, request: PromptRequest, answered: Answered) -> Withdraw:
        """Put one of the session's prompts. The answer is None if the user backs out."""

    def restore_draft(self, stored: str) -> None:
        """Take up the session's draft, keeping what has been typed."""

    def save_draft(self, *, leaving: bool) -> None: ...
