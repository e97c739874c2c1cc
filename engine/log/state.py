"""A session's state is the fold of its entries, by `apply`, live and on replay alike."""

from typing import assert_never

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from engine.log import review_state
from engine.log.loop_state import LoopState, fold
from engine.log.projection import Projection
from engine.protocol import entries as e
from engine.protocol import settings as s
from engine.protocol.base import tag_of
from engine.protocol.items import (
    AssistantItem,
    Mode,
    QueuedMessage,
    Repeat,
    Todo,
    ToolResult,
    ToolResultsItem,
    Usage,
    UserItem,
    parse_mode,
)

TITLE_LENGTH = 64
_DELIVERIES = 64
SHOWN = (e.ItemAdded, e.Cancelled, e.Compacted, e.Superseded, e.Noted, e.FilesChanged)


class State(Struct, weakref=True):
    header: e.Header | None = None
    masked: bool = True  # no part of it was logged with its secrets
    leaf: str | None = None
    history: Projection = field(default_factory=Projection)
    name: str | None = None
    git_branch: str = ""
    first_request: str = ""
    latest_request: str = ""
    mode: Mode = "ask"
    mode_chosen: bool = False
    mode_before_plan: Mode = "ask"
    mode_worked_in: Mode | None = None  # that of the last reply outside plan mode
    settings: s.Settings = field(default_factory=s.Settings)
    chosen: set[str] = field(default_factory=set)  # the tags of the settings that were set
    terms: e.Terms = field(default_factory=e.Terms)
    system: e.SystemReplaced | None = None
    todos: tuple[Todo, ...] = ()
    queue: list[QueuedMessage] = field(default_factory=list)
    delivered: tuple[str, ...] = ()  # the ids of the last messages to leave it for the history
    repeats: dict[int, Repeat] = field(default_factory=dict)
    prompts: dict[str, e.Entry] = field(default_factory=dict)  # open asks and questions
    started: set[str] = field(default_factory=set)  # of the open calls
    finished: dict[str, ToolResult] = field(default_factory=dict)  # likewise
    user_shell: str | None = None  # the `!command` that is running
    jobs: tuple[e.KnownJob, ...] = ()
    last_rewind: e.Rewound | None = None
    restoring: str | None = None  # the change that is its restore, until that has ended
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    loop: LoopState | None = None
    review: review_state.ReviewState = field(default_factory=review_state.ReviewState)
    imported: bool = False  # so it began with no system prompt and no mode

    @property
    def is_newly_imported(self) -> bool:
        """It has yet to be opened, and so to get a model and a mode."""
        return self.imported and not self.mode_chosen

    @property
    def title(self) -> str:
        return self.name or title_from(self.first_request)


def title_from(prompt: str) -> str:
    words = " ".join(prompt.lstrip()[: TITLE_LENGTH * 4].split())
    return words if len(words) <= TITLE_LENGTH else words[: TITLE_LENGTH - 1].rstrip() + "…"


def apply(state: State, entry: e.Entry, place: int) -> None:
    """`place` is where the entry is on disk."""
    history, payload = state.history, entry.payload
    review_state.fold(state.review, payload, history.last)
    match payload:
        case e.ItemAdded():
            _add_item(state, payload, entry.id)
        case e.UsageCounted():
            _count_usage(state, payload)
        case e.HeaderWritten():
            _begin(state, payload.header)
        case e.Compacted():
            history.compact(payload, entry.id, state.todos)
        case e.BranchMoved():
            _move_branch(state, payload)
        case e.Superseded():
            for number, item in enumerate(payload.digest):
                history.append(item, f"{entry.id}:{number}")
        case e.AskRaised() | e.QuestionRaised():
            state.prompts[payload.id] = entry
        case e.AskResolved() | e.QuestionResolved():
            state.prompts.pop(payload.id, None)
        case e.Renamed():
            state.name = payload.name
        case e.GitBranchSeen():
            state.git_branch = payload.name
        case e.ModeSet():
            if state.mode != "plan":
                state.mode_before_plan = state.mode
            state.mode, state.mode_chosen = parse_mode(payload.mode) or "ask", True
        case e.TodosSet():
            state.todos = payload.items
            if not payload.by_tool:
                history.remind(payload.items)
        case e.SettingSet():
            state.settings = with_setting(state.settings, payload.setting)
            state.chosen.add(tag_of(payload.setting))
        case e.Terms():
            state.terms = payload
        case e.SystemReplaced():
            state.system = payload
        case e.MessageQueued():
            _enqueue(state, payload)
        case e.MessageDropped():
            _dequeue(state, payload.id)
        case e.RepeatSet():
            state.repeats.pop(payload.number, None)
            if payload.repeat:
                state.repeats[payload.number] = payload.repeat
        case e.ToolStarted():
            state.started.add(payload.tool_use_id)
        case e.ToolFinished():
            state.finished[payload.result.tool_use_id] = payload.result
        case e.UserShellSet():
            state.user_shell = payload.command
        case e.Imported():
            state.imported = True
        case e.JobsKnown():
            state.jobs = payload.jobs
        case e.Rewound():
            state.last_rewind = payload
        case e.FilesSaved(restore=True):
            state.restoring = payload.change if payload.moment == "before" else None
        case e.Cancelled() | e.Noted() | e.FilesSaved() | e.Unknown():
            pass
        case (
            e.FilesChanged() | e.CommentSet() | e.CommentsDropped() | e.SeenMarked() | e.Reverted()
        ):
            pass
        case _ if isinstance(payload, e.LoopPayload):
            pass
        case _:
            assert_never(payload)
    if state.loop or isinstance(payload, e.LoopStarted):
        state.loop = fold(state.loop, entry, state.todos)
    if isinstance(payload, SHOWN):
        history.transcript.append(place)
    state.leaf = entry.id


