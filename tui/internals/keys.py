"""Textual's tables of escape sequences, without its parser's timing."""

from textual._keyboard_protocol import FUNCTIONAL_KEYS
from textual._xterm_parser import XTermParser

_parser = XTermParser()

functional_key = FUNCTIONAL_KEYS.get
legacy_keys = _parser._sequence_to_key_events
mouse_event = _parser.parse_mouse_code
