"""What `set` can change."""

from typing import Annotated

from msgspec import Meta

from engine.protocol.base import Data

Positive = Annotated[int, Meta(ge=1)]
REASONING_LEVELS = ("default", "none", "minimal", "low", "medium", "high", "xhigh", "max")


class BaseSetting(Data, tag_field="setting"):
    pass


class ModelSetting(BaseSetting, tag="model"):
    model: str
    base_url: str | None = None


class ReasoningLevel(BaseSetting, tag="reasoning_level"):
    level: str


class ContextWindow(BaseSetting, tag="context_window"):
    tokens: Positive | None = None


class CompactionModel(BaseSetting, tag="compaction_model"):
    model: str | None = None


class ApiRetries(BaseSetting, tag="api_retries"):
    n: Annotated[int, Meta(ge=0)]


class SubagentTimeout(BaseSetting, tag="subagent_timeout"):
    secs: Positive


class MaxToolOutput(BaseSetting, tag="max_tool_output"):
    bytes: Positive


class BashTimeout(BaseSetting, tag="bash_timeout"):
    secs: Positive


class BashMaxTimeout(BaseSetting, tag="bash_max_timeout"):
    secs: Positive


class SystemPrompt(BaseSetting, tag="system_prompt"):
    text: str


class ReloadPrompt(BaseSetting, tag="reload_prompt"):
    pass


class GrantWorkerModel(BaseSetting, tag="grant_worker_model"):
    model: str


Setting = (
    ModelSetting
    | ReasoningLevel
    | ContextWindow
    | CompactionModel
    | ApiRetries
    | SubagentTimeout
    | MaxToolOutput
    | BashTimeout
    | BashMaxTimeout
    | SystemPrompt
    | ReloadPrompt
    | GrantWorkerModel
)


class Settings(Data):
    """The current value of every setting."""

    model: str = ""  # empty until the user has chosen one
    base_url: str | None = None
    reasoning_level: str = "default"
    context_window: int | None = None
    compaction_model: str | None = None
    api_retries: int = 10
    subagent_timeout: int = 300
    max_tool_output: int = 30_000
    bash_timeout: int = 120
    bash_max_timeout: int = 600
    system_prompt: str | None = None
    worker_models: tuple[str, ...] = ()
