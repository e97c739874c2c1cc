"""What the loop's panel shows, told as lines."""

from engine.protocol import events as ev
from engine.protocol.loop import LoopView
from tui.commands import loop_wording, wording
from tui.line.frontend import LineFrontend
from tui.plaintext import one_line


def tell(ui: LineFrontend, event: ev.Event) -> None:
    conversation = ui.session.conversation
    match event:
        case ev.LoopRunning(_, loop):
            _introduce(ui, loop)
        case ev.IterationRunning(row) if conversation.loop:
            ui.say(f"\n{_position(row.number, conversation.loop)}")
        case ev.IterationOver(row, error) if row.status != "interrupted":
            spent = loop_wording.spent(row, conversation)
            ui.say(f"Iteration {row.number} {row.status} ({spent}). {error or ''}".rstrip())
        case ev.SignalPublished(signal):
            ui.say(one_line(f"Event: {signal.topic} {signal.payload}", 400))


def tell_on_attaching(ui: LineFrontend) -> None:
    if (loop := ui.session.conversation.loop) and loop.running:
        ui.say(_position(loop.iteration, loop))
        _introduce(ui, loop)


def _introduce(ui: LineFrontend, loop: LoopView) -> None:
    key = ui.keymap.label
    ui.say(
        f"Loop: {one_line(loop.title)}\n{key('send')} steers this iteration, "
        f"{key('follow_up')} guides the next, {key('cancel')} stops, /loop has the rest."
    )


def _position(number: int, loop: LoopView) -> str:
    return wording.facts(f"Loop at {number} of {loop.max_iterations}", loop_wording.budget(loop))
