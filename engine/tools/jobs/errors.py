"""Picks the errors out of a job's output, each once."""

import re
from collections import Counter

MOST_LINES = 12
_LINE_CHARS = 240
_LINES_AFTER = 7  # which often say where, and show the code
_LINES_BEFORE = 4  # of an exception, where Python and Node put the code
_CHRONIC = 3  # an error that has come in this many looks is no news after an edit either
_MOST_KNOWN = 500

# Not as part of a name or a path, as in `hmr update /src/ErrorPage.tsx` or `GET /error`.
_ERROR = re.compile(
    r"(?<![\w/.-])(?i:error|err!|fatal|panic(?:ked)?|exception|fail(?:ed|ure)?|crashed|uncaught"
    r"|unhandled|segmentation fault)(?![\w/-]|\.\w)"
    r"|(?<![\w/.])[\w.]*[a-zA-Z](?:Error|Exception)(?::| \[|$)"
    r"|\b(?:GET|POST|PUT|PATCH|DELETE) /\S*(?: HTTP/[\d.]+\"?)? 5\d\d\b"
    r"|^\s*[\u2a2f\u2718] "
)
_ALL_WELL = re.compile(
    r"(?i)\b(?:0|no|without) (?:error|fail)\w*|\b(?:error|fail)\w*\"?[:=] ?(?:0|null|none|false)\b"
)
_LIBRARY_FRAME = re.compile(r"\s+at .*(?:node_modules|node:|\(<anonymous>)")
_SHOWS_CODE = re.compile(r'  File "|\s*[~^]+$')
_VARYING = re.compile(r"\(x\d+\)|\b[AP]M\b|[\da-f-]{8,}|\d+|\s+")


class Errors:
    def __init__(self) -> None:
        self._known: Counter[str] = Counter()  # in how many looks each came
        self._since_edit: set[str] = set()

    def files_changed(self) -> None:
        """If an error comes again now, the change has not mended it, and that is news.

        One that has kept away since the last change was mended, and is forgotten.
        """
        self._known = Counter({key: self._known[key] for key in self._since_edit})
        self._since_edit = set()

    def new_in(self, text: str) -> str:
        """The errors that have not come before, with the lines around them, in brief."""
        lines = [line[:_LINE_CHARS].rstrip() for line in text.split("\n")]
        lines = [line for line in lines if line and not _LIBRARY_FRAME.match(line)]
        errors = {
            at: _VARYING.sub("", line)
            for at, line in enumerate(lines)
            if _ERROR.search(_ALL_WELL.sub("", line))
        }
        shown: set[int] = set()
        came: set[str] = set()
        for at, key in errors.items():
            if key not in self._since_edit and key not in came and self._known[key] < _CHRONIC:
                shown.update(_around(at, lines, errors))
            came.add(key)
        self._known.update(came)
        self._since_edit |= came
        if len(self._known) > _MOST_KNOWN:
            self._known = Counter(dict(self._known.most_common(_MOST_KNOWN // 2)))
            self._since_edit &= self._known.keys()
        brief = [lines[at] for at in sorted(shown)]
        more = len(brief) - MOST_LINES
        return "\n".join([*brief[:MOST_LINES], *[f"[... {more} more ...]"] * (more > 0)])


def _around(at: int, lines: list[str], errors: dict[int, str]) -> range:
    start, end = at, at + 1
    before = lines[max(at - _LINES_BEFORE, 0) : at]
    if any(map(_SHOWS_CODE.match, before)):
        start -= len(before)
    while end < min(at + 1 + _LINES_AFTER, len(lines)) and end not in errors:
        end += 1
    return range(start, end)
