"""The list of blocks, as a function of the committed entries and the live tail."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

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
    Item,
    TextBlock,
    ThinkingBlock,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
    UserItem,
)
from engine.protocol.views import TranscriptPage
from tui.commands.wording import changed_files
from tui.plaintext import one_line, outside_note
from tui.render.block import Block
from tui.render.viewport import Viewport
from tui.transcript import runs
from tui.transcript.calls import Call
from tui.transcript.messages import Folded, Note, Prompt, Prose, Reasoning, Reminder, Reply


class Timeline:
    def __init__(self, changed_from: Callable[[int], None] = lambda index: None) -> None:
        self.blocks: list[Block] = []
        self.end = 0  # the number of the next entry
        self.review_key = ""
        self.changed_from = changed_from
        self._reply: list[Block] = []  # streamed and not yet committed
        self._calls: dict[str, Call] = {}  # those whose results are not yet committed
        self._shell: Call | None = None  # the user's own command, while it runs
        self._orphans: list[Call] = []  # results whose calls are on an earlier page
        self._stray_errors = Counter[str]()  # likewise, by call

    def clear(self, start: int) -> None:
        self.end = start
        self._splice(0, len(self.blocks), [])
        self._reply, self._calls, self._shell, self._orphans = [], {}, None, []
        self._stray_errors.clear()

    def add(self, block: Block) -> None:
        self._splice(len(self.blocks), len(self.blocks), [block])

    def shed(self, keep: int) -> int | None:
        """Forget all but at least `keep` entries. Returns the number of the first that stays."""
        for block in reversed(self.blocks):
            if block.entry is not None and block.entry <= self.end - keep:
                self._orphans = [call for call in self._orphans if call.index >= block.index]
                self._splice(0, block.index, [])
                self._fold(0, 0)
                return block.entry
        return None

    def prepend(self, entries: Iterable[Entry], start: int) -> None:
        earlier = Timeline()
        earlier.end, earlier.review_key = start, self.review_key
        earlier.commit(entries)
        for orphan in self._orphans[:]:
            if orphan.result and (call := earlier._calls.pop(orphan.id, None)):
                call.finish(orphan.result)
                self._remove(orphan)
                self._orphans.remove(orphan)
        earlier.end_turn()
        earlier._mark_errors(self._stray_errors)
        self._stray_errors = earlier._stray_errors
        self._orphans += earlier._orphans
        self._splice(0, 0, earlier.blocks)
        self._fold(0, len(earlier.blocks))

    def feed(self, payload: stream.StreamPayload) -> None:
        match payload:
            case stream.Text(text):
                self._write(Reply, text)
            case stream.Thinking(text):
                self._write(Reasoning, text)
            case stream.ToolUseStart(id, name):
                self._calls[id] = Call(id, name, "writing")
                self._extend_reply(self._calls[id])
            case stream.ToolUseDelta(id, text) if id in self._calls:
                self._calls[id].write_arguments(text)
            case stream.Retrying():
                self._drop_reply()
            case stream.ToolUse(id, name, input):
                if id not in self._calls:
                    self._drop_shell()
                    self._shell = self._calls[id] = Call(id, name, title="Shell")
                    self.add(self._shell)
                self._calls[id].set_input(input, "running")
            case stream.ToolResultDelta(id, text) if id in self._calls:
                self._calls[id].add_output(text)
            case stream.ToolResultReady(result) if result.tool_use_id in self._calls:
                self._finish(self._calls[result.tool_use_id], result)
            case stream.MessageHistory(entries):
                self.commit(entries)
            case stream.Notice(text):
                self.add(Note(text))

    def commit(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            match entry.payload:
                case ItemAdded(item):
                    self._commit_item(item)
                case Cancelled(reason, error):
                    self._drop_reply()
                    self._insert(Note(_sentence(reason), "error" if error else "warning"))
                case Compacted(digest, title=title):
                    self._insert(Folded(title, _words(digest)))
                case Superseded(digest):
                    self._insert(Folded("Continued from a summary", _words(digest)))
                case Noted(title, text, markdown):
                    if not markdown:
                        self._drop_shell()
                    self._insert(Note(text, markdown=markdown, title=title))
                case FilesChanged() as tally:
                    self._insert(Note(changed_files(tally, self.review_key)))
            self.end += 1

    def end_turn(self) -> None:
        self._drop_reply()
        self._drop_shell()
        self._give_up_calls()

    def _commit_item(self, item: Item) -> None:
        match item:
            case UserItem(synthetic="shell"):
                self._drop_shell()
                command, output = item.shell
                call = Call("", "bash", title="Shell")
                call.set_input({"command": command}, "running")
                call.finish(ToolResult("", output))
                call.set_status("ran")
                call.unfolded = True  # the user ran it in order to read it
                self._insert(call)
            case UserItem(outside=(source, text)):
                self._insert(Note(outside_note(source, text)))
            case UserItem(synthetic="iteration"):
                heading, _, rest = item.text.partition("\n")
                self._insert(Folded(one_line(heading.lstrip("# ")), rest.lstrip()))
            case UserItem() if item.typed:
                self._insert(Prompt(item))
            case UserItem(is_reminder=True):
                self._mark_errors(item.new_errors or {})
                self._insert(Reminder(item.text))
            case AssistantItem():
                self._commit_reply(item)
            case ToolResultsItem(results):
                for result in results:
                    answered = self._calls.pop(result.tool_use_id, None)
                    self._finish(answered or self._orphan(result), result)

    def _commit_reply(self, item: AssistantItem) -> None:
        """Streamed blocks are kept where they match, and with them the reader's place."""
        streamed = self._reply
        start = streamed[0].index if streamed else len(self.blocks)
        others = [block for block in self.blocks[start:] if block not in streamed]
        for block in streamed:
            if isinstance(block, Call):
                self._calls.pop(block.id, None)
        self._give_up_calls()
        self._calls = {self._shell.id: self._shell} if self._shell else {}
        self._reply = []
        blocks: list[Block] = []
        for part in item.blocks:
            match part:
                case TextBlock(text=text) if text.strip():
                    blocks.append(_settled(Reply, text, streamed))
                case ThinkingBlock(thinking=text) if text.strip():
                    blocks.append(_settled(Reasoning, text, streamed))
                case ToolUseBlock(id=id, name=name, input=input):
                    call = self._calls[id] = Call(id, name)
                    call.set_input(input, "waiting")
                    _space(call, blocks)
                    blocks.append(call)
        if blocks:
            blocks[0].entry = self.end
        self._splice(start, len(self.blocks), [*blocks, *others])

    def _write(self, kind: type[Reply | Reasoning], text: str) -> None:
        last = self._reply[-1] if self._reply else None
        if isinstance(last, kind):
            last.append(text)
            self.changed_from(last.index)
        elif text:
            self._extend_reply(Reply(text) if kind is Reply else Reasoning(text, live=True))

    def _extend_reply(self, block: Block) -> None:
        last = self._reply[-1] if self._reply else None
        if isinstance(last, Reasoning):
            last.finish()
        _space(block, self._reply)
        at = last.index + 1 if last else len(self.blocks)
        self._splice(at, at, [block])
        self._reply.append(block)

    def _mark_errors(self, by_call: Mapping[str, int]) -> None:
        for id, count in by_call.items():
            calls = (each for each in reversed(self.blocks) if isinstance(each, Call))
            call = next((each for each in calls if each.id == id), None)
            if call and call not in self._orphans:
                call.add_errors(count)
                self.changed_from(call.index)
            else:
                self._stray_errors[id] += count

    def _orphan(self, result: ToolResult) -> Call:
        call = Call(result.tool_use_id, "tool")
        self._orphans.append(call)
        self._insert(call)
        return call

    def _finish(self, call: Call, result: ToolResult) -> None:
        call.finish(result)
        self.changed_from(call.index)
        if call.only_looked:
            self._fold(call.index, call.index + 1)

    def _fold(self, start: int, end: int) -> None:
        """Regroup the runs that touch these blocks."""
        while start and runs.belongs(self.blocks[start - 1]):
            start -= 1
        while end < len(self.blocks) and runs.belongs(self.blocks[end]):
            end += 1
        self._splice(start, end, [*runs.regrouped(self.blocks[start:end])])

    def _give_up_calls(self) -> None:
        for call in self._calls.values():
            if call.result is None and call is not self._shell:
                call.set_status("outcome unknown")

    def _drop_reply(self) -> None:
        while self._reply:
            self._remove(self._reply.pop())

    def _drop_shell(self) -> None:
        if self._shell:
            self._remove(self._shell)
            self._shell = None

    def _remove(self, block: Block) -> None:
        if isinstance(block, Call) and self._calls.get(block.id) is block:
            del self._calls[block.id]
        self._splice(block.index, block.index + 1, [])

    def _insert(self, block: Block) -> None:
        """Committed blocks go above the reply in flight, as they will in the log."""
        at = self._reply[0].index if self._reply else len(self.blocks)
        if isinstance(block, Reminder) and at and isinstance(self.blocks[at - 1], Reminder):
            block.spaced = False
        self._splice(at, at, [block])

    def _splice(self, start: int, end: int, blocks: Sequence[Block]) -> None:
        self.blocks[start:end] = blocks
        for index in range(start, len(self.blocks)):
            self.blocks[index].index = index
        self.changed_from(start)


class Rendered(NamedTuple):
    """A page as blocks, and the viewport that has their lines."""

    page: TranscriptPage
    timeline: Timeline
    viewport: Viewport


def _settled(kind: type[Reply | Reasoning], text: str, streamed: list[Block]) -> Prose:
    for block in streamed:
        if isinstance(block, kind):
            streamed.remove(block)
            block.settle(text)
            if isinstance(block, Reasoning):
                block.finish()
            return block
    return kind(text)


def _space(block: Block, before: Sequence[Block]) -> None:
    """One-line calls of the same reply sit together."""
    if isinstance(block, Call) and before and isinstance(before[-1], Call):
        block.apart = not before[-1].quiet


def _sentence(reason: str) -> str:
    return reason[:1].upper() + reason[1:] if reason.split(" ")[0].isalpha() else reason


def _words(digest: Iterable[Item]) -> str:
    return "\n\n".join(item.text for item in digest if isinstance(item, UserItem | AssistantItem))
