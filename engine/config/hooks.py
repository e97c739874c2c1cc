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
    "post_compact",
    "post_tool_failure",
    "permission_request",
    "prompt_expansion",
    "subagent_start",
    "subagent_stop",
]
GUARDING: tuple[HookEvent, ...] = ("pre_tool", "user_prompt", "prompt_expansion")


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

    @property
    def guards(self) -> bool:
        """If it cannot answer, what it is about needs the user's yes."""
        return self.event in GUARDING


class PluginHook(HookConfig):
    """Handled by the extension of the plugin that `command` names."""


class FoundHook(HookConfig):
    """A hook from a file other than the user's `config.toml`."""

    folder: str | None = None  # the project it belongs to and runs in
    claude: bool = False  # it speaks Claude Code's names, and `matcher` is a regular expression
    blocks_on_failure: bool = False
    untrusted: bool = False  # it may not run, so what it guards asks
    unrun: str = ""  # why Tiller cannot run it, with the same effect
    condition: str | None = None  # one of Claude Code's rules: it hears only of those calls
    background: bool = False  # nothing waits for it
    once: bool = False
    headers: dict[str, str] | None = None  # if given, `command` is a URL to post to
    owner: str | None = None  # the skill or agent that must be in use
    binding: bool = False  # `disableAllHooks` in the user's or a project's file leaves it on

    @property
    def guards(self) -> bool:
        return self.event in GUARDING and not self.background
