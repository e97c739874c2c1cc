"""A loop's progress as plain text, for logs and pipes."""

from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import AssistantItem
from engine.text import duration
from tui.headless.stdio import diagnose, warn
from tui.plaintext import describe_call, one_line, printable


def show(event: ev.Event) -> None:
    show_problems(event)
    match event.event if isinstance(event, ev.Stream) else event:
        case ev.IterationRunning(row):
            _print(f"Iteration {row.number}: {row.hat_name} ({row.backend})")
        case stream.ToolUse(_, name, arguments):
            _print(f"  {describe_call(name, arguments)}")
        case stream.ToolResultReady(result) if result.is_error:
            _print(f"  {one_line(result.content)}")
        case stream.MessageHistory(items=items):
            for item in items:
                if isinstance(item, AssistantItem) and item.text:
                    _print(item.text)
        case ev.SignalPublished(signal):
            _print(f"Event {one_line(f'{signal.topic} {signal.payload}')}")
        case ev.IterationOver(row, error) if row.status != "interrupted":
            cost = "" if row.cost is None else f", ${row.cost:.2f}"
            took = f"{row.status} in {duration(row.duration_ms / 1000)}{cost}"
            _print(f"Iteration {row.number} {took}. {error or ''}".rstrip() + "\n")


def show_problems(event: ev.Event) -> None:
    """What is not the loop's own progress goes to stderr."""
    diagnose(event)
    if isinstance(event, ev.LoopOver) and (outcome := event.loop.outcome) and outcome.exit_status:
        warn(f"tiller: {outcome.message}")


def _print(text: str) -> None:
    print(printable(text), flush=True)
