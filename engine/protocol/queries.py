"""What `query` can ask. Values are plain JSON data; the docstrings name their shape."""

from engine.protocol.base import Data


class BaseQuery(Data, tag_field="query"):
    pass


class StatusQuery(BaseQuery, tag="status"):
    """Status."""


class MessagesQuery(BaseQuery, tag="messages"):
    """The projection: a list of Item."""


class PromptInspectionQuery(BaseQuery, tag="prompt_inspection"):
    pass


class ToolsSchemaQuery(BaseQuery, tag="tools_schema"):
    """A list of ToolSpec."""


class ViewQuery(BaseQuery, tag="view"):
    """View."""


class ContextAssessmentQuery(BaseQuery, tag="context_assessment"):
    pass


class ContextReportQuery(BaseQuery, tag="context_report"):
    """ContextReport."""


class DisplayTailQuery(BaseQuery, tag="display_tail"):
    """TranscriptPage: the last `items` entries, or those that end just ahead of index `before`."""

    items: int = 120
    before: int | None = None


class ModelsQuery(BaseQuery, tag="models"):
    """A list of ModelChoice, with those of servers running on this machine if `detect`."""

    detect: bool = False


class TreeQuery(BaseQuery, tag="tree"):
    """A list of Point, oldest first. With `last`, only that many, from this branch's end."""

    last: int | None = None


class RestorePreviewQuery(BaseQuery, tag="restore_preview"):
    """A list of FileChange: what a `rewind` with these fields would do to files."""

    entry_id: str
    after: bool = False


class RestorePlanQuery(BaseQuery, tag="restore_plan"):
    """RestorePlan: the same, with all that the `rewind` would leave as it is."""

    entry_id: str
    after: bool = False


class ChangesQuery(BaseQuery, tag="changes"):
    """Changes: of the `turn`, `session`, `tree`, `branch` or a git range.

    A long list has its counts of lines only if it is asked for as `counted`.
    """

    scope: str = ""
    counted: bool = False


class ComparisonQuery(BaseQuery, tag="comparison"):
    """Comparison: both sides of one of those files, and its hunks."""

    scope: str
    path: str


class FindChangeQuery(BaseQuery, tag="find_change"):
    """A list of the paths that have this text in or near a hunk, in any letter case."""

    scope: str
    text: str


class ReviewNotesQuery(BaseQuery, tag="review_notes"):
    """ReviewNotes."""


class SubagentRowsQuery(BaseQuery, tag="subagent_rows"):
    """A list of SubagentRow."""


class JobsQuery(BaseQuery, tag="jobs"):
    """A list of JobRow. That of the job `output_of` has its output."""

    output_of: int | None = None


class ChildTranscriptQuery(BaseQuery, tag="child_transcript"):
    """ChildTranscript: the last `items` entries of a subagent or a loop's iteration."""

    session_id: str
    items: int = 500


class IterationsQuery(BaseQuery, tag="iterations"):
    """A list of IterationReport: every iteration of the latest loop, oldest first."""

    include_content: bool = False


class IterationChangesQuery(BaseQuery, tag="iteration_changes"):
    """A list of FileDiff: what that iteration of the latest loop did to files."""

    number: int


class CatalogQuery(BaseQuery, tag="catalog"):
    """Catalog: the set-up's commands, once its files have been read as they now are."""


class ExpandQuery(BaseQuery, tag="expand"):
    """Prepared: what a skill, Markdown command or MCP prompt stands for. Its shell lines run."""

    name: str
    arg: str = ""


SessionQuery = (
    StatusQuery
    | MessagesQuery
    | PromptInspectionQuery
    | ToolsSchemaQuery
    | ViewQuery
    | ContextAssessmentQuery
    | ContextReportQuery
    | DisplayTailQuery
    | ModelsQuery
    | TreeQuery
    | SubagentRowsQuery
    | JobsQuery
    | ChildTranscriptQuery
    | IterationsQuery
    | IterationChangesQuery
    | CatalogQuery
    | ExpandQuery
    | RestorePreviewQuery
    | RestorePlanQuery
    | ChangesQuery
    | ComparisonQuery
    | FindChangeQuery
    | ReviewNotesQuery
)
