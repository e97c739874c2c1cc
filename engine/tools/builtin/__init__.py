"""The built-in tools."""

from typing import Any

from engine.tools.builtin.apply_patch import ApplyPatch
from engine.tools.builtin.ask_user import AskUser
from engine.tools.builtin.bash import Bash
from engine.tools.builtin.edit import Edit
from engine.tools.builtin.glob import Glob
from engine.tools.builtin.grep import Grep
from engine.tools.builtin.read import Read
from engine.tools.builtin.shells import ShellEnd, ShellSend, ShellStart
from engine.tools.builtin.todo_write import TodoWrite
from engine.tools.builtin.web_fetch import WebFetch
from engine.tools.builtin.write import Write
from engine.tools.tool import Tool

BUILT_IN: tuple[Tool[Any], ...] = (
    Read(),
    Bash(),
    Write(),
    Edit(),
    ApplyPatch(),
    Glob(),
    Grep(),
    TodoWrite(),
    AskUser(),
    ShellStart(),
    ShellSend(),
    ShellEnd(),
    WebFetch(),
)
