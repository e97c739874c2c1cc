"""What may become of a tool call."""

from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from engine.protocol.base import Data
from engine.protocol.items import Item, Question, Todo, ToolResult
from engine.protocol.settings import Settings


class Allow(Data):
    basis: str | None = None


class Reject(Data):
    """`reason` is the call's result. `denied` tells a rule or mode from a call that is wrong."""

    reason: str
    denied: bool = True


class Ask(Data):
    summary: str  # one line, such as "Run pytest -q" or "Edit src/app.py"
    why: str
    protected_why: str | None = None
    command: str | None = None
    diff: str | None = None
    rules: tuple[str, ...] = ()  # what "always" would save
    basis: str | None = None  # what the tool saw, handed back to `run` to notice later changes


# A Question's answer is the call's result: nothing is run.
Verdict = Allow | Reject | Ask | Question


class RunOptions(Data):
    settings: Settings
    on_output: Callable[[str], None]  # live output, in batches, at a bounded rate
    approved: bool = False  # a human said yes to this very call
    basis: str | None = None
    refuses_media: Callable[[str], str | None] = lambda _: None
    may_use: Callable[[str], bool] = lambda _: True  # whether the caller has a tool
    by_user: bool = False  # a `!command`
    watched: bool = False  # somebody is there, so what outlasts its call can become a job
    own_shell: bool = False  # with the user's aliases and functions
    private: bool = False  # a `!!command`: the model learns nothing of it, even as a job
    past_items: Callable[[], Iterable[tuple[int, Item]]] = tuple  # for `search_history`
    unsaved: Callable[[Path], Awaitable[str | None]] | None = None  # a file's text in an editor
    plain: bool = False  # for a small model, which would copy line numbers into its edits
    strict: bool = False  # commands are confined as `sandbox` mode has it


class Finished(Data):
    result: ToolResult
    todos: tuple[Todo, ...] | None = None  # the new list, if the call replaced it
