"""Puts a conversation's pieces in the order of a log: each reply, then one result for each call."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from engine.imports.pieces import Mark, Piece, Summary
from engine.imports.records import Losses
from engine.protocol import entries as e
from engine.protocol.items import (
    AssistantItem,
    Attachment,
    BaseBlock,
    Block,
    Todo,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
    UserItem,
)

SUMMARY = "compaction_summary"
_NO_RESULT = "The other agent recorded no result, so the outcome is unknown."
_MOST_HELD = 200


def assembled(pieces: Iterable[Piece], losses: Losses) -> Iterator[e.Payload]:
    """For a log whose history holds one item so far, the system's."""
    assembly = _Assembly(losses)
    for piece in pieces:
        yield from assembly.add(piece)
    yield from assembly.flush()


class _Assembly:
    def __init__(self, losses: Losses) -> None:
        self._losses = losses
        self._blocks: list[Block] = []
        self._results: list[ToolResult] = []
        self._held: list[UserItem | Mark | e.Payload] = []  # these wait for the results
        self._marks: dict[str, int] = {}
        self._count = 0  # of items given
        self._summarised: int | None = None  # how many of those a summary stands for

    def add(self, piece: Piece) -> Iterator[e.Payload]:
        match piece:
            case AssistantItem(blocks):
                yield from self.flush()
                self._blocks = list(blocks)
            case BaseBlock():
                if self._results or self._held:
                    yield from self.flush()
                self._blocks.append(piece)
            case ToolResult():
                self._take(piece)
            case Attachment():
                if self._held and isinstance(last := self._held[-1], UserItem) and last.typed:
                    self._held[-1] = replace(last, attachments=(*last.attachments, piece))
            case Summary():
                yield from self.flush()
                yield self._compacted(piece)
            case _:
                if len(self._held) >= _MOST_HELD or not self._awaits_results():
                    yield from self.flush()
                self._held.append(piece)

    def flush(self) -> Iterator[e.Payload]:
        for each in (*self._exchange(), *self._held):
            if isinstance(each, Mark):
                self._marks[each.key] = self._count
                continue
            payload = e.ItemAdded(each) if isinstance(each, UserItem) else each
            self._count += isinstance(payload, e.ItemAdded | e.Superseded)
            yield payload
        self._blocks, self._results, self._held = [], [], []

    def _call_ids(self) -> list[str]:
        return [block.id for block in self._blocks if isinstance(block, ToolUseBlock)]

    def _awaits_results(self) -> bool:
        return len(self._results) < len(self._call_ids())

    def _take(self, result: ToolResult) -> None:
        made = self._call_ids().count(result.tool_use_id)
        if made > sum(each.tool_use_id == result.tool_use_id for each in self._results):
            self._results.append(result)
        elif not made:
            self._losses.remark("Left out a tool's result whose call is missing.")

    def _exchange(self) -> Iterator[e.Payload]:
        if not self._blocks:
            return
        yield e.ItemAdded(reply := AssistantItem(tuple(self._blocks)))
        results = [self._result_of(each) for each in reply.calls]
        if results:
            yield e.ItemAdded(ToolResultsItem(tuple(results)))
        for each, result in zip(reply.calls, results, strict=True):
            if each.name == "todo_write" and not result.is_error:
                yield from _todos(each)

    def _result_of(self, call: ToolUseBlock) -> ToolResult:
        for at, result in enumerate(self._results):
            if result.tool_use_id == call.id:
                return self._results.pop(at)
        return ToolResult(call.id, _NO_RESULT, is_error=True, outcome="unknown")

    def _compacted(self, summary: Summary) -> e.Compacted:
        gone, lead = self._summarised or 0, 1 if self._summarised is None else 2
        kept = (self._marks[key] for key in summary.kept if key in self._marks)
        self._summarised = max(min(kept, default=self._count), gone)
        digest = UserItem(f"Summary of the earlier conversation:\n\n{summary.text}", SUMMARY)
        return e.Compacted((digest,), 1, lead + self._summarised - gone, degraded=False)


def _todos(call: ToolUseBlock) -> Iterator[e.TodosSet]:
    try:
        yield e.TodosSet(msgspec.convert(call.input.get("todos"), tuple[Todo, ...]), by_tool=True)
    except ValueError:
        return
