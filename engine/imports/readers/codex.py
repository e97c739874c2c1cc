"""Codex: items of the Responses API. A fork or a rewind is a file that continues another."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from engine.imports import pieces as p
from engine.imports.calls import call, hunks_of
from engine.imports.records import Damaged, Line, Losses, Record, files_in, open_lines
from engine.line_diff import hunks
from engine.protocol.entries import Renamed
from engine.protocol.items import TextBlock, ThinkingBlock, ToolResult, UserItem

_NO_CONVERSATION = ("session_meta", "turn_context", "world_state", "token_usage_record")
_UNSENT = ("ghost_snapshot", "compaction", "tool_search_call", "tool_search_output")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_INJECTED = re.compile(
    r"\s*(?:<(?:environment_context|user_instructions|turn_aborted|skill|user_shell_command"
    r"|subagent_notification)>|# AGENTS\.md instructions)"
)
_AROUND_IMAGE = re.compile(r"<image\b.*>|</image>")
_SHELL = re.compile(r"<command>\n(.*?)\n</command>\s*<result>\n(.*)\n</result>", re.DOTALL)
_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Duration|Original token count|Total output lines): .*\n"
    r"|Process exited with code .*\n)+Output:\n?"
)
_STATUS = re.compile(r"(?:Exit code:|exited with code) (-?\d{1,9})")


def find(cwd: Path | None, environ: Mapping[str, str]) -> Iterator[p.Found]:
    home = Path(os.path.expanduser(environ.get("CODEX_HOME") or "~/.codex"))
    latest: dict[str, tuple[str, p.Found]] = {}  # A rewind keeps the id, in a later file.
    for path in files_in([home / "sessions"], "*/*/*/rollout-*.jsonl"):
        with suppress(OSError, Damaged):
            meta = _meta(path)
            found = p.found_in("codex", path, meta.text("id"), meta.text("cwd"), "")
            is_subagent = meta.maybe("source").get("subagent")
            if found.id and p.is_same_folder(found.cwd, cwd) and not is_subagent:
                this = (meta.text("timestamp"), found)
                latest[found.id] = max(latest.get(found.id, this), this, key=lambda each: each[0])
    names = _names(home) if latest else {}
    for _, found in latest.values():
        with suppress(OSError, Damaged):
            if title := names.get(found.id) or _first_prompt(found.path):
                yield replace(found, title=title)


def _home(rollout: Path) -> Path:
    return rollout.parents[4]


def _names(home: Path) -> dict[str, str]:
    names = {}
    with suppress(OSError), open_lines(home / "session_index.jsonl") as lines:
        for _, record in lines:
            with suppress(Damaged):
                names[record.text("id")] = record.text("thread_name")
    return names


def _meta(path: Path) -> Record:
    """If the first line is damaged, a turn's context says where it ran, and the name has the id."""
    with open_lines(path) as lines:
        for _, record in lines:
            if record.get("type") == "session_meta":
                return record.maybe("payload")
            if record.get("type") == "turn_context":
                return Record({"id": path.stem[28:64], "cwd": record.maybe("payload").get("cwd")})
    return Record({})


def _lineage(path: Path, losses: Losses) -> list[tuple[Path, int | None]]:
    """Oldest first, each with the ordinal at which it was left."""
    files: dict[Path, int | None] = {path: None}
    with losses.at("line 1"):
        while base := _meta(path).part("history_base"):
            thread, end = base.text("thread_id"), base.number("end_ordinal_exclusive")
            home = _home(next(iter(files)))
            stored = files_in([home / "sessions", home / "archived_sessions"], "**/rollout-*.jsonl")
            named = [
                each for each in stored if thread and thread in each.name and each not in files
            ]
            if not named:
                losses.remark(f"It continues the session {thread}, whose file is gone.")
                break
            path = max(named, key=lambda each: (_left_at(each, base), each.stem.endswith(thread)))
            files[path] = min([end, *filter(None, files.values())])
    return list(reversed(files.items()))


def _left_at(path: Path, base: Record) -> bool:
    """Tells apart the files of one thread: a line of the right one ends at that offset."""
    with suppress(OSError, OverflowError, ValueError), path.open("rb") as file:
        file.seek(base.number("end_byte_offset") - 1)
        return file.read(1) == b"\n"
    return False


def _records(path: Path, losses: Losses) -> Iterator[tuple[Path, Line, Record]]:
    for each, end in _lineage(path, losses):
        with open_lines(each, losses) as lines:
            for line, record in lines:
                if end is not None and isinstance(at := record.get("ordinal"), int) and at >= end:
                    break
                yield each, line, record


def _first_prompt(path: Path) -> str:
    for _, line, record in _records(path, losses := Losses()):
        with losses.at(line):
            item = record.part("payload")
            if item.get("role") == "user" and (title := p.first_prompt(_said(item, losses))):
                return title
    return ""


class _Place(NamedTuple):
    path: Path
    line: Line


def _live(path: Path, losses: Losses) -> list[_Place]:
    """Older versions record a rewind as a count of turns to drop."""
    places: list[_Place] = []
    turns: list[int] = []
    for each, line, record in _records(path, losses):
        with losses.at(line):
            kind, payload = record.text("type"), record.part("payload")
            if kind == "event_msg" and payload.get("type") == "thread_rolled_back":
                for _ in range(min(payload.number("num_turns"), len(turns))):
                    del places[turns.pop() :]
            elif kind in ("response_item", "compacted") or (kind == "event_msg" and _adds(payload)):
                if payload.get("role") == "user" and p.first_prompt(_said(payload, Losses())):
                    turns.append(len(places))
                places.append(_Place(each, line))
            elif kind not in ("event_msg", *_NO_CONVERSATION):
                losses.skip(kind)
    return places


