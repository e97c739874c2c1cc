"""Hook events, handled by extensions."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from engine.errors import TillerError
from engine.extensions.plugins.extension import Extension, ExtensionTimeout

HOOK_SECONDS = 10.0
MAX_FAILURES = 3

Json = dict[str, Any]


class HookCaller:
    """A broken hook is shown and has no effect, but a guard that gives no answer means "ask"."""

    def __init__(self, on_notice: Callable[[str], None]) -> None:
        self._on_notice = on_notice
        self._failures: Counter[tuple[Extension, str]] = Counter()

    async def call(self, extension: Extension, event: str, payload: Json) -> Json:
        if self._failures[extension, event] >= MAX_FAILURES:
            return _unanswered(extension, event)
        try:
            params = {**payload, "event": event}
            return await extension.request("hook.handle", params, Json, HOOK_SECONDS)
        except TillerError as error:
            self._failures[extension, event] += 1
            last = self._failures[extension, event] == MAX_FAILURES
            off = " It is off for this session." if last else ""
            self._on_notice(f"A {event} hook failed. {error}{off}")
            return _unanswered(extension, event) if isinstance(error, ExtensionTimeout) else {}


def _unanswered(extension: Extension, event: str) -> Json:
    if event != "pre_tool":
        return {}
    why = f"The pre_tool hook of the plugin {extension.plugin.name} did not check this call."
    return {"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": why}}
