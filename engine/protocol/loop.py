"""The autonomous loop's data. Its commands, events, queries and entries are with their kind.

What a front end sends:

- `StartLoop(LoopOptions(objective=GOAL))` for `/loop GOAL`; `ContinueLoop()` if `can_continue`.
  A mistake comes back as `refused`.
- While the loop runs, the usual commands: `Submit` or `Steer` steers this iteration, `FollowUp`
  guides the next, `Cancel` aborts, `Answer` answers an iteration's prompt. Guidance waits in
  `Conversation.queue`, where `EditQueued` and `DropQueued` work on it.
- `ChooseHat(hat.id)`, with one of `LoopView.hats`.
- To open an iteration, `ChildTranscriptQuery(row.session_id)`; for its diffs,
  `IterationChangesQuery(row.number)`; for rows older than the view's, `IterationsQuery()`.
- `RollBackIteration(row.number)`, once the loop has stopped. The outcome comes as notices.

What it shows: `Conversation.loop`, a `LoopView`, is all that a panel needs. It is None until the
session has had a loop. The transcript needs no care: `transcript` replaces it with each
iteration's, whose `stream` events follow, and with the session's own when the loop stops.
`Conversation.todos` are the tasks, and `activity` is never `idle` while the loop runs.
"""

from collections.abc import Sequence
from typing import Literal, Self

from msgspec import field

from engine.protocol.base import Data, Sparse
from engine.protocol.items import Todo, Usage

COORDINATOR = "ralph"  # the hat that takes whatever no other does
SESSION_MODEL = "default"  # as a backend's name
ROWS_IN_VIEW = 50

StopReason = Literal["completed", "max_iterations", "error", "interrupted"]


class LoopOptions(Sparse, kw_only=True):
    """Whatever is given overrides the preset and the files."""

    objective: str | None = None  # by default, the text of `prompt_file`
    prompt_file: str | None = None  # by default, PROMPT.md
    preset: str | None = None  # "build" or "fix"
    config: str | None = None  # a TOML or YAML file; by default loop.toml, then ralph.yml
    hats: str | None = None  # such a file, whose hats replace those of `config`
    backend: str | None = None
    check: str | None = None
    completion_promise: str | None = None
    max_iterations: int | None = None
    max_runtime_seconds: float | None = None
    max_cost_usd: float | None = None


class Hat(Sparse, kw_only=True):
    id: str
    name: str
    description: str = ""
    triggers: tuple[str, ...] = ()
    publishes: tuple[str, ...] = ()
    instructions: str = ""
    default_publishes: str | None = None
    max_activations: int | None = None
    backend: str | None = None


class Backend(Sparse, kw_only=True):
    """A model, or else an external agent's command."""

    model: str | None = None
    """As `PROVIDER/ID`. Give this or `command`."""
    command: tuple[str, ...] = ()
    """Another agent's program, and its arguments."""
    prompt_mode: Literal["arg", "stdin"] = "arg"
    """How that program gets the prompt."""


class LoopSpec(Data, kw_only=True):
    """All that was settled when the loop started. Later edits of its files change nothing."""

    objective: str
    hats: tuple[Hat, ...]  # the coordinator is first
    backend: str | None = None  # None is the session's model
    backends: dict[str, Backend] = field(default_factory=dict)
    completion_promise: str = "LOOP_COMPLETE"
    starting_event: str = "task.start"
    required_events: tuple[str, ...] = ()
    enforce_hat_scope: bool = False
    guardrails: tuple[str, ...] = ()
    check: str | None = None
    max_iterations: int = 100
    max_runtime_seconds: float = 14_400
    max_cost_usd: float | None = None
    max_consecutive_failures: int = 5
    ralph_tools: bool = False  # iterations get `ralph`, and are told of tasks and memories


class Signal(Sparse):
    """An event that hats pass to each other. One without a `source` is Tiller's own."""

    topic: str
    payload: str = ""
    source: str | None = None
    target: str | None = None


class TaskCounts(Data):
    total: int = 0
    closed: int = 0

    @classmethod
    def of(cls, todos: Sequence[Todo]) -> Self:
        return cls(len(todos), sum(todo.status == "completed" for todo in todos))


class IterationRow(Data, kw_only=True):
    number: int  # from 1
    hat: str
    hat_name: str
    backend: str
    session_id: str
    trigger: str = ""  # the topic that chose the hat; empty if the user did
    status: Literal["running", "done", "failed", "interrupted"] = "running"
    started_at_ms: int = 0
    duration_ms: int = 0  # 0 while it runs: count from the view's `iteration_clock_ms`
    cost: float | None = None
    usage: Usage = Usage()
    context_tokens: int = 0
    context_window: int = 0
    tasks: TaskCounts = TaskCounts()  # as it left them
    summary: str = ""  # the start of its last reply, its error, or why its claim was rejected
    claimed_completion: bool = False


class HatChoice(Data):
    id: str
    name: str
    description: str = ""


class LoopOutcome(Data):
    reason: StopReason
    message: str  # a sentence for the user
    exit_status: int


class LoopView(Data, kw_only=True):
    title: str  # the start of the objective
    hats: tuple[HatChoice, ...]
    backend: str
    iterations: tuple[IterationRow, ...]  # the last ROWS_IN_VIEW, oldest first
    iteration: int  # the number of the latest; 0 before the first
    max_iterations: int
    cost: float | None
    max_cost_usd: float | None
    started_at_ms: int
    max_runtime_seconds: float
    deadline_ms: int | None  # while it runs: when its time is used up
    elapsed_ms: int  # once it has stopped: the time that it ran
    iteration_clock_ms: int = 0  # when the open iteration would have begun, had it never paused
    next_hat: str | None = None  # the user's choice
    checking: str | None = None  # the `--check` command, while that runs
    outcome: LoopOutcome | None = None  # None while it runs

    @property
    def running(self) -> bool:
        return self.outcome is None

    @property
    def can_continue(self) -> bool:
        return self.outcome is not None and self.outcome.reason != "completed"


class IterationReport(Data):
    row: IterationRow
    content: str | None = None  # its last reply


class FileDiff(Data):
    path: str
    diff: str  # unified, from before the iteration to after it
