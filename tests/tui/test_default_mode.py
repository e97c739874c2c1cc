import os

import pytest

from engine.errors import UsageError
from tui.launching import Start
from tui.options import chat_parser


@pytest.mark.parametrize(
    ("terminal", "for_program", "mode"),
    [(True, False, "sandbox"), (True, True, "ask"), (False, False, "ask")],
)
def test_only_a_person_at_a_terminal_gets_sandbox_mode(monkeypatch, terminal, for_program, mode):
    monkeypatch.delenv("TILLER_DEFAULT_MODE")
    monkeypatch.setattr(os, "isatty", lambda _: terminal)
    assert Start(chat_parser().parse_args([]), for_program=for_program)._launch.default_mode == mode


def test_a_default_that_is_no_mode_is_refused(monkeypatch):
    monkeypatch.setenv("TILLER_DEFAULT_MODE", "sandbx")
    monkeypatch.setattr(os, "isatty", lambda _: True)
    with pytest.raises(UsageError, match="Choose from sandbox"):
        Start(chat_parser().parse_args([]))
