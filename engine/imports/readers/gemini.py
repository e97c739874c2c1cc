"""Gemini CLI: a journal of messages, which later lines rewrite, reorder and remove."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from engine.imports import pieces as p
from engine.imports.calls import call, hunks_of
from engine.imports.records import Damaged, Line, Losses, Record, files_in, open_lines, whole_file
from engine.protocol.entries import Cancelled
from engine.protocol.items import AssistantItem, Block, TextBlock, ThinkingBlock, ToolResult
from engine.surrogates import encode_json

_INJECTED = ("<session_context>", "<hook_context>")
_COMMAND = re.compile(r"/[\w:-]+(?: |$)")
_SNAPSHOT = re.compile(r"\s*(?:<scratchpad>.*?)?(<state_snapshot>.*)", re.DOTALL)
_WRAPPING = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")
_OF_SHELL = re.compile(r"\AOutput: |\nProcess Group PGID: \d+\Z")
_FAILED = re.compile(r"\nExit Code: [1-9]\d*\Z")


def find(cwd: Path | None, environ: Mapping[str, str]) -> Iterator[p.Found]:
    home = Path(os.path.expanduser(environ.get("GEMINI_CLI_HOME") or "~")) / ".gemini"
    folders = {hashlib.sha256(bytes(cwd)).hexdigest(): str(cwd)} if cwd else {}  # the older names
    with suppress(OSError, Damaged):
        projects = whole_file(home / "projects.json").part("projects")
        folders |= {projects.text(folder): folder for folder in projects.fields}
    for store in (home / "tmp").glob("*"):
        folder = folders.get(store.name, "")
        with suppress(OSError):
            folder = folder or (store / ".project_root").read_text("utf-8-sig", "replace").strip()
        if p.is_same_folder(folder, cwd):
            paths = files_in([store / "chats"], "session-*.json*")
            current = {
                path.stem: path for path in sorted(paths) if path.suffix[1:] in ("json", "jsonl")
            }
            yield from p.each_found(current.values(), partial(_glance, cwd=folder))


@contextmanager
def _opened(
    path: Path, losses: Losses
) -> Iterator[tuple[Iterable[tuple[Line, Record]], Callable[[Line], Record]]]:
    """Its records, and a way back to one. Older versions wrote a single object."""
    if path.suffix == ".jsonl":
        with open_lines(path, losses) as lines:
            yield lines, lru_cache(maxsize=4)(lines.at)
        return
    record = Record({})
    with losses.at("line 1"):
        record = whole_file(path)
    yield [(Line(1, 0), record)], lambda _: record


def _glance(path: Path, cwd: str) -> p.Found | None:
    id, losses = "", Losses()
    with _opened(path, losses) as (records, _):
        for line, record in records:
            if record.get("kind") == "subagent":
                return None
            with losses.at(line):
                id = id or record.text("sessionId")
                if title := next(filter(None, map(_prompt, _messages_in(record))), ""):
                    return p.found_in("gemini", path, id or path.stem[-8:], cwd, title)
    return None


def _messages_in(record: Record) -> list[Record]:
    """The messages that a line has, or its changes to them."""
    if patch := record.part("$patch"):
        return [patch] if patch.get("id") else patch.parts("updates")
    return [record] if record.get("id") else (record.part("$set") or record).parts("messages")


def _prompt(message: Record) -> str:
    return p.first_prompt(_said(message, Losses())) if message.get("type") == "user" else ""


def _snapshot(message: Record) -> str:
    found = message.get("type") == "user" and _SNAPSHOT.match("".join(message.texts("content")))
    return found[1] if found else ""


class _Message(NamedTuple):
    versions: list[tuple[Line, int]]  # where it is, then where it was last changed
    is_prompt: bool
    is_summary: bool


class _Journal:
    def __init__(self, losses: Losses) -> None:
        self.summarised: list[_Message] = []
        self.live: dict[str, _Message] = {}
        self._losses = losses

    def visit(self, line: Line, record: Record) -> None:
        messages, patch = _messages_in(record), record.part("$patch")
        for at, message in enumerate(messages):
            id = message.text("id")
            if not patch:
                self.live[id] = _Message(
                    [(line, at)], bool(_prompt(message)), bool(_snapshot(message))
                )
            elif id in self.live and "content" in message.fields:
                self.live[id].versions[1:] = [(line, at)]
        if "$rewindTo" in record.fields:
            ids, target = list(self.live), record.text("$rewindTo")
            for id in ids[ids.index(target) :] if target in self.live else ():
                del self.live[id]
        elif patch:
            removed, order = set(patch.texts("removeIds")), dict.fromkeys(patch.texts("orderIds"))
            ids = [*(id for id in self.live if id not in order), *order]
            self._keep([id for id in ids if id not in removed])
        elif "messages" in record.part("$set").fields:
            self._keep([message.text("id") for message in messages])
        elif not (messages or record.part("$set") or record.get("sessionId")):
            self._losses.skip(record.text("type") or next(iter(record.fields), ""))

    def _keep(self, ids: list[str]) -> None:
        """What a new summary replaces is still shown, less the turns that are written again."""
        old, self.live = self.live, {id: self.live[id] for id in ids if id in self.live}
        order = list(old)
        summaries = [at for at, id in enumerate(order) if id in self.live and old[id].is_summary]
        if not summaries:
            return
        gone = [old[id] for id in order[: summaries[-1]] if id not in self.live]
        again = sum(old[id].is_prompt for id in order[summaries[-1] :] if id in self.live)
        while again and gone:
            again -= gone.pop().is_prompt
        self.summarised += gone


def read(found: p.Found, losses: Losses) -> Iterator[p.Piece]:
    journal = _Journal(losses)
    with _opened(found.path, losses) as (records, record_at):
        for line, record in records:
            with losses.at(line):
                journal.visit(line, record)
        messages_at = lru_cache(maxsize=4)(lambda line: _messages_in(record_at(line)))
        for each in (*journal.summarised, *journal.live.values()):
            with losses.at(each.versions[0][0]):
                first, *changed = (messages_at(line)[at] for line, at in each.versions)
                content = {"content": changed[-1].get("content")} if changed else {}
                yield from _pieces(Record(first.fields | content), losses)


def _pieces(message: Record, losses: Losses) -> Iterator[p.Piece]:
    match kind := message.text("type"):
        case "user" if summary := _snapshot(message):
            yield p.Summary(summary)
        case "user":
            for part in message.parts("content"):
                if response := part.part("functionResponse"):
                    yield _result(response.text("id"), response, Record({}), losses)
            yield from _said(message, losses)
        case "gemini":
            yield AssistantItem(tuple(_blocks(message)))
            for made in message.parts("toolCalls"):
                responses = [part.part("functionResponse") for part in made.parts("result")]
                own = (
                    each for each in responses if each and each.get("id") in (made.get("id"), None)
                )
                if answer := next(own, None):
                    yield _result(made.text("id"), answer, made, losses)
        case "error":
            yield Cancelled("".join(message.texts("content")), error=True)
        case _ if kind not in ("info", "warning"):
            losses.skip(kind)


def _said(message: Record, losses: Losses) -> Iterator[p.Piece]:
    content, parts = p.Content(losses), message.parts("content")
    if _snapshot(message) or any(part.get("functionResponse") for part in parts):
        return
    for part in parts:
        if media := part.part("inlineData"):
            content.add_media(media.text("data"))
        elif not part.text("text").lstrip().startswith(_INJECTED):
            content.texts.append(part.text("text"))
    if content and not _COMMAND.match(content.text):
        yield content.message()


def _blocks(message: Record) -> Iterator[Block]:
    parts = message.parts("content")
    thoughts = [part.text("text") for part in parts if part.get("thought")] or [
        f"**{each.text('subject')}** {each.text('description')}".removeprefix("**** ")
        for each in message.parts("thoughts")
    ]
    if thoughts:
        yield ThinkingBlock("\n\n".join(thoughts))
    if text := "".join(part.text("text") for part in parts if not part.get("thought")):
        yield TextBlock(text)
    in_content = filter(None, (part.part("functionCall") for part in parts))
    for made in message.parts("toolCalls") or in_content:
        yield call(made.text("id"), made.text("name"), made.get("args"))


def _result(id: str, response: Record, made: Record, losses: Losses) -> ToolResult:
    content, answer = p.Content(losses), response.part("response")
    said = answer.get("error") or answer.fields.get("output", answer.fields)
    text = _WRAPPING.sub("", said if isinstance(said, str) else encode_json(said).decode())
    failed = bool(answer.get("error")) or made.get("status") in ("error", "cancelled")
    if response.get("name") == "run_shell_command":
        text = _OF_SHELL.sub("", text)
        failed = failed or bool(_FAILED.search(text))
    content.texts.append(text)
    for part in (*response.parts("parts"), *made.parts("result")):
        if media := part.part("inlineData"):
            content.add_media(media.text("data"))
    shown = made.maybe("resultDisplay")
    return content.result(
        id, failed=failed, diff=hunks_of(shown.text("fileName"), shown.text("fileDiff"))
    )
