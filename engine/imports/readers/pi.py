"""pi: a tree of whole messages, whose live branch ends at the last line."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

from engine.imports import pieces as p
from engine.imports.assembling import SUMMARY
from engine.imports.calls import call, hunks_of
from engine.imports.records import Line, Losses, Record, files_in, folders_named_for, open_lines
from engine.imports.tree import Tree
from engine.protocol.entries import Cancelled, Noted, Renamed, Superseded
from engine.protocol.items import AssistantItem, Block, TextBlock, ThinkingBlock, UserItem

_NO_CONVERSATION = ("model_change", "thinking_level_change", "custom", "label", "session_info")
_DIFF_LINE = re.compile(r"([ +-]) *(\d{1,9}) (.*)", re.DOTALL)


def find(cwd: Path | None, environ: Mapping[str, str]) -> Iterator[p.Found]:
    home = Path(os.path.expanduser(environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"))
    folders = folders_named_for(home / "sessions", cwd)
    if own := environ.get("PI_CODING_AGENT_SESSION_DIR"):
        folders.append(Path(os.path.expanduser(own)))
    return p.each_found(files_in(dict.fromkeys(folders), "*.jsonl"), _glance)


def _glance(path: Path) -> p.Found | None:
    id, cwd, losses = path.stem.rpartition("_")[2], "", Losses()
    with open_lines(path) as lines:
        for line, record in lines:
            with losses.at(line):
                if record.get("type") == "session":
                    id, cwd = record.text("id") or id, record.text("cwd")
                elif title := p.first_prompt(_entry(record, losses)):
                    named = next(lines.last_with(b'"session_info"'), Record({}))
                    return p.found_in("pi", path, id, cwd, named.text("name") or title)
    return None


def read(found: p.Found, losses: Losses) -> Iterator[p.Piece]:
    tree, name, previous = Tree(), "", ""

    def visit(line: Line, record: Record) -> None:
        nonlocal name, previous
        if record.get("type") == "session_info":
            name = record.text("name")
        if record.get("type") != "session":  # The first version had no ids, and no branches.
            id = record.text("id") or str(line.number - 1)
            tree.add(id, record.text("parentId") if "parentId" in record.fields else previous, line)
            previous = id

    with open_lines(found.path, losses) as lines:
        lines.each(visit)
        for id, line in tree.branch():
            with losses.at(line):
                record = lines.at(line)
                if record.part("message").get("role") != "toolResult":
                    yield p.Mark(id)
                yield from _entry(record, losses)
    if name:
        yield Renamed(name)


def _entry(record: Record, losses: Losses) -> Iterator[p.Piece]:
    match kind := record.text("type"):
        case "message":
            yield from _message(record.part("message"), losses)
        case "compaction":
            kept = record.text("firstKeptEntryId") or str(record.get("firstKeptEntryIndex"))
            yield p.Summary(record.text("summary"), (kept,))
        case "branch_summary":
            text = f"Summary of a branch that the user left:\n\n{record.text('summary')}"
            yield Superseded((UserItem(text, SUMMARY),))
        case "custom_message":
            yield _content(record, losses).message("system_reminder")
        case _ if kind not in _NO_CONVERSATION:
            losses.skip(kind)


def _message(message: Record, losses: Losses) -> Iterator[p.Piece]:
    match role := message.text("role"):
        case "user":
            yield _content(message, losses).message()
        case "assistant":
            yield AssistantItem(tuple(_blocks(message, losses)))
            if message.get("stopReason") == "aborted":
                yield from p.INTERRUPTED
            elif message.get("stopReason") == "error":
                yield Cancelled(message.text("errorMessage") or "The request failed.", error=True)
        case "toolResult":
            edited = message.get("toolName") == "edit"
            diff = _unified(message.maybe("details").text("diff")) if edited else ""
            id, failed = message.text("toolCallId"), bool(message.get("isError"))
            yield _content(message, losses).result(id, failed=failed, diff=diff)
        case "bashExecution" if message.get("excludeFromContext"):
            yield Noted(f"$ {message.text('command')}", message.text("output"), private=True)
        case "bashExecution":
            yield p.shell(message.text("command"), message.text("output"))
        case "custom" | "hookMessage":
            yield _content(message, losses).message("system_reminder")
        case _:
            losses.skip(role)


def _blocks(message: Record, losses: Losses) -> Iterator[Block]:
    for block in message.parts("content"):
        match kind := block.text("type"):
            case "text":
                yield TextBlock(block.text("text"))
            case "thinking":
                yield ThinkingBlock(block.text("thinking"))
            case "toolCall":
                yield call(block.text("id"), block.text("name"), block.get("arguments"))
            case _:
                losses.skip(kind)


def _content(message: Record, losses: Losses) -> p.Content:
    content = p.Content(losses)
    for block in message.parts("content"):
        if block.get("type") == "image":
            content.add_media(block.text("data"))
        elif block.get("type") == "text":
            content.texts.append(block.text("text"))
        else:
            losses.skip(block.text("type"))
    return content


def _unified(numbered: str) -> str:
    """From lines that each have a sign and a number, with a row of dots between the hunks."""
    unified, grown = "", 0
    for is_hunk, group in groupby(map(_DIFF_LINE.fullmatch, numbered.split("\n")), key=bool):
        if is_hunk:
            rows = [row for row in group if row]
            old, new = (sum(row[1] != sign for row in rows) for sign in "+-")
            start = int(rows[0][2]) - (grown if rows[0][1] == "+" else 0)
            unified += f"@@ -{start},{old} +{start + grown},{new} @@\n"
            unified += "".join(f"{row[1]}{row[3]}\n" for row in rows)
            grown += new - old
    return hunks_of("file", unified)
