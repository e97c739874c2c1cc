"""The transcript as lines that are printed once and never changed."""

from collections.abc import Callable, Iterable, Sequence

from engine.protocol import stream
from engine.protocol.entries import (
    Cancelled,
    Compacted,
    Entry,
    FilesChanged,
    ItemAdded,
    Noted,
    Superseded,
)
from engine.protocol.items import (
    AssistantItem,
    TextBlock,
    ThinkingBlock,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
    UserItem,
)
from engine.protocol.views import TranscriptPage
from tui.commands.wording import changed_files, plural
from tui.plaintext import describe_call, outside_note, reminder_title, retry_note
from tui.results import QUIET, measure, output_of

_RECENT_ENTRIES = 12
_RESULT_LINES, _DIFF_LINES, _RESULT_WIDTH = 4, 20, 200


class LineTranscript:
    def __init__(self, write: Callable[[str], None]) -> None:
        self.last_reply = ""
        self.last_details = ""  # the newest tool output or reasoning, in full
        self.shell_running = False
        self._write = write
        self._entries: set[str] = set()
        self._calls: dict[str, ToolUseBlock] = {}  # those whose results are not printed yet
        self._reply = ""  # in flight
        self._printed = 0  # characters of it
        self._thinking = False

    def open(self, page: TranscriptPage, replay: Sequence[stream.StreamPayload]) -> None:
        """Print the end of a transcript that takes the place of the last one."""
        self.last_reply = self.last_details = ""
        self._forget_reply()
        earlier = page.entries[:-_RECENT_ENTRIES]
        self._entries = {entry.id for entry in earlier}
        if earlier or page.start:
            self._write("Earlier messages are left out. /export saves them all.")
        self.catch_up(page, replay)

    def catch_up(self, page: TranscriptPage, replay: Sequence[stream.StreamPayload]) -> None:
        """Print only what was missed."""
        self._reply, self.shell_running = "", False
        self._commit(page.entries)
        for payload in replay:
            self.feed(payload)

    def feed(self, payload: stream.StreamPayload) -> None:
        match payload:
            case stream.Text(text):
                self._reply += text
                if "\n" in text:
                    self._print_reply(self._reply.rindex("\n") + 1)
            case stream.Thinking() if not self._thinking:
                self._thinking = True
                self._write("Thinking.")
            case stream.Retrying(attempt, of, delay, reason):
                void = " The reply so far is discarded." if self._printed else ""
                self._forget_reply()
                self._write(retry_note(attempt, of, delay, reason) + void)
            case stream.ToolUse(id, name, input) if id not in self._calls:
                self.shell_running = True
                self._write(f"Running: {describe_call(name, input)}")
            case stream.ToolResultReady(result):
                self._print_result(result)
            case stream.MessageHistory(entries):
                self._commit(entries)
            case stream.Notice(text):
                self._write(text)

    def _commit(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.id not in self._entries:
                self._entries.add(entry.id)
                self._print_entry(entry)

    def _print_entry(self, entry: Entry) -> None:
        match entry.payload:
            case ItemAdded(UserItem(synthetic="shell") as item):
                self.shell_running = False
                command, output = item.shell
                self._write("\n".join(["$ " + command.replace("\n", "\n> "), output]).rstrip())
            case ItemAdded(UserItem(outside=(source, text))):
                self._write(outside_note(source, text))
            case ItemAdded(UserItem(text, "iteration")):
                self._write(text.partition("\n")[0].lstrip("# ") + ".")
            case ItemAdded(UserItem() as item) if item.typed:
                self._write(f"\nYou: {item.text}")
                for attachment in item.attachments:
                    self._write(f"Attached: {attachment.name or attachment.path}")
            case ItemAdded(UserItem(is_reminder=True) as item):
                self._write(reminder_title(item.text))
                self.last_details = item.text
            case ItemAdded(AssistantItem() as item):
                self._finish_reply(item)
            case ItemAdded(ToolResultsItem(results)):
                for result in results:
                    self._print_result(result)
            case Cancelled(reason, error):
                self._print_reply(len(self._reply))
                self._forget_reply()
                self._write(f"{'Error' if error else 'Stopped'}: {reason}")
            case Compacted(title=title):
                self._write(f"{title}.")
            case Superseded():
                self._write("Continued from a summary.")
            case FilesChanged() as tally:
                self._write(changed_files(tally, ""))
            case Noted(title, text, markdown):
                self.shell_running &= markdown
                self._write(f"{title}\n{text.rstrip()}")

    def _finish_reply(self, item: AssistantItem) -> None:
        texts = (block.text for block in item.blocks if isinstance(block, TextBlock))
        self._reply = self._reply or ("".join(texts) if self._printed else item.text)
        self._print_reply(len(self._reply))
        self._forget_reply()
        self.last_reply = item.text or self.last_reply
        thoughts = (block.thinking for block in item.blocks if isinstance(block, ThinkingBlock))
        self.last_details = "\n".join(thoughts) or self.last_details
        self._calls = {call.id: call for call in item.calls}
        for call in item.calls:
            if call.name not in QUIET:  # The line for its result says it all.
                self._write(f"Tool: {describe_call(call.name, call.input)}")

    def _print_reply(self, end: int) -> None:
        lines = self._reply[self._printed : end].removesuffix("\n")
        if end > self._printed and (self._printed or lines.strip()):
            self._write(lines if self._printed else "Tiller: " + lines.lstrip("\n"))
            self._printed = end

    def _forget_reply(self) -> None:
        self._reply, self._printed, self._thinking = "", 0, False

    def _print_result(self, result: ToolResult) -> None:
        if (call := self._calls.pop(result.tool_use_id, None)) is None:
            return
        self.last_details = result.diff or output_of(call.name, result.content)
        outcome = result.outcome or ("failed" if result.is_error else "done")
        lines = [] if call.name in QUIET and outcome == "done" else self.last_details.splitlines()
        shown = lines[: _DIFF_LINES if result.diff else _RESULT_LINES]
        facts = filter(None, (describe_call(call.name, call.input), measure(call.name, result)))
        self._write(f"{outcome.capitalize()}: {', '.join(facts)}")
        for line in shown:
            self._write(f"  {line[:_RESULT_WIDTH]}{'...' * (len(line) > _RESULT_WIDTH)}")
        if hidden := len(lines) - len(shown):
            self._write(f"  and {plural(hidden, 'more line')}")
