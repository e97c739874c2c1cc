"""The row under the transcript: what is going on, and for how long."""

from math import ceil
from time import monotonic

from textual.content import Content
from textual.timer import Timer
from textual.widget import Widget

from engine.protocol import stream
from engine.protocol.views import Conversation, Progress
from tui.commands import wording
from tui.keymap import Keymap
from tui.plaintext import one_line
from tui.transcript.pacing import Pacer

_FRAMES = "⠋⠙⠸⠴⠦⠇"
_TICK = 0.2
_BAR = 12
_PHASES: dict[type, str] = {
    stream.Thinking: "Thinking",
    stream.Text: "Writing",
    stream.ToolUseStart: "Preparing a tool call",
}
_ACTIVITIES = {"tools": "Running", "compacting": "Compacting", "rewinding": "Rewinding"}


class ActivityLine(Widget):
    DEFAULT_CSS = "ActivityLine { height: 1; padding: 0 2; color: $muted; }"

    def __init__(self, keymap: Keymap) -> None:
        super().__init__()
        self._keymap = keymap
        self._stop_key = keymap.label("cancel")
        self._background_key = keymap.label("background")
        self._shell: str | None = None  # the call that runs a command
        self._conversation = Conversation(session_id="", cwd="")
        self._phase = ""
        self._progress = Progress("")
        self._retry: stream.Retrying | None = None
        self._retry_at = self._began_at = 0.0
        self._flash = ""
        self._pacer = Pacer(self.refresh)
        self._ticker: Timer | None = None
        self._flash_timer: Timer | None = None

    @property
    def working(self) -> bool:
        return self._conversation.activity != "idle" or bool(self._progress.text)

    def show(self, conversation: Conversation) -> None:
        if not self.working:
            self._began_at = monotonic()
        if conversation.activity != "streaming":
            self._phase, self._retry = "", None
        if conversation.activity == "idle":
            self._shell = None
        self._conversation = conversation
        if self._ticker and conversation.activity in ("streaming", "tools"):
            self._pacer.shortly()  # so that a turn's quick steps do not flicker
        else:
            self._changed()

    def show_progress(self, progress: Progress) -> None:
        if not self.working:
            self._began_at = monotonic()
        self._progress = progress
        self._changed()

    def set_owner(self, owner: bool) -> None:
        """The keys that are hinted at work only for the input's owner."""
        self._stop_key = self._keymap.label("cancel") if owner else ""
        self._background_key = self._keymap.label("background") if owner else ""
        self.refresh()

    def feed(self, payload: stream.StreamPayload) -> None:
        if isinstance(payload, stream.ToolUse):
            self._shell = payload.id if payload.name == "bash" else None
        elif isinstance(payload, stream.ToolResultReady):
            self._shell = None if payload.result.tool_use_id == self._shell else self._shell
        elif isinstance(payload, stream.Retrying):
            self._phase, self._retry, self._retry_at = "", payload, monotonic() + payload.delay
            self.refresh()
        elif (phase := _PHASES.get(type(payload), self._phase)) != self._phase:
            self._phase, self._retry = phase, None
            self._pacer.shortly()

    def flash(self, text: str, seconds: float = 3) -> None:
        """Show a remark in place of the activity, for a moment."""
        if self._flash_timer:
            self._flash_timer.stop()
        self._flash = one_line(text)
        self._flash_timer = self.set_timer(seconds, lambda: self.flash("")) if text else None
        self.refresh()

    def _changed(self) -> None:
        moving = self.working and self._conversation.activity != "waiting"
        if moving and not self._ticker:
            self._ticker = self.set_interval(_TICK, self.refresh)
        elif self._ticker and not moving:
            self._ticker.stop()
            self._ticker = None
        self.refresh()

    def render(self) -> Content:
        return self._line().truncate(self.size.width, ellipsis=True)

    def _line(self) -> Content:
        if self._flash:
            return Content.styled(self._flash, "$foreground")
        if self._conversation.activity == "waiting":
            return Content.styled("? Waiting for your answer", "$warning")
        if not self.working and (driver := self._conversation.driver):
            stop = self._stop_key and f"{self._stop_key} to stop"
            return Content(wording.facts(f"{one_line(driver)} starts the next turn", stop))
        if not self.working:
            interrupted = self._conversation.interrupted
            return Content("/continue goes on with the unfinished turn" if interrupted else "")
        now = monotonic()
        spinner = Content.styled(f"{_FRAMES[int(now / _TICK) % len(_FRAMES)]} ", "$accent")
        line = spinner + self._doing(now)
        movable = self._shell and self._background_key
        for extra in (
            wording.duration(now - self._began_at),
            f"{self._stop_key} to stop" if self._stop_key else "",
            f"{self._background_key} to background" if movable else "",
        ):
            if extra and line.cell_length + len(extra) + 3 <= self.size.width:
                line += f" · {extra}"
        return line

    def _doing(self, now: float) -> Content:
        if self._progress.text:
            return _describe_progress(self._progress, self.size.width)
        if (retry := self._retry) and now < self._retry_at:
            countdown = f"Retry {retry.attempt} of {retry.of} in {ceil(self._retry_at - now)}s"
            return Content.assemble((countdown, "$warning"), f" · {one_line(retry.reason, 80)}")
        doing = _ACTIVITIES.get(self._conversation.activity, self._phase or "Waiting for the model")
        return Content.styled(doing, "$accent")


def _describe_progress(progress: Progress, width: int) -> Content:
    text = Content.styled(one_line(progress.text), "$accent")
    if not progress.total:
        return text
    share = min((progress.done or 0) / progress.total, 1)
    if width < text.cell_length + _BAR + 24:
        return Content.styled(f"{share:.0%} ", "$foreground") + text
    filled = round(share * _BAR)
    size, unit = (1e9, "GB") if progress.total >= 1e9 else (1e6, "MB")
    return Content.assemble(
        text,
        (f" {'━' * filled}", "$accent"),
        ("─" * (_BAR - filled), "$border"),
        f" {share:.0%} of {progress.total / size:.3g} {unit}",
    )
