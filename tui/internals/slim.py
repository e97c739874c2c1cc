"""Imports Textual without its command palette and the ten widgets that come with it."""

import sys
from importlib import import_module
from types import ModuleType

_PALETTE = "textual.command"
_ASKED_FOR = "CommandListItem CommandPalette DiscoveryHit Hit Hits Provider SimpleProvider"


def import_textual() -> None:
    """Only Textual's own imports get blanks. Whoever asks later gets the real module."""
    if "textual.app" in sys.modules:
        return
    sys.modules[_PALETTE] = blank = ModuleType(_PALETTE)
    vars(blank).update({name: type(name, (), {}) for name in _ASKED_FOR.split()})
    try:
        import_module("textual.app")
    finally:
        del sys.modules[_PALETTE]
