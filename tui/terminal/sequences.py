"""What one character or one complete escape sequence means."""

import re
import sys
from operator import mul

from textual import events, messages
from textual.keys import Keys
from textual.message import Message

from tui.internals.keys import functional_key, legacy_keys, mouse_event

# CSI code:shifted:base ; modifiers:event ; text u
_KITTY = re.compile(
    r"\x1b\[(?P<code>\d{1,7})(?::(?P<shifted>\d{0,7})(?::(?P<base>\d{1,7}))?)?"
    r"(?:;(?P<modifiers>\d{0,3})(?::(?P<event>\d))?(?:;(?P<text>\d{1,7}(?::\d{1,7})*))?)?u"
)
_MODIFY_OTHER_KEYS = re.compile(r"\x1b\[27;(\d+);(\d+)~")
_FUNCTION_KEY = re.compile(r"\x1b\[(\d{1,5});(\d{1,3})([~A-FHPQRS])")
_MOUSE = re.compile(r"\x1b\[<\d{1,5};\d{1,5};\d{1,5}[Mm]")
_SYNC_SUPPORTED = re.compile(r"\x1b\[\?2026;[123]\$y")
_BACKGROUND = re.compile(r"\x1b\]11;rgba?:" + "/".join(["([0-9A-Fa-f]{1,4})"] * 3))
_SCHEME_CHANGED = re.compile(r"\x1b\[\?997;\dn")
_LUMA = (0.299, 0.587, 0.114)

_MODIFIERS = {"alt": 2, "ctrl": 4, "shift": 1, "super": 8}  # in the order of Textual's key names
_SHIFT, _CAPS_LOCK, _RELEASE = 1, 64, "3"
_FUNCTIONAL_CODES = range(57344, 63744)
_LOCKS_AND_MODIFIERS = {*range(57358, 57361), *range(57441, 57455)}
_KEYPAD_TEXT = dict(zip(range(57399, 57417), "0123456789./*-+\r=,", strict=True))
_NAMED_WITH_ALT = {"\r": "enter", "\x7f": "backspace", "\x08": "backspace"}


class Background(Message):
    """The terminal has told its background colour."""

    def __init__(self, *, light: bool) -> None:
        super().__init__()
        self.light = light


class SchemeChanged(Message):
    """The system has gone light or dark, and the terminal's background may have too."""


def escape(sequence: str) -> list[Message]:
    """Unknown sequences mean nothing: they are never typed out."""
    if _MOUSE.fullmatch(sequence):
        event = mouse_event(sequence)
        return [event] if event else []
    if sequence in ("\x1b[I", "\x1b[O"):
        return [events.AppFocus() if sequence == "\x1b[I" else events.AppBlur()]
    if _SYNC_SUPPORTED.fullmatch(sequence):
        return [messages.TerminalSupportsSynchronizedOutput()]
    if match := _BACKGROUND.match(sequence):
        levels = (int(each, 16) / (16 ** len(each) - 1) for each in match.groups())
        return [Background(light=sum(map(mul, levels, _LUMA)) > 0.5)]
    if _SCHEME_CHANGED.fullmatch(sequence):
        return [SchemeChanged()]
    if match := _MODIFY_OTHER_KEYS.fullmatch(sequence):
        sequence = f"\x1b[{match[2]};{match[1]}u"
    if match := _KITTY.fullmatch(sequence):
        return _kitty(match)
    if match := _FUNCTION_KEY.fullmatch(sequence):
        name = functional_key(match[1] + match[3])
        return [_chord(name, int(match[2]) - 1)] if name else []
    if len(sequence) == 2 and sequence != "\x1b\t":
        return _with_alt(sequence[1])
    return typed(sequence) if re.fullmatch(r"\x1b[\[O\t]\D?\d{0,3}\D?", sequence) else []


def escape_with_alt(sequence: str) -> list[Message]:
    keys = [each.key for each in escape(sequence) if isinstance(each, events.Key)]
    return [events.Key(f"alt+{key.removeprefix('alt+')}", None) for key in keys]


def typed(sequence: str) -> list[Message]:
    """A character, or a sequence from before the kitty protocol."""
    keys = legacy_keys(sequence)
    return [key for key in keys if key.key != Keys.Ignore]


def _name(character: str) -> str:
    return next((each.key for each in legacy_keys(character)), character)


def _with_alt(character: str) -> list[Message]:
    if character in _NAMED_WITH_ALT or character.isprintable():
        name = _NAMED_WITH_ALT.get(character) or _name(character.lower())
        return [_chord(name, _MODIFIERS["alt"] | character.isupper())]
    return typed("\x1b") + typed(character)


def _kitty(match: re.Match[str]) -> list[Message]:
    code, bits = int(match["code"]), max(0, int(match["modifiers"] or 1) - 1)
    if match["event"] == _RELEASE or code in _LOCKS_AND_MODIFIERS:
        return []
    held = bits & sum(_MODIFIERS.values())
    if match["text"] and not bits & _MODIFIERS["ctrl"]:
        text = "".join(_character(int(part)) for part in match["text"].split(":"))
        if text.isprintable() or code == 0:
            return [key for character in text for key in typed(character)]
    if code in _FUNCTIONAL_CODES and code not in _KEYPAD_TEXT:
        name = functional_key(f"{code}u")
        return [_chord(name, held)] if name else []
    character = _KEYPAD_TEXT.get(code) or _character(code)
    if character.isprintable() and held in (0, _SHIFT):
        if held and match["shifted"]:
            return typed(_character(int(match["shifted"])))
        capital = held or bits & _CAPS_LOCK
        return typed(character.upper()[0] if capital else character)
    if not held:
        return typed(character)
    if match["base"] and not character.isascii():  # Ctrl+C on a Cyrillic layout
        character = _character(int(match["base"]))
    return [_chord(_name(character.lower()), held)]


def _character(code: int) -> str:
    return "\ufffd" if code > sys.maxunicode or 0xD800 <= code <= 0xDFFF else chr(code)


def _chord(name: str, bits: int) -> events.Key:
    held = [modifier for modifier, bit in _MODIFIERS.items() if bits & bit]
    return events.Key("+".join([*held, name]), None)
