"""What keys do at the prompt, whichever of the draft, a search or the queue has them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from engine.prompt import mentions
from engine.prompt.history import History
from engine.prompt.marks import plain
from engine.protocol.commands import DropQueued, EditQueued, SteerNow
from engine.protocol.items import Attachment
from engine.protocol.views import Catalog
from tui.commands.reading import SendPreview, preview
from tui.completion import Completion
from tui.composer.editor import Editor
from tui.composer.popup import Popup
from tui.composer.queue import QueuePanel
from tui.composer.readline import edit
from tui.composer.recall import Recall, search
from tui.composer.suggest import Suggestions
from tui.drafts import Draft, merged

if TYPE_CHECKING:
    from tui.composer.vim.modes import Vim

_STEPS = {"up": -1, "down": 1}


class Prompt:
    def __init__(
        self,
        complete_command: Callable[[str], Sequence[Completion]],
        *,
        submit: Callable[[str, bool], None],
        request: Callable[[EditQueued | DropQueued | SteerNow], object],
        on_change: Callable[[], None],
        vim: bool = False,
    ) -> None:
        self.vim = _vim() if vim else None
        self.busy = self.looping = False
        self.catalog = Catalog()
        self.draft = Editor()
        self.search: Editor | None = None  # the query, while the history is being searched
        self.queue = QueuePanel(request, self._files_in)
        self.suggestions = Suggestions(self.draft.buffer, complete_command, on_change)
        self.history = History()
        self.recall = Recall(
            self.history, lambda: self.draft.buffer.expanded, self.draft.buffer.reset
        )
        self._found = Popup()
        self._submit, self._request = submit, request

    @property
    def editor(self) -> Editor:
        """The one that typing goes to."""
        return self.search or self.queue.editor or self.draft

    @property
    def popup(self) -> Popup:
        return self._found if self.search else self.suggestions.popup

    @property
    def preview(self) -> SendPreview:
        """Of the draft, or of the queued message that is being edited."""
        editor = self.queue.editor or self.draft
        folder = self.suggestions.files.root
        return preview(editor.buffer.outline, folder, self.catalog, commands=editor is self.draft)

    @property
    def unsent(self) -> str:
        """What a crash must not lose: an unsaved edit of a queued message, and the draft."""
        return Draft(self.recall.draft, *self.queue.unsaved or ()).stored

    def restore(self, stored: str) -> None:
        """Take back what `unsent` was. An edit opens again, if its message still waits."""
        draft, typed = Draft.read(stored), self.recall.draft
        text = draft.text if self.queue.reopen(draft.queued_id, draft.edit) else draft.flat
        if (whole := merged(text, typed)) != typed:
            self.set_text(whole)

    def handle(self, key: str, action: str | None, character: str | None) -> bool:
        """False if the key is not the prompt's."""
        if not self.vim or self.search:
            return self._handle(key, action, character)
        editor = self.editor
        if self.queue.selected is not None and not self.queue.editor and not character:
            handled = self._handle(key, action, character)
        else:
            passed_on = self.vim.press(editor.buffer, (key, action, character))
            handled = sum(self._handle(*each) for each in passed_on) == len(passed_on)
        if self.editor is not editor:
            self.vim.begin()
        if not self.vim.inserting:
            self.vim.settle(editor.buffer)
            self.suggestions.close()
        return handled

    def leave_insert_mode(self) -> bool:
        """Whether Esc is used up by that. With nothing typed, it still stops a turn at once."""
        buffer = self.editor.buffer
        if not self.vim or self.search or (self.busy and not buffer.text):
            return False
        self.suggestions.close()
        return self.vim.escape(buffer) and bool(buffer.text)

    def _handle(self, key: str, action: str | None, character: str | None) -> bool:
        if self.search:
            return self._handle_search(key, action, character)
        if self.queue.editor:
            return self._handle_queue_edit(self.queue.editor, key, action, character)
        if self.queue.selected is not None and self._handle_selection(key, action):
            return True
        if handled := self._handle_draft(key, action, character):
            self.suggestions.update()
        return handled

    def paste(self, text: str, begun: str = "") -> None:
        """`begun` is the start of the paste, which came ahead of it as if typed."""
        buffer = self.editor.buffer
        if begun and buffer.text.endswith(begun, 0, buffer.caret):
            buffer.replace(buffer.caret - len(begun), buffer.caret, "")
            text = begun + text
        if files := mentions.dropped_files(text):
            self.attach(files)
        else:
            buffer.paste(" ".join(text.split()) if self.search else text)
            self._after_insert()

    def attach(self, paths: Sequence[str]) -> None:
        buffer = self.editor.buffer
        buffer.insert(mentions.inserted(paths, buffer.text[: buffer.caret]))
        self._after_insert()

    def set_text(self, text: str) -> None:
        self.recall.finish()
        self.draft.buffer.set(text)
        self.suggestions.close()

    def give_back(self, text: str) -> None:
        if text:
            self.recall.finish()
            self.draft.buffer.prepend(text)
            self.suggestions.close()

    def clear(self) -> None:
        self.dismiss()
        self.recall.finish()
        self.history.add(self.draft.buffer.expanded)
        self.set_text("")
        if self.vim:
            self.vim.begin()

    def dismiss(self) -> bool:
        if self.search:
            self.search = None
        elif self.queue.editor:
            self.history.add(self.queue.discard())
        elif self.queue.selected is not None:
            self.queue.selected = None
        else:
            shown = bool(self.popup.choices)
            self.suggestions.close()
            return shown
        return True

    def _files_in(self, written: str) -> tuple[Attachment, ...]:
        return mentions.attachments(written, self.suggestions.files.root, self.catalog.resources)

    def _after_insert(self) -> None:
        self.suggestions.close()  # Enter after a paste sends it as it is
        if self.search:
            self._find(self.search)
        elif not self.queue.editor:
            self.queue.selected = None

    def _handle_draft(self, key: str, action: str | None, character: str | None) -> bool:
        if key == "tab" and self.suggestions.active:
            self.suggestions.complete()
        elif key in _STEPS and self.popup.choices:
            self.popup.move(_STEPS[key])
        elif key in _STEPS:
            self._step(_STEPS[key])
        elif action == "send":
            if not _continue_line(self.draft) and self.suggestions.confirm():
                self._send(follow_up=False)
        elif action == "follow_up":
            if self.busy:
                self._send(follow_up=True)
        elif action == "history_search":
            self.suggestions.close()
            self.queue.selected, self.search = None, Editor()
            self._find(self.search)
        elif edit(self.draft.buffer, key, action, character):
            self.queue.selected = None
        else:
            return False
        return True

    def _handle_selection(self, key: str, action: str | None) -> bool:
        if key not in _STEPS:
            return self.queue.handle(key, action)
        self.queue.step(_STEPS[key])
        if self.queue.selected is None and key == "up":
            self._recall(-1)
        return True

    def _handle_queue_edit(
        self, editor: Editor, key: str, action: str | None, character: str | None
    ) -> bool:
        if action == "send":
            if not _continue_line(editor):
                self.history.add(self.queue.save())
        elif key in _STEPS:
            editor.move_rows(_STEPS[key])
        else:
            return action in ("follow_up", "quit") or edit(editor.buffer, key, action, character)
        return True

    def _handle_search(self, key: str, action: str | None, character: str | None) -> bool:
        assert self.search
        if action == "send" or key == "tab":
            if choice := self._found.current:
                self.clear()
                self.set_text(choice.value)
            self.search = None
        elif key in _STEPS or action == "history_search":
            self._found.move(_STEPS.get(key, 1))
        elif action != "newline" and edit(self.search.buffer, key, action, character):
            self._find(self.search)
        else:
            return action in ("newline", "quit")
        return True

    def _find(self, query: Editor) -> None:
        found = search(self.history, query.buffer.expanded)
        self._found.show([Completion(text, plain(text)) for text in found])

    def _step(self, step: int) -> None:
        if not (self.recall.browsing and self._at_end()) and self.draft.move_rows(step):
            self.suggestions.close()
        elif step < 0 and self.queue.messages and not self.recall.browsing:
            self.queue.step(step)
        else:
            self._recall(step)

    def _at_end(self) -> bool:
        return self.draft.buffer.caret == len(self.draft.buffer.text)

    def _recall(self, step: int) -> None:
        self.recall.step(step)
        self.suggestions.close()  # or a recalled command's popup would take the next Up

    def _send(self, *, follow_up: bool) -> None:
        if self.draft.buffer.hides_command and self.preview.runs:
            self.draft.buffer.unfold_all()  # Nothing runs unseen. The next Enter runs it.
        elif (text := self.draft.buffer.expanded).strip():
            self.clear()
            self.draft.buffer.reset()
            self._submit(text, follow_up)
        elif self.busy and not follow_up:  # The steer may not have come back as queued yet.
            self._request(SteerNow())


def _vim() -> "Vim":
    from tui.composer.vim.modes import Vim

    return Vim()


def _continue_line(editor: Editor) -> bool:
    """Backslash, then Enter, is a new line in any terminal."""
    buffer = editor.buffer
    if continued := buffer.just_typed("\\"):
        buffer.replace(buffer.caret - 1, buffer.caret, "\n")
    return continued
