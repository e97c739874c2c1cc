import errno
import socket

import pytest

from engine.errors import cause_of

REFUSED = f"[Errno {errno.ECONNREFUSED}] Connect call failed ('127.0.0.1', 9)"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (FileNotFoundError(2, "No such file or directory", "vim"), "No such file or directory"),
        (RuntimeError(OSError(errno.ECONNREFUSED, "Connect call failed")), "Connection refused"),
        (OSError(f"Multiple exceptions: {REFUSED}, {REFUSED}"), "Connection refused"),
        (socket.gaierror(-2, "Name or service not known"), "Name or service not known"),
        (ValueError("No closing quotation."), "No closing quotation"),
    ],
)
def test_a_cause_is_words_without_numbers(error, words):
    assert cause_of(error) == words