def _begin(state: State, header: e.Header) -> None:
    """A fork's header comes after its parent's entries, and ends what was the parent's alone."""
    state.header, state.masked = header, state.masked and header.masked
    state.name, state.queue, state.prompts, state.user_shell = None, [], {}, None
    state.usage, state.cost, state.restoring, state.repeats = Usage(), None, None, {}
    if header.model and header.model != state.settings.model:
        state.settings = replace(state.settings, model=header.model, base_url=None)


def _add_item(state: State, added: e.ItemAdded, entry_id: str) -> None:
    item = added.item
    state.history.append(item, added.copy_of or entry_id)
    if added.queue_id:
        _dequeue(state, added.queue_id)
        state.delivered = (*state.delivered[-_DELIVERIES:], added.queue_id)
    if isinstance(item, ToolResultsItem):
        state.started, state.finished = set(), {}
    elif isinstance(item, AssistantItem) and state.mode != "plan":
        state.mode_worked_in = state.mode
    elif isinstance(item, UserItem) and item.typed:
        state.first_request = state.first_request or item.text
        state.latest_request = item.text


def _move_branch(state: State, move: e.BranchMoved) -> None:
    state.history.cut(move, state.todos)
    state.jobs = ()  # The model may have lost their start, so it is told of them anew.
    state.started, state.finished = set(), {}
    said = [item for item in state.history.items if isinstance(item, UserItem)]
    typed = [item.text for item in said if item.typed]
    if not typed and not any(item.synthetic == "compaction_summary" for item in said):
        state.first_request = ""
    state.latest_request = typed[-1] if typed else state.first_request


def _count_usage(state: State, counted: e.UsageCounted) -> None:
    usage = counted.usage
    state.usage += usage
    if counted.cost is not None:
        state.cost = (state.cost or 0) + counted.cost
        if state.terms.max_cost is not None:
            state.terms = replace(state.terms, spent=state.terms.spent + counted.cost)
    if usage.prompt_tokens and not counted.aside:
        seen = usage.prompt_tokens + usage.output_tokens
        state.history.token_offset = seen - state.history.estimated_tokens


def _enqueue(state: State, queued: e.MessageQueued) -> None:
    ids = [message.id for message in state.queue]
    position = ids.index(queued.message.id) if queued.message.id in ids else len(ids)
    _dequeue(state, queued.message.id)
    state.queue.insert(position if queued.position is None else queued.position, queued.message)


def _dequeue(state: State, message_id: str) -> None:
    state.queue = [message for message in state.queue if message.id != message_id]


def with_setting(now: s.Settings, setting: s.Setting) -> s.Settings:
    match setting:
        case s.ModelSetting():
            return replace(now, model=setting.model, base_url=setting.base_url)
        case s.SystemPrompt():
            return replace(now, system_prompt=setting.text or None)
        case s.GrantWorkerModel():
            granted = dict.fromkeys((*now.worker_models, setting.model))
            return replace(now, worker_models=tuple(granted))
        case s.ReloadPrompt():
            return now
        case _:  # The others hold one value, and are tagged with the name of its field.
            (value,) = astuple(setting)
            return replace(now, **{tag_of(setting): value})
