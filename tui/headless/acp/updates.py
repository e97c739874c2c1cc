"""A session's transcript and state, as updates that an editor appends."""

from collections.abc import Callable, Iterable

from engine.protocol import stream
from engine.protocol.entries import Cancelled, Compacted, Entry, ItemAdded, Noted
from engine.protocol.items import (
    AssistantItem,
    ThinkingBlock,
    ToolResult,
    ToolResultsItem,
    UserItem,
)
from engine.protocol.views import Conversation
from tui.headless.acp import content
from tui.headless.acp.content import Json
from tui.plaintext import outside_note


class Updates:
    def __init__(self, send: Callable[[Json], None], cwd: Callable[[], str]) -> None:
        self.own: list[str] = []  # what the editor has sent, and so shows already
        self.tells_failures = True  # false while a prompt's answer will
        self.calls: dict[str, Json] = {}  # those without a result yet
        self._send, self._cwd = send, cwd
        self._entries: set[str] = set()
        self._state: dict[str, Json] = {}
        self._output: dict[str, str] = {}
        # Of the reply in flight, by kind of chunk: the characters that are here, and those sent.
        self._arrived: dict[str, int] = {}
        self._sent: dict[str, int] = {}

    def say(self, text: str) -> None:
        self._chunk("agent_message_chunk", f"\n\n{text}\n\n")

    def forget(self) -> None:
        self._entries, self._state, self._sent, self.calls = set(), {}, {}, {}

    def skip(self, entries: Iterable[Entry]) -> None:
        """The editor has them already, and can take nothing back."""
        self._entries.update(entry.id for entry in entries)
        self._arrived, self._sent = {}, {}

    def catch_up(self, entries: Iterable[Entry], in_flight: Iterable[stream.StreamPayload]) -> None:
        self._arrived = {}
        self.feed(stream.MessageHistory(tuple(entries)))
        for payload in in_flight:
            self.feed(payload)

    def feed(self, payload: stream.StreamPayload) -> None:
        match payload:
            case stream.Text(text):
                self._stream("agent_message_chunk", text)
            case stream.Thinking(text):
                self._stream("agent_thought_chunk", text)
            case stream.Retrying(attempt, of, _, reason):
                void = " The reply so far is discarded." * any(self._sent.values())
                self._arrived, self._sent = {}, {}
                self.say(f"Retry {attempt} of {of}, after: {reason}.{void}")
            case stream.Notice(text):
                self.say(text)
            case stream.ToolUse(id, name, input):
                self.announce(content.call(id, name, input, self._cwd()))
                self._progress(id, status="in_progress")
            case stream.ToolResultDelta(id, text) if id in self.calls:
                self._output[id] = (self._output.get(id, "") + text)[-4000:]
                self._progress(id, content=[content.shown(self._output[id])])
            case stream.ToolResultReady(result):
                self._result(result)
            case stream.MessageHistory(entries):
                for entry in entries:
                    if entry.id not in self._entries:
                        self._entries.add(entry.id)
                        self._entry(entry)

    def announce(self, call: Json) -> None:
        if call["toolCallId"] not in self.calls:
            self.calls[call["toolCallId"]] = call
            self._send({"sessionUpdate": "tool_call", "status": "pending", **call})

    def settle(self, id: str, status: str) -> None:
        if self.calls.pop(id, None):
            self._progress(id, status=status)

    def show(self, now: Conversation) -> None:
        todos = [
            {"content": t.content, "status": t.status, "priority": "medium"} for t in now.todos
        ]
        if todos or "plan" in self._state:
            self.state("plan", entries=todos)
        if now.title:
            self.state("session_info_update", title=now.title)
        if now.context_window and not now.window_guessed:
            cost = {} if now.cost is None else {"cost": {"amount": now.cost, "currency": "USD"}}
            self.state("usage_update", used=now.context_tokens, size=now.context_window, **cost)
        self.state("current_mode_update", currentModeId=now.view.mode)

    def state(self, kind: str, **fields: object) -> None:
        """Sent if it is news."""
        if self._state.get(kind) != fields:
            self._state[kind] = fields
            self._send({"sessionUpdate": kind, **fields})

    def _chunk(self, kind: str, text: str) -> None:
        if text:
            self._send({"sessionUpdate": kind, "content": content.text(text)})

    def _stream(self, kind: str, text: str) -> None:
        before, sent = self._arrived.get(kind, 0), self._sent.get(kind, 0)
        self._chunk(kind, text[max(sent - before, 0) :])
        self._arrived[kind] = before + len(text)
        self._sent[kind] = max(sent, before + len(text))

    def _progress(self, id: str, **fields: object) -> None:
        self._send({"sessionUpdate": "tool_call_update", "toolCallId": id, **fields})

    def _result(self, result: ToolResult) -> None:
        self._output.pop(result.tool_use_id, None)
        if self.calls.pop(result.tool_use_id, None):
            self._send(
                {"sessionUpdate": "tool_call_update", **content.outcome(result, self._cwd())}
            )

    def _entry(self, entry: Entry) -> None:
        match entry.payload:
            case ItemAdded(UserItem(synthetic="shell") as item):
                self.say(content.fenced(item.text))
            case ItemAdded(UserItem(outside=(source, text))):
                self.say(content.fenced(outside_note(source, text)))
            case ItemAdded(UserItem() as item) if item.text in self.own:
                self.own.remove(item.text)
            case ItemAdded(UserItem() as item) if item.typed:
                self._chunk("user_message_chunk", item.text)
            case ItemAdded(AssistantItem() as item):
                self._reply(item)
            case ItemAdded(ToolResultsItem(results)):
                for result in results:
                    self._result(result)
            case Cancelled(reason, error):
                self._arrived, self._sent = {}, {}
                if self.tells_failures:
                    self.say(f"{'Error' if error else 'Stopped'}: {reason}")
            case Compacted(title=title):
                self.say(f"{title}.")
            case Noted(title, text, markdown):
                body = text if markdown or not text else content.fenced(text)
                self.say(f"{title}\n\n{body}".strip())

    def _reply(self, item: AssistantItem) -> None:
        thoughts = (block.thinking for block in item.blocks if isinstance(block, ThinkingBlock))
        for kind, whole in (
            ("agent_thought_chunk", "".join(thoughts)),
            ("agent_message_chunk", item.text),
        ):
            if not self._arrived.get(kind):
                self._stream(kind, whole)
        self._arrived, self._sent = {}, {}
        for call in item.calls:
            self.announce(content.call(call.id, call.name, call.input, self._cwd()))
