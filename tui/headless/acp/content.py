"""Between the protocol's content and Tiller's: prompts, tool calls and diffs."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.media import media_type
from engine.protocol.items import Attachment, ToolResult
from tui.plaintext import describe_call

Json = dict[str, Any]

_SHOWN_CHARS = 20_000
_KINDS = {
    **dict.fromkeys(("read", "read_resource"), "read"),
    **dict.fromkeys(("write", "edit", "apply_patch"), "edit"),
    **dict.fromkeys(("glob", "grep", "search_history", "code_lookup"), "search"),
    **dict.fromkeys(("bash", "shell_start", "shell_send", "shell_end"), "execute"),
    "web_fetch": "fetch",
    "todo_write": "think",
}
_FILE_HEAD = re.compile(r"(?m)^--- (a/.*|/dev/null)\n\+\+\+ (b/.*|/dev/null)\n(?=@@ )")
_HUNK_HEAD = re.compile(r"(?m)^@@ -\S+ \+(\d+).*\n")


def prompt_in(blocks: Sequence[object]) -> tuple[str, tuple[Attachment, ...]]:
    words, files = [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ImageContentBlock():
                files.append(_media("image", block.data))
            case schema.ResourceContentBlock():
                words.append(_path_in(block.uri) or block.uri)
                files += _linked(block.uri)
            case schema.EmbeddedResourceContentBlock(resource=file):
                words.append(name := _path_in(file.uri) or file.uri)
                if isinstance(file, schema.TextResourceContents):
                    files.append(Attachment(name, text=file.text))
                else:
                    files.append(_media(name, file.blob))
            case _:
                raise TillerError("Tiller takes text, images and files, but no audio.")
    text = ""
    for each in words:  # Some editors keep the spaces around a mention, and some do not.
        text += each if not text or text[-1].isspace() or each[:1].isspace() else f" {each}"
    return text, tuple(files)


def _path_in(uri: str) -> str | None:
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None
    return unquote(parts.path) if parts.scheme == "file" else None


def _linked(uri: str) -> list[Attachment]:
    """The session reads it, under the `read` rules."""
    if not (path := _path_in(uri)) or not os.path.exists(path):
        return []
    if lines := re.fullmatch(r"L(\d{1,9})(?:[:-]L?(\d{1,9}))?", urlsplit(uri).fragment):
        first, last = sorted(max(1, int(each)) for each in (lines[1], lines[2] or lines[1]))
        return [Attachment(path=path, first_line=first, last_line=last)]
    return [Attachment(path=path)]


def _media(name: str, data: str) -> Attachment:
    try:
        kind = media_type(base64.b64decode(data))
    except ValueError:
        kind = None
    if not kind:
        raise TillerError(f"Cannot attach {name}: it is not a PNG, JPEG, GIF, WebP or PDF.")
    return Attachment(name, kind, data)


def servers_in(servers: Sequence[object] | None) -> dict[str, McpServerConfig]:
    found = {}
    for server in servers or ():
        if isinstance(server, schema.McpServerStdio):
            env = {each.name: each.value for each in server.env}
            found[server.name] = McpServerConfig(server.command, tuple(server.args), env)
        elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
            headers = {each.name: each.value for each in server.headers}
            found[server.name] = McpServerConfig(url=server.url, headers=headers, type=server.type)
    return found


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def shown(words: str) -> Json:
    """For a call. Editors read Markdown, so output goes in a fence that it cannot close."""
    return whole(words if len(words) <= _SHOWN_CHARS else f"{words[:_SHOWN_CHARS]}\n[and more]")


def whole(words: str) -> Json:
    return {"type": "content", "content": text(fenced(words))}


def fenced(words: str) -> str:
    fence = "`" * max((len(run) + 1 for run in re.findall("`{3,}", words)), default=3)
    return f"{fence}\n{words.rstrip()}\n{fence}"


def call(id: str, name: str, arguments: Json, cwd: str) -> Json:
    fields: Json = {
        "toolCallId": id,
        "title": describe_call(name, arguments),
        "rawInput": arguments,
    }
    if isinstance(path := arguments.get("path"), str) and _KINDS.get(name) in ("read", "edit"):
        line = arguments.get("offset")
        place = {"line": line} if type(line) is int and 0 < line < 2**32 else {}
        fields["locations"] = [{"path": str(Path(cwd, os.path.expanduser(path))), **place}]
    return fields | {"kind": _KINDS.get(name, "other")}


def outcome(result: ToolResult, cwd: str) -> Json:
    fields = {
        "toolCallId": result.tool_use_id,
        "status": "failed" if result.is_error else "completed",
    }
    return fields | (changes(result.diff or "", cwd) or {"content": [shown(result.content)]})


def changes(diff: str, cwd: str) -> Json:
    """A unified diff, hunk by hunk. Empty if it has none."""
    found = list(_hunks(diff, cwd))
    places = [{"path": hunk["path"], "line": line} for hunk, line in found]
    return {"content": [hunk for hunk, _ in found], "locations": places} if found else {}


def _hunks(diff: str, cwd: str) -> Iterator[tuple[Json, int]]:
    files = _FILE_HEAD.split(diff)[1:]
    for was, now, body in zip(files[::3], files[1::3], files[2::3], strict=True):
        path = str(Path(cwd, os.path.expanduser((was if now == "/dev/null" else now)[2:])))
        hunks = _HUNK_HEAD.split(body)[1:]
        for start, lines in zip(hunks[::2], hunks[1::2], strict=True):
            old, new = ("".join(re.findall(rf"(?m)^[ {mark}](.*\n?)", lines)) for mark in "-+")
            sides = {"oldText": None if was == "/dev/null" else old, "newText": new}
            yield {"type": "diff", "path": path, **sides}, max(int(start), 1)
