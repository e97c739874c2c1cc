"""Files and folders in a message: `@path`, `@path#20-45`, `@"two words"`, and dropped images."""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from engine.protocol.items import Attachment

_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
_AT = r"(?<![^\s(\[])@"  # not the one in an address
_MENTION = re.compile(
    _AT + r"""(?:"(?P<double>[^"\n]+)"|'(?P<single>[^'\n]+)'|(?P<bare>(?:\\ |\S)+))"""
    r"(?P<lines>#L?\d+(?:-L?\d+)?)?"
)
_OPEN_MENTION = re.compile(_AT + r"""(?:"(?P<quoted>[^"\n]*)|(?P<bare>[^\s"#]*))\Z""")
_LINES = re.compile(r"#L?(\d{1,9})(?:-L?(\d{1,9}))?\Z")
_DROPPED = re.compile(r"""(?<!\S)(?:'[/~][^'\n]+'|"[/~][^"\n]+"|(?:[/~]|file://)(?:\\.|\S)+)""")
# Fenced, in backticks, or a decorator: a line of its own, with more lines after it.
_CODE = r"(?ms)```.*?(?:```|\Z)|`[^`\n]*`|^[ \t]*@[\w.]+(?:\([^\n]*)?\n"
_SUFFIXES = (
    "c|cc|cfg|cpp|cs|css|csv|go|h|html|ini|java|jpe?g|json|jsx?|kt|lock|log|md|pdf|php|png|py|rb|rs"
    "|sh|sql|swift|toml|tsx?|txt|xml|ya?ml"
)
_PATH_LIKE = rf"(?i)^(?:[./]|~/)|/$|:/|#L?\d|/[^/]*\.[a-z]+$|\.(?:{_SUFFIXES})$"
_PUNCTUATION = ".,;:!?)]}'\"`"
_LONGEST_PATH = 4096


class OpenMention(NamedTuple):
    """A mention that is still being typed. `start` is the offset of its `@`."""

    start: int
    query: str


def attachments(text: str, cwd: Path, resources: Collection[str] = ()) -> tuple[Attachment, ...]:
    """The files and MCP resources that a message names, each once. The session reads them."""
    found = [_mentioned(match, cwd, resources) for match in _MENTION.finditer(text)]
    found += [_attachment(path) for path in _dropped(text)]
    return tuple(dict.fromkeys(filter(None, found)))


def remark_on_misses(text: str, cwd: Path, resources: Collection[str] = ()) -> str:
    """Which mentions attach nothing. Code, handles and decorators are not meant to."""
    prose = re.sub(_CODE, "", text) if "@" in text else ""
    missed = dict.fromkeys(
        match[0].rstrip(".,;:!?)]}")
        for match in _MENTION.finditer(prose)
        if _meant_as_path(match, cwd) and not _mentioned(match, cwd, resources)
    )
    names = ", ".join(name[:60] for name in list(missed)[:3]) + (", …" * (len(missed) > 3))
    return names and f"Nothing is attached for {names}: there is no such file or folder."


def dropped_files(pasted: str) -> list[str]:
    """The images and PDFs of a paste that holds nothing else, as dragging them in produces."""
    if len(pasted) > 4 * _LONGEST_PATH:
        return []
    if path := _media_file(pasted.strip()):
        return [path]
    paths = list(_dropped(pasted))
    only_these = not _DROPPED.sub("", pasted).strip() and len(paths) == len(
        _DROPPED.findall(pasted)
    )
    return paths if only_these else []


def mention(path: str) -> str:
    """How to write a path so that `attachments` finds it."""
    if not re.search(r"""[\s"']""", path):
        return f"@{path}"
    return f"@'{path}'" if '"' in path else f'@"{path}"'


def open_mention(text: str, caret: int) -> OpenMention | None:
    match = _OPEN_MENTION.search(text, max(0, caret - 300), caret)
    return match and OpenMention(match.start(), match["quoted"] or match["bare"] or "")


def names_file(path: str, cwd: Path) -> bool:
    return len(path) < _LONGEST_PATH and os.path.isfile(os.path.join(cwd, _expand(path)))


def _names_folder(path: str, cwd: Path) -> bool:
    return 0 < len(path) < _LONGEST_PATH and os.path.isdir(os.path.join(cwd, _expand(path)))


def _meant_as_path(match: re.Match[str], cwd: Path) -> bool:
    """Unlike `@alice`, `@app.route` and `@types/node`."""
    if not match["bare"]:
        return True
    if re.match(r"[\w.]+\(", match["bare"]):
        return False
    written = match["bare"].rstrip(_PUNCTUATION)[:_LONGEST_PATH]
    first, slash, _ = written.partition("/")
    return bool(re.search(_PATH_LIKE, written) or (slash and _names_folder(first, cwd)))


def _mentioned(match: re.Match[str], cwd: Path, resources: Collection[str]) -> Attachment | None:
    written = match["double"] or match["single"] or match["bare"].replace("\\ ", " ")
    written += match["lines"] or ""
    for candidate in dict.fromkeys((written, written.rstrip(_PUNCTUATION))):
        if candidate in resources or names_file(candidate, cwd) or _names_folder(candidate, cwd):
            return _attachment(candidate)
        if (lines := _LINES.search(candidate)) and names_file(candidate[: lines.start()], cwd):
            first, last = sorted(max(1, int(line)) for line in (lines[1], lines[2] or lines[1]))
            return _attachment(candidate[: lines.start()], first, last)
    return None


def _attachment(path: str, first: int | None = None, last: int | None = None) -> Attachment:
    return Attachment(path=_expand(path), first_line=first, last_line=last)


def _expand(path: str) -> str:
    return os.path.expanduser(path) if path.startswith("~/") else path


def _dropped(text: str) -> Iterator[str]:
    for written in _DROPPED.findall(text):
        if len(written) < _LONGEST_PATH and written.rstrip("'\"").lower().endswith(_MEDIA):
            try:
                url = written.startswith("file://")
                path = unquote(urlsplit(written).path) if url else shlex.split(written)[0]
            except ValueError:
                continue
            if found := _media_file(path):
                yield found


def _media_file(path: str) -> str | None:
    path = _expand(path)
    is_media = os.path.isabs(path) and path.lower().endswith(_MEDIA)
    return path if is_media and os.path.isfile(path) else None
