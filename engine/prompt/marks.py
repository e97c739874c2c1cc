"""Keeps pasted text from acting as a command or a mention.

In a *written* prompt, each character of a paste that could act is replaced by a Unicode
noncharacter. So the fact that it was pasted goes wherever the string goes: through edits and undo,
into the history and into the draft. `plain` gives the text that is shown and sent.
"""

import re

MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"  # a word may touch a mention
AT = rf"(?<![^\s(\[,{UNSPACED}])@"  # not the one in an address

_MARKS = {"@": "\ufdd0", "!": "\ufdd1", "/": "\ufdd2", "`": "\ufdd3"}
# A fence too, since an open one would turn what is typed after it into code.
_ACTS = re.compile(rf"(?m){AT}|^[^\S\n]*[!/]|```")
_PATH_START = re.compile(r"""(?<!\S)['"]?(?:~|file:)?/""")
_MARK = str.maketrans(_MARKS)


def as_text(text: str) -> str:
    """Written so that nothing in it runs or attaches."""
    text = _ACTS.sub(_marked, text)
    lowered = text.lower()
    return _PATH_START.sub(_marked, text) if any(each in lowered for each in MEDIA) else text


def plain(written: str) -> str:
    for character, mark in _MARKS.items():
        written = written.replace(mark, character)
    return written


def _marked(match: re.Match[str]) -> str:
    return match[0].translate(_MARK)
