from typing import Annotated, Literal

from msgspec import Meta

from engine.config.section import Section
from engine.protocol.settings import Positive, Settings

_DEFAULT = Settings()
Level = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh", "max"]


class SessionConfig(Section):
    """The top-level keys that hold in a session until `set` changes them there."""

    reasoning_level: Level = "default"
    """How hard the model thinks, until `/thinking` changes that."""
    context_window: Positive | None = None
    """Tokens to compact for, whatever the model's own window."""
    compaction_model: str | None = None
    """Writes summaries, as `PROVIDER/ID`. Only the session's own model has the history cached."""
    api_retries: Annotated[int, Meta(ge=0)] = _DEFAULT.api_retries
    """How often a failed request is sent again."""
    subagent_timeout: Positive = _DEFAULT.subagent_timeout
    """Seconds that a [subagent](skills.md#subagents) may work, not counting waits for you."""
    max_tool_output: Positive = _DEFAULT.max_tool_output
    """Bytes of a tool's result that the model is sent."""
    bash_timeout: Positive = _DEFAULT.bash_timeout
    """Seconds for a command, unless the model asks for more."""
    bash_max_timeout: Positive | None = None
    """The most seconds that it may ask for. Without this, 600 or `bash_timeout` if that is more."""
    system_prompt: str | None = None
    """Replaces Tiller's own, facts too. [Instructions](context.md#instructions) still follow."""
    worker_models: tuple[str, ...] = ()
    """Other models that the model may give to subagents."""

    def __post_init__(self) -> None:
        if self.bash_timeout > max(self.longest_command, _DEFAULT.bash_timeout):
            raise ValueError("bash_timeout is more than bash_max_timeout")
        for name in filter(None, (self.compaction_model, *self.worker_models)):
            if "/" not in name:
                raise ValueError(f'the model "{name}" must be named as in "PROVIDER/{name}"')

    @property
    def longest_command(self) -> int:
        return self.bash_max_timeout or max(self.bash_timeout, _DEFAULT.bash_max_timeout)
