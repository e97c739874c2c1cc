"""Claude Code: a tree of records, with one line for each block of a reply."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from engine.imports import pieces as p
from engine.imports.calls import call, hunks_of
from engine.imports.records import (
    Line,
    Lines,
    Losses,
    Record,
    files_in,
    folders_named_for,
    open_lines,
)
from engine.imports.tree import Tree
from engine.line_diff import hunks
from engine.protocol.entries import Cancelled, Renamed
from engine.protocol.items import (
    AssistantItem,
    Attachment,
    Block,
    TextBlock,
    ThinkingBlock,
    ToolResult,
)

_NAMES = {"custom-title": "customTitle", "ai-title": "aiTitle"}
_IN_TREE = ("user", "assistant", "system", "attachment")
_NO_CONVERSATION = re.compile(
    r"api-request.*|file-history-.*|agent-.*|queue-operation|cost-state|(permission-)?mode|tag"
    r"|tools-used|call-started|atis-latch|summary|progress|pr-link|worktree-state"
)
_FOR_THE_SCREEN = ("<command-name>", "<local-command-", "<bash-stdout>", "<bash-stderr>")
_INJECTED = ("<system-reminder>", "<ide_", "<task-notification>")


def find(cwd: Path | None, environ: Mapping[str, str]) -> Iterator[p.Found]:
    home = Path(os.path.expanduser(environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))
    paths = files_in(folders_named_for(home / "projects", cwd), "*.jsonl")
    return p.each_found(paths, _glance)


def _glance(path: Path) -> p.Found | None:
    cwd, losses = "", Losses()
    with open_lines(path) as lines:
        for line, record in lines:
            if record.get("isSidechain"):
                continue
            with losses.at(line):
                cwd = cwd or record.text("cwd")
                if record.get("type") == "user" and (
                    title := p.first_prompt(_said(record, losses))
                ):
                    names = {r.text("type"): r for r in reversed([*lines.last_with(b'-title"')])}
                    return p.found_in("claude", path, path.stem, cwd, _name(names) or title)
    return None


def _name(records: Mapping[str, Record]) -> str:
    return next((records[kind].text(key) for kind, key in _NAMES.items() if kind in records), "")


class _Reply(NamedTuple):
    """Parallel calls fork the tree, so a reply and its results are gathered apart from it."""

    request: tuple[object, ...]
    lines: list[Line]
    results: list[Line]
    ids: list[str]


class _Survey:
    def __init__(self, losses: Losses) -> None:
        self.tree, self.leaf = Tree(), ""
        self.replies: dict[Line, _Reply] = {}
        self.names: dict[str, Record] = {}
        self._losses = losses
        self._by_call: dict[str, _Reply] = {}
        self._reply: _Reply | None = None

    def visit(self, line: Line, record: Record) -> None:
        kind, id = record.text("type"), record.text("uuid")
        if kind == "last-prompt":
            self.leaf = record.text("leafUuid") or self.leaf
        elif kind in _NAMES:
            self.names[kind] = record
        elif not (kind in _IN_TREE or _NO_CONVERSATION.fullmatch(kind)):
            self._losses.skip(kind)
        if not id or "parentUuid" not in record.fields or record.get("isSidechain"):
            return
        if self.tree.add(id, record.text("parentUuid") or record.text("logicalParentUuid"), line):
            self.leaf = id
            if kind == "assistant":
                self._add_block(line, record)
            elif kind == "user":
                self._add_results(line, record)

    def _add_block(self, line: Line, record: Record) -> None:
        message, reply = record.part("message"), self._reply
        request = (message.get("id"), record.get("requestId"))
        if (
            not (reply and reply.request == request and request[0])
            or record.get("apiBlockIndex") == 0
        ):
            reply = self._reply = _Reply(request, [], [], [])
        self.replies[line] = reply
        reply.lines.append(line)
        reply.ids.append(record.text("uuid"))
        for block in message.parts("content"):
            if block.get("type") == "tool_use":
                self._by_call[block.text("id")] = reply

    def _add_results(self, line: Line, record: Record) -> None:
        ids = [block.text("tool_use_id") for block in record.part("message").parts("content")]
        if reply := next(filter(None, map(self._by_call.get, filter(None, ids))), None):
            reply.results.append(line)
        elif not any(ids):
            self._reply = None


def read(found: p.Found, losses: Losses) -> Iterator[p.Piece]:
    with open_lines(found.path, losses) as lines:
        lines.each((survey := _Survey(losses)).visit)
        given: set[Line] = set()
        before = Record({})  # a summary's boundary, or the command of a shell's output
        for id, line in survey.tree.branch(survey.leaf):
            if reply := survey.replies.get(line):
                if reply.lines[0] not in given:
                    given.add(reply.lines[0])
                    yield from _replied(reply, lines, losses)
                continue
            with losses.at(line):
                record = lines.at(line)
                if pieces := list(_between_replies(record, before, losses)):
                    yield from (
                        pieces if isinstance(pieces[0], Attachment) else (p.Mark(id), *pieces)
                    )
                before = before if record.get("type") == "attachment" else record
        with losses.at("its name"):
            if name := _name(survey.names):
                yield Renamed(name)


def _replied(reply: _Reply, lines: Lines, losses: Losses) -> Iterator[p.Piece]:
    yield from map(p.Mark, reply.ids)
    yield AssistantItem(())
    for line in reply.lines:
        with losses.at(line):
            record = lines.at(line)
            message = record.part("message")
            if record.get("isApiErrorMessage"):
                yield Cancelled(" ".join(message.texts("content")), error=True)
            elif message.get("model") != "<synthetic>":
                yield from filter(None, map(partial(_block, losses), message.parts("content")))
    for line in reply.results:
        with losses.at(line):
            yield from _results(lines.at(line), losses)


def _block(losses: Losses, block: Record) -> Block | None:
    match kind := block.text("type"):
        case "text":
            return TextBlock(block.text("text"))
        case "thinking":
            return ThinkingBlock(block.text("thinking")) if block.text("thinking") else None
        case "tool_use":
            return call(block.text("id"), block.text("name"), block.get("input"))
    if kind != "redacted_thinking":
        losses.skip(kind)
    return None


def _content(blocks: list[Record], losses: Losses) -> p.Content:
    content = p.Content(losses)
    for block in blocks:
        match kind := block.text("type"):
            case "text":
                content.texts.append(block.text("text"))
            case "image" | "document":
                content.add_media(block.part("source").text("data"))
            case "tool_reference":
                content.texts.append(block.text("tool_name"))
            case _ if kind != "tool_result":
                losses.skip(kind)
    return content


def _results(record: Record, losses: Losses) -> Iterator[ToolResult]:
    for block in record.part("message").parts("content"):
        if block.get("type") == "tool_result":
            failed, diff = bool(block.get("is_error")), _diff(record.maybe("toolUseResult"))
            content = _content(block.parts("content"), losses)
            yield content.result(block.text("tool_use_id"), failed=failed, diff=diff)


def _diff(change: Record) -> str:
    if "structuredPatch" not in change.fields:
        return ""
    unified = hunks("", change.text("content")) if change.get("type") == "create" else ""
    for hunk in change.parts("structuredPatch"):
        old, new = (
            f"{hunk.number(f'{s}Start')},{hunk.number(f'{s}Lines')}" for s in ("old", "new")
        )
        unified += "\n".join([f"@@ -{old} +{new} @@", *hunk.texts("lines"), ""])
    return hunks_of(change.text("filePath"), unified)


def _between_replies(record: Record, before: Record, losses: Losses) -> Iterator[p.Piece]:
    if record.get("type") == "attachment":
        yield from _attached(record.part("attachment"), losses)
    elif record.get("type") != "user":
        return
    elif record.get("isCompactSummary"):
        about = before.part("compactMetadata")
        kept = about.part("preservedMessages").texts("uuids")
        kept.append(about.part("preservedSegment").text("headUuid"))
        yield p.Summary(_text(record), tuple(kept))
    elif _text(record).startswith("<bash-stdout>"):
        output = _tagged("bash-stdout", record) + _tagged("bash-stderr", record)
        yield p.shell(_tagged("bash-input", before), output)
    else:
        yield from _said(record, losses)


def _attached(attachment: Record, losses: Losses) -> Iterator[p.Piece]:
    if attachment.get("type") == "queued_command":
        content = _content(attachment.parts("prompt"), losses)
        typed = attachment.get("commandMode") in (None, "prompt") and not attachment.get("isMeta")
        yield content.message("steer" if typed else "system_reminder")
    elif attachment.get("type") == "file":
        name = attachment.text("displayPath") or attachment.text("filename")
        if text := attachment.maybe("content").maybe("file").text("content"):
            yield Attachment(name, text=text)


def _said(record: Record, losses: Losses) -> Iterator[p.Piece]:
    content = _content(record.part("message").parts("content"), losses)
    injected = [text for text in content.texts if text.startswith(_INJECTED)]
    content.texts = [text for text in content.texts if text not in injected]
    if not content:
        yield from map(p.reminder, injected)
    elif content.text.startswith("[Request interrupted by user"):
        yield from p.INTERRUPTED
    elif content.text.startswith("<command-message>"):  # The prompt that it stands for follows.
        typed = (_tagged(tag, record) for tag in ("command-name", "command-args"))
        content.texts = [" ".join(typed).strip()]
        yield content.message()
    elif not content.text.startswith((*_FOR_THE_SCREEN, "<bash-input>")):
        automatic = record.get("isMeta") or record.get("isCompactSummary")
        yield content.message("system_reminder" if automatic else None)


def _text(record: Record) -> str:
    return "\n".join(record.part("message").texts("content"))


def _tagged(tag: str, record: Record) -> str:
    return _text(record).partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
