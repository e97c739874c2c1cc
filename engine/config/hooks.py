"""`[[hooks]]`."""

from typing import Annotated, Literal

from msgspec import Meta, field

from engine.config.section import Section

HookEvent = Literal[
    "pre_tool",
    "post_tool",
    "user_prompt",
    "notification",
    "stop",
    "session_start",
    "session_end",
    "pre_compact",
]
GUARDING: tuple[HookEvent, ...] = ("pre_tool", "user_prompt")


class HookConfig(Section):
    event: HookEvent
    """When it runs."""
    command: str
    """A shell line."""
    matcher: str | None = None
    """Tool names between commas, with `*` as a wildcard."""
    env: dict[str, str] = field(default_factory=dict)
    """More variables for it."""
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 10
    """Seconds until it is killed."""


class PluginHook(HookConfig):
    """Handled by the extension of the plugin that `command` names."""


class FoundHook(HookConfig):
    """A hook from a file other than the user's `config.toml`."""

    folder: str | None = None  # the project it belongs to and runs in
    claude: bool = False  # it speaks Claude Code's names, and `matcher` is a regular expression
    blocks_on_failure: bool = False
    untrusted: bool = False  # it may not run, so what it guards asks
