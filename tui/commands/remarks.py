"""Events that every front end shows as a note."""

import json
from typing import NamedTuple

from engine.protocol import events as ev
from tui.commands.frontend import Level
from tui.commands.wording import dollars, plural
from tui.plaintext import one_line

_SETBACKS = {
    "provider_error": "failed",
    "selection_rejected": "could not use its model",
    "blocked": "reached a limit",
}


class Remark(NamedTuple):
    text: str
    level: Level = "info"


def remark_on(event: ev.Event) -> Remark | None:
    match event:
        case ev.CompactionStarted(_, disclosure):
            return Remark(disclosure)
        case ev.CompactionFailed(message) | ev.AttachRefused(message) | ev.ProtocolError(message):
            return Remark(message, "error")
        case ev.CompactionCancelled():
            return Remark("Compaction was stopped. The history is as it was.")
        case ev.AutoTurnCapReached(cap):
            paused = f"Outside events have started {plural(cap, 'turn')} in a row."
            return Remark(f"{paused} The model reads this one with your next message.", "warning")
        case ev.ExtensionNotification(plugin, method, params):
            return Remark(one_line(f"{plugin}: {_extension_words(method, params)}", 400))
        case ev.DriverArmed(plugin_id=plugin, notice=notice):
            return Remark(f"{one_line(plugin)} starts turns from now on. {notice}".strip())
        case ev.DriverTurnOutcome(outcome, _, feedback) if outcome in _SETBACKS:
            setback = f"The plugin's turn {_SETBACKS[outcome]}. {feedback or ''}"
            return Remark(setback.strip(), "warning")
        case ev.DriverRevoked(reason):
            return Remark(f"The plugin starts no more turns ({one_line(reason)}).")
        case ev.Reloading():
            return Remark("The host is restarting. This terminal reconnects by itself.")
        case ev.CostCapReached(scope, cost, cap):
            spent = f"The cost is now {dollars(cost)}, and the limit for {scope} is ${cap:g}."
            return Remark(spent, "warning")
    return None


def _extension_words(method: str, params: object) -> str:
    if isinstance(params, dict) and isinstance(words := params.get("message"), str):
        return words
    return f"{method} {json.dumps(params, ensure_ascii=False) if params else ''}"
