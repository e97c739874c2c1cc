"""Files and folders in a prompt: `@path`, `@path#20-45`, `@"two words"`, and dropped images."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from engine.prompt.marks import AT, MEDIA, UNSPACED, plain
from engine.protocol.items import Attachment

_RANGE = r"(?:#L?|:)(?P<first>\d{1,9})(?:-L?(?P<last>\d{1,9})|:\d+)?"
_MENTION = (
    rf"""{AT}(?:"(?P<double>[^"\n]+)"|'(?P<single>[^'\n]+)'|(?P<bare>(?:\\ |\u202f|(?!{AT})\S)+))"""
    rf"(?P<lines>{_RANGE})?"
)
# A terminal escapes only ASCII's spaces. A macOS screenshot has U+202F in its name.
_IN_PATH = r"(?:\\.|[^\s\\]|[^\S\x00-\x7f](?![/~]))"
_DROPPED = rf"""(?<!\S)(?:'[/~][^'\n]+'|"[/~][^"\n]+"|(?:[/~]|file://){_IN_PATH}+)"""
_DROPPED_MEDIA = (
    r"""(?<!\S)(?i:'~?/[^'\n]+{0}'|"~?/[^"\n]+{0}"|(?:~?/|file://){1}{{1,4096}}?{0}(?!\S))"""
).format(f"(?:{'|'.join(map(re.escape, MEDIA))})", _IN_PATH)
_QUOTED = (
    r"(?P<fence>`{3,})[\s\S]*?(?:(?P=fence)|\Z)|^~~~\w*\n[\s\S]*?(?:^~~~|\Z)"
    r"|``[^\n]+?``|`[^`\n]+`|^ {0,3}> [^\n]*"
    r"""|(?<!\w)(?:"[^"\n]+"|'[^'\n]+'|\u201c[^\u201c\u201d\n]+\u201d)(?!\w)"""
)
# Read from the left, so that whichever begins first, a quotation or a mention, takes the other in.
_PARTS = rf"(?m)(?P<mention>{_MENTION})|(?P<dropped>{_DROPPED_MEDIA})|{_QUOTED}"
_OPEN_MENTION = rf"""{AT}(?:"(?P<quoted>[^"\n]*)|(?P<bare>(?:(?!:\d|{AT})[^\s"#])*))\Z"""
_NAME_ENDS = (
    rf"(?<![{UNSPACED}])(?=[{UNSPACED}])|(?=[\u3001\u3002\uff00-\uff20\u2014\u202f]|['\u2019]s)"
)
_DECORATOR = r"(?m)^[ \t]*@[\w.]+(?:\([^\n]*)?\n"  # a line of its own, with more lines after it
_SUFFIXES = (
    "c|cc|cfg|cpp|cs|css|csv|go|h|html|ini|java|jpe?g|json|jsx?|kt|lock|log|md|pdf|php|png|py|rb|rs"
    "|sh|sql|swift|toml|tsx?|txt|xml|ya?ml"
)
_PATH_LIKE = rf"(?i)^(?:[./]|~/)|/$|:/|#L?\d|/[^/]*\.[a-z]+$|\.(?:{_SUFFIXES})$"
_PUNCTUATION = ".,;:!?)]}'\"`"
_LONGEST_PATH = 4096


class Mention(NamedTuple):
    start: int
    end: int
    meanings: list[Attachment]  # likeliest first: a name may run into the words after it
    dropped: bool = False  # a full path with no `@`


class OpenMention(NamedTuple):
    """A mention that is still being typed. `start` is the offset of its `@`."""

    start: int
    query: str


def find(written: str) -> Iterator[Mention]:
    """Those outside code and quotations, whether or not they name anything."""
    if "@" not in written and "/" not in written:
        return
    for match in re.finditer(_PARTS, written):
        if len(match[0]) > _LONGEST_PATH:
            continue
        if match["mention"]:
            yield Mention(*match.span(), list(_meanings(match)))
        elif match["dropped"] and (path := _dropped_path(plain(match[0]))):
            yield Mention(*match.span(), [Attachment(path=path)], dropped=True)


def attachments(written: str, cwd: Path, resources: Collection[str] = ()) -> tuple[Attachment, ...]:
    """The files and MCP resources that a prompt names, each once. The session reads them."""
    found = (_resolve(each, cwd, resources) for each in find(written))
    return tuple(dict.fromkeys(filter(None, found)))


def remark_on_misses(written: str, cwd: Path, resources: Collection[str] = ()) -> str:
    """Which mentions attach nothing. Handles and decorators are not meant to."""
    prose = re.sub(_DECORATOR, "", written) if "@" in written else ""
    missed = dict.fromkeys(
        plain(token).rstrip(".,;:!?)]}")
        for each in find(prose)
        if not each.dropped
        and _meant_as_path(token := prose[each.start : each.end], each, cwd)
        and not _resolve(each, cwd, resources)
    )
    names = ", ".join(name[:60] for name in list(missed)[:3]) + (", …" * (len(missed) > 3))
    return names and f"Nothing is attached for {names}: there is no such file or folder."


