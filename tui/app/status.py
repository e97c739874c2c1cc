"""The bottom row: mode, model, branch, context use and cost."""

from textual.content import Content
from textual.widget import Widget

from engine.protocol.views import Conversation
from tui.app.branch import BranchWatch
from tui.app.inbox import inbox_parts
from tui.commands import wording
from tui.commands.client import SessionClient
from tui.keymap import Keymap
from tui.plaintext import one_line

_MODE_STYLES = {
    "sandbox": "$success",
    "edit": "$success",
    "plan": "$secondary",
    "dontask": "$warning",
    "bypass": "$error",
}
_ROLES = {"mirror": "mirror", "observer": "observing"}
# What a narrower screen gives up, step by step: the level of detail, and the branch's room.
_FITS = ((2, 40), (1, 40), (1, 20), (0, 20), (0, 12), (0, 0))
_KEPT = 28  # columns that news of other sessions leaves for the rest
_GAUGE = 8
_FULL = 0.8  # of the context window; from here on the gauge warns


class StatusLine(Widget):
    DEFAULT_CSS = "StatusLine { height: 1; padding: 0 2; color: $muted; }"

    def __init__(self, keymap: Keymap, session: SessionClient) -> None:
        super().__init__()
        self._session = session
        self.conversation = Conversation(session_id="", cwd="")
        self._cycle_key = keymap.label("cycle_mode")
        self._inbox_key = keymap.label("inbox")
        self._branch = BranchWatch(self.refresh)

    def check_branch(self) -> None:
        self._branch.look(self.conversation.cwd)

    def on_unmount(self) -> None:
        self._branch.stop()

    def show(self, conversation: Conversation) -> None:
        before, self.conversation = self.render(), conversation
        self.check_branch()
        if not self.render().is_same(before):
            self.refresh()

    def render(self) -> Content:
        if not self.conversation.session_id:
            return Content()
        width = self.size.width
        for detail, room in _FITS:
            left, right = self._left(detail, room), self._right(detail)
            if (gap := width - left.cell_length - right.cell_length) >= 2:
                return left + " " * gap + right
        return left.truncate(width - right.cell_length - 1, ellipsis=True, pad=True) + " " + right

    def _left(self, detail: int, branch_room: int) -> Content:
        view, branch = self.conversation.view, self._branch.name
        model = one_line(view.model if detail else view.model.rpartition("/")[2]) or "no model"
        return Content.assemble(
            (
                f"{view.mode} mode" if detail else view.mode,
                f"bold {_MODE_STYLES.get(view.mode, '$accent')}",
            ),
            f" ({self._cycle_key})" if detail == 2 and self._cycle_key else "",
            " · ",
            (model, "$foreground"),
            f" · {view.reasoning_level}" if detail and view.reasoning_level != "default" else "",
            f" · {one_line(branch, branch_room)}" if branch and branch_room else "",
        )

    def _right(self, detail: int) -> Content:
        state = self.conversation
        parts = inbox_parts(self._session.other_sessions, self._inbox_key, self.size.width - _KEPT)
        if role := _ROLES.get(self._session.role):
            parts.append(Content.styled(role, "bold $warning"))
        elif others := len(self._session.others):
            parts.append(Content.styled(f"{others + 1} terminals", "$secondary"))
        if state.keep_warm and detail:
            parts.append(Content("warm"))
        if state.confined is False:
            parts.append(Content.styled("unconfined", "$warning"))
        if state.jobs:
            parts.append(Content.styled(wording.plural(state.jobs, "job"), "$secondary"))
        if state.repeats:
            parts.append(Content.styled(wording.plural(state.repeats, "repeat"), "$secondary"))
        if state.window_guessed:
            if state.context_tokens:
                parts.append(Content(f"{wording.tokens(state.context_tokens)} tokens"))
        elif state.context_window and state.view.model:
            used = min(state.context_tokens / state.context_window, 1)
            filled = round(used * _GAUGE)
            colour = "$warning" if used >= _FULL else "$accent"
            gauge = [("━" * filled, colour), ("─" * (_GAUGE - filled) + " ", "$border")]
            parts.append(
                Content.assemble(
                    *(gauge if detail == 2 else ()),
                    (f"{used:.0%}", colour if used >= _FULL else ""),
                    f" of {wording.tokens(state.context_window)}" if detail else "",
                )
            )
        if state.cost:
            parts.append(Content(wording.dollars(state.cost)))
        return Content(" · ").join(parts)