def _adds(event: Record) -> bool:
    """Other events repeat the items."""
    changes = event.maybe("item").get("type") == "FileChange"
    return changes or event.get("type") in ("turn_aborted", "patch_apply_end")


def read(found: p.Found, losses: Losses) -> Iterator[p.Piece]:
    diffs: dict[str, str] = {}
    for path, places in groupby(_live(found.path, losses), key=lambda place: place.path):
        with open_lines(path, losses) as lines:
            for _, line in places:
                with losses.at(line):
                    yield from _pieces(lines.at(line), diffs, losses)
    if name := _names(_home(found.path)).get(found.id):
        yield Renamed(name)


def _pieces(record: Record, diffs: dict[str, str], losses: Losses) -> Iterator[p.Piece]:
    payload = record.part("payload")
    if record.get("type") == "compacted":
        yield from _summary(payload, losses)
    elif record.get("type") == "response_item":
        if not record.maybe("metadata").get("compaction_output"):
            yield from _item(payload, diffs, losses)
    elif payload.get("type") == "turn_aborted":
        yield from p.INTERRUPTED
    else:
        change = payload.maybe("item") or payload
        diffs[change.text("id") or change.text("call_id")] = _diff(change.part("changes"))


def _summary(payload: Record, losses: Losses) -> Iterator[p.Summary]:
    if not (text := payload.text("message")).strip():
        losses.remark("Only OpenAI can read its summary, so the messages before that are kept.")
        return
    said = (item for item in payload.parts("replacement_history") if item.get("role") == "user")
    prompts = [each for item in said if (each := p.first_prompt(_said(item, losses)))]
    earlier = "\n\n".join(each for each in prompts if each != text.strip())
    yield p.Summary(f"{text}\n\nThe user's requests:\n\n{earlier}" if earlier else text)


def _item(item: Record, diffs: dict[str, str], losses: Losses) -> Iterator[p.Piece]:
    match kind := item.text("type"):
        case "message" if item.get("role") == "user":
            yield from _said(item, losses)
        case "message" if item.get("role") == "assistant":
            yield TextBlock("".join(item.texts("content")))
        case "reasoning":
            if text := "\n\n".join(item.texts("summary") or item.texts("content")):
                yield ThinkingBlock(text)
        case _ if kind in _CALLS:
            given = item.get("arguments") or item.get("input") or item.get("action")
            name = "__".join(filter(None, [item.text("namespace").rstrip("_"), item.text("name")]))
            yield call(item.text("call_id"), name or "shell", given)
        case "function_call_output" | "custom_tool_call_output":
            yield _result(item, diffs.pop(item.text("call_id"), ""), losses)
        case _ if kind not in ("message", *_UNSENT):
            losses.skip(kind)


def _content(blocks: list[Record], losses: Losses) -> p.Content:
    content = p.Content(losses)
    for block in blocks:
        if block.get("type") == "input_image":
            content.add_media(block.text("image_url"))
        elif "text" not in block.fields:
            losses.skip(block.text("type"))
        elif len(blocks) == 1 or not _AROUND_IMAGE.fullmatch(block.text("text")):
            content.texts.append(block.text("text"))
    return content


def _said(item: Record, losses: Losses) -> Iterator[UserItem]:
    content = _content(item.parts("content"), losses)
    kinds = item.maybe("internal_chat_message_metadata_passthrough").texts("content_item_kinds")
    if content.text.startswith("<user_shell_command>") and (ran := _SHELL.search(content.text)):
        yield p.shell(ran[1], _without_header(ran[2])[0])
    elif {"user.text", "user.image"} & set(kinds) or (
        set(kinds) <= {"unknown"} and not _INJECTED.match(content.text)
    ):
        yield content.message()
    elif content.text.startswith(("<skill>", "<subagent_notification>")):
        yield p.reminder(content.text)


def _without_header(text: str) -> tuple[str, int]:
    status = 0
    for _ in range(2):  # A patch that is run as a command has two.
        if header := _HEADER.match(text):
            text, exited = text[header.end() :], _STATUS.search(header[0])
            if status := int(exited[1]) if exited else 0:
                break
    return text, status


def _result(item: Record, diff: str, losses: Losses) -> ToolResult:
    content = _content(item.parts("output"), losses)
    text, status = _without_header(content.text)
    if text.startswith('{"output":'):  # as older versions wrote it
        with suppress(Damaged):
            wrapped = Record.parse(text)
            text, status = wrapped.text("output"), wrapped.part("metadata").number("exit_code")
    content.texts = [text.rstrip("\n"), f"Exit status {status}." if status else ""]
    return content.result(item.text("call_id"), failed=bool(status), diff=diff)


def _diff(changes: Record) -> str:
    def of(path: str) -> str:
        change = changes.part(path)
        texts = ("", change.text("content"))[:: -1 if change.get("type") == "delete" else 1]
        return hunks_of(path, change.text("unified_diff") or hunks(*texts))

    return "".join(map(of, changes.fields))
