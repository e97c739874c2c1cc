import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engine.config.mcp import McpServerConfig
from engine.protocol.entries import Terms
from engine.protocol.items import Mode
from engine.tools.jobs.parcel import Parcel


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Checked before every request."""

    scope: str = "this run"
    max_requests: int | None = None  # in one turn, with its subagents'
    max_cost: float | None = None  # US dollars, counted from when the limits were set
    spent: float = 0  # of `max_cost`, before this launch
    requests: int = 0  # of `max_requests`, by the turn that goes on
    auto_turns: int = 0  # in a row, before this launch
    nested: bool = False  # a child's `max_requests` holds on top of its parent's
    lasting: bool = True  # they are stored with the session
    deadline: float | None = None  # Unix time
    lifted_by_attaching: bool = False
    held_back: float | None = None  # what lifting adds to `max_cost`; None removes that limit


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to open a session. What is given here overrides or adds to what a resumed one stored."""

    cwd: Path = field(default_factory=Path.cwd)
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    model: str | None = None
    base_url: str | None = None
    mode: Mode | None = None
    default_mode: Mode = "ask"  # of a new session, if the config names none either
    resume: str | None = None  # a name, or the start of an id
    fork: bool = False
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    add_dirs: Sequence[Path] = ()
    append_system_prompt: str | None = None
    mcp: Mapping[str, McpServerConfig] = field(default_factory=dict, repr=False)  # an editor's
    tools: Sequence[str] | None = None  # all that it may use
    inherits: Terms | None = None  # for a new session, those of the one that it follows
    interactive: bool = True  # somebody is there to answer asks and questions
    trust: bool = False  # apply the folder's set-up without asking
    chases_todos: bool = True  # a turn is extended for the todos that it left open
    keep_warm: bool = False
    carry_on: bool = False  # go on with the turn that was handed over
    jobs: Parcel | None = field(default=None, repr=False)  # those that were handed over
    limits: Limits = field(default_factory=Limits)
