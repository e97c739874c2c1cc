"""Textual's tables of escape sequences, without its parser's timing."""

from textual import events
from textual._keyboard_protocol import FUNCTIONAL_KEYS
from textual._xterm_parser import XTermParser
from textual.message import Message

_parser = XTermParser()


def functional_key(code: str) -> str | None:
    return FUNCTIONAL_KEYS.get(code)


def legacy_keys(sequence: str) -> list[events.Key]:
    return list(_parser._sequence_to_key_events(sequence))


def mouse_event(sequence: str) -> Message | None:
    return _parser.parse_mouse_code(sequence)
