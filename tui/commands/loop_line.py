"""What follows `/loop`: any flags, and then the goal just as it was typed."""

import argparse
import re
import shlex
from typing import NoReturn

from engine.config.diagnose import suggestion
from engine.errors import UsageError
from engine.protocol.commands import ContinueLoop, StartLoop
from tui.loop.flags import add_loop_flags, command_from

_FLAG = re.compile(r"\s*(--?[A-Za-z][\w-]*)(?:=|\s+|$)")
_VALUE = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s"'\\])+(?!\S)""")
_GOING_ON = ("-c", "--continue")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"/loop: {message}.")


def parse(line: str, folder: str) -> StartLoop | ContinueLoop:
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_loop_flags(parser)
    known = {*parser._option_string_actions, *_GOING_ON}
    words, going_on = [], False
    while flag := _FLAG.match(line):
        name, line = flag[1].lower() if flag[1].startswith("--") else flag[1], line[flag.end() :]
        if name not in known:
            raise UsageError(f"/loop has no flag {name}. {suggestion(name, known)}")
        if name in _GOING_ON:
            going_on = True
        elif value := _VALUE.match(line):
            words.append(f"{name}={shlex.split(value[0])[0]}")
            line = line[value.end() :]
        else:
            raise UsageError(f"{name} needs a value, in quotes if it has spaces.")
    if goal := line.strip():
        words.append(f"--prompt={goal}")
    return command_from(parser.parse_args(words), folder, going_on=going_on)
