"""Reasoning that a server leaves in the text, between tags."""

from engine.providers.draft import Draft

_TAGS = ("<think>", "<thinking>", "<thought>")


class InlineThinking:
    """Only a tag that opens the reply counts: later, it is something that the model says."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._held = ""  # what may yet turn out to be a tag
        self._closing = ""
        self._thought = self._answering = False

    def write(self, piece: str) -> None:
        if self._answering:
            self._draft.write(self._draft.current("text"), piece)
            return
        self._held += piece
        if self._closing:
            self._think()
            return
        start = self._held.lstrip()
        if tag := next((tag for tag in _TAGS if start.startswith(tag)), None):
            self._held, self._closing, self._thought = start[len(tag) :], f"</{tag[1:]}", True
            self._think()
        elif not any(tag.startswith(start) for tag in _TAGS):
            self._answering = True
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, ""
        if held := held.lstrip() if self._thought and not self._closing else held:
            self._draft.write(self._draft.current("thinking" if self._closing else "text"), held)

    def _think(self) -> None:
        thought, closed, rest = self._held.partition(self._closing)
        if (
            not closed
            and (at := thought.rfind("<")) >= 0
            and self._closing.startswith(thought[at:])
        ):
            thought, rest = thought[:at], thought[at:]
        self._held = thought
        self.flush()
        if closed:
            self._closing = ""
            self.write(rest)
        else:
            self._held = rest
