"""opencode: one database. It holds credentials too, so only three of its tables are read."""

import os
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from engine.errors import TillerError
from engine.imports import pieces as p
from engine.imports.calls import call, hunks_of
from engine.imports.records import Damaged, Losses, Record
from engine.protocol.entries import Cancelled, Renamed
from engine.protocol.items import (
    AssistantItem,
    Attachment,
    TextBlock,
    ThinkingBlock,
    ToolResult,
)

_NO_CONVERSATION = ("step-start", "step-finish", "patch", "snapshot", "retry", "agent")
_UNTITLED = re.compile(r"New session - \d{4}-.*|")
_WRAPPED = re.compile(
    r"<task .*>\n<task_result>\n((?s:.*))\n</task_result>\n</task>"
    r"|<path>.*\n<type>file</type>\n<content>\n((?s:.*))\n\n\(End of file.*\n</content>"
)
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)* (?:[^"\\]|\\.)*)"\n?', re.DOTALL)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    # Even a reader makes files beside a database that is not in use, unless it is `immutable`.
    how = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{how}", uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            database.execute("BEGIN")  # one view of it, though opencode may be writing
            yield database
    except sqlite3.Error as error:
        raise TillerError(f"Cannot read opencode's sessions in {path}: {error}.") from None


def find(cwd: Path | None, environ: Mapping[str, str]) -> Iterator[p.Found]:
    data = Path(os.path.expanduser(environ.get("XDG_DATA_HOME") or "~/.local/share"))
    if not os.path.isfile(path := data / "opencode" / "opencode.db"):
        return
    query = """SELECT id, directory, title, CAST(time_updated AS INTEGER) FROM session
               WHERE parent_id IS NULL
               AND EXISTS (SELECT 1 FROM message WHERE session_id = session.id)"""
    with _opened(path) as database:
        for id, folder, title, when in database.execute(query).fetchall():
            found = p.Found(
                agent="opencode",
                id=str(id),
                cwd=str(folder),
                title=str(title or ""),
                updated_at_ms=when or 0,
                path=path,
            )
            if p.is_same_folder(found.cwd, cwd):
                if _UNTITLED.fullmatch(found.title):
                    found = replace(found, title=p.first_prompt(_read(database, id, Losses())))
                yield found


def read(found: p.Found, losses: Losses) -> Iterator[p.Piece]:
    with _opened(found.path) as database:
        try:
            yield from _read(database, found.id, losses)
        except sqlite3.DatabaseError as error:
            losses.remark(f"The rest of the session could not be read: {error}.")


def _read(database: sqlite3.Connection, id: str, losses: Losses) -> Iterator[p.Piece]:
    about = database.execute("SELECT title, revert FROM session WHERE id = ?", [id]).fetchone()
    title, revert = about or ("", None)
    undone, kept = Record({}), ""
    with losses.at("its undo point"):
        undone = Record.parse(revert or "{}")  # What follows stays until the next prompt.
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for message_id, data in database.execute(query, [id]):
        last = message_id == undone.get("messageID")
        if last and not undone.get("partID"):
            break
        with losses.at(message_id):
            message = Record.parse(data)
            parts = list(_parts(database, message_id, undone.get("partID"), losses))
            yield p.Mark(str(message_id))
            if message.get("role") == "user":
                kept = next(filter(None, (part.text("tail_start_id") for part in parts)), "")
                yield from _said(parts, losses)
            elif message.get("summary") is True:
                text = "\n".join(part.text("text") for part in parts if part.get("type") == "text")
                if text.strip() and not message.get("error"):
                    yield p.Summary(text, (kept,))
            else:
                yield from _replied(message, parts, losses)
        if last:
            break
    if not _UNTITLED.fullmatch(str(title or "")):
        yield Renamed(str(title))


def _parts(
    database: sqlite3.Connection, message_id: str, until: object, losses: Losses
) -> Iterator[Record]:
    query = "SELECT id, data FROM part WHERE message_id = ? ORDER BY id"
    for id, data in database.execute(query, [message_id]):
        if id == until:
            return
        with losses.at(id):
            yield Record.parse(data)


def _said(parts: list[Record], losses: Losses) -> Iterator[p.Piece]:
    content, added = p.Content(losses), []
    for part in parts:
        match kind := part.text("type"):
            case "text" if part.get("synthetic"):
                added.append(part.text("text"))
            case "text" if not part.get("ignored"):
                content.texts.append(_unquoted(part.text("text")))
            case "file" if not part.text("mime").startswith(("text/", "application/x-directory")):
                content.add_media(part.text("url"))
            case "subtask":
                content.texts.append(part.text("prompt"))
            case _ if kind not in ("text", "file", "compaction", *_NO_CONVERSATION):
                losses.skip(kind)
    if content:
        yield content.message()
    if text := "\n".join(added):  # such as the text of a file that was mentioned
        yield Attachment("context", text=text) if content else p.reminder(text)


def _unquoted(text: str) -> str:
    """`opencode run` puts quotes around a prompt that has spaces."""
    quoted = len(text) < 2000 and text.rstrip().endswith('"') and _QUOTED.fullmatch(text)
    return quoted[1].replace('\\"', '"') if quoted else text


def _replied(message: Record, parts: list[Record], losses: Losses) -> Iterator[p.Piece]:
    yield AssistantItem(())
    results = []
    for part in parts:
        match kind := part.text("type"):
            case "text":
                yield TextBlock(part.text("text"))
            case "reasoning":
                yield ThinkingBlock(part.text("text"))
            case "tool":
                state = part.part("state")
                yield call(part.text("callID"), part.text("tool"), state.get("input"))
                if state.get("status") in ("completed", "error"):
                    results.append(_result(part.text("callID"), state, losses))
            case _ if kind not in _NO_CONVERSATION:
                losses.skip(kind)
    yield from results
    if (error := message.maybe("error")).get("name") == "MessageAbortedError":
        yield from p.INTERRUPTED
    elif error:
        yield Cancelled(error.maybe("data").text("message") or error.text("name"), error=True)


def _result(id: str, state: Record, losses: Losses) -> ToolResult:
    content, about, diff = p.Content(losses), state.maybe("metadata"), ""
    status, output = about.get("exit"), state.text("output").rstrip("\n")
    if wrapped := _WRAPPED.fullmatch(output):
        output = wrapped[1] or wrapped[2] or ""
    content.texts = [output or state.text("error")]
    content.texts.append(f"Exit status {status}." if status else "")
    for file in state.parts("attachments"):
        content.add_media(file.text("url"))
    with suppress(Damaged):
        for change in re.split(r"(?m)^Index: ", about.text("diff")):
            diff += hunks_of(change.partition("\n")[0], change)
    return content.result(id, failed=bool(status or state.get("status") == "error"), diff=diff)
