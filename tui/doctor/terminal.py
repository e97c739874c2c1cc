"""Checks of the terminal, and of tmux if it is in between."""

import codecs
import locale
import os
import re
import subprocess
import sys
from collections.abc import Iterator

from tui.doctor.finding import Finding, ok, warning

_MIN_COLUMNS, _MIN_ROWS = 40, 12
_MAX_ESCAPE_TIME = 50  # milliseconds
_FEATURES = "#{client_termfeatures}"


def terminal() -> Iterator[Finding]:
    term = os.environ.get("TERM", "")
    if term in ("", "dumb"):
        fix = "If the terminal can do more: export TERM=xterm-256color"
        yield warning(f"TERM is {term or 'not set'}, which suits only tiller --plain.", fix)
    elif os.environ.get("NO_COLOR"):
        yield ok(f"TERM is {term}. NO_COLOR switches colours off.")
    elif os.environ.get("COLORTERM", "").lower() in ("truecolor", "24bit"):
        yield ok(f"TERM is {term}, with 24-bit colour.")
    else:
        fix = "If the terminal has it: export COLORTERM=truecolor"
        yield warning(f"TERM is {term}, without 24-bit colour, so themes are approximate.", fix)
    if codecs.lookup(encoding := locale.getencoding()).name == "utf-8":
        yield ok("The locale is UTF-8.")
    else:
        fix = "Set LANG, and LC_ALL if it is set, to a UTF-8 locale such as en_US.UTF-8."
        yield warning(f"The locale's encoding is {encoding}, so text may be garbled.", fix)
    if sys.stdout.isatty():
        columns, rows = os.get_terminal_size()
        text = f"The window is {columns} by {rows}."
        if columns < _MIN_COLUMNS or rows < _MIN_ROWS:
            yield warning(text, f"Make it at least {_MIN_COLUMNS} by {_MIN_ROWS}, or use --plain.")
        else:
            yield ok(text)


def tmux() -> Iterator[Finding]:
    if not os.environ.get("TMUX"):
        yield ok("Not inside tmux.")
        return
    if not (delay := _option("escape-time")).isdigit():
        yield warning("TMUX is set, but tmux does not answer.", "Outside tmux: unset TMUX")
        return
    listed = (_option("terminal-features"), _option("terminal-overrides"))
    features = re.split(r"[\s:,]", " ".join([*listed, _ask("display", "-p", _FEATURES)]))
    for good, fine, loss, lines in (
        (
            int(delay) <= _MAX_ESCAPE_TIME,
            f"escape-time is {delay} ms.",
            f"escape-time is {delay} ms, which delays Esc.",
            ["set -s escape-time 10"],
        ),
        (
            _option("extended-keys") in ("on", "always") and "extkeys" in features,
            "extended-keys is on.",
            "Without extended-keys, Shift+Enter does not arrive. Ctrl+J still does.",
            ["set -s extended-keys on", "set -as terminal-features ',*:extkeys'"],
        ),
        (
            _option("set-clipboard") != "off",
            "set-clipboard lets copied text reach the terminal.",
            "set-clipboard is off, so copied text stays inside tmux.",
            ["set -s set-clipboard on"],
        ),
        (
            "RGB" in features or "Tc" in features,
            "RGB colour is on.",
            "Without RGB colour, themes are approximate.",
            ["set -as terminal-features ',*:RGB'"],
        ),
        (
            _option("focus-events") == "on",
            "focus-events is on.",
            "focus-events is off, so Tiller cannot tell when to notify you.",
            ["set -s focus-events on"],
        ),
    ):
        fix = "\n".join(["Add to tmux.conf, then restart tmux:", *lines])
        yield ok(fine) if good else warning(loss, fix)


def _option(name: str) -> str:
    return _ask("show-options", "-sv", name)


def _ask(*arguments: str) -> str:
    """Empty if tmux cannot say."""
    try:
        return subprocess.run(
            ["tmux", *arguments], capture_output=True, errors="replace", timeout=3, check=True
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""
