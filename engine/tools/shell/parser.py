"""Parses shell lines. As a program, it dies unless the line on stdin parses quickly."""

import signal
import sys

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_TRIAL_SECONDS = 0.4  # of processor time


def parse(source: bytes) -> Node:
    return Parser(_BASH).parse(source).root_node


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, _TRIAL_SECONDS)
    parse(sys.stdin.buffer.read())