def summary(files: Sequence[Attachment], verb: str = "Attaches") -> str:
    """The number comes first, since a long list may be cut short."""
    names = [
        f"{each.path}#{each.first_line}-{each.last_line}" if each.first_line else each.path or ""
        for each in files
    ]
    count = f"{len(names)}: " * (len(names) > 1)
    return f"{verb} {count}{', '.join(names)}" if names else ""


def dropped_files(pasted: str) -> list[str]:
    """The images and PDFs of a paste that holds nothing else, as dragging them in produces."""
    if len(pasted) > 4 * _LONGEST_PATH:
        return []
    if _is_media_file(whole := _expand(pasted.strip())):
        return [whole]
    paths = [_dropped_path(each) for each in re.findall(_DROPPED, pasted)]
    only_these = not re.sub(_DROPPED, "", pasted).strip() and all(map(_is_media_file, paths))
    return paths if only_these else []


def mention(path: str) -> str:
    """How to write a path so that `attachments` finds it."""
    if not re.search(rf"""[\s"']|.{AT}""", path):
        return f"@{path}"
    return f"@'{path}'" if '"' in path else f'@"{path}"'


def completed(path: str) -> str:
    """As completion writes it. A folder leaves the mention open, to go on into it."""
    return mention(path).removesuffix('"') if path.endswith("/") else f"{mention(path)} "


def inserted(paths: Collection[str], before: str) -> str:
    """Mentions of the paths, to go after the text `before`."""
    return " " * bool(before[-1:].strip()) + "".join(f"{mention(path)} " for path in paths)


def open_mention(written: str, caret: int) -> OpenMention | None:
    if "@" not in written:
        return None
    match = re.compile(_OPEN_MENTION).search(written, max(0, caret - 300), caret)
    return match and OpenMention(match.start(), plain(match["quoted"] or match["bare"] or ""))


def names_file(path: str, cwd: Path) -> bool:
    return len(path) < _LONGEST_PATH and os.path.isfile(os.path.join(cwd, _expand(path)))


def _names_folder(path: str, cwd: Path) -> bool:
    return 0 < len(path) < _LONGEST_PATH and os.path.isdir(os.path.join(cwd, _expand(path)))


def _meant_as_path(token: str, found: Mention, cwd: Path) -> bool:
    """Unlike `@alice`, `@app.route` and `@types/node`."""
    if token[1] in "\"'":
        return True
    if re.match(r"@[\w.]+\(", token):
        return False
    for meaning in found.meanings:
        name = (meaning.path or "").rstrip(_PUNCTUATION)
        first, slash, _ = name.partition("/")
        if re.search(_PATH_LIKE, name) or (slash and _names_folder(first, cwd)):
            return True
    return False


def _meanings(match: re.Match[str]) -> Iterator[Attachment]:
    whole = plain(match["double"] or match["single"] or match["bare"].replace("\\ ", " "))
    whole += match["lines"] or ""
    ends = [each.start() for each in re.finditer(_NAME_ENDS, whole)] if match["bare"] else []
    for end in (len(whole), *reversed(ends[:16])):
        for name in filter(None, dict.fromkeys((whole[:end], whole[:end].rstrip(_PUNCTUATION)))):
            yield Attachment(path=_expand(name))
            if lines := re.search(rf"{_RANGE}\Z", name):
                numbers = (lines["first"], lines["last"] or lines["first"])
                first, last = sorted(max(1, int(number)) for number in numbers)
                path = _expand(name[: lines.start()])
                yield Attachment(path=path, first_line=first, last_line=last)


def _resolve(found: Mention, cwd: Path, resources: Collection[str]) -> Attachment | None:
    for meaning in found.meanings:
        path, whole = meaning.path or "", not (meaning.first_line or found.dropped)
        if names_file(path, cwd) or (whole and (path in resources or _names_folder(path, cwd))):
            return meaning
    for meaning in () if found.dropped else found.meanings:  # A server has more than it lists.
        uri = re.fullmatch(r"([\w-]+:)[A-Za-z][\w+.-]*:.*[\w/]", meaning.path or "", re.ASCII)
        if uri and any(each.startswith(uri[1]) for each in resources):
            return meaning
    return None


def _expand(path: str) -> str:
    return os.path.expanduser(path) if path.startswith("~/") else path


def _dropped_path(token: str) -> str:
    try:
        url = token.startswith("file://")
        return _expand(unquote(urlsplit(token).path) if url else shlex.split(token)[0])
    except ValueError:
        return ""


def _is_media_file(path: str) -> bool:
    return os.path.isabs(path) and path.lower().endswith(MEDIA) and os.path.isfile(path)
